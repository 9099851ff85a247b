"""Alerts on applications and on netsched itself."""

from netsched_alerts import names
from netsched_alerts.blame import both_directions_as_one
from netsched_alerts.model import Alert, Gravity
from netsched_alerts.network_alerts import network_alerts
from netsched_alerts.promql import (
    CLUSTER,
    LINK,
    PAIR,
    ZONE,
    at_end,
    avoiding,
    copy_labels,
    either,
    per_node,
    raised,
    scraped,
    seen_from_both_ends,
)
from netsched_alerts.settings import MUCH_STRAY, RuleSettings
from netsched_exporter import names as raw

_AGE = "{{ $value | humanizeDuration }}"
# Every replica of a server may be behind such a fault, which has an alert of its own.
_ZONES_CUT = " or ".join(
    f"{culprit} >= {Gravity.TCP} or {culprit} == {Gravity.MTU}"
    for culprit in (names.CLUSTER_CULPRIT, names.ZONE_CULPRIT, names.PAIR_CULPRIT)
)


def health_alerts(settings: RuleSettings) -> list[Alert]:
    return [
        *_groups(settings),
        _over_its_share(settings),
        *_probes(settings),
        _never_answered(settings),
        *_data(settings),
        _webhook_down(settings),
        *_scheduling(settings),
    ]


def _network_alert(settings: RuleSettings) -> str:
    return raised(*(alert.name for alert in network_alerts(settings)))


def _groups(settings: RuleSettings) -> list[Alert]:
    dependency = "cluster, appgroup, workload_namespace, source_workload, target_workload"
    crossing = scraped(names.APPGROUP_DEGRADED_CALLS, settings)
    asked_for = scraped(names.APPGROUP_DEGRADED_CALLS, settings, f'appgroup=~"{settings.app_groups}"')
    cause = _network_alert(settings)
    # Pods that are replaced during an outage can only go to the zones that are left.
    outage = raised("NetschedNodeUnreachable", "NetschedZoneIsolated")
    return [
        Alert(
            "NetschedAppGroupOnDegradedLink",
            f"max by ({dependency}) ({asked_for} or ({crossing} unless on ({CLUSTER}) {cause})) > 0",
            settings.degraded_for,
            "warning",
            "AppGroup {{ $labels.appgroup }} talks across a degraded link.",
            "{{ $value | humanizePercentage }} of the calls from {{ $labels.source_workload }} to "
            "{{ $labels.target_workload }} in namespace {{ $labels.workload_namespace }} cross a degraded "
            "link.",
        ),
        Alert(
            "NetschedAppGroupShortOfZones",
            "max by (cluster, appgroup, workload_namespace, workload) "
            f"({scraped(names.APPGROUP_SHORT_OF_ZONES, settings)})\n  unless on ({CLUSTER}) {outage}",
            settings.degraded_for,
            "warning",
            "A workload of AppGroup {{ $labels.appgroup }} is in too few zones.",
            "The replicas of {{ $labels.workload }} in namespace {{ $labels.workload_namespace }} are in "
            "fewer zones than its minZones asks, or too many are in one. The fullest zone holds "
            "{{ $value | humanizePercentage }} of them.",
        ),
        Alert(
            "NetschedAppGroupInvalid",
            f"max by (cluster, appgroup) ({scraped(names.APPGROUP_VALID, settings)}) == 0",
            settings.health_for,
            "warning",
            "AppGroup {{ $labels.appgroup }} is invalid.",
            "The pods of AppGroup {{ $labels.appgroup }} are scheduled with no regard to the network. "
            "Its status says why it is invalid.",
        ),
    ]


