"""Where netsched does not route: is a Service's same-zone routing safe, what does it save, and its patch."""

import json
import shlex
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from netsched.cluster.objects.appgroup import Dependency, Evidence, Group
from netsched.cluster.objects.appgroup_spec import Routing
from netsched.cluster.objects.owners import DEPLOYMENT, ROLLOUT, Owner
from netsched.cluster.objects.services import Service
from netsched.cluster.routing import GroupRouting, Target
from netsched.cluster.state import Cluster
from netsched.commands.plan.loads import Loads
from netsched.commands.plan.money import Price, monthly
from netsched.groups.figures import Figures
from netsched.groups.summary import Summary
from netsched.words import percent

# Its newer name, PreferSameZone, is refused before Kubernetes 1.34.
_SAME_ZONE = json.dumps({"spec": {"trafficDistribution": "PreferClose"}}, separators=(",", ":"))
HEADINGS = {
    "now": "Safe where the pods are now",
    "oncePlanned": "Safe once the pods are where the plan puts them",
    "scale": "Scale these, then ask again",
}
_TO_KNOW = "measure its callers (the chart's flows.enabled, then netsched learn)"
_NOT_KNOWN = {
    "guessed": f"who calls it is a guess; {_TO_KNOW}, or state each one's callsPerSecond in the AppGroup",
    "unknown": f"nothing in the group calls it; {_TO_KNOW}, or add them to the AppGroup",
    "outside": "it can be called from outside; netsched's routes follow those callers where flows are on",
}
# A smaller share of the calls prints as nothing.
_LEAST_SAVING = 0.005


@dataclass(frozen=True)
class Verdict:
    """On routing the calls to one Service by zone, in one placement."""

    overloads: bool
    # Whether its callers are measured or stated.
    known: bool
    peak_load: float
    # Of the calls to it: spread over all its replicas, and routed.
    without: Summary
    routed: Summary
    # If it is not safe: the replicas in each zone with which it would be.
    safe_replicas: Mapping[str, int] | None

    @property
    def safe(self) -> bool:
        return self.known and not self.overloads

    @property
    def saves(self) -> bool:
        return self.without.cross_zone_share - self.routed.cross_zone_share >= _LEAST_SAVING

    @property
    def saved_ms(self) -> float | None:
        return _less(self.without.call_rtt_ms, self.routed.call_rtt_ms)

    @property
    def saved_bytes_per_second(self) -> float | None:
        return _less(self.without.cross_zone_bytes_per_second, self.routed.cross_zone_bytes_per_second)

    @property
    def safety(self) -> str:
        if not self.known:
            return f"not known; load {self.peak_load:.2f} by a guess"
        if self.safe:
            return f"safe, load {self.peak_load:.2f}" if self.saves else "changes nothing"
        counts = (self.safe_replicas or {}).values()
        remedy = f"; safe with {sum(counts)} replicas ({'/'.join(map(str, counts))})" if counts else ""
        return f"overloads, load {self.peak_load:.2f}{remedy}"

    def saving(self, price: Price | None) -> str:
        if not self.saves:
            return "–"
        calls = percent(self.without.cross_zone_share - self.routed.cross_zone_share)
        crossing = self.saved_bytes_per_second
        time = "" if self.saved_ms is None else f"{self.saved_ms:.2f} ms, "
        return time + (monthly(crossing, price) if crossing else f"{calls} more stay in their zone")

    def json(self) -> dict[str, Any]:
        return {
            "safe": self.safe,
            "peakLoad": self.peak_load,
            "savedCallRttMs": self.saved_ms,
            "savedCrossZoneShare": self.without.cross_zone_share - self.routed.cross_zone_share,
            "savedCrossZoneBytesPerSecond": self.saved_bytes_per_second,
            "safeReplicas": sum(self.safe_replicas.values()) if self.safe_replicas else None,
        }


@dataclass(frozen=True)
class Advice:
    workload: str
    service: Service | None
    routing: Routing
    callers: Evidence
    # Why there is no verdict, or no patch for it.
    remark: str
    # Where the pods are, and where the plan puts them. None where it or its callers have no replicas.
    now: Verdict | None
    planned: Verdict | None
    # The command that turns same-zone routing on, if a field of the Service would.
    patch: str
    # The command that gives it enough replicas where the pods are, if it has too few.
    scale: str

    @property
    def name(self) -> str:
        return self.service.name if self.service else self.workload

    @property
    def worth_showing(self) -> bool:
        return any(each.saves or not each.safe for each in (self.now, self.planned) if each)

    def json(self) -> dict[str, Any]:
        return {
            "workload": self.workload,
            "service": self.service.name if self.service else None,
            "routing": self.routing,
            "callers": self.callers,
            "remark": self.remark,
            "current": self.now.json() if self.now else None,
            "planned": self.planned.json() if self.planned else None,
        }


