"""What Latency, Cost and Score make of zones, routing, noise and things outside the cluster."""

from collections import Counter

import pytest

from netsched.groups.figures import Figures
from netsched.names import HOST_LABEL
from netsched.planner.offline import THOROUGH, propose
from netsched_lab.bench import optimum
from netsched_lab.bench.optimum.cases import generate
from netsched_lab.bench.optimum.solver import Solver
from netsched_lab.network import Link, Network, even_zones
from tests.scorer.network.test_view import with_noise
from tests.scorer.stories import Story, group
from tests.support import seeds

OBJECTIVES = ["Score", "Latency", "Cost"]


def cloud(size=4):
    return even_zones(dict.fromkeys("abc", size), Link(0.1, 0, 5000), Link(2, 0, 5000))


def routed(calls, routing="SameZone", **spec):
    made = group(calls, metrics={"latency": 1}, **spec)
    for workload in made["spec"]["workloads"]:
        workload["routing"] = routing
    return made


def plan(story, **replicas):
    for name, count in replicas.items():
        story.announce(name, count)
    (proposal,) = propose(
        story.cluster, story.steering.renewal.fleet(), [(story.cluster.group("shop"), "default")]
    )
    return proposal


def figures(story, placement):
    shop, fleet = story.cluster.group("shop"), story.steering.renewal.fleet()
    return Figures(
        shop, placement, story.cluster.routing(shop, "default"), fleet.routing_zones, fleet.snapshot
    ).traffic


def by_zone(story, nodes):
    return sorted(Counter(story.network.zones[node] for node in nodes).values(), reverse=True)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("size", [6, 40])
@pytest.mark.parametrize(("min_zones", "most"), [(None, 2), (1, 6), (2, 3), (5, 2)])
def test_no_gain_buys_more_replicas_in_a_zone_than_min_zones_allows(objective, size, min_zones, most):
    story = Story(
        cloud(size), group("web>db", objective=objective, **{"minZones": min_zones} if min_zones else {})
    )
    story.bind("db", "a-1")
    story.announce("web", 6)
    assert by_zone(story, [story.choose(f"web-{number}") for number in range(6)])[0] == most


def test_pods_are_still_placed_where_min_zones_cannot_be_met():
    story = Story(cloud(), group("web>db", objective="Latency"))
    for node in story.network.nodes[4:]:
        story.bind(story.pod(f"tenant-{node}", group="", cpu="2"), node)
    assert by_zone(story, plan(story, web=4).placement["web"]) == [4]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_two_and_four_replicas_arriving_one_workload_at_a_time_line_up_by_zone(objective):
    story = Story(cloud(), routed("web>api api>cart web>ads", objective=objective, minZones=2))
    placement = {}
    for name, count in {"cart": 2, "ads": 4, "web": 4, "api": 2}.items():
        story.announce(name, count)
        placement[name] = [story.schedule(f"{name}-{number}") for number in range(count)]
    result = figures(story, placement)
    assert (result.cross_zone_share, result.peak_load, result.zone_loss_share) == (0, 1, 0.5)


@pytest.mark.parametrize(("max_load", "load", "crossing"), [(1.5, 1, 1), (2, 2, 0)])
def test_max_load_outranks_the_objective(max_load, load, crossing):
    story = Story(cloud(), routed("web>api", objective="Latency", maxLoad=max_load))
    result = figures(story, plan(story, web=1, api=2).placement)
    assert (result.peak_load, result.cross_zone_share) == (load, crossing)


def test_callers_routed_by_node_get_a_callee_on_each_of_theirs():
    story = Story(cloud(), routed("web>api api>db", "SameNode", objective="Latency"))
    result = figures(story, plan(story, web=3, api=3, db=3).placement)
    assert (result.call_rtt_ms, result.peak_load) == (0, 1)


@pytest.mark.parametrize(("objective", "zone"), [("Latency", "a"), ("Cost", "b")])
def test_latency_follows_the_calls_and_cost_the_bytes(objective, zone):
    shop = group("web>chatty web>bulky", objective=objective)
    chatty, bulky = shop["spec"]["workloads"][0]["dependencies"]
    chatty |= {"callsPerSecond": 1000, "bytesPerSecond": 1e5}
    bulky |= {"callsPerSecond": 10, "bytesPerSecond": 2e5}
    story = Story(cloud(), shop)
    story.bind("chatty", "a-1")
    story.bind("bulky", "b-1")
    assert story.zones(story.choose("web")) == {zone}


@pytest.mark.parametrize("fault", [Link(loss_percent=5), Link(mbit=2)])
def test_loss_and_low_bandwidth_count_as_the_time_that_they_add(fault):
    story = Story(cloud().degraded("a-2", by=fault), group("web>db", objective="Latency"))
    story.bind("db", "a-1")
    assert story.choose("web", ["a-2", "b-1"]) == "b-1"


