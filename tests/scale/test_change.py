"""What counts as a material change, in both forms of the NetworkTopology."""

import pytest

from netsched.controller.mirror import MAX_SPEC_BYTES
from netsched.controller.network_change import changed
from netsched.network.topology import parse_topology, topology_spec
from tests.scale.support import altered, at_node, first_link, world

# Nodes, the length of their names, and whether the object is a summary.
CLUSTERS = [(8, 42, False), (19, 42, False), (300, 42, False), (1000, 42, True), (4000, 253, True)]
everywhere = pytest.mark.parametrize(("size", "name_length", "summary"), CLUSTERS)


def stored(snapshot):
    return parse_topology(topology_spec(snapshot, MAX_SPEC_BYTES))


def is_written(old, fresh):
    return changed(old, stored(fresh), fresh)


@pytest.mark.slow(seconds=5)
@everywhere
def test_noise_is_no_change(size, name_length, summary):
    network = world(size, name_length)
    old = stored(network.snapshot(0))
    assert old.is_summary == summary
    readings = range(1, max(4, min(60, 8000 // size)))
    assert [seed for seed in readings if is_written(old, network.snapshot(seed))] == []


def between_first_zones(snapshot):
    return lambda source, target: snapshot.zone[source] + snapshot.zone[target] == 1


FAULTS = {
    "a slow node": lambda snapshot: altered(snapshot, at_node(1), rtt=2),
    "a lossy node": lambda snapshot: altered(snapshot, at_node(1), loss=5),
    "a throttled node": lambda snapshot: altered(snapshot, at_node(1), bandwidth=0.4),
    "a dead node": lambda snapshot: altered(snapshot, at_node(1), loss=100),
    "a slower zone pair": lambda snapshot: altered(snapshot, between_first_zones(snapshot), rtt=0.5),
    "everything slower": lambda snapshot: altered(snapshot, lambda source, _: source >= 0, rtt=3),
    "a slow link": lambda snapshot: altered(snapshot, first_link, rtt=15),
    "a dead link": lambda snapshot: altered(snapshot, first_link, loss=100),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("size", [19, 300, 1000])
def test_a_fault_is_a_change_and_so_is_its_end(size, fault):
    healthy, sick = world(size).snapshot(0), FAULTS[fault](world(size).snapshot(1))
    assert is_written(stored(healthy), sick)
    assert is_written(stored(sick), healthy)
    assert not is_written(stored(sick), FAULTS[fault](world(size).snapshot(2)))


@pytest.mark.parametrize("fault", ["a slow node", "a dead node"])
def test_a_sick_node_is_a_change_when_not_all_nodes_fit(fault):
    network = world(4000, 253)
    assert is_written(stored(network.snapshot(0)), FAULTS[fault](network.snapshot(1)))


@pytest.mark.parametrize("size", [19, 1000])
def test_a_node_that_joins_leaves_or_moves_to_another_zone_is_a_change(size):
    whole = world(size).snapshot()
    fewer = whole.only(set(whole.nodes[1:]))
    zones = {node: whole.zone_of(node) for node in whole.nodes} | {whole.nodes[0]: "zone-b"}
    assert is_written(stored(whole), fewer)
    assert is_written(stored(fewer), whole)
    assert is_written(stored(whole), altered(whole, zones=zones))


def test_more_bad_links_than_a_summary_lists_are_no_change_while_they_stay_bad():
    def reading(seed):
        return altered(world(1000).snapshot(seed), lambda source, target: (source + target) % 9 == 0, rtt=4)

    old = stored(reading(0))
    assert len(old.links.source) == 1000
    assert not any(is_written(old, reading(seed)) for seed in range(1, 4))
