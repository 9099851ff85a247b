"""Which of a server's replicas leads: the one that holds a Lease.

The timing is kube-scheduler's. No two clocks are compared: the others wait until the Lease has stood
unchanged for its duration, and the leader stops by itself well before that. So a leader that is frozen, or
cut off from the apiserver, has stopped before the next one starts. Only a request already sent can arrive
later, so a write that must not undo a newer one still names the version that it read.
"""

import logging
import math
import secrets
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from netsched.cluster.api.kube import LEASES, Json, Kube
from netsched.errors import NetschedError, SourceError
from netsched.interpreter import Priority, run_at
from netsched.loops import repeat

log = logging.getLogger(__name__)

LEASE_SECONDS = 15
LEAD_SECONDS = 10.0
RENEW_SECONDS = 2.0


class NotLeading(NetschedError):
    """A write was not sent, because this replica does not lead."""


class Leadership:
    """With no Lease, given as (namespace, name), this replica always leads."""

    def __init__(
        self,
        kube: Kube,
        lease: tuple[str, str] | None,
        clock: Callable[[], float] = time.monotonic,
        name: str = "",
    ) -> None:
        self._api, self._lease, self._clock = kube, lease, clock
        # A restarted container has its pod's name, but nothing of its predecessor's term.
        self.identity = f"{name or socket.gethostname()}_{secrets.token_hex(4)}"
        self._holder = ""
        # The connection for duties. It reads at any time, and raises `NotLeading` in place of a write.
        self.kube = kube.guarded(self._require)
        self._ours_until = -math.inf if lease else math.inf
        self._theirs_until = -math.inf
        self._seen_version = ""

    @property
    def leading(self) -> bool:
        return self._clock() < self._ours_until

    @property
    def other_leader(self) -> str:
        """The name of the replica that holds the Lease, if that is another."""
        return self._holder.rpartition("_")[0] if self._clock() < self._theirs_until else ""

    def duty(self, step: Callable[[], object]) -> Callable[[], None]:
        """`step`, skipped unless this replica leads, and ended at its first write after the lead is lost."""

        def led() -> None:
            with suppress(NotLeading):
                self._require()
                step()

        return led

    def start(self, stop: threading.Event, duties: Sequence[threading.Thread] = ()) -> None:
        """After `stop`, the `duties` have what is left of the lead to undo what they have begun."""
        if self._lease is None:
            return

        def renew_first() -> None:
            # Behind plans and watches, on a node that is short of CPU, the lead would lapse.
            run_at(Priority.REQUESTS)
            self.renew()

        renewing = repeat("leader", renew_first, lambda: RENEW_SECONDS, stop)

        def hand_over() -> None:
            renewing.join()
            for duty in duties:
                duty.join(max(self._ours_until - self._clock(), 0.0))
            with suppress(SourceError):
                self.release()

        # Not a daemon, so the process waits for it: the next leader need not wait out the Lease.
        threading.Thread(target=hand_over, name="hand-over").start()

    def renew(self) -> None:
        """Renew the Lease, or take it if it is free."""
        assert self._lease
        namespace, name = self._lease
        asked = self._clock()

        def claimed(stored: Json) -> Json | None:
            spec = self._claim(stored.get("spec", {}))
            return {"metadata": {"name": name}, **stored, "spec": spec} if self._is_free(stored) else None

        if not self._api.update(LEASES.path(name, namespace), claimed, whole=True):
            return
        if not self.leading:
            log.info("holding the Lease %s, as %s", name, self.identity)
        self._ours_until = asked + LEAD_SECONDS

    def release(self) -> None:
        assert self._lease
        namespace, name = self._lease
        was_leading, self._ours_until = self.leading, -math.inf

        def given_up(stored: Json) -> Json | None:
            ours = stored.get("spec", {}).get("holderIdentity") == self.identity
            return stored | {"spec": stored["spec"] | {"holderIdentity": ""}} if ours else None

        if was_leading:
            self._api.update(LEASES.path(name, namespace), given_up, whole=True)

    def _is_free(self, stored: Json) -> bool:
        # A Lease that was deleted frees nothing: its holder may still be at work.
        if stored:
            spec, version = stored.get("spec", {}), stored["metadata"]["resourceVersion"]
            if (holder := spec.get("holderIdentity")) in (None, "", self.identity):
                self._theirs_until = -math.inf
            elif version != self._seen_version:
                if self.leading:
                    log.warning("%s has taken the lead", holder)
                self._ours_until, self._holder = -math.inf, holder
                self._theirs_until = self._clock() + spec.get("leaseDurationSeconds", LEASE_SECONDS)
            self._seen_version = version
        return self._clock() >= self._theirs_until

    def _claim(self, held: Json) -> Json:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if held.get("holderIdentity") != self.identity:
            held = {"acquireTime": now, "leaseTransitions": held.get("leaseTransitions", -1) + 1}
        return held | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": now,
        }

    def _require(self) -> None:
        if not self.leading:
            raise NotLeading("this replica does not hold the Lease")
