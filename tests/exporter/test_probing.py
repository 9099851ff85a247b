"""Real exporters, real sockets: RTT and loss, and what comings and goings write."""

import socket

import pytest

from netsched_exporter import names
from netsched_exporter.link import patience
from netsched_exporter.ports import POOL_SIZE, REPLACE_EVERY, Ports
from netsched_exporter.wire import Kind
from netsched_lab.waiting import wait_for
from tests.exporter.support import NO_BANDWIDTH, QUICK, FakePeer, Node, pair

# Enough rounds at the quick interval for any unanswered probe to have been counted.
PATIENT_ROUNDS = patience(0.05) / 0.05 + 10


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="loopback has no IPv6 address")


@pytest.fixture
def node(sandbox):
    return Node(sandbox, "a", *QUICK, NO_BANDWIDTH)


@pytest.mark.parametrize("host", ["127.0.0.1", pytest.param("::1", marks=needs_ipv6)])
def test_two_exporters_at_their_defaults_measure_each_other(sandbox, host):
    a, b = pair(sandbox, host=host)
    for source, target in ((a, b), (b, a)):
        source.wait(names.LINK_BANDWIDTH, target)
        assert source.link(names.LINK_RTT, target) > 0
        assert source.link(names.LINK_PROBES_LOST, target) == 0
        assert source.link(names.LINK_MTU_BLACK_HOLE, target) is None


@pytest.mark.slow(seconds=20)
def test_dropped_and_doubled_replies_are_counted_exactly_from_rotating_ports(node):
    copies = {**dict.fromkeys((30, 31, 35), 0), 33: 2, 37: 2}
    with FakePeer("b", lambda probe: copies.get(probe.sequence, 1)) as peer:
        node.knows(peer)
        node.wait_for_probes(peer, 40)
        node.wait(names.LINK_PROBES_LOST, peer, 3)
        assert node.link(names.LINK_PROBES_LOST, peer) == 3
        assert node.metric(names.PROBE_IRREGULAR_REPLIES, kind="duplicate") == 2
        assert len(peer.callers) >= POOL_SIZE


def test_a_path_that_drops_large_packets_is_a_black_hole_and_not_lossy(node):
    with FakePeer("b", lambda probe: int(probe.kind is Kind.PROBE)) as peer:
        node.knows(peer)
        node.wait(names.LINK_MTU_BLACK_HOLE, peer)
        assert node.link(names.LINK_PROBES_LOST, peer) == 0


@pytest.mark.slow(seconds=20)
def test_a_frozen_exporter_adds_neither_latency_nor_loss_at_either_end(sandbox):
    a, b = pair(sandbox, "--probe-interval=0.5s", NO_BANDWIDTH)
    clock = Node(sandbox, "c", *QUICK, NO_BANDWIDTH)
    clock.knows(a)
    a.wait_for_probes(b, 1)
    b.wait_for_probes(a, 1)
    b.process.freeze()
    clock.wait_for_probes(a, 20)
    b.process.thaw()
    for source, target in ((a, b), (b, a)):
        source.wait_for_probes(target, 4)
        assert source.link(names.LINK_PROBES_LOST, target) == 0
        assert source.metric(f"{names.ZONE_RTT}_bucket", le="0.25") > 0
        assert source.metric(f"{names.ZONE_RTT}_sum") < 0.4  # one held probe alone would add more
    assert b.metric(names.PROBE_LAG) > 0.25


@pytest.mark.slow(seconds=20)
def test_each_way_of_leaving_shows_as_what_it_is(sandbox, node):
    """In one test, because they all need the same wait."""
    steady, polite, crashed = (
        Node(sandbox, name, *QUICK, NO_BANDWIDTH) for name in ("steady", "polite", "crashed")
    )
    with FakePeer("dead") as dead, FakePeer("mute", lambda _: 0) as mute:
        node.knows(steady, polite, crashed, dead, mute)
        for peer in (steady, polite, crashed, dead):
            node.wait_for_probes(peer, 3)
        dead.copies = lambda _: 0
        crashed.process.kill()
        assert polite.process.stop() == 0
        assert 'target_node="polite"' not in node.page()
        node.wait_for_probes(steady, PATIENT_ROUNDS)

        assert node.link(names.LINK_PROBES_LOST, dead) > 0
        assert node.link(names.LINK_RTT, dead) is None
        assert (node.link(names.LINK_REFUSED, crashed), node.link(names.LINK_PROBES_LOST, crashed)) == (1, 0)
        assert (node.link(names.LINK_UNANSWERED, mute), node.link(names.LINK_PROBES, mute)) == (1, None)
        assert node.link(names.LINK_PROBES_LOST, steady) == 0
        assert 'target_node="polite"' not in node.page()

        for peer in (polite, crashed):
            peer.process.restart()
        for peer in (polite, crashed):
            node.wait_for_probes(peer, 50)
            assert (node.link(names.LINK_REFUSED, peer), node.link(names.LINK_PROBES_LOST, peer)) == (None, 0)


def test_a_peer_taken_off_the_list_is_gone_at_the_next_scrape(sandbox):
    node = Node(sandbox, "a", *QUICK, "--peers-interval=1h", NO_BANDWIDTH)
    with FakePeer("b") as peer:
        node.knows(peer)
        node.wait_for_probes(peer, 2)
        node.knows()
        assert "target_" not in node.page()


def test_a_replaced_port_takes_replies_for_one_more_period():
    ports = Ports("127.0.0.1", 0)
    first = ports.take(socket.AF_INET, 0)
    ports.turn_over(REPLACE_EVERY)
    second = ports.take(socket.AF_INET, POOL_SIZE)
    assert second.getsockname() != first.getsockname()
    second.sendto(b"late", first.getsockname())
    wait_for(lambda: first in dict(ports.ready()), "the old port to be readable")
    ports.turn_over(2 * REPLACE_EVERY)
    assert first.fileno() == -1
    second.close()
