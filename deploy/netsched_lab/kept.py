"""A lab that stays up after its demo, and the commands that change its network from another terminal."""

import math
import os
import shlex
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any, NoReturn, Protocol

from netsched_lab import control
from netsched_lab.errors import LabError
from netsched_lab.network import DEAD, Fault, Link, Network
from netsched_lab.programs import pinned

_SOCKET = "kept.sock"
_MOST_MS = 10_000


class Emulator(Protocol):
    """The relay's mesh, or the wire between real nodes."""

    network: Network

    def set_network(self, network: Network) -> None: ...


def stay(
    folder: Path, emulator: Emulator, kubeconfig: Path, urls: Mapping[str, str], namespace: str
) -> NoReturn:
    """`urls` is keyed by the middle of each one's variable, as in NETSCHED_PROMETHEUS_URL."""
    tools = (pinned("kubectl"), sys.executable)
    variables: dict[str, object] = {"KUBECONFIG": kubeconfig, "NETSCHED_LAB": folder}
    variables |= {f"NETSCHED_{name}_URL": url for name, url in urls.items()}
    lines = [
        *(f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()),
        f"export PATH={shlex.quote(':'.join(str(Path(tool).parent) for tool in tools))}:$PATH",
        "kubectl get appgroups,networktopologies",
        f"kubectl get pods -n {namespace} -o wide",
        f"netsched-lab slow {emulator.network.nodes[0]} --ms 40    # also cut and heal",
        "netsched links",
    ]
    with control.listen(folder / _SOCKET) as server:
        print(f"\nAll is still running. In another terminal{'' if os.geteuid() else ', as root'}:\n")
        print(*(f"  {line}" for line in lines), sep="\n")
        print(f"\nUntil it ends, its logs are in {folder}. Ctrl-C stops it all.", flush=True)
        while True:
            control.answer(server, lambda question: _change(emulator, question))


def degrade(folder: Path | None, fault: Fault) -> str:
    by = fault.extra
    if not 0 <= by.rtt_ms <= _MOST_MS:
        raise LabError(f"--ms must be 0 to {_MOST_MS}, not {by.rtt_ms:g}")
    if not 0 <= by.loss_percent <= 100:
        raise LabError(f"--loss must be 0 to 100, not {by.loss_percent:g}")
    if not by.mbit > 0:
        raise LabError(f"--mbit must be above 0, not {by.mbit:g}")
    return str(control.ask(_find(folder), {"degrade": astuple(fault)}))


def heal(folder: Path | None, place: str | None) -> str:
    return str(control.ask(_find(folder), {"heal": place}))


def _find(folder: Path | None) -> Path:
    everywhere = sorted(Path(tempfile.gettempdir()).glob("netsched-lab-*"))
    found = [each for each in ([folder] if folder else everywhere) if os.access(each / _SOCKET, os.W_OK)]
    if not found:
        where = f" in {folder}" if folder else ""
        raise LabError(f"this user has no kept lab{where}: start one with `netsched-lab demo --keep`")
    if len(found) > 1:
        raise LabError(f"several labs are kept; choose with --lab: {', '.join(map(str, found))}")
    return found[0] / _SOCKET


def _change(emulator: Emulator, question: dict[str, Any]) -> str:
    """It answers with the faults that are then in force."""
    if "heal" in question:
        emulator.set_network(emulator.network.healed(question["heal"]))
    else:
        end, other, link = question["degrade"]
        emulator.set_network(emulator.network.degraded(end, other, by=Link(*link)))
    return "\n".join(map(_describe, emulator.network.faults)) or "All links are healthy."


def _describe(fault: Fault) -> str:
    link = fault.extra
    parts = [f"{link.rtt_ms:g} ms slower"]
    parts += [f"{link.loss_percent:g}% lost"] if link.loss_percent else []
    parts += [f"at most {link.mbit:g} Mbit/s"] if link.mbit < math.inf else []
    ends = " to ".join(filter(None, (fault.end, fault.other)))
    return f"{ends}: {'cut off' if link == DEAD else ', '.join(parts)}"
