"""Pods and nodes, cut down to what placement needs.

A large cluster has 150,000 pods but few distinct templates, so equal parts are shared.
"""

import functools
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from itertools import islice
from typing import NamedTuple

import msgspec

from netsched.cluster.objects import wire
from netsched.cluster.objects.booking import Booking, booking_of
from netsched.cluster.objects.disruption import Annotations, Disruption, disruption_of, short_annotations
from netsched.cluster.objects.resources import amounts
from netsched.cluster.objects.shape import Shape, shape_of
from netsched.names import (
    DEFAULT_SCHEDULER,
    DELETION_COST_ANNOTATION,
    GROUP_LABEL,
    OWN_COST_ANNOTATION,
    PROBE_PORT_NAME,
    RELEASED_LABEL,
)

Key = tuple[str, str]
_TUNNEL = re.compile(r"projectcalico\.org/IPv[46]\w+(Tunnel|Interface)Addr")


class OwnerRef(NamedTuple):
    kind: str
    name: str

    @staticmethod
    @functools.lru_cache(maxsize=8192)
    def of(api_version: str, kind: str, name: str) -> "OwnerRef":
        """Someone else's kind carries its API group: OpenKruise too has a StatefulSet."""
        group = api_version.partition("/")[0]
        foreign = "." in group and group not in ("argoproj.io", "jobset.x-k8s.io")
        return OwnerRef(f"{kind}.{group}" if foreign else kind, name)


class DeletionCost(NamedTuple):
    value: int
    ours: bool

    @staticmethod
    def of(annotations: Mapping[str, str]) -> "DeletionCost | None":
        if (text := annotations.get(DELETION_COST_ANNOTATION)) is None:
            return None
        value = int(text) if re.fullmatch("-?[0-9]{1,10}", text) else 0
        return DeletionCost(value, annotations.get(OWN_COST_ANNOTATION) == text)


class Pod(msgspec.Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str = ""
    labels: Mapping[str, str] = {}
    node: str = ""
    shape: Shape = Shape()
    created: float = 0.0
    terminating: bool = False
    # HOST:PORT, if it has an address and a port named as the exporter's is.
    probe_address: str = ""
    # Its controller.
    owner: OwnerRef | None = None
    deletion_cost: DeletionCost | None = None
    scheduler: str = DEFAULT_SCHEDULER
    booking: Booking | None = None
    ready: bool = False
    disruption: Disruption = Disruption()
    # On the host's network, its node's.
    addresses: tuple[str, ...] = ()
    host_network: bool = False

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def group(self) -> str:
        return self.booking.group if self.booking else self.labels.get(GROUP_LABEL, "")

    @property
    def released(self) -> bool:
        """Out of its ReplicaSet, and serving only until its replacement is ready."""
        return RELEASED_LABEL in self.labels

    @property
    def is_replica(self) -> bool:
        """Whether its owner counts it. The others still hold their room."""
        return not (self.terminating or self.released)


class Node(msgspec.Struct, frozen=True, gc=False):
    name: str
    labels: Mapping[str, str] = {}
    # Empty when the node states none, which means no limit.
    allocatable: Mapping[str, int] = {}
    taints: tuple[wire.Taint, ...] = ()
    ready: bool = True
    annotations: Annotations = ()
    addresses: tuple[str, ...] = ()


def pod_of(pod: wire.Pod) -> Pod | None:
    """None for a finished pod, which holds no room and is no replica."""
    return None if pod.status.phase in ("Succeeded", "Failed") else slim_pod(pod, pod.metadata)


def node_of(node: wire.Node) -> Node:
    taints = node.spec.taints
    if node.spec.unschedulable:
        taints += (wire.Taint("node.kubernetes.io/unschedulable", effect="NoSchedule"),)
    return Node(
        name=sys.intern(node.metadata.name),
        labels={sys.intern(key): sys.intern(value) for key, value in node.metadata.labels.items()},
        allocatable=dict(amounts(node.status.allocatable or node.status.capacity)),
        taints=taints,
        ready=all(each.status == "True" for each in node.status.conditions if each.type == "Ready"),
        annotations=short_annotations(node.metadata.annotations),
        addresses=tuple(_node_addresses(node)),
    )


def slim_pod(pod: wire.Pod, identity: wire.Metadata) -> Pod:
    is_template = identity is not pod.metadata
    shape, booking = shape_of(pod, is_template), None if is_template else booking_of(identity.annotations)
    return Pod(
        namespace=sys.intern(identity.namespace or "default"),
        name=identity.name,
        uid=identity.uid,
        labels=_shared_labels(tuple(pod.metadata.labels.items())),
        node=sys.intern(pod.spec.node_name),
        shape=booking.without_terms(shape) if booking else shape,
        created=identity.creation_timestamp.timestamp() if identity.creation_timestamp else 0.0,
        terminating=identity.deletion_timestamp is not None,
        probe_address=_probe_address(pod),
        owner=_controller(identity),
        deletion_cost=DeletionCost.of(pod.metadata.annotations),
        scheduler=sys.intern(pod.spec.scheduler_name or DEFAULT_SCHEDULER),
        booking=booking,
        ready=any(each.type == "Ready" and each.status.lower() == "true" for each in pod.status.conditions),
        disruption=disruption_of(pod),
        addresses=tuple(each.ip for each in pod.status.pod_ips) or tuple(filter(None, [pod.status.pod_ip])),
        host_network=pod.spec.host_network,
    )


@functools.lru_cache(maxsize=8192)
def _shared_labels(items: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return {sys.intern(key): sys.intern(value) for key, value in items}


def _controller(metadata: wire.Metadata) -> OwnerRef | None:
    # One written by hand may not say that it is the controller.
    owners = [each for each in metadata.owner_references if each.controller is not False]
    first = max(owners, key=lambda each: bool(each.controller), default=None)
    return OwnerRef.of(first.api_version, first.kind, first.name) if first else None


def _node_addresses(node: wire.Node) -> Iterator[str]:
    """Also those from which it calls pods on other nodes: its tunnel's and its bridge's."""
    tunnels = (value for key, value in node.metadata.annotations.items() if _TUNNEL.fullmatch(key))
    for address in (*(each.address for each in node.status.addresses), *tunnels):
        with suppress(ValueError):  # a host name
            yield str(ip_address(address))
    for cidr in node.spec.pod_cidrs:
        with suppress(ValueError):
            yield from map(str, islice(ip_network(cidr), 2))


def _probe_address(pod: wire.Pod) -> str:
    if ip := pod.status.pod_ip:
        for container in pod.spec.containers or ():
            for port in container.ports:
                if port.name == PROBE_PORT_NAME:
                    return f"[{ip}]:{port.container_port}" if ":" in ip else f"{ip}:{port.container_port}"
    return ""
