"""Services, and how kube-proxy routes the calls that go through them."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import msgspec

from netsched.cluster.objects import wire_owners
from netsched.cluster.objects.appgroup_spec import Routing
from netsched.cluster.objects.owners import REVISION_LABELS
from netsched.cluster.objects.pods import Key, Node
from netsched.names import ROUTE_LABEL

# The older name comes first: it wins where both are set.
_TOPOLOGY_MODE = ("service.kubernetes.io/topology-aware-hints", "service.kubernetes.io/topology-mode")
_DISTRIBUTIONS: dict[str, Routing] = {
    "PreferClose": "SameZone",
    "PreferSameZone": "SameZone",
    "PreferSameNode": "SameNode",
}
# Istio reads this where the field is not set, and ignores case.
_ISTIO = "networking.istio.io/traffic-distribution"
_OF_ISTIO = {name.lower(): routing for name, routing in _DISTRIBUTIONS.items()}
_NEARNESS: tuple[Routing, ...] = ("Any", "SameZone", "SameNode")
# The EndpointSlice controller gives no hints where an endpoint would get this much over its share.
_AUTO_OVERLOAD = 1.2
_REVISIONS = frozenset(REVISION_LABELS.values())
_NO_SELECTOR = ("", "")
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class Service(msgspec.Struct, frozen=True, gc=False):
    namespace: str
    name: str
    selector: tuple[tuple[str, str], ...]
    routing: Routing = "Any"
    # The field or annotation that decides `routing`, if any does.
    decided_by: str = ""
    # Callers resolve its pods themselves, so no field of it routes anything.
    headless: bool = False
    # Why netsched must leave its hints alone, if it must.
    hands_off: str = ""
    addresses: tuple[str, ...] = ()
    publishes_unready: bool = False
    # It can be called from outside the cluster.
    exposed: bool = False

    def takes(self, labels: Mapping[str, str]) -> bool:
        """Whether it selects a pod with these labels, once that pod's revision is the current one."""
        return all(labels.get(key) == value or key in _REVISIONS for key, value in self.selector)


def service_of(service: wire_owners.Service) -> Service | None:
    """None for one that is only a name in DNS."""
    spec = service.spec
    if spec.type == "ExternalName":
        return None
    balancers = (each.ip for each in service.status.load_balancer.ingress)
    addresses = {spec.cluster_ip, *spec.cluster_ips, *spec.external_ips, *balancers} - {"", "None"}
    return msgspec.structs.replace(
        _as_kubernetes_routes(service),
        hands_off=_hands_off(service),
        addresses=tuple(sorted(addresses)),
        publishes_unready=spec.publish_not_ready_addresses,
        exposed=spec.type in ("NodePort", "LoadBalancer"),
    )


def _hands_off(service: wire_owners.Service) -> str:
    meta, spec = service.metadata, service.spec
    if "disabled" in (meta.labels.get(ROUTE_LABEL), meta.annotations.get(ROUTE_LABEL)):
        return "it opts out"
    if spec.cluster_ip == "None":
        return "it is headless"
    if not spec.selector:
        return "it has no selector"
    return "it has a Local policy" * ("Local" in (spec.internal_traffic_policy, spec.external_traffic_policy))


def _as_kubernetes_routes(service: wire_owners.Service) -> Service:
    meta, spec = service.metadata, service.spec
    plain = (meta.namespace or "default", meta.name, tuple(sorted(spec.selector.items())))
    mode = next((meta.annotations[key] for key in _TOPOLOGY_MODE if key in meta.annotations), "")
    if spec.cluster_ip == "None":
        return Service(*plain, headless=True)
    if spec.internal_traffic_policy == "Local":
        return Service(*plain, "SameNode", "internalTrafficPolicy")
    if mode in ("Auto", "auto"):
        return Service(*plain, "SameZone", "topology-mode")
    if routing := _DISTRIBUTIONS.get(spec.traffic_distribution):
        return Service(*plain, routing, "trafficDistribution")
    if routing := _OF_ISTIO.get(meta.annotations.get(_ISTIO, "").lower()):
        return Service(*plain, routing, _ISTIO)
    return Service(*plain)


def deciding(services: Sequence[Service], workload: str) -> Service | None:
    """Of a workload's Services, the one that its callers are taken to use.

    That is the one with its name, else the one that keeps calls nearest: nobody sets that on a side door.
    """
    return max(
        services,
        key=lambda each: (not each.headless, each.name == workload, _NEARNESS.index(each.routing)),
        default=None,
    )


def zone_cpus(nodes: Iterable[Node], zone_label: str) -> list[int]:
    """What `topology-mode: Auto` shares endpoints out by. Empty if a node has no zone: it then gives up."""
    cpus: dict[str, int] = {}
    for node in nodes:
        if node.ready and not any(role in node.labels for role in _CONTROL_PLANE):
            zone = node.labels.get(zone_label, "")
            cpus[zone] = cpus.get(zone, 0) + node.allocatable.get("cpu", 1)
    return [] if "" in cpus else list(cpus.values())


def auto_gives_hints(replicas: int, cpus: Collection[int]) -> bool:
    total = sum(cpus) or 1
    return (
        len(cpus) > 1 and sum(math.ceil(replicas * cpu / total / _AUTO_OVERLOAD) for cpu in cpus) <= replicas
    )


class Services:
    def __init__(self) -> None:
        self._by_key: dict[Key, Service] = {}
        # By namespace and one label of the selector.
        self._by_label: dict[tuple[str, tuple[str, str]], dict[str, Service]] = {}

    def __iter__(self) -> Iterator[Service]:
        return iter(self._by_key.values())

    def keys(self) -> list[Key]:
        return list(self._by_key)

    def get(self, key: Key) -> Service | None:
        return self._by_key.get(key)

    def set(self, key: Key, service: Service | None) -> bool:
        """Whether anything changed."""
        old = self._by_key.get(key) if service else self._by_key.pop(key, None)
        if old:
            filed = (old.namespace, (_NO_SELECTOR, *old.selector)[-1])
            del self._by_label[filed][old.name]
            if not self._by_label[filed]:
                del self._by_label[filed]
        if service:
            self._by_key[key] = service
            filed = (service.namespace, (_NO_SELECTOR, *service.selector)[-1])
            self._by_label.setdefault(filed, {})[service.name] = service
        return old != service

    def without_selector(self, namespace: str) -> list[Service]:
        return list(self._by_label.get((namespace, _NO_SELECTOR), {}).values())

    def selecting(self, namespace: str, label_sets: Iterable[Mapping[str, str]]) -> list[Service]:
        """Those that select a pod with any of these sets of labels."""
        found = {
            service.name: service
            # Pods of one template share one mapping.
            for labels in {id(each): each for each in label_sets}.values()
            for label in labels.items()
            for service in self._by_label.get((namespace, label), {}).values()
            if all(labels.get(key) == value for key, value in service.selector)
        }
        return [found[name] for name in sorted(found)]
