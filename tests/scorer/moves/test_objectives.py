"""Moves are judged by the group's objective, below its `minZones` and `maxLoad`."""

import itertools
import random
from dataclasses import replace

import pytest

from netsched.moves.choose.compare import Judge
from netsched.moves.choose.demand import movable_demand
from netsched.moves.choose.gain import MoveOptions
from netsched.moves.settings import Settings
from netsched.planner.plan import fit_of
from netsched_lab import objects
from netsched_lab.network import Link, even_zones
from tests.scorer.commands.support import running, service
from tests.scorer.moves.support import NETWORK, SLOW, after, choose_freely, world
from tests.support import seeds

CLOUD = even_zones({"a": 4, "b": 4, "c": 4}, Link(0.2), Link(2))


def pair(call=(), db=(), **spec):
    workloads = [{"name": "web", "dependencies": [{"name": "db", **dict(call)}]}, {"name": "db", **dict(db)}]
    return objects.appgroup("pair", workloads, **spec)


def zones(placement, found):
    return {
        name: "".join(sorted(node[0] for node in on)) for name, on in after(placement, found["moves"]).items()
    }


def test_under_score_a_sick_link_counts_at_most_twice_the_worst_healthy_one(rebalance):
    def found(weight):
        calls = [{"name": "db", "weight": 100 - weight}, {"name": "log", "weight": weight}]
        group = objects.appgroup(
            "g", [{"name": "web", "dependencies": calls}, {"name": "db"}, {"name": "log"}]
        )
        pods = running({"web": ["a-1"], "db": ["a-2"]}) + running({"log": ["a-3"]}, "g")
        return rebalance(CLOUD.degraded("a-3", by=Link(200)), [group, *pods])[0]

    assert found(1)["moves"] == []
    assert 18 < found(10)["gain"] <= 20


def test_under_latency_a_point_is_a_percent_of_a_calls_time(rebalance):
    calls = [{"name": "db"}, {"name": "far", "callsPerSecond": 3}]
    workloads = [{"name": "web", "dependencies": calls}, {"name": "db"}, {"name": "far"}]
    pods = running({"web": ["a-1"], "far": ["b-1"]}) + running({"db": ["c-1"]}, "g")
    items = [objects.appgroup("g", workloads, objective="Latency"), *pods]
    network = even_zones({"a": 2, "b": 2, "c": 2}, Link(1), Link(10))
    (found,) = rebalance(network, items)
    assert (found["current"]["callRttMs"], found["planned"]["callRttMs"]) == (10, 7.75)
    assert found["gain"] == pytest.approx(22.5, abs=0.5)
    assert rebalance(network, items, "--min-gain=25")[0]["moves"] == []


def test_under_cost_a_point_is_a_percent_of_the_bytes_and_they_outrank_time(rebalance):
    calls = [
        {"name": "db", "bytesPerSecond": 700},
        {"name": "auth", "bytesPerSecond": 300, "callsPerSecond": 99},
    ]
    workloads = [{"name": "web", "dependencies": calls}, {"name": "db"}, {"name": "auth"}]
    pods = running({"db": ["a-1"], "auth": ["b-1"]}) + running({"web": ["b-2"]}, "g")
    (found,) = rebalance(CLOUD, [objects.appgroup("g", workloads, objective="Cost"), *pods])
    assert [move["to"][0] for move in found["moves"]] == ["a"] and found["gain"] == pytest.approx(40)


@pytest.mark.parametrize("objective", ["Score", "Latency", "Cost"])
def test_a_sick_node_is_left_and_noise_moves_nothing(rebalance, objective):
    draw = random.Random(0)
    links = {
        ends: replace(link, rtt_ms=link.rtt_ms * draw.uniform(0.9, 1.1))
        for ends in itertools.permutations(CLOUD.nodes, 2)
        for link in [CLOUD.link(*ends)]
    }
    noisy = replace(CLOUD, links=links)
    items = [pair(objective=objective), *running({"web": ["a-1", "b-1"], "db": ["a-2", "b-2"]}, "pair")]
    assert rebalance(noisy, items)[0]["moves"] == []
    (move,) = rebalance(noisy.degraded("a-1", by=SLOW), items)[0]["moves"]
    assert (move["from"], move["to"][0]) == ("a-1", "a")


