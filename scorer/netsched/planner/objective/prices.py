"""Step 3: what a call costs, by the link that it takes.

An objective prices each link on a few *channels*, and says how much each dependency pays for each channel.
`costs.py` adds that up over a layout. A new objective is a class here, a name in `ObjectiveName`, and an
entry in `OBJECTIVES` and in `moves.choose.gain.POINTS`.

Costs are 0 on the best links, and about 1 where a user would call a link clearly worse. The search's noise
and its tie-breaks are small beside that.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Protocol

import numpy as np

from netsched.arrays import Bools, Floats, Ints
from netsched.cluster.objects.appgroup import Dependency
from netsched.cluster.objects.appgroup_spec import ObjectiveName
from netsched.groups.summary import away_from
from netsched.names import BANDWIDTH, LATENCY, LOSS, METRICS
from netsched.network.noise import NEGLIGIBLE
from netsched.network.snapshot import DEAD_LOSS
from netsched.network.view import NEAR_MS, REGION_RATIO, Figures
from netsched.planner.demand.batches import Demand
from netsched.planner.fleet import Fleet

LinkCosts = Annotated[Floats, "channel source target"]
EndpointCosts = Annotated[Floats, "channel node"]
Weights = Annotated[Floats, "dependency (there, back) channel"]

# Linux waits at least this long before it sends a lost segment again.
RETRANSMISSION_MS = 200.0
# Of a call whose size is not stated: one full packet.
CALL_BYTES = 1500.0
# Under `Cost`, a thousandth of the bytes outweighs a second on every call.
BYTES_FIRST = 1e6 / NEAR_MS
# From a quality of 1 the user has asked for packing, and a tie with the best link would not pack.
PACKING_BONUS = 0.05


class Objective(Protocol):
    # Whether a link counts by the calls that routing sends over it, or all pairs of replicas count alike.
    follows_routing: bool

    def links(self, sources: Ints, targets: Ints) -> LinkCosts: ...

    def endpoint(self, endpoint: str, nodes: Ints) -> EndpointCosts: ...

    def weights(self, dependencies: Sequence[Dependency]) -> Weights: ...


class Score:
    """Link quality, weighted as the placement score weighs it. Channels: the metrics, and crossing zones."""

    follows_routing = False

    def __init__(self, demand: Demand, fleet: Fleet, same_node_quality: float) -> None:
        self._fleet, self._cross_zone_weight = fleet, demand.group.cross_zone_weight
        self._same_node = same_node_quality + PACKING_BONUS * (same_node_quality >= 1)
        self._channels = len(METRICS) + bool(self._cross_zone_weight)

    def links(self, sources: Ints, targets: Ints) -> LinkCosts:
        fleet = self._fleet
        spans = fleet.view.spans(fleet.snapshot.figures(sources, targets))
        costs = np.where(_apart(fleet, sources, targets), spans, 1 - self._same_node)
        return np.array([*costs, _crossing(fleet, sources, targets)][: self._channels])

    def endpoint(self, endpoint: str, nodes: Ints) -> EndpointCosts:
        figures, away = _to_endpoint(self._fleet, endpoint, nodes)
        # Only its round trip is measured, so that stands for all three metrics.
        cost = self._fleet.view.spans(figures)[LATENCY]
        return np.array([*[cost] * len(METRICS), away][: self._channels])

    def weights(self, dependencies: Sequence[Dependency]) -> Weights:
        both_ways = _shares([(each.forward, each.backward) for each in dependencies]).reshape(-1, 2)
        by_metrics = {each.metrics: self._fleet.view.weights(each.metrics) for each in dependencies}
        weights = np.zeros((len(dependencies), 2, self._channels))
        for at, each in enumerate(dependencies):
            weights[at, :, : len(METRICS)] = both_ways[at, :, None] * by_metrics[each.metrics]
        if self._cross_zone_weight:
            weights[:, 0, -1] = self._cross_zone_weight * _volumes(dependencies, lambda each: each.forward)
        return weights / (1 + self._cross_zone_weight)


class Latency:
    """Network time a call. Channels: ms a call, ms a kilobit, and leaving the node.

    A call within a node counts as one over a good link, so that a tenth of a millisecond does not heap a
    group on one machine. The third channel gives that saving back where the user has asked for it.
    """

    follows_routing = True

    def __init__(self, demand: Demand, fleet: Fleet, same_node_quality: float) -> None:
        self._fleet, self._routing, self._packing = fleet, demand.routing, same_node_quality >= 1
        best, baselines = fleet.view.best.copy(), fleet.snapshot.baselines
        self._near = best[LATENCY] = np.fmin(best[LATENCY], baselines[LATENCY].diagonal().min())
        self._best = _times(best)
        self._within_node = np.array([min(self._best[0], REGION_RATIO * NEAR_MS), self._best[1]])
        self._level = fleet.view.denoised(baselines)[LATENCY]
        self._usual = np.where(
            baselines[LATENCY] > self._near * (1 + NEGLIGIBLE), baselines[LATENCY], self._near
        )

    def links(self, sources: Ints, targets: Ints) -> LinkCosts:
        fleet, snapshot = self._fleet, self._fleet.snapshot
        figures = fleet.view.denoised(snapshot.figures(sources, targets))
        # A link within noise of what is usual counts as that: the best inside a zone, and between two zones
        # the median of their links, which is known far more exactly than any one.
        zones, rtt = (snapshot.zone[sources, None], snapshot.zone[targets]), figures[LATENCY]
        inside = zones[0] == zones[1]
        level = np.where(inside, self._near, self._level[zones])
        usual = np.where(inside, self._near, self._usual[zones])
        figures[LATENCY] = np.where(np.abs(rtt - level) <= NEAR_MS, usual, rtt)
        apart = _apart(fleet, sources, targets)
        times = np.where(apart, _times(figures), self._within_node[:, None, None])
        return np.array([*(times - self._best[:, None, None]), self._within_node[0] * apart])

    def endpoint(self, endpoint: str, nodes: Ints) -> EndpointCosts:
        figures, _ = _to_endpoint(self._fleet, endpoint, nodes)
        return np.array([*(_times(figures) - self._best[:, None]), np.zeros(len(nodes))])

    def weights(self, dependencies: Sequence[Dependency]) -> Weights:
        weights = np.zeros((len(dependencies), 2, 3))
        for at, each in enumerate(dependencies):
            calls = each.calls_per_second
            volume = calls * CALL_BYTES if each.bytes_per_second is None else each.bytes_per_second
            together = self._packing or self._routing.get(each.callee) == "SameNode"
            weights[at, 0] = calls, volume * 8 / 1000, calls * together
        # The unit is the time of all calls over the best links.
        unit = weights[:, 0, :2].sum(axis=0) @ np.maximum(self._best, (NEAR_MS, 0))
        return weights / (unit or 1.0)


class Cost(Latency):
    """Bytes across zones and, far behind, latency. One more channel: crossing zones."""

    def links(self, sources: Ints, targets: Ints) -> LinkCosts:
        return np.array([*super().links(sources, targets), _crossing(self._fleet, sources, targets)])

    def endpoint(self, endpoint: str, nodes: Ints) -> EndpointCosts:
        figures, away = _to_endpoint(self._fleet, endpoint, nodes)
        # A zone that cannot reach it is no place to save money.
        return np.array([*super().endpoint(endpoint, nodes), away + (figures[LOSS] >= DEAD_LOSS)])

    def weights(self, dependencies: Sequence[Dependency]) -> Weights:
        crossing = np.zeros((len(dependencies), 2, 1))
        crossing[:, 0, 0] = BYTES_FIRST * _volumes(dependencies, lambda each: each.calls_per_second)
        return np.concatenate([super().weights(dependencies), crossing], axis=2)


OBJECTIVES: dict[ObjectiveName, Callable[[Demand, Fleet, float], Objective]] = {
    "Score": Score,
    "Latency": Latency,
    "Cost": Cost,
}


def _times(figures: Figures) -> Annotated[Floats, "(ms a call, ms a kilobit) ..."]:
    """What is not measured adds no time."""
    loss = np.minimum(np.nan_to_num(figures[LOSS]), DEAD_LOSS) / 100
    waiting = np.nan_to_num(figures[LATENCY]) + RETRANSMISSION_MS * loss / (1 - loss)
    return np.array([waiting, np.nan_to_num(1 / figures[BANDWIDTH])])


def _apart(fleet: Fleet, sources: Ints, targets: Ints) -> Annotated[Bools, "source target"]:
    """Sharing a sick node counts as a link between two such, so that one replica draws no others onto it."""
    return np.asarray((sources[:, None] != targets) | fleet.sick[targets])


def _crossing(fleet: Fleet, sources: Ints, targets: Ints) -> Annotated[Floats, "source target"]:
    return np.asarray(1.0 * (fleet.routing_zone[sources, None] != fleet.routing_zone[targets]))


def _to_endpoint(fleet: Fleet, endpoint: str, nodes: Ints) -> tuple[Figures, Annotated[Floats, "node"]]:
    """The figures of the way there, and whether it leaves the zone. A node with none takes the median's."""
    names = [fleet.names[node] for node in nodes.tolist()]
    rtt = fleet.snapshot.endpoint_rtt_ms(endpoint, names, fleet.routing_zones)
    measured = [each for each in fleet.snapshot.endpoint_zones(endpoint).values() if np.isfinite(each)]
    figures = np.tile(fleet.view.best[:, None], len(nodes))
    figures[LATENCY] = np.where(np.isfinite(rtt), rtt, np.median(measured or [0.0]))
    figures[LOSS, np.isinf(rtt)] = DEAD_LOSS
    return figures, away_from(fleet.snapshot, endpoint, list(map(fleet.snapshot.zone_of, names))).astype(
        float
    )


def _volumes(dependencies: Sequence[Dependency], otherwise: Callable[[Dependency], float]) -> Floats:
    """Each dependency's share of the bytes or, where none are known, of something else."""
    known = [each.bytes_per_second or 0.0 for each in dependencies]
    return _shares(known if any(known) else [otherwise(each) for each in dependencies])


def _shares(amounts: Sequence[object]) -> Floats:
    values = np.array(amounts, dtype=float)
    return np.asarray(values / (values.sum() or 1.0))
