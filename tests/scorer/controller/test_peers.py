"""Peer lists and inferred zones, with the controller's loop closed by a made-up network."""

import json
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from netsched.controller.peers import ABSENCE_SECONDS, PeerLists
from netsched.network.coverage import availability_zones
from netsched.network.estimate import build_snapshot
from netsched.network.health import health
from netsched.network.topology import parse_topology
from netsched.network.zones import CONFIRMATIONS, ZoneTracker
from netsched_exporter.peers import parse_peer_list
from netsched_lab.network import DEAD, Link, Network, even_zones, four_zones
from tests.support import outside_data, seeds

SLOW = Link(rtt_ms=20)
CLOUD = even_zones({"a": 40, "b": 40, "c": 20}, Link(0.15), Link(0.8))


class Loop:
    """Exporters that measure what they are told to, with lasting and passing noise on each link."""

    def __init__(self, network, labels=None, noise=0.05):
        self.network, self.labels, self.noise = network, labels or {}, noise
        self.now = 0.0
        self.snapshot = None
        self.rng = np.random.default_rng(0)
        self.bias = defaultdict(lambda: self.rng.lognormal(0, noise))
        self.lists = self.new_controller()

    @property
    def addresses(self):
        return {node: f"[2001:db8::{n:x}]:9761" for n, node in enumerate(self.network.nodes)}

    def new_controller(self):
        lists = PeerLists(16, lambda: self.now)
        self.tell(lists)
        return lists

    def tell(self, lists, without=None):
        addresses = {node: address for node, address in self.addresses.items() if node != without}
        lists.update(
            addresses, {node: self.labels.get(node, "") for node in self.network.nodes}, self.snapshot
        )

    def documents(self, lists=None):
        return {node: (lists or self.lists).document(node) for node in self.network.nodes}

    def run(self, steps=CONFIRMATIONS + 2):
        for _ in range(steps):
            self.tell(self.lists)
            nodes, rows = self.network.nodes, []
            numbers = {node: number for number, node in enumerate(nodes)}
            for u, document in self.documents().items():
                for v in (peer["node"] for peer in document["peers"]):
                    if (link := self.network.link(u, v)).loss_percent < 100:
                        noise = self.bias[frozenset((u, v))] * self.rng.lognormal(0, self.noise / 2)
                        rows.append((numbers[u], numbers[v], link.rtt_ms * noise))
            latency = tuple(np.array(column) for column in zip(*rows, strict=True))
            nothing = tuple(column[:0] for column in latency)
            self.snapshot = build_snapshot(nodes, [latency, nothing, nothing], self.zones)
            self.tell(self.lists)
        return self.zones

    @property
    def zones(self):
        return {node: self.lists.zone(node) for node in self.network.nodes}


def partition(zones):
    return {frozenset(node for node in zones if zones[node] == zone) for zone in zones.values()}


