"""One instance of a group while its pods arrive: its plan, and which of the plan's places are taken.

The scheduler asks about a pod before earlier bindings show, so each answer is remembered as a claim.
"""

from collections.abc import Callable, Collection
from itertools import takewhile
from typing import NamedTuple

import msgspec
import numpy as np

from netsched.model.cluster import Cluster
from netsched.model.group import Group
from netsched.model.objects import Key, Pod
from netsched.placement.demand import TEMPLATE_HASH, Batch, Demand, gather
from netsched.placement.fleet import Fleet
from netsched.placement.plan import Options, Plan, make_plan
from netsched.placement.room import Room, room_for
from netsched.placement.scores import node_scores

# How long a pod may take to show as bound, if the cluster has it and if not.
CLAIM_SECONDS = 15.0
STRANGER_CLAIM_SECONDS = 5.0
# After this a plan is made again, to see room and links outside its shortlist.
PLAN_SECONDS = 30.0
# A plan's arrays grow with the square of its largest batch, so the rest of a batch waits for the next plan.
MOST_IN_A_BATCH = 64
# After this many plans for pods that nothing announced, as of a Job, more of their like are expected.
SURPRISES = 3
# Places for pods that may never come must not crowd out real ones.
NODES_A_SPARE = 32
# A large group's Deployments arrive one by one, and a search for each would outlast the scheduler's patience.
# So for news of one replica or workload its layout is mended, and searched anew only every so often.
SMALL_NEWS = ("announced", "unplanned", "retry", "landed_elsewhere", "never_landed", "replica_left")
MEND_PAST_BATCHES = 40
MOST_MENDS = 7


class Claim(NamedTuple):
    # With the node that it was steered to.
    pod: Pod
    made: float
    # The plan's batch, and how many nodes were on offer. None once another plan counts the pod as placed.
    terms: tuple[int, int] | None


