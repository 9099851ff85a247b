"""Recording rules for RTT and loss: each link's, each zone pair's baseline, each node's excess, the bounds.

The work is a fixed number of passes over the links, so it grows in step with the mesh. Merely selecting
every link is most of a pass's cost.
"""

from netsched_alerts import names
from netsched_alerts.model import Gravity, Record
from netsched_alerts.promql import (
    CLUSTER,
    LINK,
    NODE,
    PAIR,
    ZONE,
    at_end,
    avoiding,
    either,
    over,
    per_node,
    scraped,
)
from netsched_alerts.settings import RuleSettings
from netsched_exporter import names as raw

# Nodes that must not move a baseline. Faults are recorded further down, so these are the last
# evaluation's. A median alone would not do: one node is on half the links of a zone of four.
_SICK = f"{names.NODE_LOST} or {names.NODE_FAULT} or {names.NODE_MOST_LINKS} == {Gravity.DEGRADED}"


def figure_rules(settings: RuleSettings) -> list[Record]:
    return [*_links(settings), *_reachability(settings), *_baselines(settings), *_excesses(settings)]


def _links(settings: RuleSettings) -> list[Record]:
    rtt = scraped(raw.LINK_RTT, settings)
    probes = scraped(raw.LINK_PROBES, settings)
    lost = scraped(raw.LINK_PROBES_LOST, settings)
    refused = scraped(raw.LINK_REFUSED, settings)
    window = settings.loss_window
    loss = f"max by ({LINK}) (increase({lost}[{window}])) / on ({LINK}) {names.LINK_PROBES}"
    probed = either(
        f"max by ({LINK}) (increase({probes}[{window}]) > 0 and on ({LINK}) {probes})",
        f"0 * group by ({LINK}) ({_never_answered(settings)})",
    )
    # A range still holds a departed peer's samples; "and" with the live series drops them at once.
    return [
        Record(names.LINK_RTT, f"max by ({LINK}) (avg_over_time({rtt}[{settings.rtt_window}]) and {rtt})"),
        Record(names.NODE_RETIRED, _retired(settings)),
        Record(names.LINK_PROBES, avoiding(f"({probed})", names.NODE_RETIRED)),
        # A flag from the exporter would be cheaper, but one that missed its stale marker would page.
        Record(
            names.LINK_DOWN,
            f"group by ({LINK}) ({names.LINK_PROBES} unless on ({LINK}) ({names.LINK_RTT} or {refused}))",
        ),
        Record(
            names.LINK_LOSS,
            either(f"max by ({LINK}) ({names.LINK_DOWN})", f"clamp_max({loss}, 1)"),
        ),
    ]


def _retired(settings: RuleSettings) -> str:
    """Nodes that were about to be stopped and have fallen silent. Their links are gone, and not down."""
    # Its peers go on probing a node for a while after it has left the API.
    retiring = f"last_over_time({scraped(names.NODE_RETIRING, settings)}[{settings.rtt_window}])"
    answering = per_node("group", names.LINK_RTT, "target")
    return f"group by (cluster, node) ({retiring}) unless on (cluster, node) {answering}"


def _never_answered(settings: RuleSettings) -> str:
    """Links that are down with no lost probe to show for it, as in a partition older than the exporters."""
    unanswered = scraped(raw.LINK_UNANSWERED, settings)
    # A node that nobody has heard from yet is given time to join. The observers are the last evaluation's.
    settled = " ".join(
        f"and on (cluster, {end}_node) {at_end(names.NODE_OBSERVERS, end)}" for end in ("source", "target")
    )
    waited = f"{unanswered} and {unanswered} offset {settings.rtt_window}"
    # With an old peer list the peer may simply have moved.
    outdated = f"time() - {scraped(raw.PROBE_PEER_LIST_TIMESTAMP, settings)} > {settings.stale_seconds}"
    return (
        f"({either(f'{unanswered} {settled}', waited)})\n"
        f"  unless on ({LINK}) {scraped(raw.LINK_REFUSED, settings)}\n"
        f"  unless on (cluster, source_node) ({outdated})"
    )


