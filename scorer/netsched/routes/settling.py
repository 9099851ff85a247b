"""Keeping one Service's hints still while its measured calls wobble.

Hints stay for as long as they keep the rules. New ones leave room for every zone's recent peak, so a rise
is answered at once, and a fall only when the peak has been forgotten.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from netsched.routes.choose import choose, holds
from netsched.routes.service import Hints, Routable

# Over a zone's peak, so that the next wobble does not overload a replica.
_HEADROOM = 1.05
_LONGEST_MEMORY = 8


class Settling:
    def __init__(self, memory: float) -> None:
        """`memory` is how many seconds a peak is remembered."""
        self._memory = self._shortest = memory
        self._samples: deque[tuple[float, dict[str, float]]] = deque()
        self._peaks: dict[str, float] = {}
        # Of a gain that has yet to last for as long as the memory.
        self._narrowed_at: float | None = None
        # As last measured. Empty once that has been forgotten.
        self.shares: Mapping[str, float] = {}

    def measure(self, calls: Mapping[str, float], now: float) -> None:
        if total := sum(calls.values()):
            self._samples.append((now, {zone: rate / total for zone, rate in calls.items()}))
        while self._samples and self._samples[0][0] < now - self._memory:
            self._samples.popleft()
        peaks: dict[str, float] = {}
        for _, shares in self._samples:
            for zone, share in shares.items():
                peaks[zone] = max(peaks.get(zone, 0.0), min(share * _HEADROOM, 1.0))
        self._peaks, self.shares = peaks, self._samples[-1][1] if self._samples else {}

    def hints(self, service: Routable, present: Hints, now: float) -> Hints:
        hints = choose(replace(service, peaks=self._peaks), present)
        if self._narrowed_at is not None and now - self._narrowed_at >= self._memory:
            self._memory, self._narrowed_at = self._shortest, None
        if hints != present and hints.keys() == present.keys():
            if holds(service, present):
                self._narrowed_at = now
            elif self._narrowed_at is not None:
                # Routes can shift the very calls that they follow. A gain that did not last is tried later.
                self._memory = min(2 * self._memory, self._shortest * _LONGEST_MEMORY)
                self._narrowed_at = None
        return hints
