"""Recording rules that find symptoms on links, nodes and zone pairs. Blame comes after, in `blame`.

A score is the excess over what is usual, divided by the excess allowed. Above 0.5 a thing is a suspect; above
1 it is at fault, and stays so until it is no suspect, so that a figure near its limit does not flap.
Healthy things have no series here, which keeps all later rules cheap.

Links and nodes are held against their zone pair's baseline. A zone pair has no peers, so it is held against
its own normal, which learns only while the pair is healthy.
"""

from netsched_alerts import flows, names
from netsched_alerts.figures import above_baseline, normal_of
from netsched_alerts.model import Record
from netsched_alerts.promql import (
    CLUSTER,
    LINK,
    NODE,
    PAIR,
    ZONE,
    avoiding,
    copy_labels,
    either,
    over,
    with_label,
)
from netsched_alerts.settings import RuleSettings

# With fewer probes a single lost one could pass for a lossy link.
_LEAST_PROBES = 30
# With fewer peers a node's fault cannot be told from one link's.
LEAST_PEERS = 3


def fault_rules(settings: RuleSettings) -> list[Record]:
    # Over the first few probes most links have lost none, and that zero must not be learned.
    settled_loss = f"{names.ZONE_LOSS} and on ({PAIR}) {names.ZONE_LINKS} offset {settings.loss_window}"
    return [
        *_judge(names.LINK_SUSPECT, names.LINK_FAULT, LINK, _link_scores(settings)),
        *_judge(names.NODE_SUSPECT, names.NODE_FAULT, NODE, _node_scores(settings)),
        *_judge(names.PAIR_SUSPECT, names.PAIR_FAULT, PAIR, _pair_scores(settings)),
        *_normal(settings, names.ZONE_RTT, names.ZONE_RTT_HEALTHY, names.ZONE_RTT_NORMAL),
        *_normal(settings, settled_loss, names.ZONE_LOSS_HEALTHY, names.ZONE_LOSS_NORMAL),
        *_normal(settings, names.ZONE_BANDWIDTH, names.ZONE_BANDWIDTH_HEALTHY, names.ZONE_BANDWIDTH_NORMAL),
    ]


def _judge(suspect: str, fault: str, labels: str, scores: dict[str, str]) -> list[Record]:
    suspects = (
        with_label(f"max by ({labels}) (({score}) > 0.5)", "symptom", symptom)
        for symptom, score in scores.items()
    )
    return [
        Record(suspect, either(*suspects)),
        Record(fault, f"{suspect} > 1 or ({suspect} and on ({labels}, symptom) {fault})"),
    ]


def _latency_allowed(settings: RuleSettings, usual: str) -> str:
    return f"({settings.latency_floor_seconds} + {settings.latency_ratio} * {usual})"


def _loss_allowed(settings: RuleSettings, floor: str, usual: str, per_probes: str) -> str:
    """Loss exceeds this when its lower confidence bound (Wilson's) is above the usual loss plus the floor."""
    return f"({floor} + {settings.loss_sigmas} * sqrt(({usual} + {floor}) / {per_probes}))"


def _less_one_probe(median_loss: str) -> str:
    """A median of links' loss moves in steps of one probe, however many links there are."""
    return f"({median_loss} - on ({CLUSTER}) group_left () 1 / {names.CLUSTER_LINK_PROBES})"


def _link_scores(settings: RuleSettings) -> dict[str, str]:
    # One link is allowed twice a node's excess, so that a node just under its limit trips none of its links.
    to_pair = f"on ({PAIR}) group_left ()"
    floor = f"2 * {settings.loss_floor}"
    # Dropping what is under the floors first changes no result, and spares the joins most links.
    slow = f"({names.LINK_RTT} > {settings.latency_floor_seconds})"
    lossy = f"({names.LINK_LOSS} > {settings.loss_floor})"
    probes = f"on ({PAIR}) group_right () ({names.LINK_PROBES} >= {_LEAST_PROBES})"
    return {
        "down": f"2 * {names.LINK_DOWN}",
        **{each: f'2 * ceil({names.LINK_FAILING_FLOWS}{{symptom="{each}"}})' for each in flows.SYMPTOMS},
        "latency": f"{above_baseline(settings, slow, names.LINK_RTT, names.ZONE_RTT_NORMAL)}\n"
        f"  / {to_pair} (2 * {_latency_allowed(settings, names.ZONE_RTT)})",
        "loss": f"{above_baseline(settings, lossy, names.LINK_LOSS, names.ZONE_LOSS_NORMAL)}\n"
        f"  / on ({LINK}) {_loss_allowed(settings, floor, names.ZONE_LOSS, probes)}",
        "bandwidth": names.LINK_BANDWIDTH_SUSPECT,
    }