def _over_its_share(settings: RuleSettings) -> Alert:
    service = "cluster, workload_namespace, destination_service"

    def worst(metric: str, matchers: str = "") -> str:
        return f"max by ({service}) ({scraped(metric, settings, matchers)})"

    # Any rollout, scale-up or past fault leaves kept connections on the replicas that were there for them.
    old, new = (worst(names.ROUTE_STRAY, f'of="{of}"') for of in ("bytes", "connections"))
    left_behind = f"{old} > {MUCH_STRAY} unless {new} > {MUCH_STRAY}"
    return Alert(
        "NetschedReplicaOverItsShare",
        # Routes may fill a replica to the limit, and connections fall on replicas by chance.
        f"{worst(names.ROUTE_LOAD)}\n  > 1.2 * {worst(names.ROUTE_LOAD_LIMIT)}\n"
        f"  unless ({left_behind})\n  unless on ({CLUSTER}) {_network_alert(settings)}",
        settings.health_for,
        "warning",
        "A replica of a routed Service gets far more than its share.",
        "A replica of Service {{ $labels.destination_service }} in namespace "
        '{{ $labels.workload_namespace }} gets {{ $value | printf "%.1f" }} times the mean.',
    )


def _probes(settings: RuleSettings) -> list[Alert]:
    retiring = scraped(names.NODE_RETIRING, settings)
    # Scrapes cross the same network, and Prometheus may be at either end of a fault that stops them.
    # Whole zones are left out, since on a sparse mesh few of their nodes have a link across it.
    stopping = '{symptom=~"down|tcp|mtu"}'
    zones = seen_from_both_ends(names.PAIR_FAULT + stopping, "zone", ZONE)
    nodes = per_node("group", avoiding(names.LINK_FAULT + stopping, names.NODE_LOST, ("source",)), "target")
    ready = (
        f"(max by (cluster, node) ({scraped(names.NODE_READY, settings)}"
        f" unless on (cluster, node) ({retiring} or {nodes}) unless on ({ZONE}) {zones}) == 1)"
    )
    # Raw metrics, not recorded ones: these alerts must be right when the recording rules are not.
    scraped_nodes = copy_labels(scraped(raw.PROBE_LAST_ROUND, settings), node="source_node")
    missing = f"({ready} unless on (cluster, node) ({scraped_nodes} or {names.NODE_UNREACHABLE}))"
    most_missing = f"(count by ({CLUSTER}) {missing} >= 2) > on ({CLUSTER}) count by ({CLUSTER}) {ready} / 2"
    anything = " or ".join(scraped(metric, settings) for metric in (raw.PROBE_LAST_ROUND, names.NODE_READY))
    nothing_scraped = f"0 * absent({anything})"
    ignored_by = per_node(
        "count",
        f"group by (cluster, source_node, target_node, target_zone) "
        f"({scraped(raw.LINK_UNANSWERED, settings)})",
        "target",
    )
    return [
        Alert(
            "NetschedExporterDown",
            f"{missing}\n  unless on ({CLUSTER}) ({most_missing})",
            settings.health_for,
            "warning",
            "The exporter on node {{ $labels.node }} is down.",
            "Node {{ $labels.node }} is Ready, but its exporter is not running or not scraped. "
            "This is not a network fault.",
        ),
        Alert(
            "NetschedExportersNotScraped",
            either(most_missing, nothing_scraped),
            settings.health_for,
            "warning",
            "Most exporters are down or not scraped.",
            "{{ if $value }}{{ $value }} Ready nodes have no exporter metrics"
            "{{ else }}No exporter or controller is scraped{{ end }}, so the network is not being watched.",
        ),
        Alert(
            "NetschedNodeUnmeasured",
            f"{ignored_by}\n  and on (cluster, node) {scraped_nodes}\n"
            f"  unless on (cluster, node) ({names.NODE_OBSERVERS} or {retiring})\n"
            f"  unless on ({CLUSTER}) {names.CLUSTER_CULPRIT} == {Gravity.DOWN}",
            settings.health_for,
            "warning",
            "Node {{ $labels.node }} has never answered a probe.",
            "The exporter on {{ $labels.node }} runs, but no probe has ever reached it. "
            "Nodes that try: {{ $value }}.",
        ),
    ]


