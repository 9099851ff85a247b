"""What the controller says about each AppGroup, in its status and in metrics."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import msgspec
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from netsched.cluster.objects.appgroup import Group
from netsched.cluster.objects.appgroup_spec import Routing
from netsched.cluster.objects.appgroup_status import Review, Shortfall, TooFewZones
from netsched.cluster.objects.pods import Key
from netsched.cluster.state import Cluster, GroupEntry, Placement
from netsched.controller.degraded import degraded_calls
from netsched.controller.measured import Observed, measure, observe
from netsched.controller.zones import Zones
from netsched.groups.calls.flows import Measurement
from netsched.groups.figures import Figures
from netsched.network.snapshot import Snapshot
from netsched.network.verdicts import Verdicts
from netsched.words import some
from netsched_alerts import names

MAX_ROWS_IN_STATUS = 50
# The traffic model's figures: each one's metric, its help, and what turns it into the metric's unit.
_TRAFFIC = {
    "callRttMs": (names.APPGROUP_CALL_RTT, "Mean round-trip time of a call, as calls are routed.", 1e-3),
    "crossZoneShare": (names.APPGROUP_CROSS_ZONE_CALLS, "Share of the calls that cross zones.", 1),
    "crossZoneBytesPerSecond": (names.APPGROUP_CROSS_ZONE_BYTES, "Traffic that crosses zones.", 1),
    "peakLoad": (names.APPGROUP_PEAK_LOAD, "The busiest replica's calls over its workload's mean.", 1),
    "zoneLossShare": (names.APPGROUP_ZONE_LOSS, "The greatest share of a workload in one zone.", 1),
}
# Scores and RTTs wobble with every measurement; smaller changes than these are not worth a write.
SCORE_STEP = 0.5
RTT_STEP = 0.1
# Of a measured share or load, and in proportion of measured bytes.
MEASURED_STEP = 0.05
_RTTS = ("rttMs", "callRttMs")
_SCORES = ("score", "rttMs", "namespaces", "measured", *_TRAFFIC)


@dataclass(frozen=True)
class Census:
    """A group's replicas, copied out of the cluster so that scoring them needs no lock."""

    replicas: Counter[str]
    # Both by namespace.
    placements: Mapping[str, Placement]
    routing: dict[str, Mapping[str, Routing]]
    shortfalls: list[Shortfall]
    too_few_zones: list[TooFewZones]
    not_ready: set[str]
    observed: Mapping[str, Observed]


@dataclass(frozen=True)
class Report:
    status: dict[str, Any]
    shortfalls: Sequence[Shortfall] = ()
    # By namespace, the figures of its row in the status, before rounding.
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
    # (namespace, caller, callee) to the share of their calls that cross something degraded.
    degraded: dict[tuple[str, str, str], float] = field(default_factory=dict)


def take_census(
    cluster: Cluster, group: Group, zones: Zones, flows: Mapping[str, Measurement] | None = None
) -> Census:
    replicas = {
        name: len(cluster.replicas(group, workload) + cluster.foreign(group, workload))
        for name, workload in group.workloads.items()
    }
    spaces = cluster.instances(group) or [group.home]
    placements = {space: cluster.placement(group, space) for space in spaces}
    nodes = {node for placement in placements.values() for on in placement.values() for node in on}
    return Census(
        Counter(replicas),
        placements,
        {space: cluster.routing(group, space) for space in spaces},
        sorted({each for space in spaces for each in zones.shortfalls(group, space)}),
        sorted({each for space in spaces for each in zones.too_few(group, space)}),
        {node for node in nodes if node in cluster.nodes and not cluster.nodes[node].ready},
        {space: observe(cluster, group, space, flows[space]) for space in spaces if flows and space in flows},
    )


