"""Who calls each routed Service from which zone: as flows measure it, else as its group states it."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from netsched.cluster.api.cache import Watches
from netsched.cluster.api.kube import AUTOSCALERS, Kube
from netsched.cluster.objects import endpoints
from netsched.cluster.objects.appgroup import Group
from netsched.cluster.objects.appgroup_spec import DEFAULT_MAX_LOAD, Routing
from netsched.cluster.objects.pods import Key
from netsched.cluster.objects.services import Service
from netsched.cluster.routed import hands_off, is_routed, selector_of
from netsched.groups.calls.flows import Flow, read_flows
from netsched.groups.figures import Figures
from netsched.groups.hints import zone_calls, zone_costs
from netsched.network.health import avoidable
from netsched.network.prometheus.client import Prometheus
from netsched.network.snapshot import Snapshot
from netsched.routes.service import Routable
from netsched.routes.settling import Settling

WINDOW_SECONDS = 120.0
# In windows.
_PEAK_MEMORY, _PAUSE = 5, 1 / 8


class Basis(StrEnum):
    """What a Service's hints follow."""

    MEASURED = "measured"
    STATED = "stated"
    SICK_NODES = "sick-nodes"


@dataclass(frozen=True)
class Demand:
    basis: Basis
    # All but its endpoints, which each write brings.
    service: Routable
    zones: Mapping[str, str]
    sick: frozenset[str]
    # The Service's own `trafficDistribution`.
    routing: Routing = "Any"
    settling: Settling | None = None

    def zone_of(self, endpoint: endpoints.Endpoint) -> str:
        return self.zones.get(endpoint.node, endpoint.zone)


class Calls:
    def __init__(
        self,
        kube: Kube,
        watches: Watches,
        prometheus: Prometheus | None,
        window: float,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._kube, self._watches, self._prometheus, self._clock = kube, watches, prometheus, clock
        self.cluster, self.lock, self.window = watches.cluster, watches.lock, window
        self.flows: Mapping[Key, Sequence[Flow]] = {}
        # Whether Prometheus has been asked. Until then, no flows do not mean no calls.
        self.informed = False
        self._measured: dict[Key, Settling] = {}
        self._read_at = -math.inf
        # Each autoscaler's target, as (namespace, kind, name).
        self._autoscaled: set[tuple[str, str, str]] = set()

    @property
    def pause(self) -> float:
        return self.window * _PAUSE if self.informed else 1.0

    def measure(self) -> None:
        if not self._watches.synced:
            return
        try:
            self._read_autoscalers()
            self._read_flows()
        finally:
            self.informed = True

    def demands(self, snapshot: Snapshot) -> dict[Key, Demand]:
        """Of every Service that netsched may route."""
        cluster, routed = self.cluster, self._namespaces()
        if not routed:
            return {}
        with self.lock:
            zones, keys = cluster.zones(), [key for key in cluster.service_index.keys() if key[0] in routed]  # noqa: SIM118
        # Without fresh flows, measured Services go back to Kubernetes' routing.
        measured = self._measured if self._clock() - self._read_at <= self.window else {}
        stated = self._stated(routed, zones, snapshot)
        sick, everywhere = avoidable(snapshot, zones), sorted(set(zones.values()) - {""})
        costs = {each: zone_costs(snapshot, zones, each) for each in (False, True)}
        demands = {}
        for key in keys:
            with self.lock:
                if not (service := cluster.service_index.get(key)) or hands_off(cluster, service):
                    continue
                group, autoscaled = self._behind(service)
            settling = measured.get(key)
            basis = Basis.MEASURED if settling else Basis.STATED if key in stated else Basis.SICK_NODES
            routable = Routable(
                (),
                _by_label(settling.shares, everywhere) if settling else stated.get(key, {}),
                everywhere,
                costs[bool(group and group.objective == "Cost")],
                group.max_load if group else DEFAULT_MAX_LOAD,
                autoscaled,
            )
            # `topology-mode` lends replicas to other zones, so same-zone hints are no stand-in for it.
            own = service.routing if service.decided_by == "trafficDistribution" else "Any"
            demands[key] = Demand(basis, routable, zones, sick, own, settling)
        return demands

    def _namespaces(self) -> set[str]:
        with self.lock:
            return {name for name, labels in self.cluster.namespaces.items() if is_routed(labels)}

    def _read_flows(self) -> None:
        routed = self._namespaces()
        self._measured = {key: settling for key, settling in self._measured.items() if key[0] in routed}
        if not (self._prometheus and routed):
            return
        now = self._clock()
        measurement = read_flows(self._prometheus, "", self.window, now)
        if not (measurement.flows and measurement.covered):
            return
        flows, loads = (
            defaultdict(list),
            {(peer.namespace, peer.name): each for peer, each in measurement.service_loads().items()},
        )
        for each in measurement.flows:
            flows[each.callee.namespace, each.service].append(each)
        measured = {key: Settling(_PEAK_MEMORY * self.window) for key in loads if key[0] in routed}
        measured |= self._measured
        for key, settling in measured.items():
            settling.measure(loads.get(key, {}), now)
        self._measured = {key: settling for key, settling in measured.items() if settling.shares}
        self.flows, self._read_at = flows, now

    def _read_autoscalers(self) -> None:
        def targets(namespace: str) -> Iterator[tuple[str, str, str]]:
            for each in self._kube.items(AUTOSCALERS.path(namespace=namespace)):
                yield (
                    namespace,
                    each["spec"]["scaleTargetRef"]["kind"],
                    each["spec"]["scaleTargetRef"]["name"],
                )

        self._autoscaled = {each for namespace in self._namespaces() for each in targets(namespace)}

    def _behind(self, service: Service) -> tuple[Group | None, bool]:
        """Its pods' group, and whether an autoscaler scales any of them."""
        cluster = self.cluster
        pods = {
            pod.owner: pod for pod in cluster.index.select(selector_of(service), service.namespace)
        }.values()
        groups = (group for pod in pods for group in cluster.group_index.candidates(cluster.successor(pod)))
        owners = filter(None, map(cluster.owner_of, pods))
        return (
            min(groups, key=lambda group: (group.max_load, group.name), default=None),
            any((owner.namespace, owner.kind, owner.name) in self._autoscaled for owner in owners),
        )

    def _stated(
        self, routed: set[str], zones: Mapping[str, str], snapshot: Snapshot
    ) -> dict[Key, Mapping[str, float]]:
        """By the traffic model. A live group is left out: it knows no more than the flows do."""
        cluster, found = self.cluster, defaultdict(list)
        with self.lock:
            groups = [
                group for group in cluster.groups() if not group.live and any(map(group.reaches, routed))
            ]
        for group in groups:
            with self.lock:
                instances = [
                    Figures(
                        group, cluster.placement(group, each), cluster.routing(group, each), zones, snapshot
                    )
                    for each in cluster.instances(group)
                ]
            for model in filter(None, (each.model for each in instances)):
                for row, target in enumerate(model.traffic.targets):
                    if target and target.service and target.routed and not target.service.exposed:
                        key = target.service.namespace, target.service.name
                        found[key].append(zone_calls(model.traffic, model.flows, row))
        # Two instances that call one Service each know only a part of its calls.
        return {key: calls[0] for key, calls in found.items() if len(calls) == 1}


def _by_label(shares: Mapping[str, float], labels: Collection[str]) -> dict[str, float]:
    """Flows also name the zones that netsched has inferred. To kube-proxy those nodes have none."""
    found: dict[str, float] = defaultdict(float)
    for zone, share in shares.items():
        found[zone if zone in labels else ""] += share
    return dict(found)
