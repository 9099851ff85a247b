"""The RTT to things outside the cluster, from TCP handshakes that the server's program never sees.

PostgreSQL logs an abandoned connection, and MySQL and MariaDB block a host after 100 of them. So the
handshake is never finished: the kernel is told to hold its last ACK back, and a reset goes out in its
place. The server's kernel forgets the attempt, and accept() never returns it.
"""

import logging
import math
import random
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from enum import StrEnum
from statistics import fmean, median
from typing import NamedTuple

from netsched_exporter import guard
from netsched_exporter.addresses import Address, plain_ip, reset_on_close

log = logging.getLogger(__name__)

SHORTEST_INTERVAL = 1.0
TIMEOUT = 3.0
SAMPLES = 3
FAILURES = 3  # in a row, before the RTT is withdrawn
# A name that leaves a dead server has failed over. One that leaves a live one, or moves again within this
# time, counts as rotating for as long.
ROTATION_SECONDS = 24 * 3600
# Of struct tcp_info: tcpi_rtt in microseconds, tcpi_total_retrans and tcpi_segs_out.
_TCP_INFO = struct.Struct("@68xI28xI32xI")


class Failure(StrEnum):
    NO_ANSWER = "no_answer"
    REFUSED = "refused"
    UNRESOLVED = "unresolved"
    FORBIDDEN = "forbidden"


class Handshake(NamedTuple):
    rtt: float  # 0 where the kernel cannot tell which SYN was answered
    finished: bool  # the kernel holds the ACK for 200 ms, and this process took longer


def handshake(target: Address) -> Handshake:
    with socket.socket(target.family) as sock:
        reset_on_close(sock)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
        sock.settimeout(TIMEOUT)
        sock.connect(target)
        info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    microseconds, repeated, sent = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))
    return Handshake(microseconds / 1e6, finished=sent != 1 + repeated)


class Endpoint:
    """`state` is the RTT in seconds, or why there is none, or None before either is known.

    Clients spread over a name's addresses, so each is timed in its turn and the RTT is their mean.
    """

    def __init__(
        self,
        address: Address,
        allowed: Collection[guard.Network],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.state: float | Failure | None = None
        # Whether the name stands for several servers, at once or by turns. Its RTT then varies by design.
        self.pooled = False
        self._address = address
        self._allowed = allowed
        self._clock = clock
        # The name's addresses, the next to be tried first, each with its recent RTTs.
        self._rtts: dict[str, deque[float]] = {}
        self._moved_at = self._rotated_at = -math.inf
        self._failures = 0
        self._finished = 0

    def run(self, interval: float, dropped: threading.Event) -> None:
        wait = interval * random.random()
        while not dropped.wait(wait):
            self.measure()
            wait = interval * self.slowdown

    @property
    def slowdown(self) -> int:
        """Each handshake that the server saw halves the rate for good, so that they cannot add up."""
        return 1 << self._finished

    def measure(self) -> None:
        failure = self._look_up() or self._time_next()
        if failure:
            self._failures += 1
            # As for a client, a name fails only when all its addresses have.
            if self._failures >= max(FAILURES, len(self._rtts)) and failure != self.state:
                log.warning("endpoint %s: %s", self._address, failure.replace("_", " "))
                self.state = failure
            return
        self._failures = 0
        if medians := [median(rtts) for rtts in self._rtts.values() if rtts]:
            self.state = fmean(medians)

    def _look_up(self) -> Failure | None:
        try:
            found = socket.getaddrinfo(*self._address, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            return Failure.UNRESOLVED
        hosts = [host for entry in found if guard.permits(host := plain_ip(str(entry[4][0])), self._allowed)]
        if not hosts:
            return Failure.FORBIDDEN
        self._follow(hosts)
        return None

    def _follow(self, hosts: list[str]) -> None:
        now = self._clock()
        if self._rtts and self._rtts.keys() != set(hosts):
            if any(self._rtts.values()) or now - self._moved_at < ROTATION_SECONDS:
                self._rotated_at = now
            self._moved_at = now
        kept = {host: rtts for host, rtts in self._rtts.items() if host in hosts}
        self._rtts = kept | {host: deque(maxlen=SAMPLES) for host in hosts if host not in kept}
        # An address of each family is still one server.
        several = len(self._rtts) > len({":" in host for host in hosts})
        self.pooled = several or now - self._rotated_at < ROTATION_SECONDS

    def _time_next(self) -> Failure | None:
        host = next(iter(self._rtts))
        rtts = self._rtts[host] = self._rtts.pop(host)
        try:
            outcome = handshake(Address(host, self._address.port))
        except OSError as error:
            rtts.clear()
            return Failure.REFUSED if isinstance(error, ConnectionRefusedError) else Failure.NO_ANSWER
        if outcome.finished:
            log.warning("endpoint %s saw a whole handshake; trying half as often from now on", self._address)
            self._finished += 1
        if outcome.rtt:
            rtts.append(outcome.rtt)
        return None


class Endpoints:
    """Each has a thread, so that one that hangs, or whose name server does, holds up no other."""

    def __init__(self, interval: float, allowed: Collection[guard.Network]) -> None:
        self._interval = max(interval, SHORTEST_INTERVAL)
        self._allowed = allowed
        self._running: dict[str, tuple[Endpoint, threading.Event]] = {}

    def follow(self, listed: Iterable[tuple[str, Address]]) -> None:
        running = {name: self._running.get(name) or self._start(address) for name, address in listed}
        for name in self._running.keys() - running.keys():
            self._running[name][1].set()
        self._running = running

    def _start(self, address: Address) -> tuple[Endpoint, threading.Event]:
        endpoint, dropped = Endpoint(address, self._allowed), threading.Event()
        threading.Thread(target=endpoint.run, args=(self._interval, dropped), daemon=True).start()
        return endpoint, dropped

    def by_name(self) -> dict[str, Endpoint]:
        return {name: endpoint for name, (endpoint, _) in self._running.items()}
