"""Faults made with a real firewall, between real exporters in network namespaces."""

import pytest

from netsched_exporter import names
from netsched_lab.netns.exporters import scrape, start_exporter
from netsched_lab.waiting import wait_for
from tests.exporter.support import NO_BANDWIDTH, QUICK, Node, namespaces
from tests.support import program

# Each peer's rule. The hash takes half of the flows.
HALF = "udp dport 9761 jhash udp sport mod 2 seed 1 == 0"
RULES = {
    "healthy": ("input", ""),
    "no-tcp": ("input", "tcp dport 9761 drop"),
    "tcp-reset": ("input", "tcp dport 9761 reject with tcp reset"),
    "no-tcp-data": ("input", "tcp dport 9761 tcp flags & psh == psh drop"),
    "dead-path": ("input", f"{HALF} drop"),
    "narrow-path": ("input", f"meta length > 1000 {HALF} drop"),
    "loses-probes": ("input", "udp dport 9761 numgen inc mod 7 == 0 drop"),
    "loses-replies": ("output", "udp sport 9761 numgen inc mod 7 == 0 drop"),
    "mute": ("output", "udp sport 9761 drop"),
    "deaf": ("input", "udp dport 9761 drop"),
}


@pytest.mark.slow(seconds=30)
def test_each_fault_shows_as_what_it_is_and_ends_when_mended(sandbox):
    nft, hosts = program("nft"), namespaces(sandbox, "a", *RULES)
    for peer in RULES:
        start_exporter(hosts, peer, [], NO_BANDWIDTH, wait=False)
    start_exporter(hosts, "a", RULES, "--probe-interval=50ms", NO_BANDWIDTH)
    wait_for(lambda: len(scrape(hosts, "a").links(names.LINK_RTT)) == len(RULES), "every link")
    for peer, (hook, rule) in RULES.items():
        hosts.run(peer, nft, f"table inet t {{ chain c {{ type filter hook {hook} priority 0; {rule}\n}}\n}}")

    def found():
        page = scrape(hosts, "a")
        return page.links(names.LINK_TCP_BLOCKED).keys(), page.links(names.LINK_FAILING_FLOWS).keys()

    expected = {"no-tcp", "tcp-reset", "no-tcp-data"}, {"dead-path", "narrow-path"}
    wait_for(lambda: found() == expected, "the faults", timeout=120)
    wait_for(
        lambda: scrape(hosts, "mute").by("source_node", names.PROBE_UNHEARD_CALLERS)["mute"], "its caller"
    )
    assert scrape(hosts, "deaf").by("source_node", names.PROBE_UNHEARD_CALLERS) == {"deaf": 0}
    page = scrape(hosts, "a")
    assert page.by("packets", names.LINK_FAILING_FLOWS) == pytest.approx({"all": 0.5, "large": 0.5}, abs=0.35)
    returning = page.links(names.LINK_RETURN_LOSS)
    assert [returning[peer] for peer in ("dead-path", "loses-probes", "loses-replies")] == pytest.approx(
        [0, 0, 1], abs=0.1
    )
    assert page.links(names.LINK_PROBES_LOST)["narrow-path"] == 0

    for peer in RULES:
        hosts.run(peer, nft, "delete table inet t")
    wait_for(lambda: found() == (set(), set()), "the faults to end")


@pytest.mark.slow(seconds=30)
def test_another_nodes_exporter_does_not_answer_for_a_dead_one(sandbox):
    node, dead, other = (Node(sandbox, name, *QUICK, NO_BANDWIDTH) for name in ("a", "dead", "other"))
    dead.listens = other.listens
    node.knows(dead, other)
    node.wait(names.LINK_UNANSWERED, dead)
    assert (node.link(names.LINK_WRONG_NODE, dead), node.link(names.LINK_RTT, dead)) == (1, None)
    assert node.link(names.LINK_WRONG_NODE, other) is None
    assert node.link(names.LINK_RTT, other) > 0
