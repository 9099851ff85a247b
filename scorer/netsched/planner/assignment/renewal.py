"""Making an instance's next plan: the five steps in a row, in the thread that asks for it.

The first two read the cluster, and hold its lock. The search holds no lock, so watches and calls go on beside
it. The lock on the assignments is held briefly, and never taken before the cluster's.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from netsched.cluster.objects.appgroup import Group, Workload
from netsched.cluster.objects.pods import Key, Pod
from netsched.cluster.state import Cluster
from netsched.errors import InputError
from netsched.network.view import View
from netsched.planner.assignment.instances import Instances
from netsched.planner.assignment.places import ASSUME_SECONDS, Assignment, Place, Replan, State
from netsched.planner.demand import parts
from netsched.planner.demand.batches import Demand, gather
from netsched.planner.fleet import Fleet
from netsched.planner.plan import NOTICEABLE, Options, fit_of, make_plan

# A search ends by its own fixed budget. This backstop keeps a starved process inside the scheduler's timeout.
DEADLINE_SECONDS = 0.6
# The longest that a plan waits for the watch to show a pod that the scheduler has seen.
WATCH_SECONDS = 0.25


@dataclass
class Question:
    """A call about a replica of a valid group."""

    pod: Pod
    group: Group
    workload: Workload
    # None at admission, before the scheduler has looked at any node.
    offered: Collection[str] | None
    asked_at: float
    dry_run: bool = False
    # A dry run is answered from a plan of its own.
    draft: Assignment | None = None
    # A plan may outlast the call. Guarded by the lock on the assignments.
    answer: object = None

    @property
    def answered(self) -> bool:
        return self.answer is not None

    @property
    def has_limits(self) -> bool:
        return any(dependency.limits for dependency, *_ in self.group.partners(self.workload.name))


class Renewal:
    def __init__(
        self,
        cluster: Cluster,
        cluster_lock: AbstractContextManager[Any],
        instances: Instances,
        options: Options,
        clock: Callable[[], float],
    ) -> None:
        self._cluster, self._cluster_lock, self._instances = cluster, cluster_lock, instances
        self._options, self._clock = replace(options, reluctance=NOTICEABLE), clock
        self.view: View | None = None
        self._fleet: Fleet | None = None
        # Told of each plan, with its reason and the seconds that it took.
        self.on_plan: Callable[[Replan, float], None] = lambda reason, seconds: None

    def use(self, view: View) -> None:
        """Take a new snapshot, and outdate the plans for which it is news."""
        with self._cluster_lock:
            self.view, self._fleet = view, None
            fleet = self.fleet()
        with self._instances.lock:
            for each in self._instances:
                if each.state is State.PLANNING:
                    # That plan cannot be checked yet, and may rest on the last snapshot.
                    each.outdate(Replan.NETWORK)
            in_use = [(each, each.plan) for each in self._instances if each.plan and each.has_open_places]
        for assignment, plan in in_use:
            if plan.outdated_by(fleet):
                with self._instances.lock:
                    assignment.outdate(Replan.NETWORK)

    def fleet(self) -> Fleet:
        """Hold the cluster's lock."""
        assert self.view
        if self._fleet is None or self._fleet.nodes.version != self._cluster.node_version:
            self._fleet = Fleet(self._cluster, self.view)
        return self._fleet

    def look_up(self, assignment: Assignment, question: Question) -> Place | Replan:
        """A pod's place in a current plan, or why a new plan is needed."""
        with self._instances.lock:
            assignment.touched_at = question.asked_at
            assignment.review(question.group, self._cluster, question.asked_at)
            if self._cluster.owner_of(question.pod):
                assignment.forget_strangers(question.pod, self._cluster)
            if assignment.state is State.CURRENT:
                return assignment.find(question.pod, question.offered)
            return assignment.reason or Replan.NEW

    @contextmanager
    def turn(self, question: Question) -> Iterator[Assignment]:
        """No other plan for a call's instance begins until the block ends."""
        assignment = self._open(question)
        if question.dry_run:
            with self._instances.lock:
                assignment = question.draft = assignment.draft()
        elif question.offered is not None:
            self._await_watch(question)
        with assignment.planning:
            yield assignment

    def for_call(self, assignment: Assignment, question: Question) -> None:
        """In its turn, make a plan if none is current. If that has no place on offer, plan for the offer."""
        found = self.look_up(assignment, question)
        if isinstance(found, Replan) and found is not Replan.OFFER and not question.answered:
            self._plan(assignment, found, question)
            with self._instances.lock:
                found = assignment.find(question.pod, question.offered)
        if isinstance(found, Replan) and question.offered is not None and not question.answered:
            self._plan(assignment, Replan.OFFER, question)

    def ahead(self, quiet: float) -> None:
        """Plan the instances that have pods coming, and have had no news for `quiet` seconds."""
        for assignment in self._instances.due(quiet):
            # A group that is too large is refused when its pods are asked about.
            with assignment.planning, suppress(InputError):
                if self.view and (group := self._cluster.group(assignment.group.name)):
                    with self._instances.lock:
                        assignment.review(group, self._cluster, self._clock())
                    if assignment.reason:
                        self._plan(assignment, assignment.reason)

    def staying(self, question: Question) -> tuple[dict[str, list[str]], Fleet]:
        """By workload, the nodes of the replicas that are in place or about to be, and will stay."""
        assignment = self._open(question)
        with self._cluster_lock:
            with self._instances.lock:
                assignment.review(question.group, self._cluster, question.asked_at)
                assumed = self._instances.booked(assignment) | assignment.assumed()
            staying = self._demand(assignment, assumed, question).staying
            return {name: [pod.node for pod in pods] for name, pods in staying.items()}, self.fleet()

    def _await_watch(self, question: Question) -> None:
        """A pod that is one too many for its owner replaces another, and the watch has yet to tell which."""
        pod, cluster = question.pod, self._cluster
        with self._cluster_lock:
            if pod.key in cluster.pods or not (owner := cluster.owner_of(pod)):
                return
            if len(cluster.replicas(question.group, question.workload, pod.namespace)) < owner.replicas:
                return
        with self._instances.news:
            self._instances.news.wait_for(lambda: pod.key in cluster.pods, WATCH_SECONDS)

    def _plan(self, assignment: Assignment, reason: Replan, question: Question | None = None) -> None:
        began, plan, offer = self._clock(), None, None
        deadline = (question.asked_at if question else began) + DEADLINE_SECONDS
        try:
            with self._cluster_lock:
                with self._instances.lock:
                    assumed, previous = assignment.begin()
                    question = None if question and question.answered else question
                    reserved = self._instances.reserved(besides=assignment)
                assumed = self._instances.booked(assignment) | assumed
                if question:
                    assumed.pop(question.pod.key, None)
                fleet = self.fleet()

                # 1. Demand: which pods will come, stay and go?
                demand = self._demand(assignment, assumed, question)
                if question:
                    pod, workload = question.pod, question.workload.name
                    demand = parts.led_by(demand, pod, workload)
                    if reason is Replan.UNPLANNED:
                        demand = parts.with_spares(demand, assumed, began - ASSUME_SECONDS, len(fleet.names))
                    elif reason is Replan.OFFER:
                        offer = parts.Offer(pod, workload, fleet.nodes.mask(question.offered or ()))
                        demand = parts.singled_out(demand, pod)
                demand = parts.next_part(demand)
                if all(batch.guessed for batch in demand.batches):
                    return

                # 2. Fit: where may each go?
                feasible = fit_of(self._cluster, fleet, demand, [*reserved, *assumed.values()])
            feasible = parts.as_offered(demand, feasible, offer) if offer else feasible

            # 3 and 4. Objective and search: what does a layout cost, and which is best?
            plan = make_plan(
                demand, feasible, fleet, self._options, previous, lambda: self._clock() > deadline
            )
            self.on_plan(reason, self._clock() - began)
        finally:
            # 5. Assignment: its places are given out from here on.
            with self._instances.lock:
                assignment.finish(plan, offer, self._clock())

    def _demand(self, assignment: Assignment, assumed: dict[Key, Pod], question: Question | None) -> Demand:
        group, now = assignment.group, self._clock()
        return gather(
            self._cluster,
            group,
            assignment.namespace,
            known=assumed | ({question.pod.key: question.pod} if question else {}),
            moves=group.moves.moves if now < group.moves.expires else (),
            restart=assignment.restarts.current(now),
        )

    def _open(self, question: Question) -> Assignment:
        with self._cluster_lock, self._instances.lock:
            return self._instances.open(question.group, question.workload, question.pod)