def _never_answered(settings: RuleSettings) -> Alert:
    """What the network alerts leave out: probes that are refused, or sent by an outdated peer list."""
    unanswered = scraped(raw.LINK_UNANSWERED, settings)
    # The offset spares a joining node; a target that answers nobody is NetschedNodeUnmeasured.
    answering = at_end(
        f"({names.NODE_OBSERVERS} unless on (cluster, node) {names.NODE_UNREACHABLE})", "target"
    )
    links = (
        f"group by ({LINK}) ({unanswered} and {unanswered} offset {settings.rtt_window})\n"
        f"  and on (cluster, target_node) {answering}\n"
        f"  unless on ({LINK}) {names.LINK_DOWN}"
    )
    pairs = (
        f"(count by ({PAIR}) ({links})\n"
        f"  unless on ({PAIR}) {names.PAIR_BLAMED} == {Gravity.DOWN}\n"
        f"  unless on ({CLUSTER}) {names.CLUSTER_CULPRIT} == {Gravity.DOWN})"
    )
    return Alert(
        "NetschedLinksUnanswered",
        both_directions_as_one(pairs, settings),
        settings.health_for,
        "warning",
        "Links between zones {{ $labels.source_zone }} and {{ $labels.target_zone }} have never answered.",
        "{{ $value }} links between zones {{ $labels.source_zone }} and {{ $labels.target_zone }} have had "
        "no answer since their exporters started, though their targets answer other nodes.",
    )


def _data(settings: RuleSettings) -> list[Alert]:
    stale = f"> {settings.stale_seconds}"
    last_round = f"max by (cluster, source_node, source_zone) ({scraped(raw.PROBE_LAST_ROUND, settings)})"
    probing = f"group by (cluster, source_node) ({scraped(raw.PROBE_PEERS, settings)} > 0)"
    no_snapshot = scraped(names.SCORER_NEUTRAL, settings, 'reason="no_snapshot"')
    not_synced = scraped(names.SCORER_NEUTRAL, settings, 'reason="not_synced"')
    # Figures pass from exporters through rules to the controller and the scorers. The first break is named.
    # Where not even the controller is scraped, this Prometheus may not be the one that the servers read.
    causes = raised("NetschedExportersNotScraped", "NetschedProbesBlocked", "NetschedRulesAbsent")
    no_figures = f"({causes} and on ({CLUSTER}) {scraped(names.NODE_READY, settings)})"
    of_controller = scraped(names.SNAPSHOT_AGE, settings, 'component="controller"')
    old_at_controller = f"({of_controller} {stale})"
    snapshot_age = scraped(names.SNAPSHOT_AGE, settings)
    ages = f"{of_controller} or ({snapshot_age} unless on ({CLUSTER}) {old_at_controller})"
    old_snapshots = f"max by (cluster, component) ({ages}) {stale}\n  unless on ({CLUSTER}) {no_figures}"
    mirror_age = f"time() - max by ({CLUSTER}) ({scraped(names.MIRROR_TIMESTAMP, settings)})"
    unread = f"({no_figures} or {raised('NetschedMirrorStale')} or {old_at_controller})"
    return [
        Alert(
            "NetschedRulesAbsent",
            f"count by ({CLUSTER}) ({probing})\n"
            f"  unless on ({CLUSTER}) ({names.CLUSTER_LINK_PROBES} or {names.CLUSTER_CULPRIT})",
            settings.health_for,
            "warning",
            "The recording rules give no figures.",
            "{{ $value }} nodes probe, but nothing is recorded from them. Network alerts cannot fire and "
            "the scorer gets no new data.",
        ),
        Alert(
            "NetschedDataStale",
            either(per_node("max", f"time() - {last_round} {stale}"), old_snapshots),
            settings.health_for,
            "warning",
            "Network data is stale.",
            "{{ if $labels.node }}The last probe round of node {{ $labels.node }}"
            f"{{{{ else }}}}The {{{{ $labels.component }}}}'s snapshot{{{{ end }}}} is {_AGE} old.",
        ),
        Alert(
            "NetschedScorerNotSteering",
            f"max by (cluster, reason) ({not_synced} or ({no_snapshot} unless on ({CLUSTER}) {unread})) == 1",
            settings.health_for,
            "warning",
            "A scorer or webhook has nothing to steer pods by.",
            'It has {{ if eq $labels.reason "no_snapshot" }}never loaded a snapshot'
            "{{ else }}not read the cluster's pods, nodes and AppGroups{{ end }}, so it steers no pod.",
        ),
        Alert(
            "NetschedMirrorStale",
            f"{mirror_age} {stale}\n  unless on ({CLUSTER}) ({no_figures} or {old_at_controller})",
            settings.health_for,
            "warning",
            "The NetworkTopology object is stale.",
            "The controller {{ if gt $value 1e9 }}has not written cluster-network since it started"
            f"{{{{ else }}}}last wrote cluster-network {_AGE} ago{{{{ end }}}}.",
        ),
        Alert(
            "NetschedControllerDown",
            f"count by ({CLUSTER}) ({names.NODE_LAST_PROBE})\n"
            f"  unless on ({CLUSTER}) ({scraped(names.MIRROR_TIMESTAMP, settings)} or {_ZONES_CUT})",
            settings.health_for,
            "warning",
            "No controller is running or scraped.",
            "Exporters report from {{ $value }} nodes, but no controller does. Peer lists, the "
            "NetworkTopology object and the check on the scheduler have stopped.",
        ),
    ]


