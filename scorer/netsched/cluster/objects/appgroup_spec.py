"""An AppGroup's spec as users write it. The CRD's schema is made from these types."""

from typing import Annotated, Literal

import msgspec

from netsched.cluster.availability import DEFAULT_MIN_ZONES
from netsched.fields import Amount, Closed, Name, Percent, about, unique_by
from netsched.names import MAX_DEPENDENCIES, MAX_WORKLOADS

NamespaceName = Annotated[str, msgspec.Meta(max_length=63, pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]
Spread = Literal["Zones", "Nodes", "None"]
ObjectiveName = Literal["Score", "Latency", "Cost"]
Routing = Literal["Any", "SameZone", "SameNode"]
EmptyDirs = Literal["Sidecars", "All"]
_Zones = Annotated[int, msgspec.Meta(ge=1)]
_Namespaces = Annotated[tuple[NamespaceName, ...], msgspec.Meta(min_length=1)]
_Quality = Annotated[float, msgspec.Meta(ge=0, le=2)]
_ZONE_RULE = "A workload spans this many zones, and none holds more than ceil(replicas / minZones)."

DEFAULT_MAX_LOAD = 1.5
MAX_SERVICES = 16


class Limits(Closed, frozen=True):
    """Hard limits, enforced where the scheduler calls /filter."""

    max_latency: Annotated[Amount | None, about("Greatest round-trip time, in ms.")] = None
    min_bandwidth: Annotated[Amount | None, about("Least bandwidth, in Mbit/s.")] = None
    max_lossrate: Annotated[Percent | None, about("Greatest packet loss, in percent.")] = None
    strict: Annotated[bool, about("Keep the limits after a pod has waited five minutes.")] = False


class _Metrics(Closed, frozen=True):
    """What matters on this link. Need not sum to 1. Default: latency 1."""

    latency: Annotated[Amount, about("Weight of a short round trip.")] = 0.0
    bandwidth: Annotated[Amount, about("Weight of high bandwidth.")] = 0.0
    lossrate: Annotated[Amount, about("Weight of low packet loss.")] = 0.0


class DependencySpec(Closed, frozen=True):
    """A workload that this one calls."""

    name: Annotated[Name, about("Name of another entry of spec.workloads, or of this one.")]
    metrics: _Metrics = _Metrics(latency=1.0)
    weight: Annotated[Amount, about("Multiplies both workloads' weights for this call. Default 1.")] = 1.0
    limits: Limits | None = None
    bytes_per_second: Annotated[
        Amount | None, about("Traffic in both directions together, for pricing cross-zone calls.")
    ] = None
    calls_per_second: Annotated[
        Amount | None, about("Calls from all the caller's replicas together. Default: the weight.")
    ] = None
    services: Annotated[
        Annotated[dict[str, Amount], msgspec.Meta(max_length=MAX_SERVICES)] | None,
        about("The Services that the calls go through, each with its share. Default: the callee's own."),
    ] = None
    weak: Annotated[bool, about("The evidence for this call is weak, so nothing alerts on it.")] = False


class WorkloadSpec(Closed, frozen=True):
    """A set of interchangeable pods."""

    name: Annotated[Name, about("Unique within the group.")]
    selector: Annotated[str, about("Label selector, as for kubectl -l. Default app=<name>.")] = ""
    namespace: Annotated[
        str, about("Look for replicas here only. By default each namespace is its own instance.")
    ] = ""
    foreign: Annotated[
        bool, about("Its pods, in the namespace that it names, only attract: this group never places them.")
    ] = False
    weight: Annotated[Amount, about("How much this workload's links matter. Default 1.")] = 1.0
    min_zones: Annotated[_Zones | None, about(f"{_ZONE_RULE} Default: spec.minZones.")] = None
    routing: Annotated[
        Routing | None,
        about("Which replicas a caller prefers. Default: as its Service says. State it for a mesh."),
    ] = None
    endpoint: Annotated[
        str | None, about("HOST:PORT of something outside the cluster, in place of pods.")
    ] = None
    dependencies: Annotated[
        tuple[DependencySpec, ...],
        about("The workloads it calls.", max_length=MAX_DEPENDENCIES),
        unique_by("name"),
    ] = ()


class GroupSpec(Closed, frozen=True):
    """The call graph."""

    workloads: Annotated[
        tuple[WorkloadSpec, ...],
        about("The group's workloads.", min_length=1, max_length=MAX_WORKLOADS),
        unique_by("name"),
    ]
    namespaces: Annotated[
        _Namespaces | None, about("The namespaces in which the group applies. Default: every namespace.")
    ] = None
    spread: Annotated[
        Spread,
        about(
            "Zones (default): a workload's replicas go to different nodes, and to minZones zones. "
            "Nodes: different nodes only. None: nearness alone decides."
        ),
    ] = "Zones"
    same_node_quality: Annotated[
        _Quality | None,
        about("Worth of sharing a node, where the best link is 1. Default 0.8; 1 or more packs."),
    ] = None
    cross_zone_weight: Annotated[
        Amount, about("Weight of keeping traffic inside a zone, where link quality weighs 1. Default 0.")
    ] = 0.0
    objective: Annotated[
        ObjectiveName,
        about(
            "Score (default): the best link quality. Latency: the least network time a call. "
            "Cost: the fewest bytes across zones, then latency."
        ),
    ] = "Score"
    min_zones: Annotated[
        _Zones | None,
        about(
            f"{_ZONE_RULE} Default: {DEFAULT_MIN_ZONES}, "
            "and further labelled zones where there are replicas for them."
        ),
    ] = None
    max_load: Annotated[
        float,
        about(
            "The most calls that a replica should get, over its workload's mean. Default 1.5.", ge=1, le=1e6
        ),
    ] = DEFAULT_MAX_LOAD
    healing: Annotated[
        bool, about("Let the controller move this group's pods, if it runs with --heal. Default false.")
    ] = False
    disposable_empty_dirs: Annotated[
        EmptyDirs,
        about(
            "Which emptyDir volumes a move may lose. Sidecars (default): those of known sidecars. All: any."
        ),
    ] = "Sidecars"
    traffic: Annotated[
        Literal["Static", "Live"],
        about(
            "Static (default): rates are the spec's. Live: the controller measures them, in status.traffic."
        ),
    ] = "Static"
