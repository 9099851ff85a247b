"""Places the shop under a policy, sends it requests, and counts what they did."""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from itertools import cycle

from netsched.cluster.objects.appgroup import parse_group
from netsched.commands.app import app
from netsched.controller.live_traffic import CONDITION
from netsched.groups.learn.running import name_for
from netsched.names import DELETION_COST_ANNOTATION
from netsched_lab import boutique, webhook
from netsched_lab.errors import LabError
from netsched_lab.real import service, shop
from netsched_lab.real.lab import FLOWS, RealLab
from netsched_lab.real.policies import Policy
from netsched_lab.real.shop import Replica
from netsched_lab.real.users import Users
from netsched_lab.waiting import wait_for

# The first requests after a pause wait for handshakes.
_UNTIMED = 8
# Requests that are only counted may queue.
_COUNTING_PER_SECOND = 40
# The chart's values for a policy with labels. Routes follow 8 s of flows, and remember a peak for 40 s.
WITH_LABELS = FLOWS | {
    "routes": {"enabled": True, "window": "8s"},
    "controller": {"replicas": 1, "extraArgs": ["--traffic-window=50s"]},
}
# A window of unrouted traffic, and then the time until its peaks are forgotten.
_WINDOW_SECONDS, _SETTLE_SECONDS = 10, 45


@dataclass(frozen=True)
class Timing:
    times_ms: list[float]
    cross_zone_bytes: float  # a request


@dataclass(frozen=True)
class Shares:
    """As `netsched evaluate` defines `crossZoneShare`, `peakLoad` and `zoneLossShare`."""

    cross_zone: float
    peak_load: float
    zone_loss: float