def report(
    entry: GroupEntry,
    census: Census | None,
    snapshot: Snapshot | None,
    labels: Mapping[str, str],
    verdicts: Verdicts,
    heals: bool = False,
    straying: Mapping[Key, str] = MappingProxyType({}),
) -> Report:
    """`snapshot` must hold every node of the cluster, and `labels` their zone labels."""
    status = msgspec.to_builtins(Review(entry.generation, bool(entry.group), entry.problem))
    if entry.group is None or census is None:
        return Report(status)
    with_pods = [name for name, workload in entry.group.workloads.items() if not workload.endpoint]
    empty, short = [name for name in with_pods if not census.replicas[name]], census.shortfalls
    few = census.too_few_zones
    stray = [f"{name} ({why})" for (space, name), why in straying.items() if space in census.placements]
    remarks = (
        f"short of zones: {some((each.workload for each in short), 3)}" if short else "",
        f"fewer usable zones than minZones: {some((each.workload for each in few), 3)}" if few else "",
        f"no pods match {some(empty, 3)}" if empty else "",
        "not healed: the controller runs without --heal" if entry.group.healing and not heals else "",
        f"traffic does not follow its routes: {some(stray, 3)}" if stray else "",
    )
    status |= {
        "matched": f"{len(with_pods) - len(empty)}/{len(with_pods)}",
        "replicas": census.replicas.total(),
        "workloads": [{"name": name, "replicas": count} for name, count in census.replicas.items()],
        "shortOfZones": [msgspec.to_builtins(each) for each in short[:MAX_ROWS_IN_STATUS]] or None,
        "tooFewZones": msgspec.to_builtins(few[:MAX_ROWS_IN_STATUS]) or None,
        "message": "; ".join(filter(None, remarks)),
    }
    # Nobody asked for the zones of a group that the controller learned, so they raise no alert.
    alerting = [] if entry.group.automatic else short
    if snapshot is None:
        return Report(status, alerting)
    instances = {
        space: Figures(entry.group, nodes, census.routing[space], labels, snapshot)
        for space, nodes in census.placements.items()
    }
    figures = {
        space: {key: value for key, value in found.json().items() if value is not None}
        for space, found in instances.items()
        if found.traffic.calls
    }
    if rows := sorted((_row(*item) for item in figures.items()), key=lambda row: row["average"]):
        status |= {key: max((row[key] for row in rows if key in row), default=None) for key in _TRAFFIC}
        status |= {"score": rows[0]["average"], "rttMs": rows[0].get("rttMs")}
        status["namespaces"] = rows[:MAX_ROWS_IN_STATUS]
    counted = filter(None, (measure(instances[at], at, each) for at, each in census.observed.items()))
    costliest = max(counted, key=lambda each: each.cross_zone_bytes_per_second or 0.0, default=None)
    status["measured"] = msgspec.to_builtins(costliest)
    degraded = {
        (space, call.caller, call.callee): share
        for space, found in instances.items()
        for call, share in degraded_calls(found, verdicts, census.not_ready).items()
    }
    return Report(status, alerting, figures, degraded)


def update(stored: Mapping[str, Any], status: Mapping[str, Any], measured: bool) -> dict[str, Any] | None:
    """The fields to write, or None if the stored status is near enough."""
    # A controller with no snapshot leaves alone the scores that one with a snapshot wrote.
    keep_scores = not measured and status["valid"]
    fields = {key: value for key, value in status.items() if not (keep_scores and key in _SCORES)}
    if any(stored.get(key) != value for key, value in fields.items() if key not in _SCORES):
        return fields
    if keep_scores:
        return None
    old, new = ({row["namespace"]: row for row in each.get("namespaces") or ()} for each in (stored, status))
    moved = old.keys() != new.keys() or any(_moved(old[space], row) for space, row in new.items())
    return fields if moved or _remeasured(stored.get("measured") or {}, status["measured"] or {}) else None


def _remeasured(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    def differ(was: Any, now: Any) -> bool:
        if isinstance(was, float | int) and isinstance(now, float | int):
            return not math.isclose(was, now, rel_tol=MEASURED_STEP, abs_tol=MEASURED_STEP)
        return bool(was != now)

    return any(differ(old.get(key), new.get(key)) for key in {*old, *new})


def _moved(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    def step(key: str) -> float:
        return RTT_STEP * max(1, old[key]) if key in _RTTS else SCORE_STEP if key == "average" else 0

    watched = new.keys() - {"namespace", "total"}
    return old.keys() != new.keys() or any(abs(new[key] - old[key]) > step(key) for key in watched)


def group_metrics(reports: Mapping[str, Report]) -> Iterator[Metric]:
    instance = ["appgroup", "workload_namespace"]
    valid = GaugeMetricFamily(names.APPGROUP_VALID, "Whether the AppGroup is valid.", labels=["appgroup"])
    short = GaugeMetricFamily(
        names.APPGROUP_SHORT_OF_ZONES,
        "Share of a workload in its fullest zone, where that breaks minZones.",
        labels=[*instance, "workload"],
    )
    degraded = GaugeMetricFamily(
        names.APPGROUP_DEGRADED_CALLS,
        "Share of a dependency's calls that cross a degraded link, as they are routed.",
        labels=[*instance, "source_workload", "target_workload"],
    )
    for name, each in reports.items():
        valid.add_metric([name], each.status["valid"])
        for found in each.shortfalls:
            short.add_metric([name, found.namespace, found.workload], found.in_zone / found.replicas)
        for call, share in each.degraded.items():
            degraded.add_metric([name, *call], share)
    yield from (valid, short, degraded)
    scores = {
        "average": (names.APPGROUP_SCORE, "Average placement score, 100 at best.", 1),
        "rttMs": (names.APPGROUP_RTT, "Weighted mean round-trip time between partners' replicas.", 1e-3),
    }
    for key, (metric, about, factor) in (scores | _TRAFFIC).items():
        gauge = GaugeMetricFamily(metric, about, labels=instance)
        for name, each in reports.items():
            for namespace, figures in each.figures.items():
                if key in figures:
                    gauge.add_metric([name, namespace], figures[key] * factor)
        yield gauge


def _row(namespace: str, figures: Mapping[str, float]) -> dict[str, Any]:
    rounded = {key: round(value, 1 if key in ("total", "average") else 2) for key, value in figures.items()}
    return {"namespace": namespace, **rounded}