def _reachability(settings: RuleSettings) -> list[Record]:
    silent = per_node("count", names.LINK_DOWN, "target")
    # A zone that is unreachable as a whole is one fault of the zone; its nodes are not lost one by one.
    dark_zones = f"count by ({ZONE}) ({names.NODE_UNREACHABLE}) >= on ({ZONE}) 0.9 * ({names.ZONE_NODES} > 1)"
    return [
        Record(names.NODE_LAST_PROBE, per_node("max", scraped(raw.PROBE_LAST_ROUND, settings))),
        Record(names.NODE_OBSERVERS, per_node("count", names.LINK_PROBES, "target")),
        Record(names.ZONE_NODES, f"count by ({ZONE}) ({names.NODE_OBSERVERS})"),
        Record(
            names.NODE_UNREACHABLE,
            f"group by ({NODE}) ({silent} / on ({NODE}) {names.NODE_OBSERVERS} > 2 / 3)",
        ),
        Record(names.NODE_LOST, f"{names.NODE_UNREACHABLE} unless on ({ZONE}) ({dark_zones})"),
        Record(names.ZONE_LINKS, f"count by ({PAIR}) {avoiding(names.LINK_PROBES, names.NODE_LOST)}"),
    ]


def normal_of(settings: RuleSettings, name: str) -> str:
    return f'max by ({PAIR}) ({name}{{generation="{settings.generation}"}})'


def baseline(settings: RuleSettings, links: str, set_aside: str, normal: str) -> str:
    """Each zone pair's median link. Its normal stands in where the links cannot outvote a sick one."""
    stand_in = normal_of(settings, normal)
    return either(
        f"{stand_in} and on ({PAIR}) ({names.ZONE_LINKS} == 2 and on ({PAIR}) {names.LINK_SUSPECT})",
        over("median", PAIR, avoiding(links, set_aside)),
        f"{stand_in} and on ({PAIR}) {names.ZONE_LINKS} unless on ({PAIR}) {names.ZONE_LOSS} == 1",
    )


def above_baseline(settings: RuleSettings, links: str, figure: str, normal: str) -> str:
    """How far these of a figure's links are above their zone pair's baseline.

    It is worked out afresh. Under vmalert the recorded one is an evaluation older than the links, so a zone
    that slows would have nodes blamed, and their being set aside would then hold the baseline down for good.
    """
    return f"({links} - on ({PAIR}) group_left () ({baseline(settings, figure, _SICK, normal)}))"


def _baselines(settings: RuleSettings) -> list[Record]:
    return [
        Record(names.ZONE_LOSS, baseline(settings, names.LINK_LOSS, _SICK, names.ZONE_LOSS_NORMAL)),
        Record(names.ZONE_RTT, baseline(settings, names.LINK_RTT, _SICK, names.ZONE_RTT_NORMAL)),
        Record(names.NODE_PROBES, per_node("avg", f"{names.LINK_PROBES} > 0")),
        Record(names.CLUSTER_LINK_PROBES, over("median", CLUSTER, names.NODE_PROBES)),
    ]


def _excesses(settings: RuleSettings) -> list[Record]:
    def excess(links: str, normal: str) -> str:
        # RTT and loss are round trips, so a node's own probes tell all there is to know.
        return per_node(
            "median", above_baseline(settings, avoiding(links, _SICK, ("target",)), links, normal)
        )

    return [
        Record(names.NODE_RTT_EXCESS, excess(names.LINK_RTT, names.ZONE_RTT_NORMAL)),
        Record(names.NODE_LOSS_EXCESS, excess(names.LINK_LOSS, names.ZONE_LOSS_NORMAL)),
    ]


def bound_rules() -> list[Record]:
    bounds = [
        (names.CLUSTER_RTT_MIN, "min", names.LINK_RTT),
        (names.CLUSTER_RTT_MAX, "max", names.LINK_RTT),
        (names.CLUSTER_LOSS_MIN, "min", names.LINK_LOSS),
        (names.CLUSTER_LOSS_MAX, "max", names.LINK_LOSS),
        (names.CLUSTER_BANDWIDTH_MIN, "min", names.LINK_BANDWIDTH),
        (names.CLUSTER_BANDWIDTH_MAX, "max", names.LINK_BANDWIDTH),
    ]
    return [Record(name, over(aggregate, CLUSTER, links)) for name, aggregate, links in bounds]
