"""The network of namespaces, and exporters on it with real packets and no capabilities."""

import re
import sys
from pathlib import Path

import pytest

from netsched_exporter import names
from netsched_lab import netns
from netsched_lab.bench.probe import rivals
from netsched_lab.bench.probe.loss import Count, plausible
from netsched_lab.errors import LabError
from netsched_lab.netns.exporters import scrape, start_exporter, start_mesh
from netsched_lab.network import DEAD, Link, Network
from netsched_lab.waiting import wait_for
from tests.support import missing, program

LINKS = {("a", "far"): Link(30, mbit=10), ("a", "narrow"): Link(1, mtu=1400), ("a", "dead"): DEAD}


@pytest.fixture
def hosts(sandbox):
    for name in ("ip", "unshare", "nsenter", "setpriv"):
        program(name)
    if not netns.available():
        missing("users may not make network namespaces here")
    return netns.Namespaces(sandbox, Network(dict.fromkeys(("a", "far", "narrow", "dead"), ""), LINKS))


def test_ping_feels_the_delay_and_the_loss(hosts):
    program("ping")
    far, dead = (rivals.start_ping(hosts, "a", node, 0.2, 3) for node in ("far", "dead"))
    assert min(rivals.ping_times(far)) >= 30
    assert rivals.ping_times(dead) == []


@pytest.mark.slow(seconds=5)
def test_exporters_on_their_default_addresses_find_each_kind_of_link(hosts):
    exporters = start_mesh(hosts, "--probe-interval=50ms", "--bandwidth-budget=0")
    assert re.search(r"CapEff:\s0+\n", Path(f"/proc/{exporters['a'].pid}/status").read_text())

    def found():
        page = scrape(hosts, "a")
        flagged = page.links(names.LINK_MTU_BLACK_HOLE) and list(page.links(names.LINK_UNANSWERED)) == [
            "dead"
        ]
        return flagged and page

    page = wait_for(found, "the black hole and the dead link", every=0.5)
    assert list(page.links(names.LINK_MTU_BLACK_HOLE)) == ["narrow"]
    assert page.links(names.LINK_RTT)["far"] >= 0.03
    assert page.links(names.LINK_PROBES_LOST) == {"far": 0, "narrow": 0}


def test_a_transfer_feels_the_rate(hosts):
    start_exporter(hosts, "far", [])
    start_exporter(hosts, "a", ["far"], "--probe-interval=50ms", "--bandwidth-interval=0.5s")

    def mbit():
        return scrape(hosts, "a").links(names.LINK_BANDWIDTH).get("far", 0) * 8e-6

    wait_for(lambda: mbit() == pytest.approx(10, rel=0.2), "a figure near 10 Mbit/s", every=0.5)


def test_links_change_while_packets_flow_and_the_wire_counts_a_servers_bytes(hosts):
    hosts.start("far", "server", [sys.executable, "-m", "http.server", "8080"])
    wait_for(hosts.serves("far", 8080, "/"), "the server")
    send = "import socket, sys; socket.create_connection((sys.argv[1], 8080), 1).sendall(bytes(20_000))"
    hosts.run("a", sys.executable, "-c", send, hosts.addresses["far"])
    wait_for(lambda: hosts.wire.carried(8080)["a", "far"] > 20_000, "the bytes to be counted")
    assert set(hosts.wire.carried(8080)) == {("a", "far"), ("far", "a")}
    assert not hosts.wire.carried(8081)

    hosts.wire.set_network(hosts.network.degraded("far", by=DEAD))
    with pytest.raises(LabError, match="timed out"):
        hosts.run("a", sys.executable, "-c", send, hosts.addresses["far"])


def test_the_binomial_interval():
    assert [lost for lost in range(101) if plausible(Count(100, lost), 0.5)] == list(range(37, 64))
    assert [plausible(Count(100, lost), 0) for lost in (0, 1)] == [True, False]
