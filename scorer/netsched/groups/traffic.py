"""Where a group's calls go, given where its replicas are and how its Services route.

A workload that nobody calls shares its work evenly among its replicas. A replica makes calls in proportion to
its share, and splits them as kube-proxy does: evenly over the target's endpoints on its node (`SameNode`),
else in its zone (`SameNode`, `SameZone`), else over all. A callee's shares are what it receives.

Where netsched routes, a zone's calls follow the hints. Choosing them takes too long for a search, so without
them the model estimates: a zone borrows as few replicas as `maxLoad` allows, from the zones that have room.

A *place* is a node or, where no workload is routed by node, may be a whole zone. A *row* is a workload or,
after those, a target that is not just one workload: a primary alone, or a canary with the stable pods.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Annotated, TypeVar

import numpy as np

from netsched.arrays import Bools, Floats, Ints
from netsched.cluster.objects.appgroup import Dependency
from netsched.cluster.objects.appgroup_spec import DEFAULT_MAX_LOAD, Routing
from netsched.cluster.routing import GroupRouting, Target

Place = TypeVar("Place", bound=Hashable)
_Each = Annotated[Floats, "row place layout"]
# For a row, how the calls from each zone are split. The last is for callers in no zone.
Hinted = Mapping[int, Annotated[Floats, "zone backend place"]]

_MOST_ROUNDS = 2000
# Borrowing goes by whole replicas, so in a cycle it might never settle.
_ROUNDS_OF_BORROWING = 12
_ROUNDING = 1e-9


class Traffic:
    """The model of some calls. Workloads are numbered as in `placement`, and places as in `zones`."""

    def __init__(
        self,
        dependencies: Iterable[Dependency],
        placement: Mapping[str, Sequence[Place]],
        routing: Mapping[str, Routing],
        zones: Mapping[Place, str],
        max_load: float = DEFAULT_MAX_LOAD,
        place_of: Callable[[str], object] = lambda node: node,
    ) -> None:
        """`zones` has each place's zone label, or "". Calls with an end outside `placement` are left out."""
        self.workloads = workloads = {name: at for at, name in enumerate(placement)}
        self.dependencies = [each for each in dependencies if {each.caller, each.callee} <= workloads.keys()]
        self.max_load = max_load
        places: dict[object, int] = {place: at for at, place in enumerate(zones)}

        def count(on: Iterable[object]) -> Floats:
            return np.bincount([places[at] for at in on if at in places], minlength=len(places)).astype(float)

        self.counts: Annotated[Floats, "workload place"] = np.array(list(map(count, placement.values())))
        numbers = {"": -1}
        zone = np.array([numbers.setdefault(label, len(numbers) - 1) for label in zones.values()])
        self.zone: Annotated[Ints, "place"] = zone
        self.zone_names = list(numbers)[1:]
        self.in_zone: Annotated[Floats, "place zone"] = 1.0 * (zone[:, None] == np.unique(zone[zone >= 0]))
        self._places_are_zones = self.in_zone.shape[1] == len(zone)
        self._find_rows(GroupRouting.of(routing), lambda nodes: count(map(place_of, nodes)))
        self._find_rates()

    def _find_rows(self, routing: GroupRouting, count: Callable[[Iterable[str]], Floats]) -> None:
        """A *leg* is the part of a dependency's calls that goes to one row."""
        workloads, size = self.workloads, len(self.workloads)
        # None for a workload that is not called as a whole.
        self.targets: list[Target | None] = [None] * size
        rows: dict[Target, int] = {}
        legs, backends, fixed = [], [], []
        calls_to_others_first = sorted(enumerate(self.dependencies), key=lambda e: e[1].caller == e[1].callee)
        for at, dependency in calls_to_others_first:
            for target, share in routing.legs(dependency):
                callee = workloads[dependency.callee]
                free = not self.targets[callee] or dependency.caller == dependency.callee
                if target not in rows and target.is_plain and free:
                    rows[target], self.targets[callee] = callee, self.targets[callee] or target
                elif target not in rows:
                    whole = [each.whole and each.workload in workloads for each in target.backends]
                    pods = [() if all_ else b.pods for all_, b in zip(whole, target.backends, strict=True)]
                    held = [count(pod.node for pod in each) for each in pods]
                    if not (any(whole) or np.any(held)):
                        rows[target] = callee
                    else:
                        rows[target] = len(self.targets)
                        self.targets.append(target)
                        fixed += held
                        numbers = (workloads.get(each.workload, -1) for each in target.backends)
                        backends += [(rows[target], *each) for each in zip(numbers, whole, strict=True)]
                legs.append((at, workloads[dependency.caller], rows[target], share))
        table = np.array(sorted(legs)).reshape(-1, 4)
        self.leg_of, self.callers, self.callees = table[:, :3].T.astype(np.intp)
        self.leg_share: Annotated[Floats, "leg"] = table[:, 3]
        # Of the rows that are no workload. A backend's workload is -1 if it is not in the model.
        self.backend_row, self.backend_of, self.whole = np.array(backends, np.intp).reshape(-1, 3).T
        self.fixed: Annotated[Floats, "backend place"] = np.reshape(fixed, (len(backends), len(self.zone)))

        kinds = np.array([("Routes" if t.routed else t.routing) if t else "Any" for t in self.targets])
        self.borrowing: Annotated[Ints, "routed"] = np.flatnonzero(kinds == "Routes")
        self.by_node, self.by_zone = (kinds == "SameNode")[:, None, None], (kinds != "Any")[:, None, None]

    def _find_rates(self) -> None:
        size, rates = len(self.workloads), np.zeros((len(self.targets), len(self.workloads)))
        # A workload's calls to itself leave its shares as they are, however it is routed.
        each = np.array([(d.caller != d.callee) * d.calls_per_second for d in self.dependencies])
        np.add.at(rates, (self.callees, self.callers), each[self.leg_of] * self.leg_share)
        self.rates: Annotated[Floats, "row"] = rates.sum(axis=1)
        self.called = self.rates[:, None, None] > 0
        self.mix: Annotated[Floats, "row caller"] = _part(rates, self.rates[:, None])
        # Only a chain of routed callees passes an uneven share on.
        uneven, known = (rates > 0) & self.by_zone[:, 0], self.backend_of >= 0
        np.logical_or.at(uneven, self.backend_of[known], uneven[self.backend_row[known]])
        self.depth = _depth(uneven[:size])

    def flows(self, hinted: Hinted | None = None) -> "Flows":
        """Of the placement that it was given."""
        return Flows(self, self.counts[None], hinted=hinted)

    def with_targets(self, counts: Annotated[Floats, "workload place layout"]) -> tuple[_Each, Floats]:
        """The endpoints of every row, and of every backend."""
        if not self.backend_of.size:
            return counts, counts[:0]
        held = counts[self.backend_of] * self.whole[:, None, None] + self.fixed[:, :, None]
        rows = np.pad(counts, ((0, len(self.targets) - len(counts)), (0, 0), (0, 0)))
        np.add.at(rows, self.backend_row, held)
        return rows, held

    def splits(
        self, row: int, counts: Annotated[Floats, "layout place"]
    ) -> Annotated[Floats, "layout source place"]:
        """How a row's calls from each place are split. `Flows` does the same without these squares."""
        same_zone = (self.in_zone @ self.in_zone.T) * self.by_zone[row]
        hinted = ~counts[:, None, self.zone < 0].any(axis=2, keepdims=True)
        reached = counts[:, None] * np.ones(same_zone.shape)
        for nearer in (same_zone * hinted, np.eye(len(self.zone)) * self.by_node[row]):
            near = counts[:, None] * nearer
            reached = np.where(near.any(axis=2, keepdims=True), near, reached)
        return np.asarray(reached / np.maximum(reached.sum(axis=2, keepdims=True), 1))

    def borrow(self, sent: _Each, counts: _Each) -> tuple[_Each, _Each]:
        """The part of each place's calls that stays in its zone, and how all the rest are split."""
        room = self.max_load / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        zoned = (self.zone >= 0)[:, None]
        calls, own = self.over_zones(sent) * zoned, self.over_zones(counts) * zoned
        needed = np.ceil(calls / room - _ROUNDING)
        kept = own / np.maximum(np.maximum(own, needed), 1)
        spare = counts * (np.maximum(room - calls / np.maximum(own, 1), 0) * (needed <= own) + _ROUNDING)
        return kept, _part(spare, spare.sum(axis=1, keepdims=True))

    def over_zones(self, values: _Each) -> _Each:
        """At each place, the sum over its zone."""
        return (
            values if self._places_are_zones else _weighted(self.in_zone, _weighted(self.in_zone.T, values))
        )


