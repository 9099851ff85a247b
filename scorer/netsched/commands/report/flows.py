"""Each dependency's calls, split by the zones that they join and by whether their link is bad."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from netsched.arrays import Bools, Floats, Ints
from netsched.cluster.objects.appgroup import Dependency
from netsched.cluster.objects.appgroup_spec import Limits
from netsched.commands.report.network import Network
from netsched.groups.figures import Figures
from netsched.groups.summary import away_from
from netsched.planner.limits import breaches

# The zone of an endpoint that is in none.
OUTSIDE = -1
_PAIRS_AT_ONCE = 250_000


class Flow(NamedTuple):
    """Zones are numbered as the network numbers them."""

    source_zone: int
    target_zone: int
    bad: bool
    share: float


def flows_of(figures: Figures, network: Network) -> dict[Dependency, list[Flow]]:
    group, snapshot = figures.group, network.snapshot
    if not (model := figures.model):
        return {}
    placed, names, inside, flows = model.placed, model.nodes, model.traffic.dependencies, model.flows
    nodes = snapshot.indexes(names)

    found: dict[Dependency, dict[tuple[int, int, bool], float]] = defaultdict(lambda: defaultdict(float))
    zone = snapshot.zone[nodes]
    by_limits: dict[Limits | None, list[int]] = defaultdict(list)
    for at, each in enumerate(inside):
        by_limits[each.limits].append(at)
    for block in _blocks(zone):
        for members, bad in zip(
            by_limits.values(), _bad(network, nodes[block], nodes, list(by_limits)), strict=True
        ):
            for target, is_bad in (
                (each, kind) for each in np.unique(zone).tolist() for kind in (False, True)
            ):
                if (links := (zone == target) & (bad == is_bad)).any():
                    shares = flows.means(1.0 * links, block)[0]
                    for at in members:
                        found[inside[at]][int(zone[block.start]), target, is_bad] += float(shares[at])
    work = dict(zip(placed, flows.shares[0], strict=True))
    for each in group.dependencies:
        if each.caller in placed and (endpoint := group.workloads[each.callee].endpoint):
            for kind, share in _to_endpoint(network, endpoint, names, work[each.caller]):
                found[each][kind] += share
    return {
        each: [Flow(*kind, share) for kind, share in its.items() if share > 1e-9]
        for each, its in found.items()
    }


def zone_of_endpoint(network: Network, endpoint: str) -> int:
    snapshot = network.snapshot
    near = np.flatnonzero(~away_from(snapshot, endpoint, snapshot.zone_names))
    return int(near[0]) if len(near) == 1 else OUTSIDE


def _blocks(zone: Ints) -> Iterator[slice]:
    """Runs of nodes in one zone, short enough for their links to fit in memory."""
    step, edges = max(1, _PAIRS_AT_ONCE // len(zone)), (np.flatnonzero(np.diff(zone)) + 1).tolist()
    for start, end in zip([0, *edges], [*edges, len(zone)], strict=True):
        yield from (slice(at, min(at + step, end)) for at in range(start, end, step))


def _bad(network: Network, sources: Ints, targets: Ints, limits: list[Limits | None]) -> Iterator[Bools]:
    """For each of the limits, the links that break it or are bad anyway."""
    anyway = network.bad(sources, targets) | network.bad(targets, sources).T
    figures = network.steady.figures(sources, targets)
    for each in limits:
        bad = anyway
        for _, broken in breaches(each, figures) if each else ():
            bad = bad | (broken & (sources[:, None] != targets))
        yield bad


def _to_endpoint(
    network: Network, endpoint: str, names: list[str], shares: Floats
) -> Iterator[tuple[tuple[int, int, bool], float]]:
    snapshot, target = network.snapshot, zone_of_endpoint(network, endpoint)
    cut = np.isinf(snapshot.endpoint_rtt_ms(endpoint, names, {}))
    zone = snapshot.zone[snapshot.indexes(names)]
    for source, bad, share in zip(zone.tolist(), cut.tolist(), shares.tolist(), strict=True):
        yield (source, target, bad), share