def with_racks(size, rack_size):
    network = even_zones({"a": size}, Link(0.25), Link())
    racks = {node: number // rack_size for number, node in enumerate(network.nodes)}
    near = {(u, v): Link(0.1) for u in racks for v in racks if racks[u] == racks[v]}
    return replace(network, links={**network.links, **near}), racks


def test_nineteen_nodes_are_a_full_mesh_that_the_exporter_can_read():
    network = four_zones()
    listed = parse_peer_list(
        json.dumps(Loop(network, network.zones).lists.document("worker-01")).encode(), "worker-01"
    )
    assert (listed.zone, len(listed.peers), len(listed.senders), listed.unknown_fields) == (
        "zone-a",
        18,
        18,
        (),
    )


def test_a_node_takes_bulk_data_from_exactly_those_that_probe_it():
    loop = Loop(CLOUD, CLOUD.zones)
    documents = loop.documents()
    probers = {
        u for u, document in documents.items() if any(peer["node"] == "a-1" for peer in document["peers"])
    }
    assert {f"[{host}]:9761" for host in documents["a-1"]["senders"]} == {loop.addresses[u] for u in probers}


def test_a_rollout_rewires_nothing_but_a_long_absence_does():
    loop = Loop(CLOUD, CLOUD.zones)

    def links():
        documents = {node: document for node, document in loop.documents().items() if document}
        return {(node, peer["node"]) for node, document in documents.items() for peer in document["peers"]}

    before = links()
    loop.tell(loop.lists, without="a-1")
    assert links() == {link for link in before if "a-1" not in link}
    loop.now += ABSENCE_SECONDS
    loop.tell(loop.lists, without="a-1")
    assert set(Counter(source for source, _ in links()).values()) == {16}


def test_nodes_find_their_racks_and_then_hold_still():
    network, racks = with_racks(200, 20)
    loop = Loop(network, network.zones)
    loop.run()
    documents = loop.documents()
    in_rack = [sum(racks[peer["node"]] == racks[u] for peer in documents[u]["peers"]) for u in racks]
    assert np.mean(np.array(in_rack) >= 3) > 0.9
    loop.run()
    assert loop.documents() == documents


@pytest.mark.slow(seconds=10)
def test_in_a_large_zone_parts_of_racks_are_found_and_measured_whole():
    network, racks = with_racks(1500, 20)
    loop = Loop(network, network.zones, noise=0.08)
    loop.run()
    documents = loop.documents()
    in_rack = [sum(racks[peer["node"]] == racks[u] for peer in documents[u]["peers"]) for u in racks]
    assert sum(count >= 3 for count in in_rack) >= 30
    loop.run()
    assert loop.documents() == documents


@pytest.mark.parametrize("noise", [0.02, 0.1, 0.3])
def test_noise_alone_moves_no_peer(noise):
    loop = Loop(CLOUD, CLOUD.zones, noise)
    documents = loop.documents()
    loop.run()
    assert loop.documents() == documents


@pytest.mark.parametrize(
    "network",
    [
        four_zones(),
        four_zones((80, 80, 80, 60)),
        CLOUD,
        with_racks(100, 10)[0],
        even_zones({"a": 3}, Link(1), Link()),
    ],
    ids=["19 nodes", "300 nodes", "cloud", "racks are no zones", "three nodes"],
)
def test_zones_are_found_and_kept(network):
    loop = Loop(network, noise=0.1)
    zones = loop.run()
    assert partition(zones) == partition(network.zones)
    assert all(zone.startswith("inferred-") for zone in zones.values())
    assert loop.run() == zones


def test_the_nodes_of_a_small_site_find_each_other_on_a_sparse_mesh():
    loop = Loop(four_zones((95, 95, 95, 15)), noise=0.1)
    assert partition(loop.run(3 * CONFIRMATIONS)) == partition(loop.network.zones)


def test_the_zones_of_a_real_cluster_are_found():
    snapshot = parse_topology(json.loads(outside_data("measured-cluster/topology.json").read_text()))
    zones = ZoneTracker().update(dict.fromkeys(snapshot.nodes, ""), snapshot)
    nodes = snapshot.nodes
    assert partition(zones) == {frozenset(nodes[first : first + 5]) for first in (0, 5, 10, 15)}


@pytest.mark.parametrize("added_ms", [0.5, 3, 20])
@pytest.mark.parametrize("network", [four_zones(), CLOUD], ids=["full mesh", "sparse mesh"])
def test_nodes_that_are_sick_from_the_start_form_no_site(network, added_ms):
    sick = network.nodes[: 3 if len(network.nodes) > 19 else 1]
    for node in sick:
        network = network.degraded(node, by=Link(added_ms))
    loop = Loop(network)
    zones = loop.run()
    healthy = {node: zone for node, zone in zones.items() if node not in sick}
    assert partition(healthy) == partition({node: network.zones[node] for node in healthy})
    sites = availability_zones(loop.snapshot, dict.fromkeys(zones, ""))
    assert {sites[node] for node in sick} <= {"", *healthy.values()}
    loop.network = network.healed()
    assert partition(loop.run(3 * CONFIRMATIONS)) == partition(network.zones)


@pytest.mark.parametrize(
    ("ends", "fault"),
    [
        (("worker-02",), SLOW),
        (("worker-02",), DEAD),
        (("worker-02", "worker-03"), SLOW),
        (("zone-a",), SLOW),
        (("zone-a", "zone-a"), SLOW),
        (("zone-a", "zone-b"), SLOW),
        (("zone-a", "zone-b"), DEAD),
        (("zone-far",), DEAD),
    ],
    ids=str,
)
def test_a_fault_changes_no_zone(ends, fault):
    loop = Loop(four_zones())
    zones = loop.run()
    loop.network = loop.network.degraded(*ends, by=fault)
    assert loop.run() == zones


def test_zones_neither_merge_nor_split_until_it_is_clear():
    def apart(rtt_ms):
        return even_zones({"a": 8, "b": 8}, Link(1), Link(rtt_ms))

    loop = Loop(apart(3), noise=0.01)
    counts = []
    for rtt_ms in (3, 1.4, 1.05, 1.55, 3):
        loop.network = apart(rtt_ms)
        counts.append(len(set(loop.run().values())))
    assert counts == [2, 2, 1, 1, 2]


def test_a_node_that_moved_changes_zone_but_not_for_one_odd_snapshot():
    loop = Loop(four_zones())
    zones = loop.run()
    loop.network = loop.network.with_node("worker-02", "zone-c")
    assert loop.run(CONFIRMATIONS - 1) == zones
    assert loop.run() == zones | {"worker-02": zones["worker-11"]}


@pytest.mark.parametrize("size", [5, 40], ids=["full mesh", "sparse mesh"])
@pytest.mark.parametrize("labelled", [True, False])
def test_a_remote_site_keeps_its_zone_and_is_never_sick_as_it_grows_and_shrinks(size, labelled):
    near = four_zones((size, size, size, 0))
    loop = Loop(near, near.zones if labelled else {})
    zones = loop.run()
    for nodes in (["far-1"], ["far-1", "far-2"], ["far-2"]):
        loop.network = replace(near, zones=near.zones | dict.fromkeys(nodes, "zone-far"))
        assert partition(loop.run()) == partition(loop.network.zones)
        assert zones.items() <= loop.zones.items()
        assert not health(loop.snapshot).sick.any()
        assert bool(availability_zones(loop.snapshot, loop.labels)[nodes[0]]) == (len(nodes) > 1)
        zones = {node: zone for node, zone in loop.zones.items() if node != "far-1"}


def test_labels_are_kept_and_unlabelled_nodes_join_them():
    network = four_zones()
    labels = {node: zone for node, zone in network.zones.items() if zone == "zone-a"} | {
        "worker-06": "zone-b"
    }
    labels["worker-05"] = "as-near-but-labelled"
    zones = Loop(network, labels).run()
    assert labels.items() <= zones.items()
    assert zones["worker-07"] == "zone-b"
    assert len(set(zones.values())) == 5


def test_a_restarted_controller_gives_the_same_lists():
    loop = Loop(four_zones((40, 40, 40, 30)))
    loop.run()
    # The nodes that the zones were named after leave.
    for zone in set(loop.network.zones.values()):
        loop.network = loop.network.without_node(min(loop.network.nodes_in(zone)))
    loop.run()
    assert loop.documents(loop.new_controller()) == loop.documents()


def test_a_cluster_that_is_hardly_measured_gets_no_zones_yet():
    network = Network({"a": "", "b": "", "c": "", "d": ""}, {("a", "b"): Link(1), ("", ""): DEAD})
    assert set(Loop(network).run().values()) == {""}


@pytest.mark.parametrize("seed", seeds(4))
def test_any_measurements_give_whole_lists_that_keep_the_labels(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        nodes = [f"n{number}" for number in range(rng.integers(1, 14))]
        labels = {node: str(rng.choice(["", "", "", "x", "y"])) for node in nodes}
        lists = PeerLists(int(rng.integers(5)))
        for _ in range(CONFIRMATIONS + 1):
            measured = [*nodes[rng.integers(2) :], "departed"]
            ends = rng.integers(len(measured), size=(2, rng.integers(60)))
            latency = (*ends, rng.choice([0, 0.1, 0.5, 1, 30, np.nan], ends.shape[1]))
            nothing = tuple(column[:0] for column in latency)
            told = {node: lists.zone(node) for node in measured}
            snapshot = build_snapshot(measured, [latency, nothing, nothing], told)
            lists.update(dict.fromkeys(nodes, "192.0.2.1:9761"), labels, snapshot)
            for node in nodes:
                document = lists.document(node)
                assert document["zone"] == (labels[node] or document["zone"])
                assert {peer["node"] for peer in document["peers"]} <= set(nodes) - {node}
                assert document["peers"] or len(nodes) == 1
