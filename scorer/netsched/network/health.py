"""Is this node sick? The one answer, for plans, moves, `links` and the report.

A node is sick if it is unreachable, if the alert rules call it degraded, or if its figures are past those
rules' default limits. The last is all there is to go by in a file, and where a node has too few peers for the
rules. `sickness` adds how long the rules' verdict has stood, which healing waits for.
"""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Annotated, NamedTuple

import numpy as np

from netsched.arrays import Bools, Floats
from netsched.names import BANDWIDTH, LATENCY, LOSS
from netsched.network.coverage import by_site
from netsched.network.estimate import quantiles
from netsched.network.snapshot import Snapshot
from netsched.network.view import ASSUMED_PROBES, BLOCKED_SHARE
from netsched_alerts import RuleSettings

_LIMITS = RuleSettings()
# Where sick nodes have spoilt a small zone's usual figures, this best share of its nodes shows the true ones.
_BEST_SHARE = 0.25


class Health(NamedTuple):
    """In the order of the snapshot's nodes."""

    sick: Annotated[Bools, "node"]
    # For ranking: how far a node is behind its zone, over how far it may be. Infinite if unreachable.
    badness: Annotated[Floats, "node"]


def health(snapshot: Snapshot, labels: Mapping[str, str] = MappingProxyType({})) -> Health:
    """`labels` are the nodes' zone labels, for a snapshot that lacks them."""
    sited = by_its_links(by_site(snapshot, labels))
    # With no zone to hold it against, a node may just be remote.
    zoned = np.array([bool(name) for name in sited.zone_names], dtype=bool)[sited.zone]
    badness = np.where(zoned, np.nan_to_num(_scores(sited)).max(axis=0), 0.0)
    badness[snapshot.unreachable] = np.inf
    blamed = np.array([name in snapshot.degraded for name in snapshot.nodes], dtype=bool)
    return Health((badness > 1) | blamed, badness + blamed)


def avoidable(snapshot: Snapshot, labels: Mapping[str, str]) -> frozenset[str]:
    """The sick nodes, unless there are so many that the others would be crowded, or the probes are wrong."""
    sick = frozenset(snapshot.nodes[at] for at in np.flatnonzero(health(snapshot, labels).sick).tolist())
    return sick if len(sick) <= BLOCKED_SHARE * len(snapshot.nodes) else frozenset()


def _scores(snapshot: Snapshot) -> Annotated[Floats, "metric node"]:
    """Above 1 is a fault, as in the rules."""
    zone, size = snapshot.zone, len(snapshot.nodes)

    def behind(costs: Floats) -> Floats:
        known = np.where(snapshot.unreachable, np.nan, costs)
        best = quantiles(zone, known, len(snapshot.zone_names), _BEST_SHARE)
        return np.asarray(costs - np.fmin(best, 0)[zone])

    usual = snapshot.baselines[:, zone]
    rtt = np.fmin.reduce(usual[LATENCY], axis=1, initial=np.nan)
    slow = behind(snapshot.offsets[LATENCY]) / (
        1e3 * _LIMITS.latency_floor_seconds + _LIMITS.latency_ratio * rtt
    )

    probes = max(snapshot.probes_per_link or ASSUMED_PROBES, 1.0)
    pooled = probes * np.maximum(np.bincount(snapshot.links.source, minlength=size), 1)
    chance = _LIMITS.loss_sigmas * np.sqrt((usual[LOSS].mean(axis=1) / 100 + _LIMITS.loss_floor) / pooled)
    lossy = (behind(snapshot.offsets[LOSS]) / 100 - 1 / probes) / (_LIMITS.loss_floor + chance)

    factor = np.maximum(snapshot.offsets[BANDWIDTH], 1e-9)
    narrow = behind(-np.log(factor)) / -np.log(_LIMITS.bandwidth_ratio)
    # A very fast link's bandwidth follows its nodes' load.
    ample = factor * snapshot.baselines[BANDWIDTH, zone, zone] >= _LIMITS.bandwidth_floor_mbps
    return np.array([slow, np.where(ample, 0.0, narrow), lossy])


def by_its_links(snapshot: Snapshot) -> Snapshot:
    """With the usual RTT and loss of each zone pair, and each node's excess, worked out from the links.

    The snapshot's own serve to estimate links, and will not do to blame a node. They may be from an earlier
    evaluation than the links, as under vmalert, and then every node that probes a slowed zone seems slow.
    And if a node's exporter restarted, only the links towards it show the loss.
    """
    if snapshot.is_summary:
        return snapshot
    baselines, offsets = snapshot.baselines.copy(), snapshot.offsets.copy()
    links, zones = snapshot.links, len(snapshot.zone_names)
    source, target = snapshot.zone[links.source], snapshot.zone[links.target]
    for metric in (LATENCY, LOSS):
        medians = quantiles(source * zones + target, links.values[metric], zones * zones).reshape(
            zones, zones
        )
        baselines[metric] = np.where(np.isnan(medians), baselines[metric], medians)
        excess = links.values[metric] - baselines[metric, source, target]
        sent, received = (quantiles(end, excess, len(snapshot.nodes)) for end in links[:2])
        offsets[metric] = np.fmax(sent, received)
    return replace(snapshot, baselines=baselines, offsets=offsets)
