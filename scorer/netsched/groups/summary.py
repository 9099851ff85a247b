"""One placement's calls, summed up from the traffic model."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from netsched.arrays import Bools, Floats
from netsched.cluster.objects.appgroup import Dependency, Group
from netsched.cluster.objects.appgroup_spec import Routing
from netsched.cluster.routing import GroupRouting
from netsched.cluster.state import Placement
from netsched.groups.hints import follow_routes
from netsched.groups.traffic import Flows, Traffic
from netsched.names import LATENCY
from netsched.network.snapshot import Snapshot
from netsched.routes.service import Hints

_PAIRS_AT_ONCE = 250_000
# An endpoint that is further than this from every zone is in none of them.
_WIDEST_ZONE_MS = 2.0


@dataclass(frozen=True)
class Call:
    """One dependency whose two ends are placed."""

    dependency: Dependency
    # None where nothing is measured.
    rtt_ms: float | None
    cross_zone_share: float


@dataclass(frozen=True)
class Summary:
    calls: tuple[Call, ...]
    # By workload: its busiest replica's calls over the mean, and its fullest zone's share of its replicas.
    loads: Mapping[str, float]
    zone_shares: Mapping[str, float]
    # By Service, where netsched chooses them.
    routes: Mapping[str, Hints] = field(default_factory=dict)

    @property
    def call_rtt_ms(self) -> float | None:
        return per_call([(call, call.rtt_ms) for call in self.calls if call.rtt_ms is not None])

    @property
    def cross_zone_share(self) -> float:
        return per_call([(call, call.cross_zone_share) for call in self.calls]) or 0.0

    @property
    def cross_zone_bytes_per_second(self) -> float | None:
        known = [(call.dependency.bytes_per_second, call.cross_zone_share) for call in self.calls]
        crossing = [rate * share for rate, share in known if rate is not None]
        return sum(crossing) if crossing else None

    @property
    def peak_load(self) -> float:
        return max(self.loads.values(), default=1.0)

    @property
    def zone_loss_share(self) -> float | None:
        """Among workloads of two or more replicas."""
        return max(self.zone_shares.values(), default=None)

    def of_calls(self, wanted: Callable[[Dependency], bool]) -> "Summary":
        return Summary(tuple(call for call in self.calls if wanted(call.dependency)), {}, {})

    def figures(self) -> dict[str, Any]:
        return {
            "callRttMs": self.call_rtt_ms,
            "crossZoneShare": self.cross_zone_share,
            "crossZoneBytesPerSecond": self.cross_zone_bytes_per_second,
            "peakLoad": self.peak_load,
            "zoneLossShare": self.zone_loss_share,
        }


class Model:
    """The traffic of one placement, node by node. The nodes are in order of their zones."""

    def __init__(
        self,
        group: Group,
        placement: Placement,
        routing: Mapping[str, Routing],
        zones: Mapping[str, str],
        snapshot: Snapshot,
    ) -> None:
        """The placement must have some replica."""
        self.placed = {name: nodes for name, nodes in placement.items() if nodes}
        backends = (each for target in GroupRouting.of(routing).targets for each in target.backends)
        nodes = {pod.node for each in backends if not each.whole for pod in each.pods}
        nodes.update(*self.placed.values())
        self.snapshot = snapshot = snapshot.including({name: zones.get(name, "") for name in sorted(nodes)})
        self.nodes = sorted(nodes, key=lambda name: (snapshot.zone_of(name), name))
        self.zones = {name: zones[name] if name in zones else snapshot.zone_of(name) for name in self.nodes}
        self.traffic = Traffic(group.dependencies, self.placed, routing, self.zones, group.max_load)
        self.flows, self.routes, peaks = follow_routes(self.traffic, group, self.placed, self.zones, snapshot)
        loads = zip(self.placed, self.flows.loads()[0].tolist(), strict=True)
        self.loads = {name: round(max(load, peaks.get(name, 0.0)), 9) for name, load in loads}


def summarise(group: Group, model: Model | None) -> Summary:
    if model is None:
        return Summary((), {}, {})
    placed, snapshot, zone_of = model.placed, model.snapshot, model.zones
    calls = _calls_inside(model.traffic, model.flows, snapshot, model.nodes)
    shares = dict(zip(placed, model.flows.shares[0], strict=True))
    for each in group.dependencies:
        if each.caller in placed and (endpoint := group.workloads[each.callee].endpoint):
            calls.append(_call_outside(each, endpoint, shares[each.caller], snapshot, zone_of))
    fullest = {name: max(Counter(map(zone_of.get, nodes)).values()) for name, nodes in placed.items()}
    zone_shares = {name: fullest[name] / len(nodes) for name, nodes in placed.items() if len(nodes) > 1}
    return Summary(tuple(calls), model.loads, zone_shares, model.routes)


def _calls_inside(traffic: Traffic, flows: Flows, snapshot: Snapshot, names: Sequence[str]) -> list[Call]:
    dependencies, zone = traffic.dependencies, traffic.zone
    nodes, step = snapshot.indexes(names), max(1, _PAIRS_AT_ONCE // max(len(names), len(dependencies)))
    rtt, crossing = np.zeros((2, len(dependencies)))
    for sources in (slice(at, at + step) for at in range(0, len(nodes), step)):
        latency = snapshot.figures(nodes[sources], nodes)[LATENCY]
        rtt += flows.means(np.where(nodes[sources, None] == nodes, 0.0, latency), sources)[0]
        crossing += flows.means(1.0 * (zone[sources, None] != zone), sources)[0]
    return [
        Call(dependency, None if np.isnan(ms) else ms, min(share, 1.0))
        for dependency, ms, share in zip(dependencies, rtt.tolist(), crossing.tolist(), strict=True)
    ]


def _call_outside(
    dependency: Dependency,
    endpoint: str,
    shares: Annotated[Floats, "node"],
    snapshot: Snapshot,
    zones: Mapping[str, str],
) -> Call:
    rtt = snapshot.endpoint_rtt_ms(endpoint, list(zones), zones)
    known = shares * np.isfinite(rtt)
    mean = float(known @ np.where(known > 0, rtt, 0) / known.sum()) if known.any() else None
    return Call(dependency, mean, float(shares @ away_from(snapshot, endpoint, list(zones.values()))))


def away_from(snapshot: Snapshot, endpoint: str, zones: Sequence[str]) -> Bools:
    """From which of these zones a call to an endpoint crosses zones. It is taken to be in the nearest."""
    rtts = snapshot.endpoint_zones(endpoint)
    nearest = min(rtts, key=rtts.__getitem__, default="")
    its_own = nearest if rtts and rtts[nearest] <= _WIDEST_ZONE_MS else None
    return np.array([bool(rtts) and zone != its_own for zone in zones], dtype=bool)


def per_call(figures: Sequence[tuple[Call, float]]) -> float | None:
    """A figure's mean over some dependencies, by their calls."""
    rate = sum(call.dependency.calls_per_second for call, _ in figures)
    return sum(call.dependency.calls_per_second * figure for call, figure in figures) / rate if rate else None
