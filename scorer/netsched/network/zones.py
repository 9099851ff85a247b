"""Zones for the nodes that have no zone label, from the measured RTTs.

The zones last handed out come back in the snapshot, as labels of the exporters' metrics. Each step starts
from those, so a second controller, or a restarted one, carries on with the same zones under the same names.

A sick node is far from everyone, and so is a lone one at a remote site. Only their past tells them apart.
One that was near its zone stays in it, and shows as degraded there. One that never was gets a zone to itself.
"""

from collections.abc import Collection, Mapping
from itertools import count

import numpy as np

from netsched.arrays import Array
from netsched.network.mesh import name_hash
from netsched.network.nearness import Pairs, merge_near, reach
from netsched.network.snapshot import Snapshot
from netsched_alerts import RuleSettings

PREFIX = "inferred-"
# Ratios of RTT. What is between the first and the last stays as it is, joined or apart.
MERGE, FORM, SPLIT = 1.2, 1.5, 1.7
MOST_ZONES = 16  # each costs series on the nodes that probe it
LEAST_MEASURED = 2 / 3  # of the nodes, or a cluster that is starting would be divided on a few links
CONFIRMATIONS = 3  # snapshots in a row that must call for a change of zone
_LIMITS = RuleSettings()


class ZoneTracker:
    def __init__(self) -> None:
        self._zones: dict[str, str] = {}
        self._proposed: dict[str, tuple[str, int]] = {}
        self._snapshot: Snapshot | None = None

    def update(self, labels: Mapping[str, str], snapshot: Snapshot | None) -> dict[str, str]:
        """Each node's label, else its inferred zone, else ""."""
        if snapshot is not None and snapshot is not self._snapshot and not all(labels.values()):
            self._snapshot = snapshot
            self._step(labels, snapshot)
        return {node: label or self._zones.get(node, "") for node, label in labels.items()}

    def _step(self, labels: Mapping[str, str], snapshot: Snapshot) -> None:
        zones = {
            node: label or (node in snapshot.index and snapshot.zone_of(node)) or self._zones.get(node, "")
            for node, label in labels.items()
        }
        # A summary holds only the worst links, which say nothing of who is near whom.
        wanted = zones if snapshot.is_summary else infer_zones(snapshot, zones, labels)
        proposed = {}
        for node, zone in wanted.items():
            if zone != zones[node]:
                last, times = self._proposed.get(node, (zone, 0))
                proposed[node] = (zone, times + 1 if last == zone else 1)
        self._zones = zones | {
            node: zone
            for node, (zone, times) in proposed.items()
            if times >= CONFIRMATIONS or not zones[node]
        }
        self._proposed = proposed


def infer_zones(snapshot: Snapshot, zones: Mapping[str, str], labels: Mapping[str, str]) -> dict[str, str]:
    """What `zones` should become. A node with a label, or with no measured link, keeps what it has."""
    nodes = sorted(zones)
    pairs = Pairs.both_ways(snapshot, {node: number for number, node in enumerate(nodes)})
    if len(np.unique(pairs.source)) < max(LEAST_MEASURED * len(nodes), 2):
        return dict(zones)
    # Known zones come first, those of labels before the inferred, because a merger keeps the lower number.
    labelled = sorted(set(labels.values()) - {""})
    names = labelled + sorted(set(zones.values()) - {"", *labelled})
    numbers = {name: number for number, name in enumerate(names)}
    group = np.array([numbers.get(zones[node], len(names) + at) for at, node in enumerate(nodes)])
    free = np.array([not labels[node] for node in nodes])

    group = _split(pairs, group, free, len(names))
    group = merge_near(pairs, group, lambda a, b: _merge_ratio(np.maximum(a, b), len(labelled), len(names)))
    is_zone = _are_zones(pairs, group, len(labelled), len(names))
    group, is_zone = _move_strays(pairs, group, free, is_zone)

    named = {number: name for number, name in enumerate(names) if is_zone[number]}
    for node, number in zip(nodes, group.tolist(), strict=True):
        if is_zone[number] and number not in named:
            named[number] = _new_name(node, named.values())
    found = zip(nodes, group.tolist(), strict=True)
    return {node: labels[node] or named.get(number, zones[node]) for node, number in found}


