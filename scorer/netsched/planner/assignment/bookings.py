"""The webhook's door: a place for a pod that does not exist yet, and may never.

An owner's places come from its replica count, not from calls. A booking whose pod does not show is freed,
at the latest when its owner asks for one pod more than it has places.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from enum import StrEnum
from itertools import count, islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from netsched.cluster.admission import leaves_no_weight
from netsched.cluster.objects.appgroup import Group
from netsched.cluster.objects.booking import Booking
from netsched.cluster.objects.owners import UNDERSTOOD, Owner
from netsched.cluster.objects.pods import Pod
from netsched.planner.assignment.door import NEUTRAL_REASONS, Door
from netsched.planner.assignment.places import Assignment, Place, State
from netsched.planner.assignment.renewal import WATCH_SECONDS, Question
from netsched.planner.assignment.scores import has_a_say
from netsched.planner.plan import Plan

# Not every change of an owner is announced, so a call that waits for one looks this often.
_LOOK_SECONDS = 0.01


class Passed(StrEnum):
    """Why a pod is left to the scheduler. With `NEUTRAL_REASONS`, the `reason` label of a metric."""

    NO_GROUP = "no_group"
    TWO_GROUPS = "two_groups"
    NO_LEADER = "no_leader"
    NO_PLAN = "no_plan"
    NO_PLACE = "no_place"
    ALL_ALIKE = "all_alike"
    OWN_PREFERENCE = "own_preference"


class Booked(NamedTuple):
    booking: Booking
    plan: Plan


class PassedOver(NamedTuple):
    reason: str
    why: str


class Bookings(Door[Booked | PassedOver]):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # A replica that does not lead plans nothing.
        self.leading: Callable[[], bool] = lambda: True
        # Booked pods that were bound, by how near to their booking.
        self.bindings = Counter(dict.fromkeys(("node", "zone", "elsewhere"), 0))

    def question(self, pod: Pod, group: Group, dry_run: bool = False) -> Question | PassedOver:
        """`pod` has a booking with only its group and ID."""
        if neutral := self.neutral():
            return PassedOver(neutral, NEUTRAL_REASONS[neutral])
        if leaves_no_weight(pod):
            return PassedOver(Passed.OWN_PREFERENCE, "any term would weigh as much as its own node affinity")
        workload = group.workload_of(pod.labels, pod.namespace)
        assert workload and pod.booking
        pod = replace(pod, name=pod.name or pod.booking.id, created=self._clock())
        return Question(pod, group, workload, None, self._clock(), dry_run)

    def after_planning(self, question: Question) -> Booked | PassedOver:
        # Before its turn, so that it does not hold up the group's other calls.
        self._await_vacancy(question)
        return super().after_planning(question)

    def _needs_turn(self, assignment: Assignment, question: Question, place: Place) -> bool:
        doubtful = not self._plan_has_room(assignment, question) and assignment.unseen(question.pod)
        return bool(doubtful) or assignment.is_spoken_for(place)

    def _plan_has_room(self, assignment: Assignment | None, question: Question) -> bool:
        """Far quicker than counting the cluster's pods, and it needs no lock on them."""
        if not (assignment and assignment.plan and assignment.state is State.CURRENT):
            return False
        owner = self.cluster.owner_of(question.pod)
        return owner is None or len(_siblings(assignment, question)) < self._share(question.pod, owner)

    def _make_vacancy(self, question: Question) -> bool:
        """An owner makes no pod too many. So the watch is behind, or booked pods were refused."""
        if self._await_vacancy(question):
            return True
        with self.instances.lock:
            assignment = self._assignment(question)
            if question.answered or not (assignment and self.cluster.owner_of(question.pod)):
                return True
            unseen = assignment.unseen(question.pod)
            # Those that were booked before this call came have had the time to show.
            for refused in reversed(assignment.unseen(question.pod, before=question.asked_at)):
                assignment.give_back(refused)
            return bool(unseen)

    def _await_vacancy(self, question: Question) -> bool:
        for _ in range(round(WATCH_SECONDS / _LOOK_SECONDS)):
            if self._has_vacancy(question):
                return True
            if self._clock() - question.asked_at > WATCH_SECONDS:
                break
            with self.instances.news:
                self.instances.news.wait(_LOOK_SECONDS)
        return False

    def _has_vacancy(self, question: Question) -> bool:
        pod, group = question.pod, question.group
        if question.dry_run or question.answered or not (pod.owner and pod.owner.kind in UNDERSTOOD):
            return True
        with self._cluster_lock, self.instances.lock:
            if not (owner := self.cluster.owner_of(pod)):
                return False
            if self._plan_has_room(assignment := self._assignment(question), question):
                return True
            moving = {move.uid for move in group.moves.moves}
            replicas = self.cluster.replicas(group, question.workload, pod.namespace)
            taken = sum(each.owner == pod.owner and each.uid not in moving for each in replicas)
            booked = len(assignment.unseen(pod)) if assignment else 0
            share = self._share(pod, owner)
            # One that has its share would not call, so that share is out of date.
            return taken + booked < (owner.replicas if taken >= share else share)

    def _share(self, pod: Pod, owner: Owner) -> int:
        """A ReplicaSet in a rollout, or a JobSet's Job, has only some of its owner's replicas."""
        return min(owner.replicas, (self.cluster.owners.controller_of(pod) or owner).replicas)

    def _expects(self, pod: Pod) -> str:
        # One that waits is past admission.
        return self.cluster.admitted_to(pod) if self.leading() and pod.key not in self.cluster.pods else ""

    def _landed(self, pod: Pod) -> None:
        if self.leading() and self._synced() and (booking := pod.booking) and booking.node:
            zone = self.renewal.fleet().zones.get(pod.node) if self.renewal.view else None
            near = "zone" if zone == booking.zone else "elsewhere"
            self.bindings["node" if pod.node == booking.node else near] += 1

    def _give(self, assignment: Assignment, question: Question, place: Place) -> Booked | PassedOver:
        plan, pod = assignment.plan, question.pod
        assert plan and pod.booking
        if not has_a_say(plan, place.batch):
            return PassedOver(Passed.ALL_ALIKE, "all links are alike")
        zones = plan.fleet.zones
        near = (each for each in _siblings(assignment, question) if zones.get(each.node) == zones[place.node])
        booking = replace(pod.booking, node=place.node, zone=zones[place.node], rank=_free_rank(near))
        assignment.assume(replace(pod, booking=booking), place, self._clock())
        return Booked(booking, plan)

    def _pass_over(self, question: Question, problem: str) -> PassedOver:
        if problem:
            return PassedOver(Passed.NO_PLAN, problem)
        return PassedOver(Passed.NO_PLACE, "the group's plan had no place for it")


def _siblings(assignment: Assignment, question: Question) -> list[Pod]:
    """The pods of its owner that are in place, or have been given one."""
    assert assignment.plan
    placed = (*assignment.plan.demand.staying[question.workload.name], *assignment.given)
    return [each for each in placed if each.owner == question.pod.owner]


def _free_rank(siblings: Iterable[Pod]) -> int:
    """The lowest rank that none holds. Those that were not booked hold the first that are free."""
    ranks = [each.booking.rank if each.booking and each.booking.node else None for each in siblings]
    held = set(ranks)
    return next(islice((rank for rank in count() if rank not in held), ranks.count(None), None))
