"""Recording rules that turn symptoms into culprits, so that one fault gives one alert.

Blame goes from wide to narrow: cluster, zone, zone pair, node, link. A culprit's value is the gravity of its
worst symptom, and it explains everything within it that is no graver.

Blame needs peers to compare with. Of three nodes in one zone, a slow one passes for a fault of the zone. With
no zones, far nodes look degraded until the controller has inferred some.
"""

from netsched_alerts import names
from netsched_alerts.faults import LEAST_PEERS
from netsched_alerts.model import Gravity, Record
from netsched_alerts.promql import (
    CLUSTER,
    LINK,
    NODE,
    PAIR,
    ZONE,
    at_end,
    avoiding,
    copy_labels,
    either,
    per_node,
    scraped,
    seen_from_both_ends,
)
from netsched_alerts.settings import RuleSettings
from netsched_exporter import names as raw

_SYMPTOMS = {
    Gravity.DOWN: 'symptom="down"',
    Gravity.TCP: 'symptom="tcp"',
    Gravity.DEGRADED: 'symptom=~"latency|loss|paths"',
    Gravity.MTU: 'symptom="mtu"',
    Gravity.BANDWIDTH: 'symptom="bandwidth"',
}
_BY_CLUSTER = (CLUSTER, names.CLUSTER_CULPRIT)


def blame_rules(settings: RuleSettings) -> list[Record]:
    return [*_zones(settings), *_pairs(settings), *_nodes(), *_links(settings), *_verdicts()]


def _zones(settings: RuleSettings) -> list[Record]:
    pairs = seen_from_both_ends(names.PAIR_FAULT, "zone", f"{ZONE}, symptom")
    zones = f"count by ({CLUSTER}) ({names.ZONE_NODES})"
    # The zone that is in the most faulty pairs, if those are several and reach most other zones.
    hub = (
        f"({names.ZONE_FAULTY_PAIRS} >= 2)\n"
        f"  == on (cluster, symptom) group_left () max by (cluster, symptom) ({names.ZONE_FAULTY_PAIRS})\n"
        f"  > on ({CLUSTER}) group_left () ({zones} - 1) / 2"
    )
    most_zones = (
        f"(count by (cluster, symptom) ({names.ZONE_FAULT}) >= 2) > on ({CLUSTER}) group_left () {zones} / 2"
    )
    unanswered = f"group by ({LINK}) ({scraped(raw.LINK_UNANSWERED, settings)})"
    silent = f"(count by ({CLUSTER}) ({names.LINK_DOWN} or on ({LINK}) {unanswered}) >= 2)"
    down = per_node("count", names.LINK_DOWN, "target")
    answering = f"{names.NODE_OBSERVERS} - on ({NODE}) {down} or on ({NODE}) {names.NODE_OBSERVERS}"
    blocked = f"{silent} unless {silent} <= 4 * sum by ({CLUSTER}) ({answering})"
    several_nodes = f"and on ({ZONE}) {names.ZONE_NODES} > 1"
    return [
        Record(names.ZONE_FAULTY_PAIRS, f"count by ({ZONE}, symptom) {pairs}"),
        Record(names.ZONE_FAULT, f"group by ({ZONE}, symptom) ({hub})"),
        Record(names.CLUSTER_FAULT, f"group by (cluster, symptom) ({most_zones})"),
        Record(
            names.CLUSTER_CULPRIT,
            either(
                f"{Gravity.DOWN} * group by ({CLUSTER}) ({blocked})", _worst(names.CLUSTER_FAULT, CLUSTER)
            ),
        ),
        Record(names.ZONE_BLAMED, _worst(names.ZONE_FAULT, ZONE)),
        Record(names.ZONE_CULPRIT, f"{_unexplained(names.ZONE_BLAMED, ZONE, _BY_CLUSTER)} {several_nodes}"),
    ]


def _pairs(settings: RuleSettings) -> list[Record]:
    by_zone = _at_either_end(names.ZONE_BLAMED, "zone")
    return [
        Record(names.PAIR_BLAMED, f"{_worst(names.PAIR_FAULT, PAIR)} unless on ({PAIR}) {_thin_pairs()}"),
        Record(names.PAIR_UNEXPLAINED, _unexplained(names.PAIR_BLAMED, PAIR, _BY_CLUSTER, *by_zone)),
        Record(names.PAIR_CULPRIT, both_directions_as_one(names.PAIR_UNEXPLAINED, settings)),
    ]


def both_directions_as_one(pairs: str, settings: RuleSettings) -> str:
    return _folded(pairs, PAIR, "zone", _name_hash(settings, "zone"))


def _thin_pairs() -> str:
    """Pairs that hold only two nodes. What is wrong with one of these is wrong with one link."""
    own_zone = copy_labels(names.ZONE_NODES + " == 2", source_zone="zone", target_zone="zone")
    return f"({names.ZONE_LINKS} == 1 or ({names.ZONE_LINKS} and on ({PAIR}) {own_zone}))"


def _nodes() -> list[Record]:
    # A node is unreachable on its own account if, with the links that cross a partition left out, over two
    # thirds of its observers get no answer: own > 2/3 * (observers - crossing).
    crossing = f"2 * ({names.LINK_DOWN} and on ({PAIR}) {names.PAIR_BLAMED} == {Gravity.DOWN})"
    weight = per_node("sum", f"{crossing} or 3 * {names.LINK_DOWN}", "target")
    cut_off = f"{names.NODE_LOST} and on ({NODE}) ({weight} > on ({NODE}) 2 * {names.NODE_OBSERVERS})"
    alone = f"group by ({NODE}) ({names.NODE_OBSERVERS} and on ({ZONE}) {names.ZONE_NODES} == 1)"
    blamed = either(
        f"{Gravity.DOWN} * group by ({NODE}) ({cut_off})",
        f'{Gravity.TCP} * group by ({NODE}) ({names.NODE_FAILING_FLOWS}{{symptom="tcp"}})',
        _worst(names.NODE_FAULT, NODE),
        f"{alone} * on ({ZONE}) group_left () {names.ZONE_BLAMED}",
    )
    return [Record(names.NODE_BLAMED, blamed)]


