"""Copies of one application on a real control plane, each under its own policy, living the same life."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from netsched.cluster.objects.appgroup_spec import Routing
from netsched.names import ZONE_LABEL
from netsched_alerts.names import WEBHOOK_PODS
from netsched_lab import boutique, webhook
from netsched_lab.api import Object
from netsched_lab.bench.life.steps import FIRST, Step
from netsched_lab.lab import Lab
from netsched_lab.network import Link, Network
from netsched_lab.waiting import wait_for

Placement = dict[str, list[str]]

NETSCHED, DEFAULT, SPREAD = "netsched", "default", "even spread"
# Three of IBM Cloud's Dallas zones, by its published RTTs.
NETWORK = Network(
    {f"{zone}-{number}": zone for zone in "abc" for number in range(1, 5)},
    {
        **{(zone, zone): Link(0.1) for zone in "abc"},
        ("a", "b"): Link(2.01),
        ("a", "c"): Link(2.16),
        ("b", "c"): Link(1.43),
    },
)
# Room for all the copies, so that none takes any from another.
NODE_SIZE = {"cpu": "64", "memory": "256Gi"}


@dataclass(frozen=True)
class Setting:
    """With no arguments, an AppGroup that states nothing but its calls."""

    routing: Routing = "Any"
    min_zones: int = 3

    @property
    def name(self) -> str:
        return f"{self.routing.lower()}-{self.min_zones}"

    def group(self) -> Object:
        group = boutique.appgroup(self.name)
        if self == Setting():
            return group
        group["spec"] |= {"objective": "Latency", "minZones": self.min_zones}
        for workload in group["spec"]["workloads"]:
            workload["routing"] = self.routing
        return group


@dataclass(frozen=True)
class Copy:
    policy: str
    # The rivals read no AppGroup, so one copy of each serves every setting.
    setting: Setting | None = None

    @property
    def namespace(self) -> str:
        return "-".join([*self.policy.split(), *([self.setting.name] if self.setting else [])])

    def deployments(self) -> list[Object]:
        made = boutique.deployments("default-scheduler", FIRST, self.setting.name if self.setting else "")
        for spec in (each["spec"] for each in made if self.policy == SPREAD):
            spec["template"]["spec"]["topologySpreadConstraints"] = [_even_spread(spec["selector"])]
        return made


def _even_spread(selector: Object) -> Object:
    return {
        "topologyKey": ZONE_LABEL,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
        "matchLabelKeys": ["pod-template-hash"],
    }


class Stage:
    def __init__(self, lab: Lab, copies: Sequence[Copy]) -> None:
        self._lab, self._api, self._copies = lab, lab.api, copies
        self._last = Step("scale", dict.fromkeys(boutique.WORKLOADS, FIRST), "")
        self._revisions = dict.fromkeys(boutique.WORKLOADS, 0)
        lab.add_nodes(NETWORK, True, **NODE_SIZE)
        lab.api.apply(setting.group() for setting in {copy.setting for copy in copies if copy.setting})
        lab.start_scheduler(wait=False)
        self._webhook = webhook.start(lab, topology=NETWORK.snapshot())
        for copy in copies:
            if copy.setting:
                webhook.wait_steering(lab, copy.namespace, group=copy.setting.name)
            else:
                lab.cluster.create_namespace(copy.namespace)
            lab.api.apply(copy.deployments(), copy.namespace)

    def settled(self) -> dict[Copy, Placement]:
        """Where each copy's pods are, once it has just those that the last step asked for."""
        return {
            copy: wait_for(partial(self._placement, copy), copy.namespace, every=0.2) for copy in self._copies
        }

    def outcomes(self) -> dict[str, int]:
        passed = self._webhook.metric(WEBHOOK_PODS, outcome="passed") or 0
        return {**webhook.landed(self._webhook), "not steered": int(passed)}

    def play(self, step: Step) -> None:
        if step.kind == "drain":
            self._drain(step.cordoned)
        for name in step.workloads:
            self._revisions[name] += step.kind == "rollout"
            annotations = {"revision": str(self._revisions[name])} if step.kind == "rollout" else {}
            change = {"replicas": step.replicas[name], "template": {"metadata": {"annotations": annotations}}}
            for copy in self._copies:
                self._api.patch("Deployment", name, {"spec": change}, copy.namespace)
        self._last = step

    def _drain(self, node: str) -> None:
        if self._last.cordoned:
            self._api.patch("Node", self._last.cordoned, {"spec": {"unschedulable": False}})
        self._api.patch("Node", node, {"spec": {"unschedulable": True}})
        for copy in self._copies:
            for pod in self._pods(copy):
                if pod["spec"]["nodeName"] == node:
                    eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
                    name = pod["metadata"]["name"]
                    path = self._api.path("Pod", copy.namespace, name, "eviction")
                    self._api.request("POST", path, eviction | {"metadata": {"name": name}})

    def _pods(self, copy: Copy) -> list[Object]:
        return self._api.items("Pod", copy.namespace)

    def _placement(self, copy: Copy) -> Placement | None:
        placement: Placement = {name: [] for name in boutique.WORKLOADS}
        for pod in self._pods(copy):
            name = pod["metadata"]["labels"]["app"]
            current = int(_annotations(pod).get("revision", 0)) == self._revisions[name]
            if not current or "deletionTimestamp" in pod["metadata"] or pod["status"]["phase"] != "Running":
                return None
            placement[name].append(pod["spec"]["nodeName"])
        return placement if {name: len(on) for name, on in placement.items()} == self._last.replicas else None


def _annotations(pod: Object) -> Mapping[str, str]:
    return dict(pod["metadata"].get("annotations", {}))
