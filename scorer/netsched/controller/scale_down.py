"""The order in which an owner should give up its replicas. Pure: it reads no cluster and writes nothing.

At each count the replica to go is the one whose loss, in this order, keeps `minZones` now and at every
smaller count, keeps the load under `maxLoad`, leaves replicas on different nodes, and costs the calls least.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated

import numpy as np

from netsched.arrays import Floats, Ints
from netsched.cluster.availability import zone_deficits
from netsched.cluster.objects.appgroup import Group
from netsched.cluster.objects.appgroup_spec import Routing
from netsched.cluster.objects.pods import Pod
from netsched.cluster.state import Placement
from netsched.groups.traffic import Flows, Traffic
from netsched.names import LATENCY
from netsched.network.snapshot import Snapshot

# The traffic model's work is bounded by these. It takes the workloads nearest in the call graph; with more
# nodes it tells only zones apart; and with more replicas the zones just keep their shares.
_MOST_WORKLOADS = 32
_MOST_NODES = 48
_MOST_REPLICAS = 48
# Choices this close to the best are as good, so that a wobble in the measurements rewrites nothing.
_AS_GOOD = 1.05


@dataclass(frozen=True)
class Instance:
    """One instance of a group, as it runs."""

    group: Group
    placement: Placement
    routing: Mapping[str, Routing]
    # The zone label of each of its nodes.
    zones: Mapping[str, str]
    # The measured site of those that have none. It counts for `minZones`, and not for routing.
    sites: Mapping[str, str] = field(default_factory=dict)


def survivors_first(
    instance: Instance,
    workload: str,
    pods: Sequence[Pod],
    zones_to_span: int,
    snapshot: Snapshot | None,
    ranks: Mapping[str, int],
) -> list[Pod]:
    """`pods`, which are some of a workload's bound replicas, from the last to go to the first.

    `ranks` gives, by name, the position that a pod has now. It keeps it unless another order is better.
    """
    model = _Model(instance, workload, zones_to_span, snapshot)
    left: dict[int, dict[str, Pod]] = {}
    for pod in sorted(pods, key=lambda pod: (ranks.get(pod.name, len(pods)), pod.created, pod.name)):
        left.setdefault(model.place[pod.node], {})[pod.name] = pod
    holder = {ranks[pod.name]: pod for pod in pods if pod.name in ranks}
    # Pods with no position, or one that is gone, fill the gaps. The others then need no write.
    spare = {
        place: [name for name in reversed(here) if ranks.get(name, len(pods)) >= len(pods)]
        for place, here in left.items()
    }
    order = []
    for rank in reversed(range(len(pods))):
        best = model.best_to_leave([place for place, here in left.items() if here])
        pod = holder.get(rank, Pod("", ""))
        place = model.place.get(pod.node, -1)
        if place not in best or pod.name not in left[place]:
            place = next((each for each in best if spare[each]), best[0])
            pod = left[place][spare[place].pop() if spare[place] else next(reversed(left[place]))]
        del left[place][pod.name]
        model.remove(place)
        order.append(pod)
    return order[::-1]


class _Model:
    """A workload and those around it, as counts of replicas by place: a node, or a zone."""

    def __init__(
        self, instance: Instance, workload: str, zones_to_span: int, snapshot: Snapshot | None
    ) -> None:
        group, names = instance.group, _nearest(instance, workload)
        self._group, self._zones_to_span = group, zones_to_span
        nodes = sorted({node for name in names for node in instance.placement[name]})
        self._by_node = len(nodes) <= _MOST_NODES
        sites = [instance.zones.get(node) or instance.sites.get(node, "") for node in nodes]
        keys = nodes if self._by_node else sites
        _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
        self.place: dict[str, int] = dict(zip(nodes, numbers.tolist(), strict=True))
        samples = [nodes[at] for at in first]
        known = sorted(set(sites) - {""})
        self._in_site = np.array([[sites[at] == site for site in known] for at in first], dtype=float)
        labels = [instance.zones.get(node, "") for node in samples]
        placement = {name: [self.place[node] for node in instance.placement[name]] for name in names}
        self._traffic = Traffic(
            group.dependencies,
            placement,
            instance.routing,
            dict(enumerate(labels)),
            group.max_load,
            self.place.get,
        )
        calls, zone, self._counts = self._traffic.dependencies, self._traffic.zone, self._traffic.counts
        self._calls = np.array([each.calls_per_second for each in calls])
        self._bytes = np.array([each.bytes_per_second or 0.0 for each in calls])
        self._same_zone: Annotated[Floats, "place place"] = 1.0 * (zone[:, None] == zone)
        self._rtt = _rtts(snapshot, samples, labels, 1 - self._same_zone)
        self._at_first = self._same_zone @ self._counts[0]
        # Where all else ties, every workload gives up the same zone, so that they stay lined up.
        crowd = self._same_zone @ self._counts.sum(axis=0)
        remoteness = (self._rtt / self._same_zone.sum(axis=0)).sum(axis=1).round(1)
        self._first_to_leave: Annotated[Ints, "place"] = np.lexsort((zone, -remoteness, crowd)).argsort()

    def remove(self, place: int) -> None:
        self._counts[0, place] -= 1

    def best_to_leave(self, among: Sequence[int]) -> list[int]:
        """The places that are equally good to take the workload's next replica from, the likeliest first."""
        places, own = np.array(sorted(among, key=self._first_to_leave.__getitem__)), self._counts[0]
        after = own - (places[:, None] == np.arange(len(own)))
        now, later = zone_deficits(after @ self._in_site, self._zones_to_span)
        places = places[np.flatnonzero(now == now.min())[_least(later[now == now.min()])]]
        if own.sum() > _MOST_REPLICAS:
            places = places[_least(-(self._same_zone @ own)[places] / self._at_first[places])]
            return list(places[_least(-own[places])].tolist())
        layouts = np.repeat(self._counts[None], len(places), axis=0)
        layouts[np.arange(len(places)), 0, places] -= 1
        flows = Flows(self._traffic, layouts, tolerance=1e-4)
        overload = np.maximum(flows.loads() - self._group.max_load, 0).sum(axis=1).round(3)
        tiers = [(overload, 1.0)]
        if self._group.spread != "None" and self._by_node:
            tiers.append((1.0 * (own[places] < 2), 1.0))
        if self._group.objective == "Cost":
            rates = self._bytes if self._bytes.any() else self._calls
            tiers.append((flows.means(1 - self._same_zone) @ rates, _AS_GOOD))
        tiers.append((flows.means(self._rtt) @ self._calls, _AS_GOOD))
        best = np.arange(len(places))
        for cost, tolerance in tiers:
            best = best[_least(cost[best], tolerance)]
        return list(places[best].tolist())


def _least(costs: Floats, tolerance: float = 1.0) -> Ints:
    return np.flatnonzero(costs <= costs.min() * tolerance + 1e-9)


def _nearest(instance: Instance, workload: str) -> list[str]:
    """The workload, then those with replicas that are fewest calls away from it."""
    names = [workload]
    for name in names:
        partners = dict.fromkeys(other for _, other, _ in instance.group.partners(name))
        fresh = (other for other in partners if other not in names and instance.placement[other])
        names += list(islice(fresh, _MOST_WORKLOADS - len(names)))
    return names


def _rtts(
    snapshot: Snapshot | None, nodes: Sequence[str], zones: Sequence[str], unmeasured: Floats
) -> Annotated[Floats, "place place"]:
    if snapshot is None:
        return unmeasured
    snapshot = snapshot.including(dict(zip(nodes, zones, strict=True)))
    at = snapshot.indexes(nodes)
    rtt = snapshot.figures(at, at)[LATENCY]
    np.fill_diagonal(rtt, 0.0)
    return np.where(np.isfinite(rtt), rtt, unmeasured)