class Campaign:
    def __init__(self, group: Group, namespace: str) -> None:
        self.group, self.namespace = group, namespace
        self.plan: Plan | None = None
        self.planned_at = self.asked_at = 0.0
        # Why the next pod needs a new plan; empty while the plan holds.
        self.doubt = "new"
        self.claims: dict[Key, Claim] = {}
        self._open: list[list[str]] = []
        self._scores: dict[int, dict[str, list[int]]] = {}
        self._previous: dict[str, list[str]] = {}
        self._checked_against: Fleet | None = None
        self._mends = 0
        # By workload, the nodes that the scheduler withheld for reasons the planner does not model.
        self._withheld: dict[str, frozenset[str]] = {}
        # By workload, how many pods in a row the plan had no place for, and the last of them.
        self._surprises: dict[str, tuple[int, Pod]] = {}

    def review(
        self, pod: Pod, offered: int, group: Group, cluster: Cluster, fleet: Fleet, now: float
    ) -> None:
        """Note whatever has made the plan doubtful since the last pod."""
        if now - self.asked_at > STRANGER_CLAIM_SECONDS:
            self._surprises.clear()
        self.asked_at = now
        if claim := self.claims.pop(pod.key, None):
            if claim.terms and claim.terms[1] == offered:
                self._open[claim.terms[0]].insert(0, claim.pod.node)
            else:
                self.doubt = "retry"
        self._expire_claims(cluster, now)
        if group is not self.group:
            self.group, self.doubt = group, "group"
        if self.doubt or self.plan is None:
            return
        if now - self.planned_at > PLAN_SECONDS:
            self.doubt = "age"
        elif fleet.version != self.plan.fleet.version:
            self.doubt = "nodes"
        elif fleet is not self._checked_against:
            self.checked(fleet, self.plan.outdated_by(fleet))

    def checked(self, fleet: Fleet, outdated: bool) -> None:
        """Take note of how the plan stands up to a new snapshot."""
        self._checked_against = fleet
        self.doubt = self.doubt or ("network" if outdated else "")

    def scores(self, batch: int, node: str) -> list[int]:
        """Of the plan's shortlist, for the replica that is meant for this node."""
        assert self.plan
        if batch not in self._scores:
            self._scores[batch] = node_scores(self.plan, batch)
        return self._scores[batch][node]

    def find(self, pod: Pod, workload: str, offered: Collection[str]) -> tuple[int, str] | None:
        """The batch and node that the plan has for this pod, if the scheduler offers that node."""
        assert self.plan
        for number in self._batches_for(pod, workload):
            batch = self.plan.demand.batches[number]
            node = next((node for node in self._open[number] if node in offered), None)
            wider = batch.offered is not None and (self.plan.fleet.mask(offered) & ~batch.offered).any()
            if node and not wider:
                return number, node
            self.doubt = "candidates"
        self.doubt = self.doubt or "unplanned"
        return None

    def replan(
        self,
        pod: Pod,
        workload: str,
        offered: Collection[str],
        cluster: Cluster,
        fleet: Fleet,
        options: Options,
        others: list[Pod],
        now: float,
        out_of_time: Callable[[], bool],
    ) -> None:
        """`others` hold room for other groups."""
        demand = self._gather(cluster, self.group, pod, now)
        demand.assumed = others + [claim.pod for claim in self.claims.values()]
        if self.doubt == "unplanned":
            self._surprises[workload] = self._surprises.get(workload, (0,))[0] + 1, pod
        self._resize(demand, len(fleet.names))
        room = room_for(demand, fleet)
        self._learn(demand, room, fleet, pod, workload, offered)
        mend = (
            self.doubt in SMALL_NEWS and len(demand.batches) > MEND_PAST_BATCHES and self._mends < MOST_MENDS
        )
        self._mends = self._mends + 1 if mend else 0
        self.rest()
        self.plan = make_plan(
            demand,
            cluster,
            fleet,
            options,
            room=room,
            previous=self._previous,
            mend=mend,
            out_of_time=out_of_time,
        )
        self._open = [list(nodes) for nodes in self.plan.slots]
        self.planned_at, self.doubt, self._checked_against = now, "", fleet

    def staying(self, cluster: Cluster, group: Group, pod: Pod, now: float) -> dict[str, list[str]]:
        """By workload, the nodes of the replicas that are in place or about to be, and will stay."""
        self.asked_at = now
        self._expire_claims(cluster, now)
        fixed = self._gather(cluster, group, pod, now).fixed
        return {name: [each.node for each in pods] for name, pods in fixed.items()}

    def claim(self, pod: Pod, offered: int, batch: int, node: str, now: float) -> None:
        self._open[batch].remove(node)
        self.claims[pod.key] = Claim(msgspec.structs.replace(pod, node=node), now, (batch, offered))

    def rest(self) -> None:
        """Drop the plan's arrays, but remember its open places as the layout to beat."""
        if self.plan:
            self._previous = {}
            for batch, nodes in zip(self.plan.demand.batches, self._open, strict=True):
                self._previous.setdefault(batch.workload, []).extend(nodes)
            self.claims = {key: claim._replace(terms=None) for key, claim in self.claims.items()}
        self.plan, self._checked_against, self.doubt = None, None, self.doubt or "age"
        self._scores = {}

    def reserved(self, now: float) -> list[Pod]:
        """The room that this group is about to take."""
        if now - self.asked_at > STRANGER_CLAIM_SECONDS:
            return []
        pods = [claim.pod for claim in self.claims.values()]
        if self.plan and not self.plan.problem.flat:
            for batch, nodes in zip(self.plan.demand.batches, self._open, strict=True):
                pods += [msgspec.structs.replace(batch.sample, node=node) for node in nodes if batch.seen]
        return pods

    def observe(self, pod: Pod, gone: bool) -> None:
        """Take note of a pod that was created, bound, relabelled or removed."""
        claim = self.claims.get(pod.key)
        if claim and (gone or pod.node):
            del self.claims[pod.key]
        if self.doubt or self.plan is None or (claim and not gone and pod.node in ("", claim.pod.node)):
            return
        workload = self.group.workload_of(pod.labels, pod.namespace)
        if workload is None or (workload.namespace or self.namespace) != pod.namespace:
            return
        if gone:
            self.doubt = "" if pod.key in self.plan.demand.leaving else "replica_left"
        elif pod.node:
            self.doubt = "landed_elsewhere"
        elif pod.group and not any(self._open[number] for number in self._batches_for(pod, workload.name)):
            self.doubt = "unplanned"

    def _gather(self, cluster: Cluster, group: Group, pod: Pod, now: float) -> Demand:
        known = {key: claim.pod for key, claim in self.claims.items()} | {pod.key: pod}
        moves = group.moves.moves if now < group.moves.expires else ()
        return gather(cluster, group, self.namespace, known=known, moves=moves)

    def _resize(self, demand: Demand, nodes: int) -> None:
        """Keep the cost for each pod low: no plan for a single one of a stream, and none for thousands."""
        for workload, (count, sample) in self._surprises.items():
            spare = min(2**count, nodes // NODES_A_SPARE)
            if count >= SURPRISES and spare and workload in self.group.workloads:
                demand.batch(workload, sample).count += spare
        for batch in demand.batches:
            batch.count = min(batch.count, max(MOST_IN_A_BATCH, len(batch.targets)))

    def _expire_claims(self, cluster: Cluster, now: float) -> None:
        # They are in order of age.
        old = takewhile(lambda claim: now - claim.made > STRANGER_CLAIM_SECONDS, self.claims.values())
        for pod, made, _ in list(old):
            if pod.key not in cluster.pods or now - made > CLAIM_SECONDS:
                del self.claims[pod.key]
                self.doubt = "never_landed"

    def _batches_for(self, pod: Pod, workload: str) -> list[int]:
        assert self.plan
        batches = self.plan.demand.batches
        fitting = [
            number
            for number, batch in enumerate(batches)
            if batch.workload == workload
            and batch.only in (None, pod.key)
            and batch.sample.shape == pod.shape
            and self._open[number]
        ]
        return [number for number in fitting if batches[number].only] or fitting

    def _learn(
        self, demand: Demand, room: Room, fleet: Fleet, pod: Pod, workload: str, offered: Collection[str]
    ) -> None:
        """Where the scheduler's offer differs from what the planner expects, the offer wins."""
        self._withheld.pop(workload, None)
        for batch in demand.batches:
            if withheld := self._withheld.get(batch.workload):
                batch.offered = room.expected(fleet, batch) & ~fleet.mask(withheld)
        batch = demand.batch(workload, pod)
        offer, expected = fleet.mask(offered), room.expected(fleet, batch)
        hard = any(separation.hard for separation in pod.shape.separations)
        if (offer == expected).all() and not hard:
            return
        # A Deployment's replicas share their volumes and ports, so what stops one stops all.
        if batch.count == 1 or (TEMPLATE_HASH in pod.labels and not hard):
            batch.offered = offer
            if not hard:
                self._withheld[workload] = frozenset(
                    fleet.names[at] for at in np.flatnonzero(expected & ~offer)
                )
        else:
            batch.count -= 1
            alone = Batch(workload, pod, 1, offered=offer, only=pod.key, targets=batch.targets)
            demand.batches.insert(demand.batches.index(batch), alone)