def _links(settings: RuleSettings) -> list[Record]:
    thin_faults = f"({_worst(names.PAIR_FAULT, PAIR)} and on ({PAIR}) {_thin_pairs()})"
    thin = avoiding(f"{thin_faults} + on ({PAIR}) group_right () 0 * {names.LINK_PROBES}", names.NODE_LOST)
    wider = [
        _BY_CLUSTER,
        *_at_either_end(names.ZONE_BLAMED, "zone"),
        (PAIR, names.PAIR_BLAMED),
        *_at_either_end(names.NODE_BLAMED, "node"),
    ]
    # Nodes with most links faulty go first. Three of them would make a hub of every healthy node.
    most = _hubs(names.LINK_UNEXPLAINED, Gravity.DEGRADED, f" > on ({NODE}) {names.NODE_OBSERVERS} / 2")
    nodes = either(
        _unexplained(names.NODE_BLAMED, NODE, _BY_CLUSTER), names.NODE_MOST_LINKS, names.NODE_SOME_LINKS
    )
    # Held while the node is probed, or a link's alert would turn around whenever an end is not scraped.
    held = f"{names.NODE_NAME_HASH} and on (cluster, source_node) {at_end(names.NODE_OBSERVERS, 'source')}"
    return [
        Record(
            names.NODE_NAME_HASH, f"max by (cluster, source_node) ({_name_hash(settings, 'node')} or {held})"
        ),
        Record(names.LINK_BLAMED, either(_worst(names.LINK_FAULT, LINK), thin)),
        Record(names.LINK_UNEXPLAINED, _unexplained(names.LINK_BLAMED, LINK, *wider)),
        Record(names.NODE_MOST_LINKS, most),
        Record(names.LINK_LEFT_OVER, avoiding(names.LINK_UNEXPLAINED, names.NODE_MOST_LINKS)),
        Record(names.NODE_SOME_LINKS, _hubs(names.LINK_LEFT_OVER, Gravity.SOME_LINKS)),
        Record(names.LINK_ALONE, avoiding(names.LINK_LEFT_OVER, names.NODE_SOME_LINKS)),
        Record(
            names.LINK_CULPRIT,
            _folded(
                names.LINK_ALONE, LINK, "node", f"max by (cluster, source_node) ({names.NODE_NAME_HASH})"
            ),
        ),
        Record(names.NODE_CULPRIT, nodes),
    ]


def _hubs(links: str, at_most: Gravity, condition: str = "") -> str:
    """Nodes at which several of these links meet."""
    ends = seen_from_both_ends(links, "node", NODE)
    return (
        f"clamp_max(max by ({NODE}) {ends}, {at_most})\n"
        f"  and on ({NODE}) (count by ({NODE}) {ends} >= {LEAST_PEERS}{condition})"
    )


def _verdicts() -> list[Record]:
    nodes = either(f"{names.NODE_BLAMED} < {Gravity.DOWN}", names.NODE_MOST_LINKS)
    return [
        Record(names.NODE_DEGRADED, f"group by ({NODE}) ({nodes})"),
        Record(names.ZONE_DEGRADED, f"group by ({PAIR}) ({names.PAIR_FAULT})"),
        Record(names.LINK_DEGRADED, f"group by ({LINK}) ({names.LINK_BLAMED})"),
    ]


def _worst(faults: str, labels: str) -> str:
    graded = (
        f"{gravity} * group by ({labels}) ({faults}{{{match}}})" for gravity, match in _SYMPTOMS.items()
    )
    return f"({either(*graded)})"


def _unexplained(things: str, labels: str, *culprits: tuple[str, str]) -> str:
    """The things that no culprit explains. Each culprit comes with the labels that tie it to a thing."""
    explained = (
        f"\n  unless on ({labels}) ({things} <= on ({shared}) group_left () {culprit})"
        for shared, culprit in culprits
    )
    return f"({things}{''.join(explained)})"


def _at_either_end(culprits: str, label: str) -> list[tuple[str, str]]:
    return [(f"cluster, {end}_{label}", at_end(culprits, end, label)) for end in ("source", "target")]


def _name_hash(settings: RuleSettings, label: str) -> str:
    hashes = scraped(raw.PROBE_NAME_HASH, settings, f'of="{label}"')
    return f"max by (cluster, source_{label}) ({hashes})"


def _folded(things: str, labels: str, label: str, hashes: str) -> str:
    """Fold a → b and b → a into one series. PromQL cannot order names, so exporters give each a number."""
    of_targets = copy_labels(hashes, **{f"target_{label}": f"source_{label}"})
    backward = (
        f"(0 * {things} + on (cluster, source_{label}) group_left () {hashes}\n"
        f"  > on (cluster, target_{label}) group_left () {of_targets})"
    )
    turned = f"{things} and on ({labels}) {backward}"
    for kind in dict.fromkeys((label, "zone")):
        source, target = f"source_{kind}", f"target_{kind}"
        turned = copy_labels(turned, **{f"was_{kind}": source, source: target, target: f"was_{kind}"})
    # The turned series carry labels of their own here, so both survive the union and the graver wins.
    return f"max by ({labels}) ({either(f'{things} unless on ({labels}) {backward}', turned)})"
