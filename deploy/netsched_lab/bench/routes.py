"""Routes on a production cluster's traffic, with its pods where they ran. Calculated, with no cluster."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, NamedTuple

import typer

from netsched.routes.choose import choose
from netsched.routes.service import Endpoint, Hints, Routable
from netsched_lab.bench._routes_placed import placed
from netsched_lab.bench._targets import print_table, print_target
from netsched_lab.errors import LabError
from netsched_lab.kube_proxy import split

ZONES, MAX_LOAD = "abc", 1.5
PLACED = "netsched, and its placement"


@dataclass(frozen=True)
class Cluster:
    # Callers come before their callees.
    replicas: Mapping[str, Sequence[Endpoint]]
    # By callee, then caller.
    traffic: Mapping[str, Mapping[str, float]]


class Outcome(NamedTuple):
    across: float
    peak_load: float
    cpu_seconds: float


def same_zone(service: Routable) -> Hints:
    return {each.name: (each.zone,) for each in service.ready}


def greedy(service: Routable) -> Hints:
    """The zone that sends most to the busiest replica borrows the idlest one, until none is overloaded."""
    homes = {each.zone for each in service.ready}
    hints = {each.name: (each.zone, *(zone for zone in ZONES if zone not in homes)) for each in service.ready}
    while service.peak_load(hints) > MAX_LOAD + 1e-9:
        loads, reached = service.received(hints), service.reached(hints)
        busiest = max(loads, key=loads.__getitem__)
        narrow = [zone for zone in hints[busiest.name] if len(reached[zone]) < len(loads)]
        zone = max(narrow, key=lambda zone: service.shares[zone] / len(reached[zone]))
        idlest = min((each for each in loads if zone not in hints[each.name]), key=loads.__getitem__)
        hints[idlest.name] += (zone,)
    return hints


POLICIES: dict[str, Callable[[Routable], Hints]] = {
    "none": lambda _: {},
    "same zone": same_zone,
    "greedy borrowing": greedy,
    "netsched": choose,
}


def run(
    data: Annotated[
        Path,
        typer.Argument(
            exists=True, help="M3.json of github.com/bytedance/Service-Affinity-Scheduling, or its folder."
        ),
    ],
    draws: Annotated[int, typer.Option(min=1, help="Of the zones and of who calls whom.")] = 24,
    seed: int = 0,
    place: Annotated[bool, typer.Option(help="Add netsched's placement, at about 15 s a draw.")] = False,
) -> None:
    """Calls across zones and peak load under four kinds of routing, on a production cluster's traffic."""
    file = data / "M3.json" if data.is_dir() else data
    try:
        production = json.loads(file.read_text())
        clusters = [drawn(production, seed + each) for each in range(draws)]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise LabError(f"{file} is not that data set: {error!r}") from None
    found = {name: [outcome(each, policy) for each in clusters] for name, policy in POLICIES.items()}
    if place:
        moved = (Cluster(placed(production, each.replicas, each.traffic), each.traffic) for each in clusters)
        found[PLACED] = [outcome(each, choose) for each in moved]
    rows = [
        (
            name,
            f"{fmean(each.across for each in cell):.1%}",
            " to ".join(f"{end(each.across for each in cell):.1%}" for end in (min, max)),
            f"{max(each.peak_load for each in cell):.2f}",
        )
        for name, cell in found.items()
    ]
    title = f"Machines dealt into three zones and directions drawn at random, {draws} times"
    print_table(title, ("routing", "calls across zones", "range", "peak load"), rows)
    ours = found["netsched"]
    wins = sum(a.across < b.across for a, b in zip(ours, found["greedy borrowing"], strict=True))
    peak, seconds = max(each.peak_load for each in ours), max(each.cpu_seconds for each in ours)
    saved = fmean(b.across - a.across for a, b in zip(ours, found["greedy borrowing"], strict=True))
    said = f"by {100 * saved:.1f} points on average, and in {wins} of {draws} draws"
    print_target("fewer calls across zones than greedy borrowing", said, saved > 0)
    print_target(f"no replica over {MAX_LOAD}", f"{peak:.3f}", peak <= MAX_LOAD + 1e-6)
    print_target("all routes in a CPU second", f"{seconds:.2f} s", seconds <= 1)
    if place:
        across = fmean(each.across for each in found[PLACED])
        print_target("15% across zones with its placement too", f"{across:.1%}", across <= 0.15)


def drawn(data: Any, seed: int) -> Cluster:
    """The data has no zones and no directions."""
    rng = random.Random(seed)
    traffic: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    machines = rng.sample(data["MachineList"], len(data["MachineList"]))
    zone = {
        container: ZONES[at % len(ZONES)]
        for at, machine in enumerate(machines)
        for container in machine["InitialDeployingContainers"]
    }
    replicas = {
        each["Service"]: [Endpoint(name, zone[name]) for name in each["ContainerList"]]
        for each in rng.sample(data["ServiceList"], len(data["ServiceList"]))
    }
    order = {name: at for at, name in enumerate(replicas)}
    for each in data["TrafficList"]:
        caller, callee = sorted((each["Service1"], each["Service2"]), key=order.__getitem__)
        traffic[callee][caller] += each["Traffic"]
    return Cluster(replicas, traffic)


def outcome(cluster: Cluster, policy: Callable[[Routable], Hints]) -> Outcome:
    """A replica makes calls in proportion to those that it gets, so hints upstream bear on all below."""
    busy: dict[str, dict[str, float]] = {}
    across = peak = seconds = 0.0
    for name, replicas in cluster.replicas.items():
        homes = {each.name: each.zone for each in replicas}
        got = dict.fromkeys(homes, 1 / len(homes))
        if callers := cluster.traffic.get(name):
            calls = {zone: sum(rate * busy[each][zone] for each, rate in callers.items()) for zone in ZONES}
            began = time.process_time()
            hints = policy(Routable(replicas, calls, max_load=MAX_LOAD))
            seconds += time.process_time() - began
            got = dict.fromkeys(homes, 0.0)
            for zone, rate in calls.items():
                for pod, part in split({pod: hints.get(pod, ()) for pod in homes}, zone).items():
                    got[pod] += part * rate / sum(calls.values())
                    across += part * rate * (homes[pod] != zone)
            peak = max(peak, max(got.values()) * len(got))
        busy[name] = {zone: sum(got[pod] for pod in homes if homes[pod] == zone) for zone in ZONES}
    return Outcome(across / sum(sum(each.values()) for each in cluster.traffic.values()), peak, seconds)
