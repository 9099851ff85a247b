"""Making a plan for a demand, and asking it where a replica should go."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netsched.model.cluster import Cluster, Placement
from netsched.model.estimate import quantiles
from netsched.model.group import Group
from netsched.model.names import SAME_NODE_QUALITY
from netsched.model.snapshot import Array
from netsched.placement.demand import Demand
from netsched.placement.fleet import Fleet
from netsched.placement.layouts import Layouts
from netsched.placement.problem import Problem, build_problem
from netsched.placement.room import Room, room_for
from netsched.placement.search import search, settle
from netsched.placement.shortlist import shortlist
from netsched.placement.spread import DEFAULT_PENALTY, rules_for

# In units of link quality: what a full node in a full zone loses to an empty one.
CROWDING_COST = 0.015
# Two workloads that share a caller not yet seen should pick the same two zones.
ZONE_STEP = 0.004
# A new layout replaces the old one only if it gains this much, so that noise moves nothing.
LEAST_GAIN = 0.003
# A node's mean link must change by this much before a plan is made again for it.
NODE_CHANGE = 0.1
# Or one link, by metric. A few lost probes alone move its quality for loss by 0.8.
LINK_CHANGE = np.array([0.1, 0.25, 1.0])
# A plan that uses more nodes than this is checked against a new snapshot by a few links of each.
WIDE_PLAN = 24
LINKS_A_NODE = 16
# The more nodes there are to choose from, the more are equally good, and the shorter the search can be.
FULL_EFFORT_UP_TO = 128
LEAST_EFFORT = 0.25


@dataclass(frozen=True)
class Options:
    same_node_quality: float = SAME_NODE_QUALITY
    # Multiplies the work of the search.
    effort: float = 1.0
    # The scorer leaves a flat network to the default scheduler, and so has no use for a search there.
    search_when_flat: bool = True

    def same_node(self, group: Group) -> float:
        return self.same_node_quality if group.same_node_quality is None else group.same_node_quality


@dataclass(frozen=True, eq=False)
class Plan:
    demand: Demand
    fleet: Fleet
    # The shortlist, as indexes into the fleet.
    nodes: Array
    problem: Problem
    layout: Layouts

    @cached_property
    def names(self) -> list[str]:
        return [self.fleet.names[node] for node in self.nodes.tolist()]

    @cached_property
    def slots(self) -> list[list[str]]:
        """The nodes meant for each batch's replicas, in the order to fill them. Misfits have none."""
        zones = self.fleet.domains(self.fleet.zone_label)[self.nodes].tolist()
        result = []
        for batch, slots in zip(self.demand.batches, self.layout.slots, strict=True):
            nodes = [node for node in self.layout.nodes[0, slots].tolist() if node != self.layout.nowhere]
            names = [self.names[node] for node in _alternate(nodes, zones)]
            first = {name: at for at, name in reversed(list(enumerate(batch.targets)))}
            result.append(sorted(names, key=lambda name: first.get(name, len(batch.targets))))
        return result

    @cached_property
    def planned(self) -> dict[str, list[str]]:
        """By workload, the nodes meant for the replicas that are not in place."""
        planned: dict[str, list[str]] = {name: [] for name in self.demand.group.workloads}
        for batch, names in zip(self.demand.batches, self.slots, strict=True):
            planned[batch.workload] += names
        return planned

    @cached_property
    def placement(self) -> dict[str, list[str]]:
        """By workload, the nodes of all replicas once the plan is carried out."""
        fixed = self.demand.fixed
        return {name: [pod.node for pod in fixed[name]] + nodes for name, nodes in self.planned.items()}

    def alternatives(self, batch: int, meant: Array) -> tuple[Array, Array, Array]:
        """[meant, node]: were the replica meant for one shortlisted node to go to another instead,

        the link quality it would lose, whether it would break a rule of spread, and whether it would take
        room that the plan needs.
        """
        problem, layout, rows = self.problem, self.layout, np.arange(len(meant))
        worth = (
            problem.alone[batch] + layout.pull(batch) - problem.coupling[batch, batch] @ problem.links[meant]
        )
        penalty = np.zeros(worth.shape)
        for rule in problem.rules[batch]:
            counts = np.repeat(layout.counts(rule), len(meant), axis=0)
            counts[rows, rule.domain[meant]] -= batch in rule.members
            penalty += rule.marginal(counts, 1)
        loss = (worth[rows, meant, None] - worth) / problem.stake[batch]
        return (
            loss[:, :-1],
            (penalty > penalty[rows, meant, None])[:, :-1],
            layout.shortfall(batch)[:, :-1] > 0,
        )

    def outdated_by(self, fleet: Fleet) -> bool:
        """Whether a node that this plan weighed has really changed; in a narrow plan, or one link."""
        used = {node for nodes in self.placement.values() for node in nodes}
        names = [name for name in sorted({*self.names, *used}) if name in self.fleet.index]
        if any(name not in fleet.index for name in names):
            return True
        # Among thousands of links noise always moves one, and no single one matters to so many replicas.
        wide = len(used) > WIDE_PLAN
        others = names[:: 1 + len(names) // LINKS_A_NODE] if wide else names
        old, new = (
            each.view.qualities(each.snapshot.figures(nodes, peers)) * (nodes[:, None] != peers)
            for each in (self.fleet, fleet)
            for nodes, peers in [(each.snapshot.indexes(names), each.snapshot.indexes(others))]
        )
        metrics = np.sum([(0, 0, 0), *(each.metrics for each in self.demand.group.dependencies)], axis=0)
        weights, change = fleet.view.weights(metrics), new - old
        if np.abs(weights @ change.mean(axis=2)).max(initial=0) > NODE_CHANGE:
            return True
        return not wide and bool((np.abs(change).max(axis=(1, 2)) > LINK_CHANGE)[weights > 0].any())


def make_plan(
    demand: Demand,
    cluster: Cluster,
    fleet: Fleet,
    options: Options,
    *,
    room: Room | None = None,
    previous: Placement | None = None,
    mend: bool = False,
    out_of_time: Callable[[], bool] = lambda: False,
) -> Plan:
    """Plan a demand of at least one batch. `previous` is kept unless something is clearly better.

    With `mend` it is only adjusted, and there is no search unless that leaves a replica out or a rule broken.
    """
    group = demand.group
    seed = zlib.crc32(f"{demand.namespace}/{group.name}".encode())
    room = room or room_for(demand, fleet)
    usable = [room.usable(fleet, batch) for batch in demand.batches]
    rules = rules_for(demand, cluster, fleet)
    bias = _bias(demand, fleet, room, seed)
    nodes, seeds = shortlist(demand, fleet, room, usable, rules, bias)
    if previous:
        held = fleet.mask(node for batch in demand.batches for node in previous.get(batch.workload, ()))
        nodes = np.union1d(nodes, np.flatnonzero(held))
    problem = build_problem(demand, fleet, room, nodes, seeds, usable, rules, bias, options.same_node(group))
    names = [fleet.names[node] for node in nodes.tolist()]
    kept = _restore(problem, demand, names, previous) if previous else None
    if kept and mend and _mended(kept):
        return Plan(demand, fleet, nodes, problem, kept)
    effort = options.effort if options.search_when_flat or not problem.flat else 0.0
    effort *= float(np.clip(FULL_EFFORT_UP_TO / max(mask.sum() or 1 for mask in usable), LEAST_EFFORT, 1))
    layout = search(problem, seed, effort, out_of_time)
    if kept and kept.worth()[0] >= layout.worth()[0] - LEAST_GAIN * (problem.stake @ problem.counts):
        layout = kept
    return Plan(demand, fleet, nodes, problem, layout)


def _bias(demand: Demand, fleet: Fleet, room: Room, seed: int) -> Array:
    """A small bonus for each node, which settles ties: for quiet nodes, and for the group's first two zones.

    The seed makes what is left fall differently for each group, so that they do not all start in one place.
    """
    random, zone = np.random.default_rng(seed), fleet.snapshot.zone
    nodes = np.maximum(np.bincount(zone), 1)
    held = fleet.mask(pod.node for pods in demand.fixed.values() for pod in pods)
    merit = np.nan_to_num(quantiles(zone, fleet.view.merit, len(nodes), 0.75))
    crowding = np.bincount(zone, room.crowding) / nodes
    keys = (
        random.random(len(nodes)),
        crowding,
        (merit.max() - merit) // (2 * ZONE_STEP),
        -np.bincount(zone, held),
    )
    rank = np.minimum(np.argsort(np.lexsort(keys)), 2)
    return np.asarray(
        1e-4 * random.random(len(zone)) - CROWDING_COST * room.crowding - ZONE_STEP * rank[zone]
    )


def _restore(problem: Problem, demand: Demand, names: Sequence[str], previous: Placement) -> Layouts:
    position = {name: at for at, name in enumerate(names)}
    left = {name: [position[node] for node in nodes if node in position] for name, nodes in previous.items()}
    layout, short = Layouts(problem, 1), []
    for number, batch in enumerate(demand.batches):
        nodes = left.get(batch.workload, [])
        if len(nodes) < batch.count:
            short.append(number)
        else:
            layout.put(number, np.array([nodes[: batch.count]]))
            del nodes[: batch.count]
    settle(layout, np.array(short, dtype=np.intp))
    return layout


def _mended(layout: Layouts) -> bool:
    # The least important replicas give way first.
    settle(layout, np.argsort(layout.problem.stake, kind="stable"))
    return bool(layout.worth()[0] > -DEFAULT_PENALTY / 2)


def _alternate(nodes: Iterable[int], zones: Sequence[int]) -> list[int]:
    """One from each zone in turn, so that even the first replicas are spread."""
    seen: dict[int, int] = {}
    turns: list[tuple[int, int, int]] = []
    for node in nodes:
        seen[zones[node]] = seen.get(zones[node], 0) + 1
        turns.append((seen[zones[node]], len(turns), node))
    return [node for *_, node in sorted(turns)]
