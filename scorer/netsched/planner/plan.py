"""A plan: steps 2 to 4 for one demand, and the places that come of them."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Annotated

import numpy as np

from netsched.arrays import Floats, Ints
from netsched.cluster.objects.pods import Key, Pod
from netsched.cluster.state import Cluster, Placement
from netsched.names import SAME_NODE_QUALITY
from netsched.planner.demand.batches import Demand
from netsched.planner.fit import Constraint, Fit, fit
from netsched.planner.fleet import Fleet
from netsched.planner.objective.costs import Calls, Costs, Counts
from netsched.planner.objective.prices import OBJECTIVES, Objective
from netsched.planner.search.availability import availability
from netsched.planner.search.improve import search
from netsched.planner.search.layouts import Layouts
from netsched.planner.search.local_calls import local_calls
from netsched.planner.search.problem import Problem, build_problem, tie_breaks
from netsched.planner.search.shortlist import shortlist

# In the objective's units: a change in one replica's links that is worth a new plan, or worth moving it.
NOTICEABLE = 0.1


@dataclass(frozen=True)
class Options:
    same_node_quality: float = SAME_NODE_QUALITY
    # Multiplies the work of the search.
    effort: float = 1.0
    # What a replica's links must gain for it to leave the node of the pod that it replaces.
    reluctance: float = 0.0

    def same_node(self, demand: Demand) -> float:
        stated = demand.group.same_node_quality
        return self.same_node_quality if stated is None else stated

    def objective(self, demand: Demand, fleet: Fleet) -> Objective:
        return OBJECTIVES[demand.group.objective](demand, fleet, self.same_node(demand))


@dataclass(frozen=True, eq=False)
class Plan:
    demand: Demand
    fit: Fit
    fleet: Fleet
    options: Options
    # Of one layout. None if no batch fits anywhere.
    layout: Layouts | None
    # For finding nodes as good as a planned one: see `Shortlist` and `tie_breaks`.
    distances: Annotated[Floats, "seed fleet"]
    ties: Annotated[Floats, "fleet"]
    breaks_rules: bool = False

    @cached_property
    def names(self) -> list[str]:
        """The shortlist."""
        return [self.fleet.names[node] for node in self.layout.problem.nodes.tolist()] if self.layout else []

    @cached_property
    def places(self) -> list[list[str]]:
        """For each batch, the nodes meant for its replicas, in the order to fill them. Misfits have none."""
        places: list[list[str]] = [[] for _ in self.demand.batches]
        if self.layout:
            counts = self.layout.counts[0]
            for batch, node in zip(*(each.tolist() for each in np.nonzero(counts)), strict=True):
                places[batch] += [self.names[node]] * round(counts[batch, node])
        return [self._in_order(batch, nodes) if nodes[1:] else nodes for batch, nodes in enumerate(places)]

    @cached_property
    def planned(self) -> dict[str, list[str]]:
        """By workload, the nodes meant for the replicas that are not in place."""
        planned: dict[str, list[str]] = {name: [] for name in self.demand.group.workloads}
        for batch, nodes in zip(self.demand.batches, self.places, strict=True):
            planned[batch.workload] += nodes
        return planned

    @cached_property
    def placement(self) -> dict[str, list[str]]:
        """By workload, the nodes of all replicas once the plan is carried out."""
        staying = self.demand.staying
        return {name: [pod.node for pod in staying[name]] + nodes for name, nodes in self.planned.items()}

    @cached_property
    def going(self) -> dict[Key, Pod]:
        """The bound pods that the plan does without."""
        return {pod.key: pod for pod in chain(*self.demand.leaving.values(), self.demand.released)}

    def missed_room(self, batch: int, offered: Iterable[str]) -> bool:
        """Whether it breaks a rule, and the scheduler offers a node that it took to be closed."""
        return self.breaks_rules and bool((self.fleet.nodes.mask(offered) & ~self.fit.feasible(batch)).any())

    def outdated_by(self, fleet: Fleet) -> bool:
        """Whether a new snapshot noticeably changes what some planned replica's calls cost."""
        names = sorted({node for nodes in self.places for node in nodes})
        if not names or not fleet.index.keys() >= set(names):
            return bool(names)
        counts = counts_of(self.places, names)
        before, after = (
            Costs(self.options.objective(self.demand, each), Calls(self.demand, each), each.indexes(names))
            for each in (self.fleet, fleet)
        )
        for batch, used in enumerate(counts[0] > 0):
            old, new = (costs.marginal(counts, batch)[0, used] for costs in (before, after))
            if (np.abs(new - old) > NOTICEABLE * np.maximum(before.share[batch], old)).any():
                return True
        return bool((fleet.unreachable - self.fleet.unreachable).intersection(names))

    def _in_order(self, batch: int, nodes: list[str]) -> list[str]:
        """A rebalance's targets first. Then the emptiest zone in turn, so that even a few are spread.

        In a rollout, zones get their first new pod in the order in which they will lose their last old one.
        """
        its, zones = self.demand.batches[batch], self.fleet.zones
        staying, leaving = self.demand.staying[its.workload], self.demand.leaving.get(its.workload, ())
        filled = Counter(zones.get(pod.node) for pod in (*staying, *leaving))
        costs = sorted((pod.deletion_cost.value, pod.node) for pod in leaving if pod.deletion_cost)
        emptied_at = {zones.get(node): cost for cost, node in costs}
        for pod in staying:
            emptied_at.pop(zones.get(pod.node), None)
        turns = []
        for node in nodes:
            zone = zones[node]
            target = its.targets.index(node) if node in its.targets else len(its.targets)
            turns.append((target, filled[zone] > 0, emptied_at.pop(zone, np.inf), filled[zone], node))
            filled[zone] += 1
        return [node for *_, node in sorted(turns)]


