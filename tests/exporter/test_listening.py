"""What the exporter does with packets and connections that it did not ask for."""

import random
import socket
from contextlib import suppress

import pytest

from netsched_exporter import names, transfer, wire
from netsched_exporter.wire import Control, Datagram, Kind, Step
from netsched_lab.waiting import wait_for
from tests.exporter.support import NO_BANDWIDTH, QUICK, Node


@pytest.fixture
def node(sandbox):
    node = Node(sandbox, "a", *QUICK, NO_BANDWIDTH)
    node.knows(senders=["127.0.0.1"])
    node.page()  # a scrape reads the file
    return node


def connect(node, source="127.0.0.1"):
    return socket.create_connection(node.listens, 60, (source, 0))


def offer(sock, size):
    sock.sendall(wire.encode(Control(Step.OFFER, size)))
    return wire.decode_control(sock.recv(wire.SIZE))


def test_only_probes_are_answered_once_and_never_with_more_bytes(node):
    rng = random.Random(0)
    probe = wire.encode(Datagram(Kind.PROBE, 7, 1))
    garbage = [rng.randbytes(rng.randrange(100)) for _ in range(50)]
    garbage += [probe[:-1], probe + b"x", wire.encode(Control(Step.OFFER, 1))]
    garbage += [wire.encode(Datagram(kind, 7, 1)) for kind in (Kind.REPLY, Kind.LARGE_REPLY, Kind.GOODBYE)]
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(60)
        for data in (*garbage, probe, wire.encode(Datagram(Kind.LARGE_PROBE, 7, 2)).ljust(1400, b"\0")):
            sock.sendto(data, node.listens)
        replies = [sock.recv(2000), sock.recv(2000)]
    assert [len(reply) for reply in replies] == [len(probe)] * 2
    assert [wire.decode_datagram(reply)[:3] for reply in replies] == [
        (Kind.REPLY, 7, 1),
        (Kind.LARGE_REPLY, 7, 2),
    ]
    assert node.metric(names.PROBE_REJECTED, reason="garbage") == len(garbage)


def test_a_stranger_may_send_no_bulk_data(node):
    with connect(node, source="127.0.0.2") as sock:
        assert wire.decode_control(sock.recv(wire.SIZE)).step is Step.DENY
    assert node.metric(names.PROBE_REJECTED, reason="stranger") == 1


@pytest.mark.slow(seconds=5)
def test_a_connection_that_says_nothing_sensible_is_dropped_and_holds_nobody_up(node):
    with connect(node) as silent, connect(node) as chatty, connect(node) as sender:
        chatty.sendall(b"GET / HTTP/1.1\r\n".ljust(wire.SIZE))
        assert offer(sender, 1).step is Step.ACCEPT
        assert chatty.recv(100) == silent.recv(100) == b""
    node.wait(names.PROBE_REJECTED, at_least=2, reason="garbage")


def test_a_sender_that_will_not_stop_is_cut_off(node):
    with connect(node) as sock:
        assert offer(sock, 2**60).size == transfer.MAX_BYTES
        with pytest.raises(OSError):
            for _ in range(3 * transfer.MAX_BYTES >> 20):
                sock.sendall(bytes(1 << 20))


@pytest.mark.slow(seconds=5)
def test_transfers_are_taken_one_at_a_time_and_a_stuck_one_ends(node):
    def answer():
        with connect(node) as sock, suppress(ConnectionError):
            return offer(sock, 1000).step

    with connect(node) as stuck:
        assert offer(stuck, 1000).step is Step.ACCEPT
        assert answer() is Step.BUSY
        wait_for(lambda: answer() is Step.ACCEPT, "the stuck transfer to be given up")
