"""Which nodes are sick, and which zone a node counts as."""

import random
from dataclasses import replace
from itertools import compress, permutations

import pytest

from netsched.network.coverage import availability_zones, covering
from netsched.network.health import health
from netsched.network.topology import parse_topology
from netsched_lab.network import Link, even_zones, four_zones

FAULTS = {"slow": Link(40), "lossy": Link(0, 10), "narrow": Link(0, 0, 50), "dead": Link(0, 100)}


def sites(*sizes, apart=2):
    return even_zones(dict(zip("abcde", sizes, strict=False)), Link(0.2, 0, 900), Link(apart, 0, 900))


def sick(snapshot, labels):
    return set(compress(snapshot.nodes, health(snapshot, labels).sick))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("sizes", [(4,), (2, 2, 2), (3, 3, 3), (6, 2), (5, 5, 5, 2)], ids=str)
def test_the_node_with_the_fault_is_sick_and_no_other(sizes, labelled, fault):
    network = sites(*sizes)
    labels = network.zones if labelled else {}
    node = network.nodes[-1]
    assert sick(parse_topology(network.snapshot()), labels) == set()
    # A file has no past, so with no label a slow node is the same as a remote one.
    expected = set() if fault == "slow" and not labelled else {node}
    assert sick(parse_topology(network.degraded(node, by=FAULTS[fault]).snapshot()), labels) == expected


@pytest.mark.parametrize("others_labelled", [True, False])
def test_a_lone_remote_node_with_no_label_is_only_far_and_no_zone_to_spread_over(others_labelled):
    network = four_zones((3, 3, 3, 1))
    *near, remote = network.nodes
    snapshot = parse_topology(network.snapshot())
    labels = {node: network.zones[node] for node in near if others_labelled}
    assert sick(snapshot, labels) == set()
    assert availability_zones(snapshot, labels)[remote] == ""


@pytest.mark.parametrize("fault", ["slow", "lossy"])
@pytest.mark.parametrize("sizes", [(4, 4), (6, 2), (3, 3, 3)], ids=str)
def test_zone_figures_that_trail_the_links_make_no_node_sick(sizes, fault):
    network = sites(*sizes)
    before, after = (
        covering(parse_topology(each.snapshot()), network.zones)
        for each in (network, network.degraded("a", by=FAULTS[fault]))
    )
    assert sick(replace(after, baselines=before.baselines), {}) == set()
    assert sick(replace(before, baselines=after.baselines), {}) == set()


def test_most_of_a_zone_may_be_sick():
    network = sites(3, 3, 3).degraded("c-1", by=Link(40)).degraded("c-2", by=Link(40))
    assert sick(parse_topology(network.snapshot()), network.zones) == {"c-1", "c-2"}


@pytest.mark.parametrize("labelled", [True, False])
def test_a_far_site_is_not_sick(labelled):
    network = four_zones()
    assert sick(parse_topology(network.snapshot()), network.zones if labelled else {}) == set()


def test_less_than_the_alerts_allow_is_not_sick_unless_they_say_so():
    network = sites(3, 3).degraded("a-1", by=Link(2))
    snapshot = parse_topology(network.snapshot())
    assert sick(snapshot, network.zones) == set()
    assert sick(replace(snapshot, degraded=frozenset({"a-1", "gone"})), network.zones) == {"a-1"}


@pytest.mark.parametrize("seed", range(20))
def test_nodes_count_as_one_zone_just_if_they_share_a_site_whichever_have_labels(seed):
    draw = random.Random(seed)
    network = sites(*(draw.randint(2, 5) for _ in range(draw.randint(1, 5))), apart=draw.choice((1, 20)))
    share = draw.choice((0, 0.3, 0.7))
    labels = {node: zone * (draw.random() < share) for node, zone in network.zones.items()}
    zones = availability_zones(parse_topology(network.snapshot()), labels | {"unmeasured": ""})
    assert zones["unmeasured"] == ""
    assert all(zones[node] == label for node, label in labels.items() if label)
    for u, v in permutations(network.nodes, 2):
        assert (zones[u] == zones[v]) == (network.zones[u] == network.zones[v])
