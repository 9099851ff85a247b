"""Series in a real Prometheus with the real rules.

One machine cannot run thousands of exporters. Each node's page is rendered by the exporter's own code, for
the peers that the controller's own code gives it, from made-up replies; one server then serves them all.
"""

import json
import random
import re
import socket
import threading
import time
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest

from netsched.controller.peers import PeerLists
from netsched_alerts import RuleSettings, rule_file
from netsched_alerts import names as recorded
from netsched_exporter import names
from netsched_exporter.addresses import Address
from netsched_exporter.exporter import Exporter
from netsched_exporter.metrics import ExporterCollector
from netsched_exporter.peers import parse_peer_list
from netsched_exporter.schedule import Conditions, Figure, Schedule
from netsched_exporter.settings import Settings
from netsched_lab.bench._targets import print_table, print_target
from netsched_lab.monitoring import EXPORTER_JOB, Prometheus, start_prometheus
from netsched_lab.network import Network, four_zones
from netsched_lab.sandbox import Sandbox, replace_file
from netsched_lab.waiting import wait_for

MAX_PEERS = 16
BUDGET = 250
_NOWHERE = Address("127.0.0.1", 0)
# The values that must move for the rules to take a page as alive.
_TICKING = re.compile(rf"^((?:{names.LINK_PROBES}|{names.PROBE_LAST_ROUND})\{{.*\}}) .*$", re.MULTILINE)


@dataclass(frozen=True)
class Count:
    nodes: int
    raw: int
    total: int
    created_by_replacement: int
    links_changed: int


def run(sizes: list[int]) -> None:
    counts = [count_series(size) for size in sizes]
    print_table(
        f"Series with {MAX_PEERS} peers in four zones",
        (
            "nodes",
            "in all",
            "raw a node",
            "recorded a node",
            "a node",
            "new links when a node is replaced",
            "new series",
        ),
        (
            (
                f"{count.nodes:,}",
                f"{count.total:,}",
                *(
                    f"{series / count.nodes:.1f}"
                    for series in (count.raw, count.total - count.raw, count.total)
                ),
                count.links_changed,
                f"{count.created_by_replacement:,}",
            )
            for count in counts
        ),
    )
    most = max(count.total / count.nodes for count in counts)
    print_target(f"at most {BUDGET} series a node", f"{most:.1f}", most <= BUDGET)


def count_series(size: int) -> Count:
    network = four_zones((size - 3 * (size // 4), size // 4, size // 4, size // 4))
    seconds = max(1, size // 250)
    step, window = f"{seconds}s", f"{4 * seconds}s"
    settings = replace(
        RuleSettings.quick(),
        interval=step,
        slow_interval=step,
        rtt_window=window,
        loss_window=window,
        warm_up=window,
    )
    with Sandbox() as sandbox, Pages() as pages:
        pages.show(network)
        prometheus = start_prometheus(sandbox, rule_file(settings), step)
        pages.announce(prometheus)
        before = _settled_series(prometheus, pages, seconds)
        raw = int(prometheus.value("sum(scrape_samples_scraped + 5)") or 0)  # each scrape adds five
        links, old = pages.links, network.nodes[0]
        pages.show(network.with_node("replacement", network.zones[old]).without_node(old))
        pages.announce(prometheus)
        after = _settled_series(prometheus, pages, seconds)
        return Count(
            size, raw, before + _zone_pair_series(prometheus), after - before, len(pages.links - links)
        )


def _zone_pair_series(prometheus: Prometheus) -> int:
    """Counted apart, because some appear only after a warm-up and would pass for the new node's."""
    return int(prometheus.value('count({__name__=~"zone_pair:.+"})') or 0)


def _settled_series(prometheus: Prometheus, pages: "Pages", seconds: int) -> int:
    """All other series that Prometheus has made so far, once every link is recorded and the number rests."""
    wanted = len(pages.links)
    newest = next(reversed(pages.documents))
    history: list[int] = []

    def settled() -> bool:
        excess = prometheus.query(f'{recorded.NODE_LOSS_EXCESS}{{node="{newest}"}}')
        if not excess or prometheus.value(f"count({recorded.LINK_LOSS})") != wanted:
            return False
        created = prometheus.metric("prometheus_tsdb_head_series_created_total") or 0
        history.append(int(created) - _zone_pair_series(prometheus))
        return history[-3:] == [history[-1]] * 3

    wait_for(settled, "the rules to record every link", timeout=120 + 40 * seconds, every=max(seconds / 2, 2))
    return history[-1]


class Pages(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(_NOWHERE, _Handler)
        self.documents: dict[str, Any] = {}
        self.pages: dict[str, str] = {}
        threading.Thread(target=self.serve_forever).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    @property
    def links(self) -> set[tuple[str, str]]:
        return {(node, peer["node"]) for node, listed in self.documents.items() for peer in listed["peers"]}

    def show(self, network: Network) -> None:
        lists = PeerLists(MAX_PEERS)
        lists.update(dict.fromkeys(network.nodes, "127.0.0.1:1"), network.zones, None)
        documents = {node: lists.document(node) for node in network.nodes}
        changed = (node for node in documents if documents[node] != self.documents.get(node))
        self.pages |= {node: _render(node, documents[node], network) for node in changed}
        self.documents = documents

    def announce(self, prometheus: Prometheus) -> None:
        groups = [
            {
                "targets": [f"127.0.0.1:{self.server_port}"],
                "labels": {"job": EXPORTER_JOB, "instance": node, "__metrics_path__": f"/{node}"},
            }
            for node in self.documents
        ]
        replace_file(prometheus.targets_directory / "pages.json", json.dumps(groups))


class _Handler(BaseHTTPRequestHandler):
    server: Pages

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(self.server.pages[self.path[1:]].replace("NOW", str(int(time.time()))).encode())

    def log_message(self, *_: object) -> None:
        pass


def _render(node: str, document: Any, network: Network) -> str:
    """A settled exporter's page, with NOW for the values that tick once a second."""
    settings = Settings(
        node, document["zone"], "http://127.0.0.1/", _NOWHERE, _NOWHERE, 1, None, 0, 3600, None
    )
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams, socket.socket() as transfers:
        exporter = Exporter(settings, datagrams, transfers)
    exporter.prober.set_peers(parse_peer_list(json.dumps(document).encode(), node).peers)
    now, rng = time.monotonic(), random.Random(0)
    for peer, link in exporter.prober.links.items():
        truth = network.link(node, peer)
        link.send(now, 0)
        link.on_reply(link.sequence, int(truth.rtt_ms * 1e6), 0, now)
        schedule = exporter.meter.schedules[peer] = Schedule(3600, rng)
        schedule.figure = Figure(truth.mbit * 125_000, False, True, time.time(), Conditions(0, 0))
    registry = CollectorRegistry()
    registry.register(ExporterCollector(exporter))
    return _TICKING.sub(r"\1 NOW", generate_latest(registry).decode())
