"""When plans are made, and what a call waits for."""

import asyncio
import random
import threading
import time

import pytest

from netsched.names import MAX_REPLICAS
from netsched.planner.assignment import renewal
from netsched.serving import planning
from netsched_lab.network import Link, even_zones, four_zones
from tests.scorer.stories import Story, group

CHAIN = group("web>api api>db")


def sites():
    return even_zones(dict.fromkeys("abc", 4), Link(0.3), Link(20))


def test_a_plan_is_made_when_owners_appear_so_that_no_call_waits():
    story = Story(four_zones(), CHAIN)
    for name in ("web", "api", "db"):
        story.announce(name, 2)
    story.steering.renewal.ahead(quiet=0)
    answer = story.steering.at_once(story.steering.question(story.pod("api-0"), story.network.nodes))
    assert (answer.outcome, story.plans) == ("steered", ["new"])


@pytest.mark.slow(seconds=5)
@pytest.mark.parametrize("objective", ["Score", "Latency"])
@pytest.mark.parametrize("replicas", [1, 3])
def test_a_sample_of_the_nodes_causes_no_new_plan_and_loses_nothing(objective, replicas):
    network = even_zones(dict.fromkeys("abc", 150), Link(0.1), Link(2)).degraded("a-7", by=Link(30))
    story, draw, nodes = Story(network, group("web>api api>db", objective=objective)), random.Random(0), []
    for name in ("web", "api", "db"):
        story.announce(name, replicas)
    for pod in (f"{name}-{number}" for name in ("web", "api", "db") for number in range(replicas)):
        nodes.append(story.schedule(pod, list({"a-7", *draw.sample(network.nodes, 100)})))
    assert story.plans == ["new"]
    assert len(set(nodes) - {"a-7"}) == 3 * replicas
    assert len(story.zones(*nodes)) == replicas


def scattered(objective):
    story = Story(sites(), group("w>x x>y y>z", objective=objective))
    for name, node in zip("wxyz", ("a-1", "a-2", "b-1", "b-2"), strict=True):
        story.announce(name)
        story.bind(story.pod(f"{name}-old-0", {"pod-template-hash": "old"}), node)
    story.now += 60
    return story


def restart(story, name):
    story.announce(name, status={"replicas": 1, "updatedReplicas": 0}, annotations={"restartedAt": "now"})
    story.now += 0.1


@pytest.mark.parametrize("objective", ["Score", "Latency"])
def test_one_apply_that_reaches_the_workloads_one_after_another_ends_in_one_site(objective):
    story, nodes = scattered(objective), []
    restart(story, "w")
    for name, following in (("w", "z"), ("z", "x"), ("x", "y"), ("y", "")):
        if following:
            restart(story, following)
        nodes.append(story.schedule(story.pod(f"{name}-new-0", {"pod-template-hash": "new"})))
    assert len(story.zones(*nodes)) == 1


def test_a_rollout_on_its_own_stays_with_its_partner_after_a_short_wait():
    story = scattered("Latency")
    restart(story, "z")
    pod = story.pod("z-new-0", {"pod-template-hash": "new"})
    assert story.steering.at_once(story.steering.question(pod, story.network.nodes)) == pytest.approx(0.15)
    assert story.zones(story.choose(pod)) == {"b"}


def test_two_rollouts_do_not_leave_a_well_placed_group_for_an_equally_good_site():
    for home in "abc":
        story = Story(sites(), group("w>x x>y y>z", objective="Latency"))
        for number, name in enumerate("wxyz", 1):
            story.announce(name)
            story.bind(story.pod(f"{name}-old-0", {"pod-template-hash": "old"}), f"{home}-{number}")
        story.now += 60
        restart(story, "w")
        restart(story, "z")
        assert story.zones(story.choose(story.pod("w-new-0", {"pod-template-hash": "new"}))) == {home}


def test_a_workload_past_the_limit_is_left_to_the_default_scoring_and_says_why():
    story = Story(four_zones(), CHAIN)
    story.announce("web", MAX_REPLICAS + 1)
    story.steering.renewal.ahead(quiet=0)
    assert story.ask("web").outcome == "neutral"
    assert "the limit is 20,000" in story.explain("web")["reason"]


def test_a_call_waits_a_bounded_time_for_its_own_groups_plan_and_for_no_other(monkeypatch):
    story = Story(four_zones(), CHAIN, group("web>db", "slow"))
    stuck, released, make_plan = threading.Event(), threading.Event(), renewal.make_plan

    def held_up(demand, *arguments):
        if demand.group.name == "slow":
            stuck.set()
            released.wait(60)
        return make_plan(demand, *arguments)

    def ask(pod, patience):
        monkeypatch.setattr(planning, "WAIT_SECONDS", patience)
        story.now = time.time()
        return asyncio.run(
            planning.answer(story.steering, story.steering.question(pod, story.network.nodes))
        ).outcome

    monkeypatch.setattr(renewal, "make_plan", held_up)
    try:
        assert ask(story.pod("web-slow", group="slow"), 0.5) == "neutral"
        assert stuck.wait(60)
        assert ask(story.pod("web"), 30) == "steered"
    finally:
        released.set()
    assert ask(story.pod("db-slow", group="slow"), 30) == "steered"


def test_a_snapshot_that_comes_while_a_plan_is_made_is_not_missed(monkeypatch):
    story, make_plan, sick = Story(four_zones(), CHAIN), renewal.make_plan, []

    def overtaken(*arguments):
        plan = make_plan(*arguments)
        if not sick:
            sick.extend(plan.planned["web"])
            story.measure(story.network.degraded(sick[0], by=Link(30)).snapshot())
        return plan

    monkeypatch.setattr(renewal, "make_plan", overtaken)
    story.announce("web")
    story.steering.renewal.ahead(quiet=0)
    assert story.choose("web") != sick[0]


def test_on_a_small_cluster_too_most_of_a_stream_of_bare_pods_needs_no_plan():
    story = Story(sites(), group("web>db"))
    story.bind("db", "a-1")
    nodes = [story.schedule(f"web-{number}") for number in range(24)]
    assert len(story.plans) <= 24 / 3
    assert [sum(node in story.network.nodes_in(zone) for node in nodes) for zone in "abc"] == [8, 8, 8]
