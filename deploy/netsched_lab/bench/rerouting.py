"""Routes on real nodes at the default pace, under steady requests. Needs root."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Annotated

import numpy as np
import typer

from netsched.routes.service import NOWHERE
from netsched_lab import boutique, webhook
from netsched_lab.api import Object
from netsched_lab.bench._targets import print_target
from netsched_lab.kube_proxy import split
from netsched_lab.mesh import NAMESPACE
from netsched_lab.network import DALLAS, Link
from netsched_lab.real import policies, shop
from netsched_lab.real.lab import ROUTES, RealLab
from netsched_lab.real.users import Users
from netsched_lab.waiting import wait_for

VALUES = ROUTES | {
    "exporter": {"bandwidthBudget": 0},
    "scheduler": {"enabled": False},
    "controller": {"replicas": 1},
}
BUSIEST = "productcatalogservice"
SLOWER_MS, RECOVERY_SECONDS, NEAR_NORMAL = 40, 90, 1.2
# Of requests, behind each count and each p99.
SAMPLE_SECONDS = 20


def run(rate: Annotated[int, typer.Option(min=1, help="Requests a second.")] = 20) -> None:
    """Check the model of kube-proxy, slow a node, and disturb routes in every way (about 5 minutes)."""
    with RealLab(DALLAS, quick=False) as lab:
        lab.install(VALUES)
        store = shop.Shop(lab, "shop")
        store.deploy(dict.fromkeys(boutique.WORKLOADS, 2), False, policies.SPREAD.pod_spec)
        with store.users(rate) as users:
            stage = _Stage(lab, store, users)
            steps = (
                stage.turn_on,
                stage.follow_the_hints,
                stage.slow_a_node,
                stage.turn_off_and_on,
                stage.roll_and_scale,
                stage.kill_netsched,
                stage.drain_a_zone,
                stage.uninstall,
            )
            for step in steps:
                _without_failures(step, users)
    if users.errors():
        raise typer.Exit(1)


def _without_failures(step: Callable[[], None], users: Users) -> None:
    first, began = len(users.requests), time.monotonic()
    step()
    sent = users.requests[first:]
    errors = [each.error for each in sent if each.error]
    seen = f"{len(errors)} of {len(sent)} in {time.monotonic() - began:.0f} s {errors[:1] or ''}"
    print_target(f"{step.__name__.replace('_', ' ')}: no request fails", seen, not errors)


class _Stage:
    def __init__(self, lab: RealLab, store: shop.Shop, users: Users) -> None:
        self._lab, self._shop, self._users = lab, store, users
        self._zones = lab.wire.network.zones

    def turn_on(self) -> None:
        self._shop.label(webhook.ROUTED)
        self._wait_routed()

    def follow_the_hints(self) -> None:
        """`wait_serving` holds each kube-proxy's rules against the model. This holds the calls against it."""
        replicas, hints = self._shop.replicas(), self._shop.hints()
        zone_at = {each.address: self._zones[each.node] for each in replicas}
        before = {each: shop.served(each) for each in replicas}
        time.sleep(SAMPLE_SECONDS)
        counted: Counter[tuple[str, str]] = Counter()
        modelled: dict[tuple[str, str], float] = {}
        after, hints_after = {each: shop.served(each) for each in replicas}, self._shop.hints()
        # Routes further down may still be following those above.
        for replica in (each for each in replicas if hints[each.workload] == hints_after[each.workload]):
            for caller, calls in (after[replica] - before[replica]).items():
                if zone := zone_at.get(caller):
                    counted[zone, replica.address] += calls
                    for address, part in split(hints[replica.workload], zone).items():
                        modelled[zone, address] = modelled.get((zone, address), 0.0) + part * calls
        stray = sum(calls for way, calls in counted.items() if way not in modelled)
        off = sum(abs(counted[way] - calls) for way, calls in modelled.items()) / 2 / counted.total()
        seen = f"{stray} of {counted.total()} calls where it sends none, and the rest off by {off:.1%}"
        print_target("kube-proxy does as its model says", seen, not stray and off < 0.05)

    def slow_a_node(self) -> None:
        lab, replicas = self._lab, self._shop.replicas()
        normal = np.percentile(self._users.times(time.time() - SAMPLE_SECONDS), 99)
        ((node, _),) = Counter(each.node for each in replicas).most_common(1)
        there = [each for each in replicas if each.node == node]

        def avoided() -> list[bool]:
            hints = self._shop.hints()
            return [hints[each.workload].get(each.address) == (NOWHERE,) for each in there]

        began = time.time()
        lab.wire.set_network(DALLAS.degraded(node, by=Link(SLOWER_MS)))
        wait_for(lambda: all(avoided()), "the slow node to be avoided", 300, every=1)
        hinted = time.time() - began
        time.sleep(SAMPLE_SECONDS + 5)
        # The first second from which the p99 of all later requests is near normal.
        p99s = [np.percentile(self._users.times(began + at), 99) for at in range(round(hinted) + 6)]
        back = next((at for at, p99 in enumerate(p99s) if p99 <= NEAR_NORMAL * normal), None)
        seen = (
            f"{'not back' if back is None else f'after {back} s'}; hints after {hinted:.0f} s; "
            f"p99 {normal:.0f} ms before, {max(p99s):.0f} ms at worst, {p99s[-1]:.0f} ms after"
        )
        met = back is not None and back <= RECOVERY_SECONDS and set(self._shop.replicas()) == set(replicas)
        print_target(f"p99 is within 20% of normal in {RECOVERY_SECONDS} s, with no pod moved", seen, met)
        lab.wire.set_network(DALLAS)

    def turn_off_and_on(self) -> None:
        self._shop.label({})
        self._wait_given_back()
        self.turn_on()

    def roll_and_scale(self) -> None:
        kubectl, target = self._lab.cluster.kubectl, (f"deployment/{BUSIEST}", "-n", self._shop.namespace)
        for change in (("scale", "--replicas=4"), ("rollout", "restart"), ("scale", "--replicas=2")):
            kubectl(*change, *target)
            self._shop.wait_serving()

    def kill_netsched(self) -> None:
        """A workload scales while nothing answers."""
        for pod in self._servers():
            self._lab.signal(pod, "KILL")
        self._lab.cluster.kubectl(
            "scale", "--replicas=3", f"deployment/{BUSIEST}", "-n", self._shop.namespace
        )
        self._shop.wait_serving()
        self._lab.wait_rolled_out(NAMESPACE)
        self._wait_routed()

    def drain_a_zone(self) -> None:
        kubectl, nodes = self._lab.cluster.kubectl, DALLAS.nodes_in("zone-c")
        kubectl("cordon", *nodes)
        kubectl("drain", *nodes, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=180s")
        kubectl("uncordon", *nodes)
        self._shop.wait_serving()
        self._lab.wait_rolled_out(NAMESPACE)
        self._wait_routed()

    def uninstall(self) -> None:
        """The servers are frozen first, so that only the chart's Job can take the hints away."""
        for pod in self._servers():
            self._lab.signal(pod, "STOP")
        self._lab.helm("uninstall", "netsched")
        self._wait_given_back()

    def _servers(self) -> list[Object]:
        pods = self._lab.api.items("Pod", NAMESPACE, "app.kubernetes.io/component in (webhook,controller)")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def _wait_routed(self) -> None:
        def routed() -> bool:
            return all(
                all(ready.values()) for name, ready in self._shop.hints().items() if name != shop.FRONTEND
            )

        wait_for(routed, "every called Service to have hints", 300, every=1)
        self._shop.wait_serving()

    def _wait_given_back(self) -> None:
        wait_for(
            lambda: not any(any(ready.values()) for ready in self._shop.hints().values()), "no hints", 30
        )
        self._shop.wait_serving()
