"""What a plan must keep on any cluster, so that no pod is worse off than with Kubernetes alone."""

import random
from collections import Counter

import pytest

from netsched.cluster.objects.services import Service
from netsched.planner.offline import propose
from netsched_lab import objects
from netsched_lab.network import Link, even_zones
from tests.scorer.stories import Story, group
from tests.support import seeds

OBJECTIVES = ("Score", "Latency", "Cost")


def sites(draw, count, sizes=(2, 2, 3, 4, 30)):
    return even_zones({zone: draw.choice(sizes) for zone in "abcde"[:count]}, Link(0.2), Link(3))


def shop(draw, calls, **spec):
    return group(calls, metrics={"latency": 1}, objective=draw.choice(OBJECTIVES), **spec)


def serve(story, name, routing, decided_by):
    story.cluster.set_service(
        ("default", name), Service("default", name, (("app", name),), routing, decided_by)
    )


def run(story, name, nodes):
    story.announce(name, len(nodes))
    for number, node in enumerate(nodes):
        story.bind(f"{name}-{number}", node)


def proposal(story, **arguments):
    instance = story.cluster.group("shop"), "default"
    return next(propose(story.cluster, story.steering.renewal.fleet(), [instance], **arguments))


def placed(story, draw, **replicas):
    """By `plan` or, pod by pod, by the scorer."""
    for name, count in replicas.items():
        story.announce(name, count)
    if draw.random() < 0.5:
        return proposal(story, movable=lambda pod: False).placement
    for name, count in replicas.items():
        for number in range(count):
            if ("default", f"{name}-{number}") not in story.cluster.pods:
                story.schedule(f"{name}-{number}")
    return story.cluster.placement(story.cluster.group("shop"), "default")


@pytest.mark.parametrize("seed", seeds(24))
def test_by_default_a_workload_takes_as_many_labelled_zones_as_the_default_scheduler_would(seed):
    draw, count = random.Random(seed), 2 + seed % 4
    story = Story(sites(draw, count), shop(draw, "web>api api>db"), cpu="64")
    for nodes in placed(story, draw, **{name: draw.randint(2, 8) for name in ("web", "api", "db")}).values():
        assert len(story.zones(*nodes)) == min(len(nodes), count)


def test_a_stated_min_zones_asks_for_no_further_zone():
    draw = random.Random(0)
    story = Story(sites(draw, 5, [4]), shop(draw, "web>db", minZones=3))
    assert len(story.zones(*placed(story, draw, web=4, db=1)["web"])) == 3


@pytest.mark.parametrize("seed", seeds(12))
def test_measured_sites_count_as_zones_where_labels_are_missing(seed):
    draw = random.Random(seed)
    network = sites(draw, 3)
    story = Story(network, shop(draw, "web>db"), zone_labels=False, cpu="64")
    for node in draw.sample(network.nodes, seed % 3 * 2):
        story.add_node(objects.node(node, network.zones[node], "64"))
    for nodes in placed(story, draw, web=draw.randint(3, 7), db=3).values():
        held = Counter(network.zones[node] for node in nodes)
        assert len(held) == 3
        assert max(held.values()) <= -(-len(nodes) // 3)


@pytest.mark.parametrize("seed", seeds(24))
def test_no_replica_goes_to_a_sick_node_while_a_healthy_one_in_its_zone_has_room(seed):
    draw = random.Random(seed)
    network = sites(draw, 3)
    sick = draw.choice(network.nodes)
    network = network.degraded(sick, by=draw.choice((Link(40), Link(8), Link(0, 10))))
    spread = draw.choice(("Zones", "Zones", "Nodes"))
    story = Story(network, shop(draw, "web>api", spread=spread), zone_labels=seed % 2, cpu="64")
    placement = placed(story, draw, web=draw.randint(1, 12), api=draw.randint(6, 12))
    assert sick not in placement["web"] + placement["api"]


def test_a_sick_node_is_used_where_its_zone_has_no_other_room():
    draw = random.Random(0)
    story = Story(sites(draw, 3, [2]).degraded("c-1", by=Link(40)), group("web>db"))
    story.bind(story.pod("tenant", group="", cpu="2"), "c-2")
    assert "c-1" in placed(story, draw, web=3, db=1)["web"]


@pytest.mark.parametrize("seed", seeds(24))
def test_a_new_replica_goes_where_it_gets_calls_as_far_as_min_zones_allows(seed):
    draw = random.Random(seed)
    network, min_zones, replicas = sites(draw, draw.randint(3, 4)), draw.randint(1, 3), draw.randint(3, 14)
    story = Story(network, shop(draw, "web>api", minZones=min_zones), cpu="64")
    serve(story, "api", "SameZone", "trafficDistribution")
    run(story, "web", ["b-1", "c-1"])
    run(story, "api", ["b-2", "c-2"])
    idle = [node for node in placed(story, draw, api=replicas)["api"] if node[0] not in "bc"]
    assert len(idle) == max(replicas - 2 * -(-replicas // min_zones), min_zones - 2, 0)


def local(draw, calls="web>db web>cache", names=("cache",)):
    story = Story(sites(draw, 3), shop(draw, calls), cpu=draw.choice(("1", "64")))
    for name in names:
        serve(story, name, "SameNode", "internalTrafficPolicy")
    return story


@pytest.mark.parametrize("seed", seeds(16))
def test_callers_of_a_node_local_service_go_to_its_nodes(seed):
    draw = random.Random(seed)
    story = local(draw)
    caches = draw.sample(story.network.nodes, draw.randint(1, 3))
    run(story, "cache", caches)
    run(story, "db", [draw.choice(story.network.nodes)])
    web = placed(story, draw, web=5)["web"]
    assert len(web) == 5
    assert set(web) <= set(caches)


@pytest.mark.parametrize("seed", seeds(16))
def test_a_chain_of_node_local_services_that_is_planned_at_once_drops_no_call(seed):
    draw = random.Random(seed)
    story = local(draw, "web>api api>cache web>db", ("api", "cache"))
    replicas = {name: draw.randint(1, 3) for name in ("web", "api", "cache", "db")}
    placement = placed(story, draw, **replicas)
    assert {name: len(nodes) for name, nodes in placement.items()} == replicas
    assert set(placement["web"]) <= set(placement["api"]) <= set(placement["cache"])


def test_a_caller_has_no_place_where_the_node_local_services_nodes_are_full():
    story = local(random.Random(0))
    story.add_node(objects.node("a-1", "a", "100m"))
    run(story, "cache", ["a-1"])
    story.announce("web")
    assert proposal(story).unplaced == {"web": 1}
    assert story.ask("web-0", story.network.nodes[1:]).scores == {}


@pytest.mark.parametrize("seed", seeds(6))
def test_a_node_local_services_new_replicas_go_to_its_callers(seed):
    draw = random.Random(seed)
    story = local(draw)
    callers = draw.sample(story.network.nodes, 3)
    run(story, "web", callers)
    assert set(placed(story, draw, cache=3)["cache"]) == set(callers)
