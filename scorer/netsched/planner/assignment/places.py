"""Step 5: which of the plan's places is this pod's? This is the only step with state.

An `Assignment` holds one instance of a group: its plan, the places still open, and its assumed pods. The
next pod comes before earlier bindings show, so a pod is *assumed* to be on its place until then.

            outdate()            begin()            finish()
    CURRENT ────────▶ OUTDATED ────────▶ PLANNING ────────▶ CURRENT, or OUTDATED by what came meanwhile

`Replan` lists all that outdates a plan.
"""

import math
import threading
from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple

import msgspec

from netsched.cluster.objects.appgroup import Group
from netsched.cluster.objects.booking import Booking
from netsched.cluster.objects.pods import Key, Pod
from netsched.cluster.state import Cluster
from netsched.planner.assignment import scores
from netsched.planner.demand.parts import LEAST_SAMPLE, Offer, batches_for
from netsched.planner.demand.restarts import Restarts
from netsched.planner.plan import Plan

# An assumed pod that the cluster has not shown by now is forgotten. One that it shows as pending has as long
# as a plan lasts. An instance that nothing has touched for so long holds no room against others.
ASSUME_SECONDS = 5.0
# After this a plan is made again, to see room and links outside its shortlist.
PLAN_SECONDS = 30.0


class State(Enum):
    CURRENT = auto()
    OUTDATED = auto()
    PLANNING = auto()


class Replan(StrEnum):
    """Why a plan is made. The values are the `reason` label of the metric that counts plans."""

    NEW = "new"
    AGE = "age"
    GROUP = "group"  # the AppGroup was edited
    NODES = "nodes"  # a node came, went or changed
    NETWORK = "network"  # a new snapshot changed what a planned replica's calls cost
    OWNER = "announced"  # an owner will create other pods, or a Service routes otherwise
    UNPLANNED = "unplanned"  # a pod came that has no place
    OFFER = "candidates"  # the scheduler offered neither a pod's place nor one as good, or more than before
    RETRY = "retry"  # it asked again about a pod that the plan counts as placed
    LANDED_ELSEWHERE = "landed_elsewhere"
    NEVER_LANDED = "never_landed"
    REPLICA_LEFT = "replica_left"


class Place(NamedTuple):
    batch: int
    planned: str
    # The planned node or, if that is not on offer, one as good.
    node: str


class _Assumed(NamedTuple):
    # With the node that it was steered to.
    pod: Pod
    since: float
    # None once a later plan counts the pod as staying.
    place: Place | None
    # As it was then. A booked pod gets its name only later.
    given: Pod


