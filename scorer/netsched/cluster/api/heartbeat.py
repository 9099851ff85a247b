"""Whether a server is alive, judged by its Lease.

No two clocks are compared: it is alive while its Lease is seen to change.
"""

import math
import time
from collections.abc import Callable

from netsched.cluster.api.kube import LEASES, Kube

POLL_SECONDS = 1.0
# kube-scheduler and netsched renew every 2 s, so this is two renewals missed.
STALE_SECONDS = 5.0


class Heartbeat:
    def __init__(
        self, kube: Kube, lease: tuple[str, str], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._kube, self._path, self._clock = kube, LEASES.path(lease[1], lease[0]), clock
        # The Lease's holder and time of renewal. None before the first read.
        self._seen: tuple[str, str] | None = None
        self._alive_until = -math.inf
        # Whether the last read found the Lease.
        self.exists = False

    @property
    def alive(self) -> bool:
        return self._clock() < self._alive_until

    def poll(self) -> None:
        asked = self._clock()
        lease = self._kube.get(self._path)
        self.exists = lease is not None
        spec = (lease or {}).get("spec", {})
        holder, renewed = spec.get("holderIdentity") or "", spec.get("renewTime") or ""
        # One read does not tell a Lease in use from one left behind.
        if self._seen not in (None, (holder, renewed)):
            # One that shuts down gives its Lease up.
            self._alive_until = asked + STALE_SECONDS if holder else asked
        self._seen = holder, renewed
