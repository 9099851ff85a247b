"""The controller's loops and routes."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import compress

from fastapi import FastAPI, Request, Response
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from netsched.cluster.api import kinds
from netsched.cluster.api.cache import Watches
from netsched.cluster.api.heartbeat import POLL_SECONDS
from netsched.cluster.api.kube import APPGROUPS, LEASES, Kube
from netsched.cluster.api.leader import Leadership
from netsched.cluster.lifecycle import retiring
from netsched.cluster.objects.pods import Key, Pod
from netsched.cluster.objects.selector import Selector, matches
from netsched.cluster.routed import labelled_namespaces
from netsched.cluster.state import Cluster, GroupEntry
from netsched.controller import status
from netsched.controller.addresses import AddressBook
from netsched.controller.agents import Agents
from netsched.controller.deletion_costs import DeletionCosts
from netsched.controller.endpoints import MAX_ENDPOINTS, wanted_endpoints
from netsched.controller.learned_groups import LearnedGroups
from netsched.controller.live_traffic import WINDOW_SECONDS, LiveTraffic
from netsched.controller.measured import Meter
from netsched.controller.mirror import mirror
from netsched.controller.peers import PeerLists
from netsched.controller.stale_hints import StaleHints
from netsched.controller.zones import Zones
from netsched.errors import SourceError
from netsched.groups.calls.stray import straying
from netsched.loops import repeat
from netsched.moves.execute.lock import Clock
from netsched.moves.healing.healer import Healer
from netsched.moves.healing.monitor import Monitor
from netsched.moves.healing.taints import review_taints
from netsched.moves.settings import Settings as MoveSettings
from netsched.network.coverage import covering
from netsched.network.keeper import SnapshotKeeper
from netsched.network.prometheus.client import Prometheus
from netsched.network.prometheus.measurements import Follower, fetch_mirror
from netsched.network.snapshot import Snapshot
from netsched.network.verdicts import Verdicts, fetch_verdicts
from netsched.serving import server
from netsched_alerts import names

PEERS_SECONDS = 0.5
FIRST_SNAPSHOT_SECONDS = 10.0
# Statuses are reviewed this often on a small cluster, and take at most this share of a core on a large one.
STATUS_SECONDS = 1.0
STATUS_DUTY = 0.05


@dataclass(frozen=True)
class Settings:
    zone_label: str
    refresh_interval: float
    mirror_interval: float
    max_peers: int
    exporter_selector: Selector
    exporter_namespace: str
    # The scheduler's Lease, as (namespace, name).
    scheduler_lease: tuple[str, str] | None
    leader_lease: tuple[str, str] | None = None
    # The flow agents' ServiceAccount, likewise.
    flows_account: tuple[str, str] | None = None
    webhook_lease: tuple[str, str] | None = None
    deletion_costs: bool = False
    traffic_window: float = WINDOW_SECONDS
    learn_groups: bool = False
    heal: bool = False
    taint: bool = False
    moves: MoveSettings = field(default_factory=MoveSettings)


class Controller:
    def __init__(self, kube: Kube, prometheus: Prometheus, settings: Settings) -> None:
        self._kube, self._prometheus, self._settings = kube, prometheus, settings
        self._leadership = Leadership(kube, settings.leader_lease)
        self._cluster = Cluster(settings.zone_label)
        self._cluster.on_pod = self._note_pod
        wanted = kinds.FOR_MOVES if settings.heal else kinds.FOR_FIGURES
        self._watches = Watches(kube, self._cluster, wanted)
        self._keeper = SnapshotKeeper(
            Follower(prometheus),
            settings.refresh_interval,
            "controller",
            lambda: fetch_mirror(kube),
        )
        self._peers = PeerLists(settings.max_peers)
        self._addresses = AddressBook(self._cluster, self._is_exporter, self._peers.zone)
        self._cluster.on_service = self._addresses.note_service
        self._refreshed = threading.Event()
        self._exporter_version = self._released = self._labelled = 0
        self._peers_made_from: tuple[int, int, Snapshot | None, list[str]] | None = None
        self._endpoints: list[str] = []
        self._ready_nodes: dict[str, bool] = {}
        self._retiring: set[str] = set()
        self._verdicts = Verdicts()
        self._straying: dict[Key, str] = {}
        self._reports: dict[str, status.Report] = {}
        self._zones = Zones(self._cluster, lambda: self._keeper.snapshot)
        self._all_reviewed_until = 0.0
        self._meter = Meter(prometheus, settings.traffic_window)
        self._mirrored_at = 0.0
        self._mirrored_nodes: tuple[str, ...] = ()
        self._lease_age: float | None = None
        self.app = self._routes()

    def start(self, stop: threading.Event) -> None:
        self._watches.start(stop)
        repeat("refresh", self._refresh, self._keeper.pause, stop)
        repeat("peers", self._update_peers, lambda: PEERS_SECONDS, stop)
        repeat("mirror", self._mirror, lambda: min(self._settings.mirror_interval, 2.0), stop)
        repeat("status", self._review, lambda: STATUS_SECONDS, stop)
        if self._settings.scheduler_lease:
            repeat("lease", self._read_lease, lambda: self._settings.refresh_interval, stop)
        kube, lock = self._leadership.kube, self._watches.lock
        traffic = LiveTraffic(kube, self._prometheus, self._cluster, lock, self._settings.traffic_window)
        measure = self._leadership.duty(lambda: traffic.review() if self._watches.synced else None)
        repeat("traffic", measure, lambda: STATUS_SECONDS, stop)
        repeat("flows", self._leadership.duty(self._read_flows), lambda: STATUS_SECONDS, stop)
        if self._settings.learn_groups:
            groups = LearnedGroups(kube, self._prometheus, self._cluster, lock, self._settings.traffic_window)
            learn = self._leadership.duty(lambda: groups.review() if self._watches.synced else None)
            repeat("learned groups", learn, lambda: STATUS_SECONDS, stop)
        if self._settings.deletion_costs:
            costs = DeletionCosts(kube, self._cluster, lock, lambda: self._keeper.snapshot)
            review = self._leadership.duty(lambda: costs.review() if self._watches.synced else None)
            repeat("deletion costs", review, lambda: costs.pause, stop)
        if self._settings.webhook_lease:
            # Every replica does this, so that it waits for no election when a node takes both leaders.
            stale = StaleHints(self._kube, self._settings.webhook_lease, self._cluster, lock)
            repeat("stale hints", stale.review, lambda: POLL_SECONDS, stop)
        self._leadership.start(stop, self._start_healing(stop))

    def _start_healing(self, stop: threading.Event) -> list[threading.Thread]:
        settings, duties = self._settings, dict[str, Callable[[], None]]()
        monitor = Monitor(
            self._prometheus,
            self._cluster,
            self._watches.lock,
            lambda: self._keeper.snapshot,
            settings.moves,
            Clock(stop),
        )
        # Moves have a lock of their own, which outlasts a lost lead for long enough to undo one.
        healer = Healer(self._kube, monitor)
        self._registry.register(server.Collected(healer.collect))
        if settings.heal:
            duties["healer"] = healer.review
        if settings.taint:
            duties["taints"] = lambda: review_taints(self._leadership.kube, monitor)
        # 5 s at the default.
        pause = min(max(settings.moves.sick_for / 24, 0.5), 5.0)

        def once_informed(step: Callable[[], None]) -> Callable[[], None]:
            return self._leadership.duty(
                lambda: step() if self._watches.synced and self._refreshed.is_set() else None
            )

        return [repeat(name, once_informed(step), lambda: pause, stop) for name, step in duties.items()]

    def _routes(self) -> FastAPI:
        app = server.new_app("netsched controller")

        def not_ready() -> str:
            return "" if self._peers_made_from else "the cluster has not been listed yet"

        @app.get("/peers/{node}")
        async def peers(node: str) -> Response:
            # An empty list would make the exporter drop its peers; a refusal makes it keep them.
            if reason := not_ready():
                return server.refusal(503, reason)
            if document := self._peers.document(node):
                return server.json_response(document)
            return server.refusal(404, f"no exporter pod with an address is on a node called {node!r}")

        if self._settings.flows_account:
            self._serve_addresses(
                app, Agents(self._kube, self._settings.flows_account, self._cluster.pods.get)
            )
        self._registry = registry = server.new_registry(self._watches)
        registry.register(server.Collected(self._keeper.collect))
        registry.register(server.Collected(self._collect))
        server.add_health_routes(app, registry, not_ready)
        return app

    def _serve_addresses(self, app: FastAPI, agents: Agents) -> None:
        @app.get("/addresses")
        def addresses(request: Request, node: str = "", ips: str = "") -> Response:
            # Half a list would make the agent take pods for strangers; a refusal makes it wait.
            if not self._watches.synced:
                return server.refusal(503, "the cluster has not been listed yet")
            try:
                if not agents.admits(request.headers.get("authorization", "").removeprefix("Bearer ")):
                    return server.refusal(401, "only netsched-flows may ask, with its pod's token")
            except SourceError as error:
                return server.refusal(503, f"cannot check the token: {error}")
            with self._watches.lock:
                return server.json_response(self._addresses.document(node, ips.split(",")))

    def _is_exporter(self, pod: Pod) -> bool:
        settings = self._settings
        return settings.exporter_namespace in ("", pod.namespace) and matches(
            settings.exporter_selector, pod.labels
        )

    def _refresh(self) -> None:
        self._keeper.refresh()
        self._refreshed.set()
        self._verdicts = Verdicts() if self._keeper.problem else fetch_verdicts(self._prometheus)
        if self._settings.webhook_lease:
            self._straying = straying(self._prometheus)

    def _note_pod(self, old: Pod | None, new: Pod | None) -> None:
        was, is_now = (bool(pod and pod.released and not pod.terminating) for pod in (old, new))
        self._released += is_now - was
        if any(pod and self._is_exporter(pod) for pod in (old, new)):
            self._exporter_version += 1
        if self._settings.flows_account:
            self._addresses.note_pod(old, new)

    def _update_peers(self) -> None:
        # Inferred zones and near peers come from the snapshot, and a restart must not undo them.
        if self._peers_made_from is None and not self._refreshed.wait(FIRST_SNAPSHOT_SECONDS):
            self._keeper.start_from_fallback()
        cluster, snapshot = self._cluster, self._keeper.snapshot
        with self._watches.lock:
            groups = list(cluster.groups())
        self._endpoints = endpoints = wanted_endpoints(groups)
        inputs = (self._exporter_version, cluster.node_version, snapshot, endpoints)
        if not self._watches.synced or inputs == self._peers_made_from:
            return
        with self._watches.lock:
            pods = cluster.index.select(self._settings.exporter_selector, self._settings.exporter_namespace)
            # During a surge the newer pod on a node is the one that stays.
            addresses = {
                pod.node: pod.probe_address
                for pod in sorted(pods, key=lambda pod: pod.created)
                if pod.probe_address and not pod.terminating and pod.node in cluster.nodes
            }
            # An exporter that fails to start is down too, but one that waits for room is not.
            ready = {pod.node: cluster.nodes[pod.node].ready for pod in pods if pod.node in cluster.nodes}
            labels = cluster.zones()
        self._peers.update(addresses, labels, snapshot)
        unwell = {node for node, is_ready in ready.items() if not is_ready}
        if snapshot:
            unwell.update(compress(snapshot.nodes, snapshot.unreachable))
        self._peers.assign(endpoints, unwell)
        self._ready_nodes, self._peers_made_from = ready, inputs

    def _mirror(self) -> None:
        snapshot, interval = self._keeper.snapshot, self._settings.mirror_interval
        if snapshot is None or self._keeper.problem or not self._watches.synced:
            return
        with self._watches.lock:
            present = set(self._cluster.nodes)
        snapshot = snapshot.only(present)
        # While a cluster starts, its first snapshots lack nodes; those need not wait out the interval.
        grew = len(snapshot.nodes) > 1.2 * len(self._mirrored_nodes)
        if snapshot.links.source.size and (grew or time.time() - self._mirrored_at >= interval):
            mirror(self._kube, snapshot, 0.0 if grew and self._mirrored_nodes else interval)
            self._mirrored_at, self._mirrored_nodes = time.time(), snapshot.nodes

    def _review(self) -> None:
        if not self._watches.synced:
            return
        with self._watches.lock:
            entries = dict(self._cluster.entries)
            self._retiring = retiring(self._cluster)
            self._labelled = len(labelled_namespaces(self._cluster))
        kept = {name: report for name, report in self._reports.items() if name in entries}
        everything, began = time.monotonic() >= self._all_reviewed_until, time.thread_time()
        # A new or edited group does not wait for the next review of all, which may be minutes away.
        due = {
            name: entry
            for name, entry in entries.items()
            if everything or name not in kept or kept[name].status["observedGeneration"] != entry.generation
        }
        snapshot = self._keeper.snapshot
        reports = self._report(due, snapshot) if due else {}
        self._reports = kept | reports
        if everything:
            self._all_reviewed_until = time.monotonic() + (time.thread_time() - began) / STATUS_DUTY
        # Every replica reviews, so that the groups' metrics outlast the leader.
        self._leadership.duty(lambda: self._write_statuses(due, reports, snapshot is not None))()

    def _report(
        self, entries: Mapping[str, GroupEntry], snapshot: Snapshot | None
    ) -> dict[str, status.Report]:
        cluster = self._cluster
        with self._watches.lock:
            zones = cluster.zones()
        snapshot = snapshot and covering(snapshot, zones)
        reports, flows = {}, self._meter.by_namespace
        for name, entry in entries.items():
            with self._watches.lock:
                census = status.take_census(cluster, entry.group, self._zones, flows) if entry.group else None
            reports[name] = status.report(
                entry, census, snapshot, zones, self._verdicts, self._settings.heal, self._straying
            )
        return reports

    def _read_flows(self) -> None:
        self._meter.refresh({space for report in self._reports.values() for space in report.figures})

    def _write_statuses(
        self, entries: Mapping[str, GroupEntry], reports: Mapping[str, status.Report], measured: bool
    ) -> None:
        failure = None
        for name, report in reports.items():
            if fields := status.update(entries[name].status, report.status, measured):
                try:
                    self._leadership.kube.patch(APPGROUPS.path(name) + "/status", {"status": fields})
                except SourceError as error:
                    # A refusal of one group's status must not hold up the others.
                    if error.status is None:
                        raise
                    failure = failure if error.status == 404 else error
        if failure:
            raise failure

    def _read_lease(self) -> None:
        assert self._settings.scheduler_lease
        namespace, name = self._settings.scheduler_lease
        spec = (self._kube.get(LEASES.path(name, namespace)) or {}).get("spec", {})
        renewed = spec.get("renewTime") if spec.get("holderIdentity") else None
        self._lease_age = time.time() - datetime.fromisoformat(renewed).timestamp() if renewed else math.inf

    def _collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            names.MIRROR_TIMESTAMP, "When the NetworkTopology was last brought up to date.", self._mirrored_at
        )
        ready = GaugeMetricFamily(
            names.NODE_READY, "Whether a node that has an exporter pod is Ready.", labels=["node", "zone"]
        )
        for node, is_ready in self._ready_nodes.items():
            ready.add_metric([node, self._peers.zone(node)], is_ready)
        yield ready
        leaving = GaugeMetricFamily(
            names.NODE_RETIRING, "1 while a node is about to be stopped.", labels=["node"]
        )
        for node in self._retiring:
            leaving.add_metric([node], 1)
        yield leaving
        endpoints = GaugeMetricFamily(
            names.CONTROLLER_ENDPOINTS, "Outside endpoints that the AppGroups name.", labels=["state"]
        )
        endpoints.add_metric(["measured"], len(self._endpoints[:MAX_ENDPOINTS]))
        endpoints.add_metric(["over_limit"], len(self._endpoints[MAX_ENDPOINTS:]))
        yield endpoints
        yield GaugeMetricFamily(
            names.LABELLED_NAMESPACES, "Namespaces that ask to be steered or routed.", self._labelled
        )
        if (age := self._lease_age) is not None:
            yield GaugeMetricFamily(names.SCHEDULER_LEASE_AGE, "Time since the Lease was renewed.", age)
        yield from status.group_metrics(self._reports)
        yield GaugeMetricFamily(
            names.RELEASED_PODS, "Pods that a move has taken out of their ReplicaSets.", self._released
        )
