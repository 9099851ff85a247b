"""AppGroups: which workloads talk to which, and how much it matters."""

import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

import msgspec

from netsched.cluster.availability import DEFAULT_MIN_ZONES
from netsched.cluster.objects.appgroup_spec import (
    DEFAULT_MAX_LOAD,
    DependencySpec,
    EmptyDirs,
    GroupSpec,
    Limits,
    ObjectiveName,
    Routing,
    Spread,
    WorkloadSpec,
)
from netsched.cluster.objects.measured import MeasuredCall, measured_of
from netsched.cluster.objects.selector import NOTHING, Selector, matches, parse_selector
from netsched.cluster.objects.wire import Metadata
from netsched.errors import InputError
from netsched.fields import Closed, convert, fault, suggestion
from netsched.names import KEPT_ANNOTATION, LEARNED_ANNOTATION, MOVES_ANNOTATION

# How well calls are known, from best to worst.
Evidence = Literal["measured", "stated", "guessed", "unknown"]
_ENDPOINT = re.compile(r"(?:[A-Za-z0-9_][-A-Za-z0-9_.]{0,252}|\[[0-9A-Fa-f:.]{2,45}\]):(?P<port>[0-9]{1,5})")


class Move(Closed, frozen=True):
    """A replica that is about to be evicted, and the node meant for its replacement."""

    namespace: str
    pod: str
    uid: str
    workload: str
    to: str


class Moves(Closed, frozen=True):
    """The value of the moves annotation. It expires, so that an interrupted rebalance leaves no mark."""

    expires: float = 0.0
    moves: tuple[Move, ...] = ()


class _AppGroup(Closed, frozen=True):
    metadata: Metadata
    spec: GroupSpec
    api_version: str = ""
    kind: str = ""
    status: Any = None


@dataclass(frozen=True)
class Workload:
    name: str
    selector: Selector
    namespace: str
    weight: float
    # As stated for the workload or its group. None leaves them to the default and to its Service.
    min_zones: int | None = None
    routing: Routing | None = None
    # HOST:PORT of something outside the cluster, which has no pods.
    endpoint: str | None = None
    foreign: bool = False

    @property
    def labels(self) -> dict[str, str]:
        """The labels that its selector asks for, for when neither a pod nor a template shows them."""
        return {term.key: term.values[0] for term in self.selector if term.operator == "In" and term.values}