@dataclass(eq=False)
class Assignment:
    group: Group
    namespace: str
    # When a pod or an owner last concerned it.
    touched_at: float
    reason: Replan | None = Replan.NEW
    plan: Plan | None = None
    restarts: Restarts = field(default_factory=Restarts)
    # The pods that have taken one of this plan's places.
    given: list[Pod] = field(default_factory=list)
    # Held while it is planned, so that a call can wait for that plan.
    planning: threading.Lock = field(default_factory=threading.Lock)
    _planned_at: float = 0.0
    # If the plan was made for one pod's offer. Its first batch is then that pod's alone.
    _offer: Offer | None = None
    # For each batch, the places that no pod has taken.
    _open: list[list[str]] = field(default_factory=list)
    # The nodes that hold a replica, or are meant to.
    _used: set[str] = field(default_factory=set)
    _assumed: dict[Key, _Assumed] = field(default_factory=dict)
    # While PLANNING: the pods that changed since the demand was gathered, and whether each has gone.
    _meanwhile: list[tuple[Pod, bool]] | None = None
    _given_before: int = 0
    _scores: dict[int, dict[str, list[int]]] = field(default_factory=dict)

    @property
    def state(self) -> State:
        if self._meanwhile is not None:
            return State.PLANNING
        return State.OUTDATED if self.reason else State.CURRENT

    @property
    def has_open_places(self) -> bool:
        return any(self._open)

    def draft(self) -> "Assignment":
        """One to plan and give out from, with no effect on this one."""
        restarts, assumed = copy(self.restarts), dict(self._assumed)
        return Assignment(self.group, self.namespace, self.touched_at, restarts=restarts, _assumed=assumed)

    def outdate(self, reason: Replan) -> None:
        self.reason = self.reason or reason

    def begin(self) -> tuple[dict[Key, Pod], dict[str, list[str]]]:
        """Returns the assumed pods, and by workload the open places: the layout for the new plan to beat."""
        self.reason, self._meanwhile, self._given_before = None, [], len(self.given)
        previous: dict[str, list[str]] = {}
        for batch, nodes in zip(self.plan.demand.batches if self.plan else (), self._open, strict=True):
            previous.setdefault(batch.workload, []).extend(nodes)
        return self.assumed(), previous

    def finish(self, plan: Plan | None, offer: Offer | None, now: float) -> None:
        """With no plan, there was nothing to place or planning failed."""
        meanwhile, self._meanwhile = self._meanwhile or [], None
        self.plan, self._offer, self._planned_at, self._scores = plan, offer, now, {}
        self._open = [list(nodes) for nodes in plan.places] if plan else []
        self._used = {node for nodes in plan.placement.values() for node in nodes} if plan else set()
        # Those that took a place of the last plan while this one was made. It has counted them as to come.
        late, self.given = self.given[self._given_before :], []
        for pod in late:
            self._take_like(pod)
        self._assumed = {key: each._replace(place=None) for key, each in self._assumed.items()}
        for pod, gone in meanwhile:
            self.observe(pod, gone)

    def review(self, group: Group, cluster: Cluster, now: float) -> None:
        """Notice what no event tells of. These single reads of the cluster need no lock."""
        overdue = [
            (key, each.since) for key, each in self._assumed.items() if now - each.since > ASSUME_SECONDS
        ]
        for key, since in overdue:
            if key not in cluster.pods or now - since > PLAN_SECONDS:
                del self._assumed[key]
                self.outdate(Replan.NEVER_LANDED)
        if group is not self.group:
            self.group = group
            self.outdate(Replan.GROUP)
        if self.state is State.CURRENT and self.plan:
            if now - self._planned_at > PLAN_SECONDS:
                self.outdate(Replan.AGE)
            elif cluster.node_version != self.plan.fleet.nodes.version:
                self.outdate(Replan.NODES)

    def forget_strangers(self, pod: Pod, cluster: Cluster) -> None:
        """Before an owner's pod is placed: others of its workload that nothing bears out must not count."""
        workload = self.group.workload_of(pod.labels, pod.namespace)
        for other in [each.pod for each in self._assumed.values() if each.pod.key not in cluster.pods]:
            if (
                not cluster.owner_of(other)
                and self.group.workload_of(other.labels, other.namespace) is workload
            ):
                del self._assumed[other.key]
                self.outdate(Replan.NEVER_LANDED)

    def observe(self, pod: Pod, gone: bool) -> None:
        """Take note of a replica that was created, bound or removed."""
        if pod.booking and not gone:
            self._name(pod, pod.booking)
        assumed = self._assumed.pop(pod.key, None) if gone or pod.node else self._assumed.get(pod.key)
        if assumed and not gone and pod.node in ("", assumed.pod.node):
            return
        if self._meanwhile is not None:
            self._meanwhile.append((pod, gone))
        elif gone:
            if self.plan and pod.key in self.plan.going:
                self._refill_first(pod)
            else:
                self.outdate(Replan.REPLICA_LEFT)
        elif pod.node:
            self.outdate(Replan.LANDED_ELSEWHERE)
        elif pod.booking or not self._batches(pod):
            self.outdate(Replan.UNPLANNED)

    def give_back(self, pod: Pod) -> None:
        """It has not taken its place: the scheduler asks about it again, or it was never created."""
        if assumed := self._assumed.pop(pod.key, None):
            if assumed.place and self._meanwhile is None:
                self.given.remove(assumed.given)
                self._open[assumed.place.batch].insert(0, assumed.place.planned)
            else:
                self.outdate(Replan.RETRY)

    def find(self, pod: Pod, offered: Collection[str] | None) -> Place | Replan:
        """The pod's place among the nodes on offer, or why the plan has none."""
        batches = self._batches(pod)
        if not batches or self.plan is None:
            return Replan.UNPLANNED
        batch, offer = batches[0], self._offer
        # A StatefulSet's pod has the name of the one that it replaces, which the watch may not show gone yet.
        if replaced := self.plan.going.get(pod.key):
            self._refill_first(replaced)
        if offered is None:
            return Place(batch, self._open[batch][0], self._open[batch][0])
        narrowed = offer and offer.pod.shape == pod.shape and offer.nodes.sum() < LEAST_SAMPLE
        if offer and narrowed and (self.plan.fleet.nodes.mask(offered) & ~offer.nodes).any():
            return Replan.OFFER
        if self.plan.missed_room(batch, offered):
            return Replan.OFFER
        if node := next((node for node in self._open[batch] if node in offered), None):
            return Place(batch, node, node)
        node = scores.stand_in(self.plan, batch, self._open[batch][0], offered, self._used)
        return Place(batch, self._open[batch][0], node) if node else Replan.OFFER

    def is_spoken_for(self, place: Place) -> bool:
        """The call whose turn it is counts on a batch's last place."""
        return self.planning.locked() and len(self._open[place.batch]) == 1

    def assume(self, pod: Pod, place: Place, now: float) -> None:
        self._open[place.batch].remove(place.planned)
        self._used.add(place.node)
        pod = msgspec.structs.replace(pod, node=place.node)
        self.given.append(pod)
        self._assumed[pod.key] = _Assumed(pod, now, place, pod)
        if self.state is State.PLANNING:
            # The plan in the making does not know of this.
            self.outdate(Replan.RETRY)

    def scores(self, place: Place) -> Iterable[tuple[str, int]]:
        """Of the shortlisted nodes."""
        assert self.plan
        if place.batch not in self._scores:
            self._scores[place.batch] = scores.node_scores(self.plan, place.batch)
        return zip(self.plan.names, self._scores[place.batch][place.planned], strict=True)

    def assumed(self) -> dict[Key, Pod]:
        return {key: each.pod for key, each in self._assumed.items()}

    def unseen(self, sibling: Pod, before: float = math.inf) -> list[Pod]:
        """The bookings of a pod's owner whose pods have not shown, the oldest first."""
        earlier = (each.pod for each in self._assumed.values() if each.since < before)
        return [pod for pod in earlier if pod.owner == sibling.owner and not pod.uid]

    def reserved(self, now: float) -> list[Pod]:
        """The room that this instance is about to take."""
        if now - self.touched_at > ASSUME_SECONDS:
            return []
        pods = list(self.assumed().values())
        for at, nodes in enumerate(self._open):
            assert self.plan
            batch = self.plan.demand.batches[at]
            if nodes and not batch.guessed and scores.has_a_say(self.plan, at):
                pods += [msgspec.structs.replace(batch.sample, node=node) for node in nodes]
        return pods

    def rest(self, now: float) -> None:
        """Let go of an old plan's arrays."""
        if self._meanwhile is None and self.plan and now - self._planned_at > PLAN_SECONDS:
            self.finish(None, None, now)
            self.outdate(Replan.AGE)

    def _take_like(self, pod: Pod) -> None:
        """Close the open place that is most like the one which a pod has."""
        if self.plan and (batches := self._batches(pod)):
            nodes, zones = self._open[batches[0]], self.plan.fleet.zones
            nodes.remove(max(nodes, key=lambda node: (node == pod.node, zones[node] == zones.get(pod.node))))
            self.given.append(pod)

    def _name(self, pod: Pod, booking: Booking) -> None:
        """A booked pod has shown, with its name and UID."""
        for key in ((pod.namespace, booking.id), pod.key):
            if (booked := self._assumed.get(key)) and not booked.pod.uid:
                del self._assumed[key]
                self._assumed[pod.key] = booked._replace(
                    pod=msgspec.structs.replace(pod, node=booked.pod.node)
                )

    def _refill_first(self, gone: Pod) -> None:
        """Give out a place in an old pod's zone next, so that the spread holds all through a rollout."""
        assert self.plan
        zones, workload = self.plan.fleet.zones, self.group.workload_of(gone.labels, gone.namespace)
        if not workload:
            return
        given = (pod for pod in self.given if self.group.workload_of(pod.labels, pod.namespace) is workload)
        new = (*self.plan.demand.staying.get(workload.name, ()), *given)
        if gone.deletion_cost and any(zones.get(pod.node) == zones.get(gone.node) for pod in new):
            # The zone is safe, and the plan knows which is the next to be emptied.
            return
        for batch, nodes in zip(self.plan.demand.batches, self._open, strict=True):
            if batch.workload == workload.name and not batch.targets:
                near = (at for at, node in enumerate(nodes) if zones[node] == zones.get(gone.node))
                if at := next(near, 0):
                    nodes.insert(0, nodes.pop(at))

    def _batches(self, pod: Pod) -> list[int]:
        """Those with an open place for a pod, the most fitting first."""
        workload = self.group.workload_of(pod.labels, pod.namespace)
        if not (self.plan and workload):
            return []
        found = [at for at in batches_for(self.plan.demand.batches, pod, workload.name) if self._open[at]]
        if self._offer and 0 in found:
            found.remove(0)
            found[:0] = [0] * (self._offer.pod.key == pod.key)
        return found
