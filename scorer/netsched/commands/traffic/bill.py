"""The measured traffic as ranked lines, in words for the terminal and the report alike, and as JSON."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from netsched.commands.plan.money import Price, cost_a_month, gigabytes_a_month, monthly
from netsched.durations import span
from netsched.groups.calls.flows import Flow, Measurement, Totals
from netsched.groups.calls.graph import Edge, Peer
from netsched.words import percent
from netsched_exporter.names import HOST, UNKNOWN

COLUMNS = ("Caller", "Callee", "All, a month", "Across zones", "Share", "Routing saves*", "A rollout too*")
_NO_WORKLOADS = {
    UNKNOWN: "outside the cluster, or past an agent's cap on pairs",
    HOST: "a node's own address, as in a kubelet's probes",
}


class Modelled(NamedTuple):
    """The share of a pair's calls that cross zones: now, with netsched's routes, and after a rollout too."""

    now: float
    routed: float
    rolled_out: float

    def savings(self, totals: Totals) -> tuple[float, float]:
        """Where the model and the measurement disagree on the present, netsched gets no credit for that."""
        before = min(self.now, totals.share or 0.0)

        def saved(share: float) -> float:
            return (
                0.0 if math.isclose(share, self.now, abs_tol=1e-6) else round(totals.zoned * (before - share))
            )

        return saved(self.routed), saved(self.rolled_out)


class Line(NamedTuple):
    """In bytes a second. A saving is None where it is not modelled."""

    caller: Peer
    callee: Peer
    totals: Totals
    routing_saves: float | None
    rollout_saves: float | None

    @property
    def crossing(self) -> float | None:
        return self.totals.crossing if self.totals.zoned else None


@dataclass(frozen=True)
class Bill:
    measurement: Measurement
    price: Price | None
    modelled: Mapping[Edge, Modelled]
    # Empty for the whole cluster.
    namespace: str = ""

    @cached_property
    def lines(self) -> list[Line]:
        """The most bytes across zones first."""
        pairs: dict[Edge, list[Flow]] = defaultdict(list)
        for each in self.measurement.flows:
            pairs[each.caller, each.callee].append(each)
        lines = []
        for pair, flows in pairs.items():
            totals, shares = Totals.of(flows), self.modelled.get(pair)
            saved = shares.savings(totals) if shares and totals.zoned else (None, None)
            lines.append(Line(*pair, totals, *saved))
        return sorted(lines, key=lambda line: (-line.totals.crossing, -line.totals.bytes))

    @cached_property
    def total(self) -> Line:
        saved = [line[3:] for line in self.lines if line.routing_saves is not None]
        sums = [sum(filter(None, column)) for column in zip(*saved, strict=True)] or (None, None)
        return Line(Peer("", "In all"), Peer("", ""), Totals.of(self.measurement.flows), *sums)

    def headline(self) -> str:
        totals, over = self.total.totals, f"Measured over {span(self.measurement.seconds)}"
        if not totals.zoned:
            return f"{over}: no bytes between known zones were counted."
        cost = f", for {monthly(totals.crossing, self.price)}" if self.price else ""
        least = "at least " * bool(self.measurement.caveats())
        return (
            f"{over}: {percent(totals.share)} of the bytes cross zones. "
            f"That is {least}{monthly(totals.crossing, None)} a month{cost}."
        )

    def cells(self, line: Line) -> list[str]:
        """As `COLUMNS` has them."""
        totals, more = line.totals, "≥ " * bool(line.totals.uncounted)
        return [
            self._name(line.caller),
            self._name(line.callee),
            more + monthly(totals.bytes, None) if totals.bytes else "not counted",
            more * bool(totals.zoned) + monthly(line.crossing, self.price),
            percent(totals.share),
            monthly(line.routing_saves, self.price),
            monthly(line.rollout_saves, self.price),
        ]

    def notes(self) -> list[str]:
        notes = []
        if self.total.routing_saves is not None:
            notes.append(
                "* The savings are modelled: with netsched's routes for the pods where they are, and then "
                "after a rollout too. They need new connections. One pair may lose so that others gain."
            )
            if left_out := sum(line.totals.crossing for line in self.lines if line.routing_saves is None):
                notes.append(
                    f"They leave out the pairs with a dash, {monthly(left_out, self.price)} a month across "
                    "zones. Those are outside the modelled groups, or have an end with no running pod."
                )
        totals = self.total.totals
        if totals.zoned < totals.bytes:
            share = percent(1 - totals.zoned / totals.bytes)
            notes.append(f"{share} of the bytes have an end in no known zone, and are in no share or price.")
        shown = {end.name for line in self.lines for end in (line.caller, line.callee)}
        return notes + [f"{name} is {meaning}." for name, meaning in _NO_WORKLOADS.items() if name in shown]

    def record(self, line: Line) -> dict[str, Any]:
        ends = {"source": line.caller, "destination": line.callee}
        names = {
            side + key: name
            for side, end in ends.items()
            for key, name in zip(("Namespace", "Workload"), end, strict=True)
        }
        return names | self._figures(line)

    def json(self) -> dict[str, Any]:
        return {
            "seconds": self.measurement.seconds,
            "coverage": self.measurement.coverage,
            "pricePerGb": self.price and self.price.per_gigabyte,
            **self._figures(self.total),
            "warnings": self.measurement.caveats(),
            "pairs": list(map(self.record, self.lines)),
        }

    def _figures(self, line: Line) -> dict[str, float | None]:
        return {
            "bytesPerSecond": line.totals.bytes or None,
            "crossZoneBytesPerSecond": line.crossing,
            "crossZoneShare": line.totals.share,
            "crossZoneGbPerMonth": gigabytes_a_month(line.crossing),
            "costPerMonth": cost_a_month(line.crossing, self.price),
            "uncountedConnections": line.totals.uncounted,
            "modelledRoutingSavesBytesPerSecond": line.routing_saves,
            "modelledRoutingSavesPerMonth": cost_a_month(line.routing_saves, self.price),
            "modelledRolloutSavesBytesPerSecond": line.rollout_saves,
            "modelledRolloutSavesPerMonth": cost_a_month(line.rollout_saves, self.price),
        }

    def _name(self, peer: Peer) -> str:
        return peer.name if peer.namespace in ("", self.namespace, UNKNOWN, HOST) else "/".join(peer)