def _webhook_down(settings: RuleSettings) -> Alert:
    labelled = f"max by ({CLUSTER}) ({scraped(names.LABELLED_NAMESPACES, settings)})"
    return Alert(
        "NetschedWebhookDown",
        f"{labelled} > 0\n  unless on ({CLUSTER}) ({scraped(names.WEBHOOK_PODS, settings)} or {_ZONES_CUT})",
        settings.health_for,
        "warning",
        "No webhook is running or scraped.",
        "Without it no pod is steered and no Service is routed by a namespace's label. "
        "Namespaces that have one: {{ $value }}.",
    )


def _scheduling(settings: RuleSettings) -> list[Alert]:
    def rate(metric: str, by: str, matchers: str = "") -> str:
        return f"sum by ({by}) (rate({scraped(metric, settings, matchers)}[{settings.health_window}]))"

    failed = rate(names.SCORER_REQUESTS, CLUSTER, 'outcome=~"error|invalid"')
    buckets = rate(f"{names.SCORER_REQUEST_DURATION}_bucket", "cluster, le")
    scorers = scraped(names.SCORER_REQUESTS, settings)
    lease_age = f"min by ({CLUSTER}) ({scraped(names.SCHEDULER_LEASE_AGE, settings)})"
    return [
        Alert(
            "NetschedSchedulerDown",
            f"{lease_age} > {settings.scheduler_lease_seconds}",
            settings.down_for,
            "critical",
            "No netsched scheduler is running.",
            "{{ if gt $value 1e9 }}No scheduler has taken the Lease"
            f"{{{{ else }}}}The scheduler's Lease was last renewed {_AGE} ago{{{{ end }}}}. "
            "Pods with schedulerName netsched stay Pending.",
        ),
        Alert(
            "NetschedScorerDown",
            f"{lease_age} <= {settings.scheduler_lease_seconds}\n"
            f"  unless on ({CLUSTER}) ({scorers} or {_ZONES_CUT})",
            settings.health_for,
            "warning",
            "No scorer is running or scraped.",
            f"A scheduler renewed its Lease {_AGE} ago, but no scorer reports. kube-scheduler hides this and "
            "places pods with no regard to the network.",
        ),
        Alert(
            "NetschedScorerFailing",
            f"{failed} / {rate(names.SCORER_REQUESTS, CLUSTER)} > {settings.scorer_error_ratio}",
            settings.health_for,
            "warning",
            "The scorer fails extender calls.",
            "{{ $value | humanizePercentage }} of extender calls fail. kube-scheduler hides this and places "
            "those pods with no regard to the network.",
        ),
        Alert(
            "NetschedScorerSlow",
            f"histogram_quantile(0.9, {buckets}) > {settings.scorer_slow_seconds}",
            settings.health_for,
            "warning",
            "The scorer is slow.",
            f"One extender call in ten takes {_AGE} or more, and the scheduler waits for each in turn.",
        ),
    ]