class Trial:
    def __init__(self, lab: RealLab, per_second: float) -> None:
        self.shop = self._plain = shop.Shop(lab, graceful=False)
        # It has a namespace of its own, so that it keeps the group that netsched has learned.
        self._labelled: shop.Shop | None = None
        self._entry_share: float | None = None
        self._lab = lab
        self._per_second = per_second
        self._before: dict[Replica, Counter[str]] = {}

    def place(
        self,
        policy: Policy,
        replicas: Mapping[str, int],
        entry_share: float | None = None,
        lost: Sequence[str] = (),
    ) -> None:
        """Deploy the shop afresh.

        `entry_share` of the requests will enter in one zone. Each workload of `lost` then loses a replica.
        """
        self.shop.remove()
        self._entry_share = None
        if policy.labels:
            self._learn()
        else:
            self._state(policy)
        self._deploy(policy, replicas)
        for workload in lost:
            self._lose_a_replica(workload)
        wait_for(self._old_pods_have_ended, "the lost replicas to end")
        self._entry_share = entry_share
        if policy.labels:
            # Without the route label the last placement's peaks are forgotten, as they would be in time.
            self.shop.label(webhook.ENABLED)
            self._send(round(_WINDOW_SECONDS * self._per_second), self._per_second)
            self.shop.label(webhook.ENABLED | webhook.ROUTED)
            self._send(round(_SETTLE_SECONDS * self._per_second), self._per_second)
        self._before = self._served()

    def reroute(self, policy: Policy) -> None:
        """Keep the pods where they are, for a policy that differs only in its routing."""
        self.shop.route(policy.same_zone, policy.auto)
        self.shop.wait_serving()
        self._before = self._served()

    def time(self, requests: int) -> Timing:
        before = self._cross_zone_bytes()
        users = self._send(requests + _UNTIMED, self._per_second)
        since = sorted(request.sent for request in users.requests)[_UNTIMED]
        return Timing(users.times(since), (self._cross_zone_bytes() - before) / len(users.requests))

    def counted(self, requests: int) -> Shares:
        """By the services' own counts, over at least that many requests under this policy."""
        so_far = sum(
            calls.total() for replica, calls in self._calls().items() if replica.workload == shop.FRONTEND
        )
        if so_far < requests:
            self._send(requests - so_far, _COUNTING_PER_SECOND)
        return shares(self._calls(), self._lab.wire.network.zones)

    def modelled(self) -> Shares:
        """What `netsched evaluate` says of the live cluster. In this process it is a second quicker."""
        cluster = (f"--kubeconfig={self._lab.cluster.kubeconfig}", f"--namespace={self.shop.namespace}")
        snapshot = self._lab.sandbox.write("truth.json", json.dumps(self._lab.wire.network.snapshot()))
        with redirect_stdout(io.StringIO()) as output:
            app(["evaluate", *cluster, f"--topology={snapshot}", "-o", "json"], standalone_mode=False)
        groups = json.loads(output.getvalue())["groups"]
        (group,) = (each for each in groups if each["namespace"] == self.shop.namespace)
        return Shares(group["crossZoneShare"], group["peakLoad"], group["zoneLossShare"])

    def _deploy(self, policy: Policy, replicas: Mapping[str, int]) -> None:
        """While pods are bound no container ends or starts, which would starve the webhook of the cores."""
        lab, namespace = self._lab, self.shop.namespace
        wait_for(self._old_pods_have_ended, "the last placement's pods to end")
        with ExitStack() as stack:
            for node in lab.nodes.values():
                stack.enter_context(node.kubelet_paused())
            lab.api.apply(self.shop.deployments(replicas, policy.extender, policy.pod_spec), namespace)
            lab.cluster.wait_bound(sum(replicas.values()), namespace)
        self.shop.wait_serving()

    def _state(self, policy: Policy) -> None:
        lab, self.shop, namespace = self._lab, self._plain, self._plain.namespace
        self.shop.route(policy.same_zone, policy.auto)
        lab.cluster.create_namespace(namespace)
        lab.api.apply([shop.appgroup(self._per_second, namespaces=[namespace], **policy.group or {})])
        if policy.extender:
            lab.wait_steering(lab.scorer(), boutique.GROUP)
        elif policy.group is not None:
            webhook.wait_steering(lab, namespace)

    def _learn(self) -> None:
        """Once: run the shop as Kubernetes places it, until netsched has a group with all its calls."""
        if self._labelled:
            self.shop = self._labelled
            return
        self.shop = self._labelled = shop.Shop(self._lab, "labelled", graceful=False)
        self.shop.deploy(shop.each(2), steered=False)

        def learned() -> bool:
            group = self._lab.api.get("AppGroup", name_for(self.shop.namespace))
            if not group or len(parse_group(group).dependencies) < boutique.PAIRS:
                return False
            # Not every rate need be in the status: a light one that comes late is no reason to rewrite it.
            return any(
                (each["type"], each["status"], each["observedGeneration"])
                == (CONDITION, "True", group["metadata"]["generation"])
                for each in group.get("status", {}).get("conditions", ())
            )

        with Users(self.shop.frontends(), self._per_second):
            self.shop.label(webhook.ENABLED | webhook.ROUTED)
            wait_for(learned, "netsched to learn the shop's group", 180, every=1)
        self.shop.remove()

    def _lose_a_replica(self, workload: str) -> None:
        """From its fullest zone."""
        api, namespace, zones = self._lab.api, self.shop.namespace, self._lab.wire.network.zones
        pods = api.items("Pod", namespace, f"app={workload}")
        sizes = Counter(zones[pod["spec"]["nodeName"]] for pod in pods)
        victim = max(pods, key=lambda pod: sizes[zones[pod["spec"]["nodeName"]]])["metadata"]["name"]
        api.patch(
            "Pod", victim, {"metadata": {"annotations": {DELETION_COST_ANNOTATION: "-1000"}}}, namespace
        )
        api.patch("Deployment", workload, {"spec": {"replicas": len(pods) - 1}}, namespace, "scale")
        self.shop.wait_serving()

    def _entries(self) -> list[str]:
        """The frontends, each as often as its turn comes. The busy zone is one with fewest of them."""
        zones, by_zone = self._lab.wire.network.zones, defaultdict(list)
        for replica in self.shop.replicas():
            if replica.workload == shop.FRONTEND:
                by_zone[zones[replica.node]].append(replica.address)
        busy, *others = sorted(by_zone.values(), key=len)
        rest = [address for each in others for address in each]
        if self._entry_share is None or not rest:
            return busy + rest
        turns = round(10 * self._entry_share)
        ends = (cycle(busy), cycle(rest))
        return [next(ends[at * turns % 10 >= turns]) for at in range(10 * len(busy) * len(rest))]

    def _send(self, requests: int, per_second: float) -> Users:
        """To each frontend in turn, as a load balancer that knows the pods does."""
        users = Users(self._entries(), per_second, requests).wait()
        if errors := users.errors():
            raise LabError(f"{len(errors)} of {requests} requests failed, the first with: {errors[0]}")
        return users

    def _served(self) -> dict[Replica, Counter[str]]:
        return {replica: shop.served(replica) for replica in self.shop.replicas()}

    def _calls(self) -> dict[Replica, Counter[str]]:
        return {replica: calls - self._before[replica] for replica, calls in self._served().items()}

    def _cross_zone_bytes(self) -> int:
        zones = self._lab.wire.network.zones
        return sum(
            size for (a, b), size in self._lab.wire.carried(service.PORT).items() if zones[a] != zones[b]
        )

    def _old_pods_have_ended(self) -> bool:
        live = {pod["status"].get("podIP") for pod in self._lab.api.items("Pod")}
        return all(node.pod_addresses() <= live for node in self._lab.nodes.values())


def shares(calls: Mapping[Replica, Counter[str]], zones: Mapping[str, str]) -> Shares:
    """`calls` is what each replica served, by the caller's address."""
    zone_at = {replica.address: zones[replica.node] for replica in calls}
    crossing: Counter[bool] = Counter()
    workloads = defaultdict(list)
    for replica, callers in calls.items():
        workloads[replica.workload].append(replica)
        for caller in callers.keys() & zone_at.keys():  # which leaves out the users
            crossing[zone_at[caller] != zones[replica.node]] += callers[caller]
    replicated = [replicas for replicas in workloads.values() if len(replicas) > 1]
    return Shares(
        crossing[True] / crossing.total(),
        # The frontends' load is the users' doing.
        max(
            _peak([calls[r].total() for r in each])
            for each in replicated
            if each[0].workload != shop.FRONTEND
        ),
        max(
            max(Counter(zones[r.node] for r in replicas).values()) / len(replicas) for replicas in replicated
        ),
    )


def _peak(loads: Sequence[int]) -> float:
    return max(loads) * len(loads) / sum(loads)
