"""From a plan to the extender's scores, 0 to 10.

At the default share one point counts 120 and a preferred affinity up to 200. So the planned node gets 10 and
nodes about as near get 9: free room does not outbid the plan, but a preference does. The rest get 7 or less.
"""

import numpy as np

from netsched.model.snapshot import Array
from netsched.placement.plan import Plan

BEST = 10
ABOUT_AS_NEAR = 9
FURTHER = 7
SPREAD_BROKEN = 2
REACHABLE = 1
UNREACHABLE = 0
# In units of link quality.
NEAR_TIE = 0.02
WHOLE_RANGE = 1.5


def follows_plan(plan: Plan, batch: int) -> bool:
    """On a flat network a plan has nothing to add, unless replicas must be kept apart."""
    return not plan.problem.flat or bool(plan.problem.rules[batch])


def node_scores(plan: Plan, batch: int) -> dict[str, list[int]]:
    """For each node that a replica of the batch is meant for, the scores of all the shortlisted nodes.

    All at once, since that costs hardly more than one, and leaves the batch's later pods nothing to work out.
    """
    names = list(dict.fromkeys(plan.slots[batch]))
    if not follows_plan(plan, batch):
        worth = plan.problem.alone[batch, :-1] / plan.problem.stake[batch]
        loss = worth.max() - worth
        # Crowding and liking are left to the default scheduler's own scores.
        return dict.fromkeys(names, np.where(loss <= 4 * NEAR_TIE, BEST, _graded(loss)).tolist())
    meant = np.array([plan.names.index(name) for name in names])
    loss, breaks_spread, displaces = plan.alternatives(batch, meant)
    scores = np.where((loss <= NEAR_TIE) & ~displaces, ABOUT_AS_NEAR, _graded(loss))
    scores = np.where(breaks_spread, np.minimum(scores, SPREAD_BROKEN), scores)
    scores[np.arange(len(meant)), meant] = BEST
    return dict(zip(names, scores.tolist(), strict=True))


def _graded(loss: Array) -> Array:
    """The root gives the near nodes, among which a choice is likely, most of the steps."""
    steps = (FURTHER + 0.5 - REACHABLE) * np.sqrt(np.clip(loss / WHOLE_RANGE, 0, 1))
    return np.asarray(np.minimum(np.rint(FURTHER + 0.5 - steps), FURTHER).astype(int))
