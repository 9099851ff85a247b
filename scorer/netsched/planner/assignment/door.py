"""What the webhook and the extender share: the way from a pod to its place.

`at_once` only looks a place up, and is quick enough for the event loop. `Renewal` makes the plans.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, TypeVar, cast

from netsched.cluster.objects.pods import Pod
from netsched.cluster.state import Cluster
from netsched.errors import InputError
from netsched.planner.assignment.instances import Instances
from netsched.planner.assignment.places import Assignment, Place
from netsched.planner.assignment.renewal import Question, Renewal
from netsched.planner.plan import Options

T = TypeVar("T")

NEUTRAL_REASONS = {
    "not_synced": "netsched had not listed the cluster yet",
    "no_snapshot": "netsched had no snapshot of the network",
    "stale": "the snapshot was too old to trust",
    "probes_blocked": "over a third of the nodes looked unreachable, so the probes were probably blocked",
}


class Door(ABC, Generic[T]):
    def __init__(
        self,
        cluster: Cluster,
        options: Options,
        max_age: float,
        clock: Callable[[], float],
        synced: Callable[[], bool] = lambda: True,
        cluster_lock: AbstractContextManager[Any] | None = None,
    ) -> None:
        self.cluster, self._cluster_lock = cluster, cluster_lock or nullcontext()
        self._max_age, self._clock, self._synced = max_age, clock, synced
        self.instances = Instances(cluster, clock, synced, self._expects, self._landed)
        self.renewal = Renewal(cluster, self._cluster_lock, self.instances, options, clock)

    def neutral(self) -> str:
        """A key of `NEUTRAL_REASONS` if all pods are left to the default scoring, else nothing."""
        view = self.renewal.view
        if not self._synced():
            return "not_synced"
        if view is None:
            return "no_snapshot"
        if view.snapshot.age(self._clock()) > self._max_age:
            return "stale"
        return "probes_blocked" if view.probes_blocked else ""

    def at_once(self, question: Question) -> T | float:
        """The answer by a current plan. Else the seconds to wait before `after_planning`."""
        with self.instances.lock:
            assignment = self._assignment(question)
            if assignment is None or question.dry_run:
                return 0.0
            assignment.give_back(question.pod)
            place = self.renewal.look_up(assignment, question)
            wait = assignment.restarts.wait(question.asked_at)
            if wait or not isinstance(place, Place) or self._needs_turn(assignment, question, place):
                return wait
            return self._give(assignment, question, place)

    def after_planning(self, question: Question) -> T:
        """It blocks. The place is taken before another call's plan begins, which would not know of it."""
        try:
            with self.renewal.turn(question) as assignment:
                if self._make_vacancy(question):
                    self.renewal.for_call(assignment, question)
                return self.make_do(question)
        except InputError as error:
            return self.make_do(question, str(error))

    def make_do(self, question: Question, problem: str = "") -> T:
        """The answer by whatever plan there is now, or the one already given."""
        with self.instances.lock:
            if not question.answered:
                assignment = self._assignment(question)
                place = assignment and assignment.find(question.pod, question.offered)
                if assignment and isinstance(place, Place):
                    question.answer = self._give(assignment, question, place)
                else:
                    question.answer = self._pass_over(question, problem)
            return cast(T, question.answer)

    def settle(self, question: Question) -> T:
        """For a caller that can block."""
        answer = self.at_once(question)
        return self.after_planning(question) if isinstance(answer, float) else answer

    def tidy(self) -> None:
        self.instances.tidy()

    def _assignment(self, question: Question) -> Assignment | None:
        if question.dry_run:
            return question.draft
        return self.instances.get(question.group, question.workload, question.pod)

    def _needs_turn(self, assignment: Assignment, question: Question, place: Place) -> bool:
        return False

    def _make_vacancy(self, question: Question) -> bool:
        """Whether a pod is to be planned for. One that exists always is."""
        return True

    @abstractmethod
    def _expects(self, pod: Pod) -> str:
        """The group for which a waiting pod, or those of a template, will come to this door, if any."""

    @abstractmethod
    def _landed(self, pod: Pod) -> None:
        """A pod has been bound."""

    @abstractmethod
    def _give(self, assignment: Assignment, question: Question, place: Place) -> T: ...

    @abstractmethod
    def _pass_over(self, question: Question, problem: str) -> T: ...