def _split(pairs: Pairs, group: Array, free: Array, known: int) -> Array:
    """Give a new number to each part of a zone that is clearly apart from its main part."""
    inside = pairs.where(group[pairs.source] == group[pairs.target])
    part = merge_near(inside, np.arange(len(group)), lambda _a, _b: SPLIT)
    weight = np.bincount(part, weights=np.where(free, 1, len(group)))[part]  # labelled nodes hold the name
    main = np.zeros(known + len(group), dtype=np.intp)
    by_weight = np.lexsort((-part, weight))
    main[group[by_weight]] = part[by_weight]  # the heaviest is written last
    leaves = free & (part != main[group]) & _stand_apart(inside, part)[part]
    return np.where(leaves, known + part, group)


def _merge_ratio(later: Array, labelled: int, known: int) -> Array:
    """For two groups, by the higher of their numbers. Two labelled zones never merge."""
    return np.select([later < labelled, later < known], [0.0, MERGE], FORM)


def _stand_apart(pairs: Pairs, group: Array) -> Array:
    """Which groups are fit to be zones."""
    source, target, gap = pairs.between(group, group)
    within, sizes = pairs.within(group), np.bincount(group)
    # Sick nodes are no nearer to each other than to the zone that they are in.
    loose = (gap <= MERGE * within[source]) & (2 * sizes[target] >= sizes[source])
    # In a large zone, some few nodes are close together by chance.
    fluke = (gap <= reach(within[target], FORM)) & (sizes[target] > 10 * sizes[source])
    apart = ~np.isnan(within)
    apart[source[(loose | fluke) & (source != target)]] = False
    return apart


def _are_zones(pairs: Pairs, group: Array, labelled: int, known: int) -> Array:
    sizes = np.bincount(group, minlength=known)
    number = np.arange(len(sizes))
    is_zone = (number < labelled) | ((number < known) & (sizes > 1))
    new = np.setdiff1d(np.flatnonzero(_stand_apart(pairs, group)), np.flatnonzero(is_zone))
    room = max(MOST_ZONES - int(is_zone.sum()), 0)
    is_zone[new[np.argsort(-sizes[new], kind="stable")][:room]] = True
    if not is_zone.any():
        is_zone[sizes.argmax()] = True
    return is_zone


def _move_strays(pairs: Pairs, group: Array, free: Array, is_zone: Array) -> tuple[Array, Array]:
    """A node in no zone goes to the nearest, unless it would look sick there.

    One in a zone moves only if it clearly belongs to another. Gives `group` and `is_zone` anew.
    """
    everyone = np.arange(len(group))
    best = pairs.where(is_zone[group[pairs.target]]).between(everyone, group).nearest()
    node, within = best.source, pairs.within(group)
    to_own = pairs.where(group[pairs.source] == group[pairs.target]).least(len(group))[node]
    misplaced = np.isfinite(to_own) & (to_own > reach(np.fmax(best.rtt, within[group[node]]), FORM))
    homeless = free[node] & ~is_zone[group[node]]
    moves = homeless | (free[node] & misplaced)
    moved = group.copy()
    moved[node[moves]] = best.target[moves]

    # The rules suspect a node from half of what they allow.
    usual = np.nan_to_num(within[best.target])
    far = best.rtt - usual > (1e3 * _LIMITS.latency_floor_seconds + _LIMITS.latency_ratio * usual) / 2
    remote = node[homeless & far]
    remote = remote[np.argsort(group[remote], kind="stable")][: max(MOST_ZONES - int(is_zone.sum()), 0)]
    # One that was alone already keeps its number, and so its zone's name.
    moved[remote] = np.where(np.bincount(group)[group[remote]] == 1, group[remote], len(is_zone) + remote)
    is_zone = np.pad(is_zone, (0, len(group)))
    is_zone[moved[remote]] = True
    return moved, is_zone


def _new_name(first_member: str, taken: Collection[str]) -> str:
    names = (f"{PREFIX}{name_hash(first_member, attempt) % 0x10000:04x}" for attempt in count())
    return next(name for name in names if name not in taken)