@pytest.mark.parametrize("objective", ["Latency", "Cost"])
@pytest.mark.parametrize(("rtt", "sigma"), [(0.1, 0.3), (0.45, 0.05), (0.45, 0.15)])
def test_noise_does_not_pack_a_group_onto_a_few_nodes(objective, rtt, sigma):
    network = even_zones({"a": 12}, Link(rtt, 0, 1000), Link())
    calls = " ".join(f"hub>w{number}" for number in range(7))
    story = Story(network, group(calls, objective=objective), snapshot=with_noise(network, 0, sigma))
    assert len({node for (node,) in plan(story).placement.values()}) == 8


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("between", [0.7, 2])
@pytest.mark.parametrize("far", [15, 120])
def test_a_far_region_does_not_flatten_the_near_zones(objective, between, far):
    zones = [f"{region}{number}" for region in ("east", "west") for number in range(3)]
    links = {
        (a, b): Link(0.1 if a == b else between if a[:4] == b[:4] else far) for a in zones for b in zones
    }
    network = Network({f"{zone}-{number}": zone for zone in zones for number in range(3)}, links)
    shop = group("web>api api>cache cache>db", metrics={"latency": 1}, objective=objective, spread="Nodes")
    story = Story(network, shop)
    placement = plan(story, web=2, api=2, cache=2, db=2).placement
    assert len(story.zones(*(node for nodes in placement.values() for node in nodes))) == 1


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_slower_site_that_holds_a_job_whole_beats_one_replica_in_another_site(objective):
    network = even_zones({"a": 7, "b": 8}, Link(1), Link(20))
    network.links["b", "b"] = Link(2)
    story = Story(network, group("web>web", metrics={"latency": 1}, objective=objective, spread="Nodes"))
    assert story.zones(*plan(story, web=8).placement["web"]) == {"b"}


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("size", [4, 40])
def test_callers_of_an_endpoint_go_near_it_within_their_availability(objective, size):
    shop, network = group("web>db", objective=objective, minZones=2), cloud(size)
    shop["spec"]["workloads"][1] = {"name": "db", "endpoint": "db.example.com:5432"}
    endpoints = {"db.example.com:5432": {"a-1": 2.2, "b-1": 1.5, "c-1": 0.3}}
    story = Story(network, shop, snapshot=network.snapshot() | {"endpoints": endpoints})
    assert story.zones(story.choose("web")) == {"c"}
    assert story.zones(*plan(story, web=4).placement["web"]) == {"b", "c"}


def test_a_canary_gets_a_place_as_good_as_the_stable_tracks_best():
    story = Story(cloud(1), group("web>db", objective="Latency", minZones=2))
    story.bind("db", "a-1")
    story.announce("web", 2)
    stable = [story.schedule(f"web-{number}") for number in range(2)]
    story.announce("web-canary", app="web")
    assert len(story.zones(*stable)) == 2
    assert story.choose(story.pod("web-canary-0")) == "a-1"


@pytest.mark.parametrize("callees", [1, 5, 30])
def test_soft_anti_affinity_outranks_a_limit_however_many_replicas_break_it(callees):
    story = Story(cloud(), group("web>db", spread="None", limits={"maxLatency": 1}))
    for number in range(callees):
        story.bind(story.pod(f"db-{number}", cpu="1m"), f"a-{1 + number % 4}")
    for node in story.network.nodes_in("a"):
        story.bind(story.pod(f"noisy-{node}", group=""), node)
    term = {"topologyKey": HOST_LABEL, "labelSelector": {"matchLabels": {"app": "noisy"}}}
    apart = {
        "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": term}]}
    }
    assert story.zones(story.choose(story.pod("web", affinity=apart))) != {"a"}
    assert story.zones(story.choose("web-plain")) == {"a"}


@pytest.mark.parametrize("cloud", ["Dallas", "Dallas, four zones", "Washington", "Montreal"])
@pytest.mark.parametrize("seed", seeds(4))
def test_a_plan_is_within_five_percent_of_the_optimum_by_enumeration(cloud, seed):
    case = generate(cloud, 6, seed)
    best, exact = Solver(case).best()
    assert exact
    assert optimum.ratio(Solver(case).judge(optimum.planned(case, THOROUGH)), best) <= 1.05


@pytest.mark.parametrize("objective", ["Score", "Latency", "Cost"])
def test_a_canary_routed_by_zone_goes_where_it_gets_calls(objective):
    shop = group("web>api", objective=objective)
    shop["spec"]["workloads"][1]["routing"] = "SameZone"
    story = Story(even_zones(dict.fromkeys("abc", 4), Link(0.3), Link(2)), shop)
    for name, nodes in (("web", ["a-1", "c-1"]), ("api", ["a-2", "b-2", "c-2"])):
        story.announce(name, len(nodes))
        for number, node in enumerate(nodes):
            story.bind(f"{name}-{number}", node)
    story.announce("api-canary", app="api")
    assert story.zones(story.choose("api-canary-0")) != {"b"}