def advise(cluster: Cluster, now: Figures, planned: Figures, namespace: str) -> list[Advice]:
    """Nothing, unless the nodes are in several zones."""
    group, routing = now.group, GroupRouting.of(now.routing)
    if len(set(now.zones.values()) - {""}) < 2:
        return []
    verdicts, called, advice = (_verdicts(now), _verdicts(planned)), _called(group, routing), []
    for target in routing.targets:
        name, service = target.workloads[0], target.service
        if not target.routed and (service or target in called) and not group.workloads[name].endpoint:
            before, after = (each.get(_key(target)) for each in verdicts)
            remark = _remark(group, target, target in called)
            patch = _patch(service) if service and not remark and target.routing == "Any" else ""
            scale = _scale(cluster.owners_of(group, group.workloads[name], namespace), before or after)
            advice.append(
                Advice(name, service, target.routing, target.callers, remark, before, after, patch, scale)
            )
    return advice


def patches(advice: list[Advice]) -> dict[str, list[str]]:
    """What a user might run, by when. The keys are those of `HEADINGS`."""
    found: dict[str, list[str]] = {when: [] for when in HEADINGS}
    for each in advice:
        if each.now and each.now.safe and each.now.saves:
            found["now"].append(each.patch)
        elif each.patch and each.planned and each.planned.safe and each.planned.saves:
            found["oncePlanned"].append(each.patch)
        else:
            found["scale"].append(each.scale)
    return {when: list(filter(None, lines)) for when, lines in found.items()}


def commands(advice: list[Advice]) -> dict[str, list[str]]:
    """The patches for people, under their headings."""
    return {HEADINGS[when]: lines for when, lines in patches(advice).items() if lines}


def can_route(target: Target) -> bool:
    return target.routing != "Any" or not (target.service and target.service.headless)


def _key(target: Target) -> Hashable:
    """The same now and as planned."""
    return target.service, frozenset(target.workloads)


def _called(group: Group, routing: GroupRouting) -> dict[Target, list[Dependency]]:
    called = defaultdict(list)
    for dependency in group.dependencies:
        for target, _ in routing.legs(dependency) if dependency.caller != dependency.callee else ():
            called[target].append(dependency)
    return dict(called)


def _verdicts(figures: Figures) -> dict[Hashable, Verdict]:
    """Those that are safe are safe together too. There is none where a caller's place is not known."""
    group, placement, routing = figures.group, figures.placement, GroupRouting.of(figures.routing)
    called = {
        target: calls
        for target, calls in _called(group, routing).items()
        if target in routing.targets
        and can_route(target)
        and not target.routed
        and any(placement.get(each.callee) for each in calls)
        and all(placement.get(each.caller) for each in calls if each.calls_per_second)
    }
    if not (targets := [each for each in routing.targets if each in called]):
        return {}
    loads = Loads(group, placement, routing, figures.zones)
    safe: list[Target] = []
    peaks, remedies = {}, {}
    for target in targets:
        peaks[target] = loads.peak(target, safe)
        if target.callers in _NOT_KNOWN:
            continue
        if loads.is_safe(peaks[target]):
            safe += [target] * (target.routing == "Any")
        elif target.is_plain and target.routing != "SameNode":
            remedies[target] = loads.safe_replicas(target, safe)

    off = [each for each in targets if each.routing == "Any"]
    with_safe, with_all, with_none = (
        replace(figures, routing=each)
        for each in (routing.by_zone(safe), routing.by_zone(off), routing.without(targets))
    )
    verdicts = {}
    for target in targets:
        ways = (figures, with_safe if target in safe else with_all) if target in off else (with_none, figures)
        without, routed = (each.traffic.of_calls(set(called[target]).__contains__) for each in ways)
        overloads, known = not loads.is_safe(peaks[target]), target.callers not in _NOT_KNOWN
        verdicts[_key(target)] = Verdict(
            overloads, known, peaks[target], without, routed, remedies.get(target)
        )
    return verdicts


def _remark(group: Group, target: Target, called: bool) -> str:
    service = target.service
    if not called:
        return _NOT_KNOWN["unknown"]
    if group.workloads[target.workloads[0]].routing:
        return "its routing is stated in the AppGroup"
    if service is None:
        return "no Service was found"
    if service.headless:
        return "headless, so its callers choose a pod"
    if service.routing == "Any" and service.decided_by:
        return "its topology-mode annotation gives no hints, and overrides the field"
    return _NOT_KNOWN.get(
        "outside" if service.exposed and target.callers == "unknown" else target.callers, ""
    )


def _patch(service: Service) -> str:
    return shlex.join(
        ["kubectl", "-n", service.namespace, "patch", "service", service.name, "-p", _SAME_ZONE]
    )


def _scale(owners: list[Owner], verdict: Verdict | None) -> str:
    """A StatefulSet's size is its application's business."""
    if not (
        verdict and verdict.safe_replicas and len(owners) == 1 and owners[0].kind in (DEPLOYMENT, ROLLOUT)
    ):
        return ""
    owner, size = owners[0], sum(verdict.safe_replicas.values())
    return shlex.join(
        ["kubectl", "-n", owner.namespace, "scale", owner.kind.lower(), owner.name, f"--replicas={size}"]
    )


def _less(amount: float | None, other: float | None) -> float | None:
    return None if amount is None or other is None else amount - other