def fit_of(cluster: Cluster, fleet: Fleet, demand: Demand, assumed: Sequence[Pod] = ()) -> Fit:
    """Step 2. It is the last to read the cluster."""
    samples = [batch.sample for batch in demand.batches]
    leaving = list(chain(*demand.leaving.values()))
    return fit(cluster, fleet.nodes, samples, assumed=assumed, leaving=leaving, released=demand.released)


def make_plan(
    demand: Demand,
    feasible: Fit,
    fleet: Fleet,
    options: Options,
    previous: Placement | None = None,
    out_of_time: Callable[[], bool] = lambda: False,
) -> Plan:
    """Steps 3 and 4, for a demand of at least one batch. `previous` stays unless it is clearly beaten."""
    seed = zlib.crc32(f"{demand.namespace}/{demand.group.name}".encode())
    objective, calls = options.objective(demand, fleet), Calls(demand, fleet)
    own_rules, ties = _own_rules(demand, fleet), tie_breaks(calls, feasible, fleet, seed)
    nodes, seeds, distances = shortlist(demand, feasible, own_rules, objective, calls, fleet, ties)
    earlier = _dealt_out(demand, previous or {})
    wanted = (*earlier, *(batch.targets for batch in demand.batches))
    nodes = np.union1d(nodes, fleet.indexes(node for nodes in wanted for node in nodes))
    if not seeds.size:
        return Plan(demand, feasible, fleet, options, None, distances, ties)
    problem = build_problem(
        demand, feasible, own_rules, objective, calls, fleet, nodes, ties, options.reluctance
    )
    start = counts_of(earlier, [fleet.names[node] for node in nodes.tolist()]) if any(earlier) else None
    layout = search(problem, np.searchsorted(nodes, seeds), seed, options.effort, start, out_of_time)
    breaks_rules = bool(problem.rules.broken(layout.counts).any())
    return Plan(demand, feasible, fleet, options, layout, distances, ties, breaks_rules)


def problem_of(demand: Demand, feasible: Fit, fleet: Fleet, options: Options, nodes: Ints) -> Problem:
    """For judging layouts of one's own over these nodes, with no tie-breaks."""
    objective, calls = options.objective(demand, fleet), Calls(demand, fleet)
    own_rules, ties = _own_rules(demand, fleet), np.zeros(len(fleet.names))
    return build_problem(
        demand, feasible, own_rules, objective, calls, fleet, nodes, ties, options.reluctance
    )


def counts_of(places: Sequence[Iterable[str]], names: Sequence[str]) -> Counts:
    """One layout, from each batch's nodes. Those that are not among `names` are left out."""
    position = {name: at for at, name in enumerate(names)}
    counts = np.zeros((1, len(places), len(names)))
    for row, nodes in zip(counts[0], places, strict=True):
        for node in nodes:
            if node in position:
                row[position[node]] += 1
    return counts


def _own_rules(demand: Demand, fleet: Fleet) -> list[list[Constraint]]:
    """For each batch, the rules between replicas that netsched adds to the pods' own."""
    rules = availability(demand, fleet)
    for batch, rule in local_calls(demand, fleet):
        rules[batch].append(rule)
    return rules


def _dealt_out(demand: Demand, placement: Placement) -> list[list[str]]:
    """Each batch's turn of its workload's nodes, or else the nodes of the pods that it replaces."""
    left = {name: list(nodes) for name, nodes in placement.items()}
    dealt = []
    for batch in demand.batches:
        nodes = left.get(batch.workload, [])
        dealt.append(nodes[: batch.count] or [pod.node for pod in batch.replaces[: batch.count]])
        del nodes[: batch.count]
    return dealt
