"""Real transfers between real exporters."""

import socket

import pytest

from netsched_exporter import names, wire
from netsched_exporter.units import MIB
from netsched_exporter.wire import Control, Step
from tests.exporter.support import NO_BANDWIDTH, QUICK, FakePeer, Node

EAGER = (*QUICK, "--bandwidth-interval=0.2s")


@pytest.fixture
def receiver(sandbox):
    node = Node(sandbox, "b", *QUICK, NO_BANDWIDTH)
    node.knows(senders=["127.0.0.1"])
    return node


def test_a_link_too_fast_for_the_budget_is_a_lower_bound(sandbox, receiver):
    node = Node(sandbox, "a", *EAGER, "--bandwidth-budget=16MiB")
    node.knows(receiver)
    node.wait(names.LINK_BANDWIDTH_LOWER_BOUND, receiver)
    assert node.link(names.LINK_BANDWIDTH_TIMESTAMP, receiver) > 0


def test_a_budget_of_zero_sends_nothing(sandbox, receiver):
    node = Node(sandbox, "a", *EAGER, NO_BANDWIDTH)
    node.knows(receiver)
    node.wait_for_probes(receiver, 40)
    assert (node.metric(names.BANDWIDTH_SPENT), node.link(names.LINK_BANDWIDTH, receiver)) == (0, None)


@pytest.mark.slow(seconds=5)
@pytest.mark.parametrize("state_dir", [True, False], ids=["state dir", "no state dir"])
def test_a_crash_loop_does_not_multiply_the_budget(sandbox, receiver, state_dir):
    flags = [f"--state-dir={sandbox.directory}/state"] if state_dir else []
    node = Node(sandbox, "a", *EAGER, "--bandwidth-budget=2MiB", *flags)
    node.knows(receiver)
    node.wait(names.BANDWIDTH_SPENT, at_least=MIB / 2)
    node.process.restart()
    assert node.metric(names.BANDWIDTH_AVAILABLE) < MIB / 8
    assert node.metric(names.BANDWIDTH_SPENT) == 0


def test_in_a_pod_with_no_state_dir_the_budget_starts_empty(sandbox):
    node = Node(sandbox, "a", env={"KUBERNETES_SERVICE_HOST": "127.0.0.1"})
    assert node.metric(names.BANDWIDTH_AVAILABLE) < 4 * MIB
    assert "--state-dir" in node.process.log()


@pytest.mark.slow(seconds=5)
def test_a_peer_that_does_not_know_the_sender_gives_a_failure_and_later_a_figure(sandbox, receiver):
    receiver.knows()
    receiver.page()
    node = Node(sandbox, "a", *EAGER)
    node.knows(receiver)
    node.wait(names.BANDWIDTH_FAILURES)
    assert node.link(names.LINK_BANDWIDTH, receiver) is None
    receiver.knows(node)
    node.wait(names.LINK_BANDWIDTH, receiver)


def test_a_busy_peer_is_tried_again_and_is_not_slow(sandbox):
    node = Node(sandbox, "a", *EAGER)
    # A port that the kernel finds free for UDP may be in use for TCP.
    with FakePeer("b", port=sandbox.reserve.port()) as peer, socket.create_server(peer.listens) as listener:
        listener.settimeout(60)
        node.knows(peer)
        for _ in range(3):
            with listener.accept()[0] as sock:
                assert wire.decode_control(sock.recv(wire.SIZE)).step is Step.OFFER
                sock.sendall(wire.encode(Control(Step.BUSY)))
        assert node.link(names.LINK_BANDWIDTH, peer) is None
        assert node.metric(names.BANDWIDTH_SPENT) == 0