@pytest.mark.parametrize("objective", ["Score", "Latency", "Cost"])
@pytest.mark.parametrize(("min_zones", "moves", "most"), [(2, 2, 3), (3, 3, 2)])
def test_a_workload_short_of_zones_is_repaired_at_a_loss(rebalance, objective, min_zones, moves, most):
    placement = {"web": ["a-1", "a-2", "a-3", "a-4", "a-1", "b-1"]}
    items = [
        pair(objective=objective, minZones=min_zones),
        *running(placement, "pair"),
        *running({"db": ["a-2"]}),
    ]
    (found,) = rebalance(CLOUD, items)
    assert (len(found["moves"]), found["repairs"]) == (moves, ["minZones"])
    assert found["gain"] < 0 and found["planned"]["zoneLossShare"] == most / 6
    assert len(rebalance(CLOUD, items, "--max-moves=1")[0]["moves"]) == 1


def test_a_repair_that_cannot_be_made_is_named(rebalance):
    pods = running({"web": ["a-1", "a-2"]}, "pair", cpu="1500m")
    full = running({"tenant": CLOUD.nodes_in("b") + CLOUD.nodes_in("c")}, cpu="1")
    assert "breaks its minZones" in rebalance(CLOUD, [pair(), *pods, *full])[0]["reason"]


@pytest.mark.parametrize("objective", ["Score", "Latency", "Cost"])
def test_an_overloaded_replica_is_relieved_whatever_that_gains(rebalance, objective):
    placement = {"db": ["a-1", "b-1", "c-1", "c-2"]}
    items = [pair(objective=objective, minZones=2), service("db", trafficDistribution="PreferSameZone")]
    items += [*running({"web": ["a-4", "b-4"]}), *running(placement, "pair")]
    (found,) = rebalance(CLOUD, items, "--min-gain=200")
    assert found["current"]["peakLoad"] == 2 and found["planned"]["peakLoad"] <= 1.5
    assert found["repairs"] == ["maxLoad"]
    if objective != "Score":
        assert zones(placement, rebalance(CLOUD, items)[0]) == {"db": "aabb"}


def test_callees_are_lined_up_with_their_callers_zones(rebalance):
    placement = {"web": ["a-1", "b-1"], "db": ["a-2", "c-2"]}
    (found,) = rebalance(
        CLOUD, [pair(db={"routing": "SameZone"}, objective="Latency"), *running(placement, "pair")]
    )
    assert len(found["moves"]) == 1 and found["planned"]["crossZoneShare"] == 0


@pytest.mark.parametrize("objective", ["Score", "Latency", "Cost"])
def test_a_caller_follows_its_endpoint(rebalance, objective):
    def targets(zone):
        rtts = {node: 0.3 if its == zone else 2.0 for node, its in CLOUD.zones.items()}
        items = [pair(db={"endpoint": "db:5432"}, objective=objective), *running({"web": ["a-1"]}, "pair")]
        (found,) = rebalance(CLOUD, items, more={"endpoints": {"db:5432": rtts}})
        return [move["to"][0] for move in found["moves"]]

    assert (targets("a"), targets("c")) == ([], ["c"])


def test_in_a_large_group_the_few_replicas_that_matter_are_found(rebalance):
    network = even_zones({"a": 60, "b": 60}, Link(0.2), Link(0.2))
    placement = {"web": network.nodes[3:-3], "db": network.nodes[5:7]}
    items = [pair(objective="Latency"), *running(placement, "pair")]
    (found,) = rebalance(network.degraded("b-50", by=SLOW), items)
    assert found["repairs"] == ["minZones"]
    assert sorted(move["workload"] for move in found["moves"]) == ["db", "web"]
    assert "b-50" in {move["from"] for move in found["moves"]}


def test_two_moves_are_made_where_six_would_gain_hardly_more(rebalance):
    network = even_zones({"a": 8, "b": 8}, Link(0.2), Link(20))
    network = network.degraded("a", "a", by=Link(0.3))
    placement = {"web": ["a-1", "a-2"], "api": ["a-3", "a-4"], "db": ["a-5", "a-6"]}
    workloads = [{"name": a, "dependencies": [{"name": b}]} for a, b in (("web", "api"), ("api", "db"))]
    group = objects.appgroup("g", [*workloads, {"name": "db"}], spread="Nodes", objective="Latency")
    network = network.degraded("a-3", by=SLOW).degraded("a-4", by=SLOW)
    (found,) = rebalance(network, [group, *running(placement, "g")])
    assert [move["workload"] for move in found["moves"]] == ["api", "api"]


