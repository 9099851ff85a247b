"""A scratch directory and a set of processes that never outlive their owner.

Every process joins one process group. A shell outside it waits on a pipe that only the owner holds.
However the owner ends, kill -9 included, the pipe closes, and the shell kills the group and removes
the directory and any cgroups.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from netsched_lab.addresses import Reservations
from netsched_lab.errors import LabError
from netsched_lab.waiting import wait_for

# A cgroup goes only once it is empty, and a frozen process dies only once it is thawed.
_REAPER = """
read -r group; read -r directory
while read -r cgroup; do set -- "$@" "$cgroup"; done
kill -KILL "-$group"
for cgroup; do
    find "$cgroup" -name freezer.state -exec sh -c 'for file; do echo THAWED > "$file"; done' sh {} +
done
for cgroup; do
    for _ in $(seq 300); do
        find "$cgroup" -depth -type d -delete
        [ -d "$cgroup" ] || break
        sleep 0.2
    done
done
rm -rf "$directory" || { sleep 1; rm -rf "$directory"; }
"""

# The user's own cluster and settings must not leak into the lab's processes.
_HIDDEN_VARIABLES = ("NETSCHED_", "KUBE", "ETCD_", "HELM_")


def python_module(module: str, *args: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, args)]


def clean_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_HIDDEN_VARIABLES) and not name.lower().endswith("_proxy")
    }


class Process:
    """One program, which can be stopped, frozen and started again with the same arguments."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        log_file: Path,
        group: int,
        env: Mapping[str, str],
        ready: Callable[[], object],
    ) -> None:
        self.name = name
        self.command = list(command)
        self.log_file = log_file
        self._group = group
        self._env = env
        self._ready = ready
        self._child = self._spawn()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def log_tail(self) -> str:
        return "\n".join(self.log().splitlines()[-15:])

    def wait_ready(self, timeout: float = 180) -> None:
        def ready() -> bool:
            if not self.running:
                raise LabError(f"{self.name} exited with status {self._child.returncode}")
            if self._ready():
                return True
            if b"Traceback" in self.log_file.read_bytes()[self._log_start :]:
                raise LabError(f"{self.name} met an error while starting")
            return False

        try:
            wait_for(ready, f"{self.name} to be ready", timeout)
        except LabError as error:
            raise LabError(f"{error}; its log ends:\n{self.log_tail()}") from None

    def wait(self) -> int:
        return self._child.wait()

    def stop(self, timeout: float = 30) -> int:
        """Send SIGTERM and give the exit status. A process that overstays is killed."""
        self._child.terminate()
        self.thaw()
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            return self._child.returncode

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def yield_cores(self) -> None:
        """To any other process that wants one."""
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            os.setpriority(os.PRIO_PROCESS, int(thread.name), 19)

    def freeze(self) -> None:
        self._child.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def restart(self, wait: bool = True) -> None:
        self.kill()
        self._child = self._spawn()
        if wait:
            self.wait_ready()

    def _spawn(self) -> subprocess.Popen[bytes]:
        with self.log_file.open("ab") as log:
            self._log_start = log.tell()
            try:
                return subprocess.Popen(
                    self.command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self.log_file.parent,
                    env=self._env,
                    process_group=self._group,
                )
            except OSError as error:
                raise LabError(f"cannot start {self.name}: {error}") from error


class Sandbox:
    """Servers listen on `host`, which is loopback unless the caller has a network namespace to itself."""

    def __init__(self, host: str = "127.0.0.1") -> None:
        if sys.platform != "linux":
            raise LabError("the lab runs on Linux only")
        self.host = host
        self.directory = Path(tempfile.mkdtemp(prefix="netsched-lab-"))
        self.reserve = Reservations()
        self._processes: list[Process] = []
        # An idle leader keeps the group alive while its members come and go.
        self._leader = subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0
        )
        self._reaper = subprocess.Popen(
            ["sh", "-c", _REAPER],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self._tell_reaper(f"{self._leader.pid}\n{self.directory}")

    def start(
        self,
        name: str,
        command: Sequence[object],
        ready: Callable[[], object] = lambda: True,
        env: Mapping[str, str] | None = None,
        wait: bool = True,
    ) -> Process:
        process = Process(
            name,
            [str(word) for word in command],
            self.new_path(f"{name}.log"),
            self._leader.pid,
            clean_environment() | dict(env or {}),
            ready,
        )
        self._processes.append(process)
        if wait:
            process.wait_ready()
        return process

    def run(self, name: str, command: Sequence[object], env: Mapping[str, str] | None = None) -> str:
        """The output of a long command that must succeed, and must not outlive the owner."""
        process = self.start(name, command, env=env, wait=False)
        if status := process.wait():
            raise LabError(f"{name} exited with status {status}; its log ends:\n{process.log_tail()}")
        return process.log()

    def new_cgroup(self, parent: Path) -> Path:
        cgroup = parent / self.directory.name
        self._tell_reaper(str(cgroup))
        cgroup.mkdir()
        return cgroup

    def new_path(self, name: str) -> Path:
        """A path in the directory that nothing has yet: `name`, else `2-name`, and so on."""
        path, number = self.directory / name, 1
        while path.exists():
            number += 1
            path = self.directory / f"{number}-{name}"
        return path

    def new_directory(self, name: str) -> Path:
        path = self.new_path(name)
        path.mkdir()
        return path

    def write(self, name: str, text: str) -> Path:
        path = self.new_path(name)
        path.write_text(text)
        return path

    def free_address(self) -> str:
        return f"{self.host}:{self.reserve.port()}"

    def close(self) -> None:
        for process in reversed(self._processes):
            process.kill()
        self._reaper.communicate()
        self._leader.communicate()
        self.reserve.close()

    def _tell_reaper(self, line: str) -> None:
        assert self._reaper.stdin is not None
        self._reaper.stdin.write(os.fsencode(f"{line}\n"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def replace_file(path: Path, text: str) -> None:
    """Write a file that a running program reads, so that it never sees half of it."""
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text)
    draft.replace(path)
