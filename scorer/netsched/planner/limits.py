"""Hard limits on the links between a dependency's replicas: for /filter, and as a rule of the search."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np

from netsched.arrays import Bools, Floats, Ints
from netsched.cluster.objects.appgroup import Group
from netsched.cluster.objects.appgroup_spec import Limits
from netsched.cluster.state import Placement
from netsched.names import BANDWIDTH, LOSS, METRICS
from netsched.network.snapshot import DEAD_LOSS
from netsched.network.view import Figures
from netsched.planner.fleet import Fleet
from netsched.planner.objective.costs import MOST_ANCHORS, Calls, Counts

# A pod that has waited this long is let past limits that are not strict.
PATIENCE_SECONDS = 300.0

_WORDS = (
    "latency {} is over the limit of {:g} ms",
    "bandwidth {} is under the limit of {:g} Mbit/s",
    "loss {} is over the limit of {:g}%",
)


def breaches(limits: Limits, figures: Figures) -> Iterator[tuple[str, Bools]]:
    """Each limit in words, with {} for the other end, and which links break it."""
    for words, ceiling, badness in zip(_WORDS, _ceilings(limits), _badness(figures), strict=True):
        if np.isfinite(ceiling):
            yield words.format("{}", abs(ceiling)), badness > ceiling


def rejections(
    group: Group, workload: str, placement: Placement, fleet: Fleet, candidates: Sequence[str], waited: float
) -> dict[str, str]:
    """The candidates that break a limit towards some replica in place, each with its reason.

    A reason holds no figure of the node's own, so that the scheduler can count equal ones in its event.
    """
    nodes = fleet.indexes(dict.fromkeys(candidates))
    reasons: dict[str, str] = {}
    for dependency, partner, calls in group.partners(workload):
        limits = dependency.limits
        if limits is None or (waited > PATIENCE_SECONDS and not limits.strict):
            continue
        others = fleet.indexes(sorted(set(placement.get(partner, ()))))
        for at in range(0, len(others), MOST_ANCHORS):
            figures = _to_replicas(fleet, nodes, others[at : at + MOST_ANCHORS], calls)
            for words, broken in breaches(limits, figures):
                reason = words.format(f"{'to' if calls else 'from'} {partner}")
                for node in nodes[broken.any(axis=1)].tolist():
                    reasons.setdefault(fleet.names[node], f"netsched: {reason} in AppGroup {group.name}")
    return reasons


class LimitRule:
    """Counts the replicas towards which a replica would break a limit."""

    def __init__(self, calls: Calls, fleet: Fleet, nodes: Annotated[Ints, "node"]) -> None:
        size = len(calls.replicas)
        ceilings: Annotated[Floats, "workload partner (to, from) metric"]
        ceilings = np.full((size, size, 2, len(METRICS)), np.inf)
        for caller, callee, each in zip(calls.callers, calls.callees, calls.dependencies, strict=True):
            if each.limits:
                ceilings[caller, callee, 0] = ceilings[callee, caller, 1] = _ceilings(each.limits)
        self._ceilings, self._workload = ceilings.reshape(size, size, -1), calls.workload
        self._limited = np.asarray(np.isfinite(self._ceilings).any(axis=2))
        self._badness, anchors = (_both_ways(fleet, nodes, others) for others in (nodes, calls.anchors))
        partners = np.arange(size)
        self._staying = {
            at: self._broken(at, partners, calls.anchored[None], anchors)[0]
            for at in set(calls.workload.tolist())
        }

    def marginal(self, counts: Counts, batch: int) -> Annotated[Floats, "layout node"]:
        workload = int(self._workload[batch])
        return np.asarray(
            self._staying[workload] + self._broken(workload, self._workload, counts, self._badness)
        )

    def _broken(
        self,
        workload: int,
        partners: Annotated[Ints, "partner"],
        counts: Annotated[Floats, "layout partner other"],
        badness: Annotated[Floats, "other figure node"],
    ) -> Annotated[Floats, "layout node"]:
        # Link by link, since a matrix for each distinct limit would not fit in memory.
        limited = np.flatnonzero(self._limited[workload, partners])
        counts = counts[:, limited]
        partner, other = np.nonzero(counts.any(axis=0))
        ceilings = self._ceilings[workload, partners[limited[partner]]]
        broken = np.zeros((len(other), badness.shape[2]), dtype=bool)
        for figure in np.flatnonzero(np.isfinite(ceilings).any(axis=0)).tolist():
            broken |= badness[other, figure] > ceilings[:, figure, None]
        return np.asarray(counts[:, partner, other] @ broken)


def _ceilings(limits: Limits) -> Annotated[Floats, "metric"]:
    least = limits.min_bandwidth
    stated = (limits.max_latency, None if least is None else -least, limits.max_lossrate)
    return np.array([np.inf if each is None else each for each in stated])


def _badness(figures: Figures) -> Figures:
    """Greater is worse. A dead link is worse than any limit; NaN, for what is not measured, breaks none."""
    badness = figures.copy()
    badness[BANDWIDTH] *= -1
    badness[:LOSS, figures[LOSS] >= DEAD_LOSS] = np.inf
    return badness


def _to_replicas(
    fleet: Fleet, nodes: Ints, others: Ints, outward: bool
) -> Annotated[Floats, "metric node other"]:
    snapshot = fleet.snapshot
    figures = (
        snapshot.figures(nodes, others) if outward else snapshot.figures(others, nodes).transpose(0, 2, 1)
    )
    # A replica on an unreachable node would rule out every node, just when new pods are needed.
    figures[:, (nodes[:, None] == others) | snapshot.unreachable[others]] = np.nan
    return figures


def _both_ways(fleet: Fleet, nodes: Ints, others: Ints) -> Annotated[Floats, "other figure node"]:
    ways = [_badness(_to_replicas(fleet, nodes, others, outward)) for outward in (True, False)]
    return np.concatenate(ways).transpose(2, 0, 1)