def generated(seed):
    draw = random.Random(seed)
    names = "pqrst"[: draw.randint(3, 5)]
    calls = {name: draw.sample(names[at + 1 :], min(2, len(names) - at - 1)) for at, name in enumerate(names)}
    routing = draw.choice(["Any", "SameZone"])
    workloads = [
        {
            "name": name,
            "routing": routing,
            "dependencies": [{"name": to, "weight": draw.randint(1, 9)} for to in its],
        }
        for name, its in calls.items()
    ]
    group = objects.appgroup("g", workloads, objective=draw.choice(["Score", "Latency", "Cost"]))
    nodes = draw.sample(NETWORK.nodes, 9)
    placement = {name: draw.sample(nodes, draw.randint(1, 2)) for name in names}
    network = NETWORK.degraded(draw.choice(nodes), by=SLOW)
    for node in set(NETWORK.nodes) - set(nodes):
        network = network.without_node(node)
    return network, [group, *running(placement, "g")]


def one_move_on(layouts):
    for layout in layouts:
        for batch, source in zip(*layout.nonzero(), strict=True):
            for target in set(range(layout.shape[1])) - {source}:
                moved = layout.copy()
                moved[batch, [source, target]] += -1, 1
                yield moved


@pytest.mark.parametrize("seed", range(18, 22))
def test_no_two_moves_do_better_than_those_chosen(seed, monkeypatch):
    # With moves free of charge, the greatest gain must win.
    monkeypatch.setattr("netsched.moves.choose.search.DISRUPTION_OF_OWN", 0)
    network, items = generated(seed)
    cluster, fleets = world(items, [network])
    group = cluster.group("g")
    demand = movable_demand(cluster, fleets, group, "default", cluster.pods)
    judge = Judge(demand, fleets, [fit_of(cluster, fleets[0], demand)], MoveOptions(), list(network.nodes))
    every = [each for each in judge.outcomes(one_move_on(one_move_on([judge.home]))) if each.allowed]
    best = min(every, key=lambda each: (each.faults, -each.gain))
    for cap in (2, 25):
        choice = choose_freely(cluster, fleets, group, Settings(min_gain=0, max_moves=cap))
        layout = judge.home.copy()
        for workload, pod, to, *_ in choice.steps:
            batch = [each.workload for each in demand.batches].index(workload)
            layout[batch, [judge.names.index(pod.node), judge.names.index(to)]] += -1, 1
        [chosen] = judge.outcomes(iter([layout]))
        assert (chosen.faults, -chosen.gain) <= (best.faults, 0.01 - best.gain), cap


@pytest.mark.parametrize("seed", seeds(8))
def test_no_move_ends_with_a_caller_away_from_its_node_local_service(rebalance, seed):
    draw = random.Random(seed)
    calls = [{"name": "db", "callsPerSecond": 100, "weight": 9}, {"name": "cache"}]
    workloads = [{"name": "web", "dependencies": calls}, {"name": "db"}, {"name": "cache"}]
    group = objects.appgroup("g", workloads, objective=draw.choice(("Score", "Latency")))
    caches = draw.sample(CLOUD.nodes, 3)
    # The last caller may be cut off already.
    placement = {"cache": caches, "web": [*caches[:2], draw.choice(CLOUD.nodes)], "db": ["a-1"]}
    items = [group, service("cache", internalTrafficPolicy="Local"), *running(placement, "g")]
    (found,) = rebalance(CLOUD.degraded(caches[0], by=Link(draw.choice((0, 40)))), items)
    assert "cache" not in {move["workload"] for move in found["moves"]}
    assert {move["to"] for move in found["moves"] if move["workload"] == "web"} <= set(caches)


def test_a_replica_leaves_a_sick_node_for_one_that_it_must_share(rebalance):
    network = even_zones(dict.fromkeys("abc", 2), Link(0.2), Link(2)).degraded("c-1", by=Link(40))
    items = [pair(), *running({"web": ["a-1", "b-1", "c-2"]}), *running({"db": network.nodes}, "pair")]
    (found,) = rebalance(network, items)
    assert [(move["from"], move["to"]) for move in found["moves"]] == [("c-1", "c-2")]