@dataclass(frozen=True)
class Dependency:
    """`forward` weighs the link from caller to callee and `backward` the link back."""

    caller: str
    callee: str
    metrics: tuple[float, float, float]
    weight: float
    forward: float
    backward: float
    limits: Limits | None
    bytes_per_second: float | None
    calls_per_second: float
    # Only weak evidence says that this call is made, so nothing alerts on it.
    weak: bool = False
    evidence: Evidence = "stated"
    # The Services that it names, with shares that sum to 1.
    services: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Group:
    name: str
    workloads: Mapping[str, Workload]
    dependencies: tuple[Dependency, ...]
    spread: Spread
    same_node_quality: float | None
    cross_zone_weight: float
    moves: Moves
    objective: ObjectiveName = "Score"
    max_load: float = DEFAULT_MAX_LOAD
    healing: bool = False
    disposable_empty_dirs: EmptyDirs = "Sidecars"
    # Whether `dependencies` follows the traffic that the controller measures.
    live: bool = False
    # Where it has instances. Empty for every namespace.
    namespaces: tuple[str, ...] = ()
    # The controller wrote it, and nobody has edited it since.
    automatic: bool = False

    @property
    def home(self) -> str:
        """The namespace of its one instance while it has no pods."""
        return self.namespaces[0] if self.namespaces else "default"

    def asks_the_same_as(self, other: "Group") -> bool:
        """Apart from its calls, which may follow the traffic, and from the moves under way."""
        return self == replace(other, dependencies=self.dependencies, moves=self.moves)

    def applies_in(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces

    def reaches(self, namespace: str) -> bool:
        """Whether it applies there, or has a workload there."""
        named = (workload.namespace for workload in self.workloads.values() if not workload.foreign)
        return self.applies_in(namespace) or namespace in named

    def namespaces_of(self, workload: Workload, instance: str = "") -> tuple[str, ...]:
        """Where a workload's own pods are, for one instance or for all. An empty name is every namespace."""
        if workload.foreign:
            return ()
        if workload.namespace:
            return (workload.namespace,)
        if instance:
            return (instance,) if self.applies_in(instance) else ()
        return self.namespaces or ("",)

    @cached_property
    def min_zones(self) -> dict[str, int]:
        """Each workload's `minZones`, with its default. It is 1 unless the group spreads over zones."""
        return {
            name: (each.min_zones or DEFAULT_MIN_ZONES) if self.spread == "Zones" and not each.endpoint else 1
            for name, each in self.workloads.items()
        }

    def workload_of(self, labels: Mapping[str, str], namespace: str) -> Workload | None:
        """The first workload that matches. Whether the pod is another group's is for `GroupIndex` to say."""
        anywhere = self.applies_in(namespace)
        for workload in self.workloads.values():
            here = workload.namespace == namespace if workload.namespace else anywhere
            if here and not workload.foreign and matches(workload.selector, labels):
                return workload
        return None

    def callers_known(self, *workloads: str, among: Sequence[Dependency] | None = None) -> Evidence:
        """How well the callers of a Service over these workloads are known: as well as the least known is."""
        among = self.dependencies if among is None else among
        calls = (each for each in among if each.callee in workloads and each.calls_per_second)
        found = [each.evidence for each in calls if each.caller != each.callee]
        return max(found, key=get_args(Evidence).index, default="unknown")

    def partners(self, workload: str) -> Iterator[tuple[Dependency, str, bool]]:
        """Each dependency that touches a workload, its other end, and whether the workload is the caller."""
        for dependency in self.dependencies:
            if dependency.caller == workload:
                yield dependency, dependency.callee, True
            elif dependency.callee == workload:
                yield dependency, dependency.caller, False


def parse_group(document: Mapping[str, Any]) -> Group:
    """Read an AppGroup object, or raise an `InputError` that names the field."""
    group = convert(document, _AppGroup)
    if not group.metadata.name:
        raise fault("metadata.name", "an AppGroup needs a name")
    spec = group.spec
    workloads: dict[str, Workload] = {}
    for at, entry in enumerate(spec.workloads):
        if entry.name in workloads:
            raise fault(f"spec.workloads[{at}].name", f"duplicate workload name {entry.name!r}")
        workloads[entry.name] = _workload(entry, spec, f"spec.workloads[{at}]")
    learned_from = group.metadata.annotations.get(LEARNED_ANNOTATION, "")
    dependencies, live = tuple(_dependencies(spec, workloads, learned_from)), spec.traffic == "Live"
    if live:
        dependencies = tuple(_as_measured(dependencies, measured_of(group.status).dependencies, workloads))
    return Group(
        name=group.metadata.name,
        workloads=workloads,
        dependencies=dependencies,
        spread=spec.spread,
        same_node_quality=spec.same_node_quality,
        cross_zone_weight=spec.cross_zone_weight,
        moves=_moves(group.metadata),
        objective=spec.objective,
        max_load=spec.max_load,
        healing=spec.healing,
        disposable_empty_dirs=spec.disposable_empty_dirs,
        live=live,
        namespaces=tuple(dict.fromkeys(spec.namespaces or ())),
        automatic=(written := group.metadata.annotations.get(KEPT_ANNOTATION)) is not None
        and written == digest(document),
    )


def digest(document: Mapping[str, Any]) -> str:
    """Of an AppGroup's name and spec. The apiserver gives 1.0 back as 1."""
    spec = json.loads(json.dumps(document["spec"], default=str), parse_int=float)
    return f"{zlib.crc32(json.dumps([document['metadata']['name'], spec], sort_keys=True).encode()):08x}"


def _workload(entry: WorkloadSpec, spec: GroupSpec, place: str) -> Workload:
    if entry.endpoint is not None:
        parts = _ENDPOINT.fullmatch(entry.endpoint)
        if not parts or not 0 < int(parts["port"]) < 65536:
            raise fault(f"{place}.endpoint", f"expected HOST:PORT, not {entry.endpoint!r}")
        if entry.selector or entry.dependencies:
            raise fault(f"{place}.endpoint", "an endpoint has no pods, so no selector and no dependencies")
        return Workload(entry.name, NOTHING, "", entry.weight, endpoint=entry.endpoint)
    try:
        selector = parse_selector(entry.selector.strip() or f"app={entry.name}")
    except InputError as error:
        raise fault(f"{place}.selector", str(error)) from None
    if entry.foreign and not entry.namespace:
        raise fault(f"{place}.foreign", "a foreign workload must name its namespace")
    min_zones = entry.min_zones or spec.min_zones
    return Workload(
        entry.name, selector, entry.namespace, entry.weight, min_zones, entry.routing, foreign=entry.foreign
    )


def _dependencies(
    spec: GroupSpec, workloads: Mapping[str, Workload], learned_from: str
) -> Iterator[Dependency]:
    for at, caller in enumerate(spec.workloads):
        seen = set()
        for position, entry in enumerate(caller.dependencies):
            place = f"spec.workloads[{at}].dependencies[{position}].name"
            if entry.name not in workloads:
                hint = suggestion(entry.name, workloads)
                raise fault(place, f"{caller.name} depends on unknown workload {entry.name!r}{hint}")
            if entry.name in seen:
                raise fault(place, f"duplicate dependency {entry.name!r}")
            seen.add(entry.name)
            shares = {name: share for name, share in sorted((entry.services or {}).items()) if share}
            yield Dependency(
                caller=caller.name,
                callee=entry.name,
                metrics=(entry.metrics.latency, entry.metrics.bandwidth, entry.metrics.lossrate),
                weight=entry.weight,
                forward=entry.weight * caller.weight,
                backward=entry.weight * workloads[entry.name].weight,
                limits=entry.limits,
                bytes_per_second=entry.bytes_per_second,
                calls_per_second=entry.weight if entry.calls_per_second is None else entry.calls_per_second,
                weak=entry.weak,
                evidence=_evidence(entry, learned_from),
                services=tuple((name, share / sum(shares.values())) for name, share in shares.items()),
            )


def _evidence(entry: DependencySpec, learned_from: str) -> Evidence:
    """Manifests give no rates, so a rate in a group that was learned from them is a person's word."""
    if entry.weak or (learned_from == "manifests" and entry.calls_per_second is None):
        return "guessed"
    return "measured" if learned_from == "traffic" else "stated"


def _as_measured(
    declared: Sequence[Dependency], measured: Sequence[MeasuredCall], workloads: Mapping[str, Workload]
) -> Iterator[Dependency]:
    """Measured rates replace the spec's, and weights follow them. Limits and `metrics` stay."""
    inside = {name for name, workload in workloads.items() if not workload.endpoint}
    # The status may be older than an edit of the spec.
    calls = {(each.caller, each.callee): each for each in measured if {each.caller, each.callee} <= inside}
    callers = {caller for caller, _ in calls}
    # On the spec's scale, since those that are not measured keep their weights.
    heaviest = max((each.weight for each in declared), default=0.0) or 1.0
    busiest = max((each.round_trips for each in calls.values()), default=0.0) or 1.0
    known = {(each.caller, each.callee): each for each in declared}
    for ends in sorted(ends for ends, call in calls.items() if call.round_trips and ends not in known):
        known[ends] = Dependency(*ends, (1.0, 0.0, 0.0), 0.0, 0.0, 0.0, None, None, 0.0)
    for (caller, callee), dependency in known.items():
        if caller not in callers or callee not in inside:
            yield dependency
            continue
        call = calls.get((caller, callee)) or MeasuredCall(caller, callee, 0.0)
        weight = heaviest * call.round_trips / busiest
        # Not every source counts bytes.
        size = (call.bytes_per_second or dependency.bytes_per_second) if call.round_trips else 0.0
        yield replace(
            dependency,
            weight=weight,
            forward=weight * workloads[caller].weight,
            backward=weight * workloads[callee].weight,
            calls_per_second=call.calls_per_second,
            bytes_per_second=size,
            weak=not weight,
            evidence="measured",
        )


def _moves(metadata: Metadata) -> Moves:
    """A garbled annotation counts as none."""
    try:
        return msgspec.json.decode(metadata.annotations.get(MOVES_ANNOTATION, "{}"), type=Moves)
    except (msgspec.DecodeError, RecursionError):
        return Moves()
