"""Writing a call graph as an AppGroup, with weights that follow its traffic.

Traffic is measured in round trips: one for each call, and one for each 64 KiB. So a thousand small calls
and one transfer of 64 MiB weigh the same, the first on latency and the second on bandwidth.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from netsched.cluster.api.kube import Json
from netsched.cluster.availability import DEFAULT_MIN_ZONES
from netsched.cluster.objects.appgroup import Group
from netsched.cluster.objects.appgroup_spec import MAX_SERVICES
from netsched.cluster.objects.measured import BYTES_PER_ROUND_TRIP
from netsched.groups.calls.graph import BYTES, CALLS, FLOWS, Edge, Graph, Peer, Rates, Scope
from netsched.groups.calls.rates import calls_per_second
from netsched.groups.learn.inventory import Inventory
from netsched.names import (
    API_VERSION,
    GROUP_LABEL,
    LEARNED_ANNOTATION,
    MAX_DEPENDENCIES,
    MAX_WORKLOADS,
    PROFILE,
    STEER_LABEL,
)
from netsched.words import some

# Where calls are not counted, a dependency with this many bytes a second is taken to be half bulk.
BULK_RATE = 4e6
# Where nothing tells what the calls are like.
USUAL_BULK = 2 / 9
LOSS_WEIGHT = 0.1
# So that the object fits in etcd.
MAX_ALL_DEPENDENCIES = 5000


class _Load(NamedTuple):
    round_trips: float
    # The share of them that is spent on bytes.
    bulk: float


def metric_weights(bulk: float = USUAL_BULK) -> dict[str, float]:
    """No call is indifferent to either latency or bandwidth, so neither weight reaches 0."""
    bandwidth = min(max(round((1 - LOSS_WEIGHT) * bulk, 1), 0.1), 0.8)
    return {"latency": round(1 - LOSS_WEIGHT - bandwidth, 1), "bandwidth": bandwidth, "lossrate": LOSS_WEIGHT}


def document(name: str, workloads: list[Json], **spec: Any) -> Json:
    return {
        "apiVersion": API_VERSION,
        "kind": "AppGroup",
        "metadata": {"name": name},
        "spec": {**spec, "workloads": workloads},
    }


def steering_hint(name: str, namespaces: Iterable[str] = ()) -> str:
    where = " ".join(sorted(set(namespaces))) or "NAME"
    return (
        f"to steer new pods, apply this and run: kubectl label namespace {where} {STEER_LABEL}=enabled "
        f"(or give their templates the label {GROUP_LABEL}: {name} and schedulerName: {PROFILE})"
    )


def group_name(graph: Graph, catalog: Inventory, scope: Scope) -> str:
    """The group that the pods already name, unless it is applied for others. Else their namespace."""
    own = (peer for peer in graph.peers if peer.namespace == scope.namespace)
    for name, _ in Counter(filter(None, (label_of(catalog, peer) for peer in own))).most_common(1):
        applied = catalog.groups.get(name)
        if is_name(name) and (not isinstance(applied, Group) or applied.applies_in(scope.namespace)):
            return name
    return scope.namespace


def label_of(catalog: Inventory, peer: Peer) -> str:
    return catalog.owners[peer].labels.get(GROUP_LABEL, "") if peer in catalog.owners else ""


def is_name(name: str) -> bool:
    """A group's name is also the value of a label."""
    return bool(re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?", name))


def names_of(graph: Graph, scope: Scope) -> dict[Peer, str]:
    """Each workload's name in the group. One of another namespace is qualified if it must be."""
    uses = Counter(peer.name for peer in graph.peers)
    return {
        peer: peer.name if uses[peer.name] == 1 or peer.namespace == scope.namespace else ".".join(peer[::-1])
        for peer in graph.peers
    }


def write_group(name: str, graph: Graph, catalog: Inventory, scope: Scope, zone_label: str) -> Json:
    """Workloads come by name, so that versions compare well, and their dependencies heaviest first."""
    calls = calls_per_second(graph.edges)
    counted = any(CALLS in rates or FLOWS in rates for rates in graph.edges.values())
    loads = {
        edge: _load(rates, calls[edge], counted) if rates else _Load(graph.weak.get(edge, 1.0), USUAL_BULK)
        for edge, rates in graph.edges.items()
    }
    ranked = sorted(loads, key=lambda edge: (-loads[edge].round_trips, edge))
    _fit_limits(graph, loads, scope)
    names = names_of(graph, scope)
    workloads: dict[Peer, dict[str, Any]] = {}
    for peer in graph.peers:
        workloads[peer] = {"name": names[peer], "selector": catalog.selector(peer) or f"app={peer.name}"}
        if peer.namespace != scope.namespace:
            workloads[peer]["namespace"] = peer.namespace
        if peer in graph.foreign:
            workloads[peer]["foreign"] = True
        elif (zones := len(catalog.zones(peer, zone_label))) > DEFAULT_MIN_ZONES:
            workloads[peer]["minZones"] = zones
    spec: Json = {"namespaces": [scope.namespace]} if scope.certain else {}
    spec["objective"] = "Latency"
    for edge in filter(graph.edges.__contains__, ranked):
        dependency: Json = {"name": names[edge[1]]}
        if edge in graph.weak:
            dependency |= {"weight": _rounded(graph.weak[edge]), "weak": True}
        elif edge in calls:
            dependency["weight"] = _rounded(loads[edge].round_trips / loads[ranked[0]].round_trips)
            dependency["callsPerSecond"] = _rounded(calls[edge])
        if edge not in graph.weak:
            dependency["metrics"] = metric_weights(loads[edge].bulk)
        if rate := round(_rounded(graph.edges[edge].get(BYTES, 0.0))):
            dependency["bytesPerSecond"] = rate
        if through := Counter(graph.services.get(edge)):
            shares = ((name, size / through.total()) for name, size in through.most_common(MAX_SERVICES))
            dependency["services"] = {name: _rounded(share) for name, share in shares}
        workloads[edge[0]].setdefault("dependencies", []).append(dependency)
    if guessed := [scope.label(peer) for peer in graph.peers if not catalog.selector(peer)]:
        graph.notes.append(f"its pods' labels are not known, so the selector is app=NAME: {some(guessed)}")
    if not scope.certain:
        graph.notes.append("the workloads name no namespace, so this applies in all; -n keeps it to one")
    applied = catalog.groups.get(name)
    if isinstance(applied, Group) and scope.certain and applied.namespaces != (scope.namespace,):
        where = some(applied.namespaces) or "every namespace"
        graph.notes.append(
            f"this would replace AppGroup {name}, which applies in {where}; --group renames it"
        )
    source = {LEARNED_ANNOTATION: "traffic" if any(graph.edges.values()) else "manifests"}
    metadata = {"name": name, "annotations": source}
    return document(name, list(workloads.values()), **spec) | {"metadata": metadata}


def _load(rates: Rates, calls: float, counted: bool) -> _Load:
    """`counted` says whether any dependency's calls or connections are; else bytes alone rank them."""
    transfers = rates.get(BYTES, 0.0) / BYTES_PER_ROUND_TRIP
    if CALLS not in rates and transfers:
        return _Load(calls * counted + transfers, rates[BYTES] / (rates[BYTES] + BULK_RATE))
    return _Load(calls + transfers, transfers / (calls + transfers) if transfers else USUAL_BULK)


def _fit_limits(graph: Graph, loads: Mapping[Edge, _Load], scope: Scope) -> None:
    """Drop the lightest dependencies, and then workloads, where a group could not hold them all."""
    everyone = {peer: at for at, peer in enumerate(graph.peers)}
    # Among equals, each workload keeps its calls to the next few, so that none is left with no call.
    ranked = sorted(
        loads, key=lambda e: (-loads[e].round_trips, (everyone[e[1]] - everyone[e[0]]) % len(everyone), e)
    )
    peers: set[Peer] = set()
    calls: Counter[Peer] = Counter()
    kept = 0
    for edge in ranked:
        room = calls[edge[0]] < MAX_DEPENDENCIES and kept < MAX_ALL_DEPENDENCIES
        if room and len(peers) + len(set(edge) - peers) <= MAX_WORKLOADS:
            calls[edge[0]] += 1
            kept += 1
            peers.update(edge)
        else:
            del graph.edges[edge]
    rest = [peer for peer in everyone if peer not in peers]
    graph.members = set(rest[: MAX_WORKLOADS - len(peers)])
    if dropped := len(ranked) - kept:
        graph.notes.append(
            f"left out the {dropped} lightest dependencies: a workload has at most {MAX_DEPENDENCIES}, "
            f"and a learned group {MAX_ALL_DEPENDENCIES:,}"
        )
    if lost := [scope.label(peer) for peer in rest if peer not in graph.members]:
        graph.notes.append(f"left out, as a group has at most {MAX_WORKLOADS} workloads: {some(lost, 50)}")


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
