"""What a point of `--min-gain` is, under each objective."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np

from netsched.arrays import Floats, Ints
from netsched.cluster.objects.appgroup_spec import ObjectiveName
from netsched.network.view import quality_of
from netsched.planner.demand.batches import Demand
from netsched.planner.fleet import Fleet
from netsched.planner.objective.costs import Calls, Counts
from netsched.planner.objective.prices import BYTES_FIRST, EndpointCosts, LinkCosts, Objective, Score
from netsched.planner.plan import Options
from netsched.planner.search.layouts import Layouts
from netsched.planner.search.problem import Problem

# Takes layouts, of which the first is the present one, and their costs by the group's objective.
Points = Callable[[Counts, Annotated[Floats, "layout"]], Annotated[Floats, "layout"]]
ProblemOf = Callable[[Demand], Problem]
# Fewer points than this are a rounding error.
NOTHING = 1e-3


class _BoundedScore(Score):
    """In link quality, which has a floor. The planner's own cost of a sick link has none, so that a light
    dependency over one would reach any `--min-gain`."""

    def links(self, sources: Ints, targets: Ints) -> LinkCosts:
        return 1 - quality_of(super().links(sources, targets))

    def endpoint(self, endpoint: str, nodes: Ints) -> EndpointCosts:
        return 1 - quality_of(super().endpoint(endpoint, nodes))


class MoveOptions(Options):
    """The planner's options for weighing moves."""

    def objective(self, demand: Demand, fleet: Fleet) -> Objective:
        if demand.group.objective == "Score":
            return _BoundedScore(demand, fleet, self.same_node(demand))
        return super().objective(demand, fleet)


def _of_score(demand: Demand, fleet: Fleet, options: Options, problem_of: ProblemOf) -> Points:
    """A hundredth of the way from the worst healthy links to the best."""
    return lambda _, costs: 100 * (costs[0] - costs)


def _of_latency(demand: Demand, fleet: Fleet, options: Options, problem_of: ProblemOf) -> Points:
    """One percent of the time that calls spend on the network now."""
    # Costs leave out the time over the best links, which is their unit, and calls among replicas that stay.
    rest = 1 + _among_staying(demand, fleet, options)
    return lambda _, costs: 100 * (costs[0] - costs) / max(rest + costs[0], 1.0)


def _of_cost(demand: Demand, fleet: Fleet, options: Options, problem_of: ProblemOf) -> Points:
    """One percent of the group's bytes kept from crossing zones. If no more cross, time saved counts too."""
    timed = replace(demand, group=replace(demand.group, objective="Latency"))
    problem, of_time = problem_of(timed), _of_latency(timed, fleet, options, problem_of)

    def points(counts: Counts, costs: Floats) -> Floats:
        times = Layouts(problem, counts).verdicts().cost
        crossing = (costs - times) / BYTES_FIRST
        saved = 100 * (crossing[0] - crossing)
        return np.asarray(saved + (saved > -NOTHING) * np.maximum(of_time(counts, times), 0))

    return points


POINTS: dict[ObjectiveName, Callable[[Demand, Fleet, Options, ProblemOf], Points]] = {
    "Score": _of_score,
    "Latency": _of_latency,
    "Cost": _of_cost,
}


def _among_staying(demand: Demand, fleet: Fleet, options: Options) -> float:
    objective, calls = options.objective(demand, fleet), Calls(demand, fleet)
    if not calls.anchors.size:
        return 0.0
    shares = calls.anchored / np.maximum(calls.replicas, 1)[:, None]
    between: Annotated[Floats, "channel caller callee"]
    between = shares @ objective.links(calls.anchors, calls.anchors) @ shares.T
    for callee, endpoint in calls.endpoints.items():
        between[:, :, callee] = objective.endpoint(endpoint, calls.anchors) @ shares.T
    weights = calls.weights(objective)[:, 0]
    return float((weights.T * between[:, calls.senders, calls.partners]).sum())
