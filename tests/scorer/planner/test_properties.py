"""Seeded random clusters, groups and constraints."""

import itertools
import json
import random
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np
import pytest

from netsched.names import METRICS, ZONE_LABEL
from netsched.planner.demand.batches import gather
from netsched.planner.offline import propose
from netsched.planner.plan import Options, fit_of, make_plan
from netsched.planner.search.layouts import Layouts
from netsched.planner.search.rules import Tier
from netsched_lab import objects
from netsched_lab.bench.placement.scenarios import scenarios
from netsched_lab.bench.placement.simulated import simulate
from netsched_lab.network import Link, Network
from tests.scorer.stories import Story, group
from tests.support import seeds


def random_story(seed, nodes, workloads, most_replicas):
    """The story, each node's millicores, and each workload's (replicas, millicores, pod spec)."""
    draw = random.Random(seed)
    zones = {f"n{number}": draw.choice("abc") for number in range(nodes)}
    links = {
        (u, v): Link(draw.uniform(0.2, 10), draw.choice((0, 0, 5)), draw.uniform(10, 1000))
        for u, v in itertools.permutations(zones, 2)
    }
    names = [f"w{number}" for number in range(workloads)]
    calls = {f"{draw.choice(names[:at])}>{name}" for at, name in enumerate(names) if at}
    calls.add(f"{draw.choice(names)}>{draw.choice(names)}")
    story = Story(
        Network(zones, links), group(" ".join(sorted(calls)), spread=draw.choice(("Zones", "None")))
    )
    room = {node: draw.choice((300, 500, 1000)) for node in zones}
    for node, zone in zones.items():
        story.add_node(objects.node(node, zone, f"{room[node]}m"))
    wishes = {}
    for name in names:
        term = {"topologyKey": ZONE_LABEL, "labelSelector": {"matchLabels": {"app": name}}}
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        spec = draw.choice(({}, {}, {"affinity": apart}, {"nodeSelector": {ZONE_LABEL: zones["n0"]}}))
        wishes[name] = draw.randint(1, most_replicas), draw.choice((100, 200, 300)), spec
        story.announce(name, wishes[name][0], cpu=f"{wishes[name][1]}m", **spec)
    return story, room, wishes


def plan_of(story):
    demand = gather(story.cluster, story.cluster.group("shop"), "default")
    fleet = story.steering.renewal.fleet()
    return make_plan(demand, fit_of(story.cluster, fleet, demand), fleet, Options())


@pytest.mark.parametrize("seed", seeds(30))
def test_plans_respect_capacity_and_constraints_and_are_repeatable(seed):
    story, room, wishes = random_story(seed, nodes=(4, 12, 70)[seed % 3], workloads=6, most_replicas=4)
    placement, used = plan_of(story).placement, Counter()
    for name, (replicas, cpu, spec) in wishes.items():
        zones = [story.network.zones[node] for node in placement[name]]
        used.update({node: cpu * count for node, count in Counter(placement[name]).items()})
        assert len(zones) <= replicas
        if "affinity" in spec:
            assert len(set(zones)) == len(zones)
        if "nodeSelector" in spec:
            assert set(zones) <= {spec["nodeSelector"][ZONE_LABEL]}
        if not spec and len(room) == 70:
            assert len(zones) == replicas
    assert used
    assert all(used[node] <= room[node] for node in room)
    assert plan_of(story).placement == placement


@pytest.mark.parametrize("seed", seeds(60))
def test_a_small_plan_is_within_one_percent_of_brute_force(seed):
    plan = plan_of(random_story(seed, nodes=5, workloads=3, most_replicas=2)[0])
    problem = plan.layout.problem
    nowhere = len(problem.nodes)
    choices = [
        [
            np.bincount(nodes, minlength=nowhere + 1)[:-1]
            for nodes in combinations_with_replacement(range(nowhere + 1), count)
        ]
        for count in problem.replicas
    ]
    everything = Layouts(problem, np.array(list(itertools.product(*choices)), dtype=float)).verdicts()
    best, found = everything.order()[0], plan.layout.verdicts()
    assert found.broken[:, 0].tolist() == everything.broken[:, best].tolist()
    # Where not all replicas fit, it is enough that as many are placed as can be.
    if not found.broken[Tier.UNPLACED]:
        assert (found.cost + found.leaning)[0] <= (everything.cost + everything.leaning)[best] + 0.01