class Flows:
    """The traffic of many layouts at once. Inside they are the last axis, as numpy is quick along it."""

    def __init__(
        self,
        traffic: Traffic,
        counts: Annotated[Floats, "layout workload place"],
        tolerance: float = 1e-9,
        hinted: Hinted | None = None,
    ) -> None:
        self._traffic, self._size, self._hinted = traffic, len(traffic.workloads), hinted or {}
        self._counts, self._held = traffic.with_targets(np.ascontiguousarray(counts.transpose(1, 2, 0)))
        self._even: _Each = self._counts / np.maximum(self._counts.sum(axis=1, keepdims=True), 1)
        self._in_its_zone = np.maximum(by_zone := traffic.over_zones(self._counts), 1)
        # kube-proxy ignores a Service's hints unless all its endpoints have one.
        near = traffic.by_zone & ~self._counts[:, traffic.zone < 0].any(axis=1, keepdims=True)
        # For the calls that each row gets from each place: the part that is split in each way.
        self._on_node: _Each = 1.0 * (traffic.by_node & (self._counts > 0))
        self._in_zone: _Each = (near & (by_zone > 0)) * (1 - self._on_node)
        self._anywhere: _Each = 1 - self._on_node - self._in_zone
        # Where the last of these go.
        self._spread: _Each = self._even.copy() if traffic.borrowing.size else self._even
        # By workload, the calls that its replicas would get with no routing, and those that they get.
        self._fair = self._by_workload(self._even, self._passed(self._even))
        self._fixed_point(tolerance)

    @property
    def shares(self) -> Annotated[Floats, "layout workload place"]:
        return self._shares.transpose(2, 0, 1)

    @property
    def even(self) -> Annotated[Floats, "layout workload place"]:
        """The shares if all replicas had the same."""
        return self._even[: self._size].transpose(2, 0, 1)

    @property
    def sent(self) -> Annotated[Floats, "layout row place"]:
        """The share of a row's calls that comes from each place."""
        return self._sent.transpose(2, 0, 1)

    def idle(self, tolerance: float) -> Annotated[Bools, "layout workload place"]:
        """Where routing leaves replicas without calls."""
        return np.asarray(self._got < tolerance * self._fair).transpose(2, 0, 1)

    def loads(self) -> Annotated[Floats, "layout workload"]:
        """The busiest replica's calls, over what it would get with no routing."""
        traffic, loads = self._traffic, _peak(self._got, self._fair)
        # An endpoint outside the group has no figure of its own.
        for row in traffic.backend_row[traffic.backend_of < 0].tolist():
            beside = traffic.backend_of[(traffic.backend_row == row) & (traffic.backend_of >= 0)]
            loads[beside] = np.maximum(loads[beside], _peak(self._received[row, None], self._even[row, None]))
        return loads.T

    def means(
        self, links: Annotated[Floats, "source place"], sources: slice = slice(None)
    ) -> Annotated[Floats, "layout dependency"]:
        """A figure of the links, averaged over each dependency's calls: the part of it from `sources`."""
        traffic = self._traffic
        inside = links * (traffic.zone[sources, None] == traffic.zone)
        reach = (
            self._on_node[:, sources] * links[:, sources].diagonal()[:, None]
            + self._in_zone[:, sources] * _weighted(inside, self._counts) / self._in_its_zone[:, sources]
            + self._anywhere[:, sources] * _weighted(links, self._spread)
        )
        for row, splits in self._hinted.items():
            reach[row] = (links * splits.sum(axis=1)[traffic.zone[sources]]).sum(axis=1, keepdims=True)
        return self._by_dependency(self._shares[:, sources], reach)

    def even_means(self, links: Annotated[Floats, "place place"]) -> Annotated[Floats, "layout dependency"]:
        """The same with no routing, and with all of a caller's replicas alike."""
        return self._by_dependency(self._even, _weighted(links, self._even))

    def _by_dependency(self, shares: _Each, reach: _Each) -> Floats:
        traffic = self._traffic
        by_leg = (shares[traffic.callers] * reach[traffic.callees]).sum(axis=1)
        if len(by_leg) > len(traffic.dependencies):
            firsts = np.flatnonzero(np.diff(traffic.leg_of, prepend=-1))
            by_leg = np.add.reduceat(by_leg * traffic.leg_share[:, None], firsts)
        return np.asarray(by_leg.T)

    def _passed(self, received: _Each) -> Annotated[Floats, "backend place layout"]:
        """Each backend's share of its row's calls, if the endpoints at one place get the same."""
        if not (rows := self._traffic.backend_row).size:
            return self._held
        return np.asarray(received[rows] * self._held / np.maximum(self._counts[rows], 1))

    def _by_workload(self, received: _Each, passed: Floats) -> _Each:
        """In a unit of each workload's own."""
        if not len(passed):
            return received
        traffic, rates = self._traffic, self._traffic.rates[:, None, None]
        calls, known = (received * rates)[: self._size], traffic.backend_of >= 0
        np.add.at(calls, traffic.backend_of[known], (passed * rates[traffic.backend_row])[known])
        return np.asarray(calls)

    def _as_shares(self, calls: _Each) -> _Each:
        if not len(self._held):
            return calls
        total = calls.sum(axis=1, keepdims=True)
        return np.where(total > 0, _part(calls, total), self._even[: self._size])

    def _fixed_point(self, tolerance: float) -> None:
        traffic, shares, routed = self._traffic, self._as_shares(self._fair), self._traffic.borrowing
        of_its_zone, uncalled = self._counts / self._in_its_zone, self._even * ~traffic.called
        for round_ in range(_MOST_ROUNDS):
            sent = (traffic.mix @ shares.reshape(len(shares), -1)).reshape(self._counts.shape)
            if routed.size and (traffic.depth or round_ < _ROUNDS_OF_BORROWING):
                self._in_zone[routed], self._spread[routed] = traffic.borrow(
                    sent[routed], self._counts[routed]
                )
                self._anywhere[routed] = 1 - self._in_zone[routed]
            received = uncalled + (sent * self._anywhere).sum(axis=1, keepdims=True) * self._spread
            received += traffic.over_zones(sent * self._in_zone) * of_its_zone + sent * self._on_node
            passed = self._passed(received)
            for row, splits in self._hinted.items():
                by_zone = np.bincount(traffic.zone % len(splits), sent[row, :, 0], len(splits))
                parts = np.tensordot(by_zone, splits, 1)[:, :, None]
                received[row] = uncalled[row] + parts.sum(axis=0)
                if row >= self._size:
                    passed[traffic.backend_row == row] = parts
            self._sent, self._received, self._got = sent, received, self._by_workload(received, passed)
            self._shares = self._as_shares(self._got)
            if round_ + 1 == traffic.depth or (
                not traffic.depth and np.abs(self._shares - shares).max() <= tolerance
            ):
                return
            # Undamped, a cycle may swing for ever.
            shares = self._shares if traffic.depth else (self._shares + shares) / 2


def _part(amount: Floats, whole: Floats) -> Floats:
    return np.asarray(amount / (whole + (whole == 0)))


def _peak(calls: _Each, fair: _Each) -> Annotated[Floats, "row layout"]:
    return np.asarray(np.where(fair.any(axis=1), _part(calls, fair).max(axis=1, initial=0), 1.0))


def _weighted(links: Annotated[Floats, "source place"], counts: _Each) -> _Each:
    """For each source, its links summed over each workload's counts."""
    return np.asarray(np.tensordot(links, counts, (1, 1)).transpose(1, 0, 2))


def _depth(calls: Annotated[Bools, "callee caller"]) -> int:
    """The length of the longest chain of calls, at least 1; or 0 if there is a cycle."""
    reached = calls.any(axis=1)
    for depth in range(1, len(calls) + 1):
        if not (reached := calls @ reached).any():
            return depth
    return 0
