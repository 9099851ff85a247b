"""The latest decisions, each with what it rested on, so that it can be explained."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from netsched.cluster.objects.appgroup import Group
from netsched.cluster.objects.appgroup_spec import Routing
from netsched.cluster.objects.pods import Key, Pod
from netsched.cluster.state import Placement
from netsched.planner.fleet import Fleet
from netsched.planner.plan import Plan

MOST_DECISIONS = 1000


@dataclass(frozen=True)
class Grounds:
    """What a steered decision rested on."""

    group: Group
    workload: str
    fleet: Fleet
    same_node_quality: float
    routing: Mapping[str, Routing]
    # Where the replicas were or were meant to go, and of those the ones only planned.
    placement: Placement
    planned: Placement

    @classmethod
    def of(cls, plan: Plan, workload: str) -> Self:
        """Without the plan's arrays, which are far larger."""
        demand = plan.demand
        same_node = plan.options.same_node(demand)
        return cls(
            demand.group, workload, plan.fleet, same_node, demand.routing, plan.placement, plan.planned
        )


@dataclass
class Decision:
    pod: Pod
    time: float
    candidates: int
    # Why the pod was not steered, or else what came of the plan.
    reason: str
    # Of the candidates, those that were scored one by one.
    scores: dict[str, int] = field(default_factory=dict)
    other_score: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    grounds: Grounds | None = None
    bound_to: str = ""
    # The scheduler had stopped waiting for the answer.
    timed_out: bool = False
    # The explanation, once `grounds` has been let go.
    frozen: bytes = b""

    @property
    def followed(self) -> bool:
        return self.scores.get(self.bound_to, self.other_score) == max(self.scores.values())


class History:
    def __init__(self) -> None:
        self._decisions: OrderedDict[Key, Decision] = OrderedDict()
        self._lock = threading.Lock()
        self.bindings = Counter({True: 0, False: 0})

    def add(self, decision: Decision) -> None:
        with self._lock:
            # The scheduler calls /filter just before /prioritize.
            if (before := self.get(decision.pod)) and decision.time - before.time < 1:
                decision.rejected = before.rejected
            self._decisions.pop(decision.pod.key, None)
            self._decisions[decision.pod.key] = decision
            if len(self._decisions) > MOST_DECISIONS:
                self._decisions.popitem(last=False)

    def get(self, pod: Pod) -> Decision | None:
        """The decision about this very pod, not about an earlier one of its name."""
        decision = self._decisions.get(pod.key)
        return decision if decision and decision.pod.uid == pod.uid else None

    def landed(self, pod: Pod) -> None:
        with self._lock:
            if (decision := self.get(pod)) and not decision.bound_to:
                decision.bound_to = pod.node
                if decision.scores:
                    self.bindings[decision.followed] += 1

    def find(self, key: Key) -> Decision | None:
        return self._decisions.get(key)

    def decisions(self) -> list[Decision]:
        with self._lock:
            return list(self._decisions.values())