def _node_scores(settings: RuleSettings) -> dict[str, str]:
    def of_zone(aggregate: str, pairs: str) -> str:
        return over(aggregate, ZONE, copy_labels(pairs, zone="source_zone"))

    def judged(excess: str) -> str:
        return f"({excess} and on ({NODE}) {names.NODE_OBSERVERS} >= {LEAST_PEERS})"

    # The margin for chance comes from all of the node's probes, so that loss too small to show on any one
    # link is still seen.
    pooled = f"(({names.NODE_PROBES} >= {_LEAST_PROBES}) * on ({NODE}) {names.NODE_OBSERVERS})"
    # Where a zone pair has a broken path, each node's loss depends on its luck with source ports.
    by_luck = copy_labels(f'{names.PAIR_FAULT}{{symptom="paths"}}', zone="source_zone")
    usual_loss = of_zone("avg", f"{names.ZONE_LOSS} < 1")
    loss = _loss_allowed(
        settings, str(settings.loss_floor), usual_loss, f"on ({ZONE}) group_right () {pooled}"
    )
    latency = _latency_allowed(settings, of_zone("min", names.ZONE_RTT))
    return {
        "latency": f"{judged(names.NODE_RTT_EXCESS)}\n  / on ({ZONE}) group_left () {latency}",
        "loss": f"{_less_one_probe(judged(names.NODE_LOSS_EXCESS))}\n  / on ({NODE}) {loss}\n"
        f"  unless on ({ZONE}) {by_luck}",
    }


def _pair_scores(settings: RuleSettings) -> dict[str, str]:
    # Not from the links' faults: under vmalert each step takes time, and nodes would be blamed first.
    def nearly_all(links: str) -> str:
        counted = f"count by ({PAIR}) {avoiding(links, names.NODE_LOST)}"
        return f"2 * ({counted} / on ({PAIR}) {names.ZONE_LINKS} >= 0.9)"

    on_pair = f"on ({PAIR})"
    rtt, loss = normal_of(settings, names.ZONE_RTT_NORMAL), normal_of(settings, names.ZONE_LOSS_NORMAL)
    probes = f"{on_pair} ({names.ZONE_LINKS} * on ({CLUSTER}) group_left () {names.CLUSTER_LINK_PROBES})"
    return {
        "down": nearly_all(names.LINK_DOWN),
        **{
            each: nearly_all(f'{names.LINK_FAILING_FLOWS}{{symptom="{each}"}} > 0') for each in flows.SYMPTOMS
        },
        "latency": f"({names.ZONE_RTT} - {on_pair} {rtt})\n  / {on_pair} {_latency_allowed(settings, rtt)}",
        "loss": f"({_less_one_probe(f'({names.ZONE_LOSS} < 1)')} - {on_pair} {loss})\n"
        f"  / {on_pair} {_loss_allowed(settings, str(settings.loss_floor), loss, probes)}",
        "bandwidth": names.PAIR_BANDWIDTH_SUSPECT,
    }


def _normal(settings: RuleSettings, baseline: str, healthy: str, normal: str) -> list[Record]:
    """A pair's normal, held as it was for as long as a fault lasts, however long that is."""
    generation = f'{{generation="{settings.generation}"}}'
    not_at_fault = f"unless on ({PAIR}) {names.PAIR_FAULT}"
    learned = (
        f"quantile_over_time(0.5, {healthy}{generation}[{settings.history}])\n"
        f"  and {healthy}{generation} offset {settings.warm_up} {not_at_fault}"
    )
    held = f"last_over_time({normal}{generation}[{settings.history}])"
    return [
        Record(healthy, with_label(f"{baseline} {not_at_fault}", "generation", settings.generation)),
        Record(
            normal,
            f"max by ({PAIR}, generation) ({either(learned, held)}) and on ({PAIR}) {names.ZONE_LINKS}",
        ),
    ]