@pytest.mark.parametrize("seed", seeds(15))
def test_scores_are_integers_from_0_to_10_for_just_the_nodes_on_offer(seed):
    story, _, wishes = random_story(seed, nodes=8, workloads=4, most_replicas=3)
    draw = random.Random(seed)
    for name, (replicas, cpu, spec) in wishes.items():
        for number in range(replicas):
            offered = draw.sample(story.network.nodes, draw.randint(2, 8))
            pod = story.pod(f"{name}-{number}", cpu=f"{cpu}m", **spec)
            answer = story.ask(pod, offered)
            assert set(answer.scores) == (set(offered) if answer.outcome == "steered" else set())
            assert all(type(score) is int and 0 <= score <= 10 for score in answer.scores.values())
            story.bind(pod, draw.choice(offered))


@pytest.mark.parametrize("name", ["full-bare", "small-zone", "sick-node", "cloud"])
@pytest.mark.slow(seconds=10)
def test_bursts_come_within_two_percent_of_an_independent_search(name):
    scenario = scenarios(None, None)[name]()
    judge = scenario.judge
    placements = [simulate(scenario, seed) for seed in range(3)]
    assert all(map(judge.keeps_rules, placements))
    assert np.mean([judge.total(each) for each in placements]) >= 0.98 * judge.total(judge.best(3, 800))


def odd_story(seed):
    """Any mix of objective, routing, cycles, endpoints, limits, zero weights and missing figures."""
    draw = random.Random(seed)
    zones = {f"n{n}": draw.choice("abc") for n in range(draw.choice((1, 2, 5, 9, 70)))}
    links = {(a, b): Link(0.1 if a == b else draw.uniform(0.5, 30), 0, 1000) for a in "abc" for b in "abc"}
    network = Network(zones, links).degraded("n0", by=draw.choice((Link(), Link(40), Link(0, 100))))
    kept = draw.choice((METRICS, METRICS, ["latency"], ["bandwidth"], ["lossrate"]))
    snapshot = {name: network.with_node("gone", "a").with_node("left", "b").snapshot()[name] for name in kept}
    snapshot["endpoints"] = draw.choice(({}, {"db:1": {"n0": 3.0}}))
    names = [f"w{number}" for number in range(draw.randint(1, 5))]

    def dependency(name):
        extras = (
            {"weight": 0},
            {"callsPerSecond": 0},
            {"bytesPerSecond": 1e6},
            {"limits": {"maxLatency": 1}},
            {},
        )
        return {"name": name, **draw.choice(extras)}

    workloads = [
        {
            "name": name,
            "routing": draw.choice(("Any", "SameZone", "SameNode")),
            "dependencies": list(map(dependency, draw.sample([*names, "db"], draw.randint(0, 2)))),
        }
        for name in names
    ]
    spec = {"objective": draw.choice(("Score", "Latency", "Cost")), "minZones": draw.randint(1, 4)}
    shop = objects.appgroup("shop", [*workloads, {"name": "db", "endpoint": "db:1"}], **spec)
    story = Story(network, shop, zone_labels=draw.random() < 0.8, snapshot=snapshot, cpu="64")
    return story, {name: draw.randint(0, 5) for name in names}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", seeds(40))
def test_every_pod_of_an_odd_group_gets_a_place_and_an_explanation(seed):
    story, replicas = odd_story(seed)
    for name, count in replicas.items():
        story.announce(name, count)
    (proposal,) = propose(
        story.cluster, story.steering.renewal.fleet(), [(story.cluster.group("shop"), "default")]
    )
    assert {name: len(proposal.placement[name]) for name in replicas} == replicas
    for pod in (f"{name}-{number}" for name, count in replicas.items() for number in range(count)):
        if not story.steering.neutral():
            story.schedule(pod)
            assert json.loads(json.dumps(story.explain(pod), allow_nan=False))["followed"]
