"""From a plan to the extender's scores, 0 to 10.

At the default share one point counts 120 and a preferred affinity up to 200. So the planned node gets 10 and
nodes about as near get 9: free room does not outbid the plan, but a preference does. The rest get 7 or less.
"""

from collections.abc import Collection, Iterable
from enum import IntEnum

import numpy as np

from netsched.names import HOST_LABEL
from netsched.planner.plan import NOTICEABLE, Plan
from netsched.planner.search.problem import TIE


class Points(IntEnum):
    PLANNED = 10
    ABOUT_AS_NEAR = 9
    FURTHER = 7
    BREAKS_A_RULE = 2
    REACHABLE = 1
    UNREACHABLE = 0


def has_a_say(plan: Plan, batch: int) -> bool:
    """Where all links are alike a plan has nothing to add, unless replicas must be kept apart."""
    assert plan.layout
    problem = plan.layout.problem
    flat = plan.fleet.view.uniform and problem.costs.flat and not problem.routed
    return not flat or bool(problem.rules.of_batch[batch] or plan.demand.batches[batch].targets)


def node_scores(plan: Plan, batch: int) -> dict[str, list[int]]:
    """For each of a batch's places, the scores of all the shortlisted nodes.

    All at once, since that costs hardly more than one, and leaves the batch's later pods nothing to work out.
    """
    assert plan.layout
    problem, counts = plan.layout.problem, plan.layout.counts
    meant = np.flatnonzero(counts[0, batch])
    cost = (problem.costs.marginal(counts, batch)[0] + problem.leaning[batch]) / problem.costs.share[batch]
    loss = np.maximum(cost - cost[meant, None], 0)
    as_near = (loss <= TIE) & (plan.layout.shortfall(batch) == 0)
    if problem.routed:
        as_near &= problem.routed.place == problem.routed.place[meant, None]
    # The root gives the near nodes, among which a choice is likely, most of the steps.
    steps = np.floor((Points.FURTHER - Points.UNREACHABLE) * np.sqrt(loss / (1 + loss)))
    scores = np.where(as_near, Points.ABOUT_AS_NEAR, Points.FURTHER - steps).astype(int)

    rules, rows = problem.rules, np.arange(len(meant))
    without = [
        rule.tally(counts) - rule.in_domain[meant] * (batch in rule.constraint.members)
        for rule in rules.of_batch[batch]
    ]
    rank = np.broadcast_to(rules.rank(batch, rules.outside_rank(counts, batch), without), scores.shape)
    scores = np.where(rank > rank[rows, meant, None], np.minimum(scores, Points.BREAKS_A_RULE), scores)
    scores[rows, meant] = Points.PLANNED
    return {plan.names[node]: row for node, row in zip(meant.tolist(), scores.tolist(), strict=True)}


def stand_in(
    plan: Plan, batch: int, place: str, offered: Iterable[str], taken: Collection[str]
) -> str | None:
    """A node on offer that is as good as a planned one, and holds none of the group.

    It lies in the same zones and racks, and no further from any seed of the shortlist.
    """
    assert plan.layout
    fleet, at = plan.fleet, plan.fleet.index[place]
    its = plan.demand.batches[batch]
    if not plan.distances.size or place in its.targets or plan.layout.problem.costs.draws_together:
        return None
    # A node-local Service ties its replicas and their callers to the very nodes.
    if plan.demand.node_local & {
        its.workload,
        *(to for _, to, _ in plan.demand.group.partners(its.workload)),
    }:
        return None
    nodes = fleet.nodes.mask(offered) & (fleet.zone == fleet.zone[at]) & ~fleet.last_resort
    nodes &= fleet.routing_zone == fleet.routing_zone[at]
    for rule in plan.layout.problem.rules.of_batch[batch]:
        if rule.constraint.key != HOST_LABEL:
            domain = fleet.nodes.domains(rule.constraint.key)
            nodes &= domain == domain[at]
    for constraint in plan.fit.constraints[batch]:
        broken = np.append(constraint.violations(constraint.placed), 0)[constraint.domain]
        nodes &= broken <= broken[at]
    found = np.flatnonzero(nodes)
    preference = fleet.nodes.preference(its.sample)
    # The planned node won partly by luck in its measurements, so its equals look a little worse.
    its_own = plan.distances[:, at, None]
    as_good = (plan.distances[:, found] <= its_own + NOTICEABLE * np.maximum(its_own, 1 / 2)).all(axis=0)
    found = found[as_good & (preference[found] >= preference[at])]
    names = (fleet.names[node] for node in found[np.argsort(plan.ties[found])].tolist())
    return next((name for name in names if name not in taken), None)
