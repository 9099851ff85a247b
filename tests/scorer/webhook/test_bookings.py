"""Places for pods that do not exist yet, and the order in which they are given up."""

import copy
import dataclasses
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import msgspec
import pytest
from msgspec.structs import replace

from netsched.cluster.objects import wire
from netsched.cluster.objects.booking import Booking
from netsched.cluster.objects.owners import owner_of
from netsched.cluster.objects.pods import OwnerRef
from netsched.planner.assignment import bookings, renewal
from netsched_lab import objects
from netsched_lab.network import Link, even_zones
from netsched_lab.webhook import booking
from tests.scorer.stories import Story, group
from tests.scorer.webhook.door import Admissions, controller, cost, terms

ZONES = even_zones(dict.fromkeys("abc", 3), Link(0.2), Link(2))
APPS = ("web", "api", "db")


@pytest.fixture(autouse=True)
def _no_watch_lags_here(monkeypatch):
    monkeypatch.setattr(bookings, "WATCH_SECONDS", 0.01)


def shop(replicas=3):
    story = Admissions(ZONES, group("web>api api>db"))
    for app in APPS:
        story.deploy(app, replicas)
    return story


def placed(story, before_each=lambda app: None):
    nodes = {}
    for app in APPS * 3:
        before_each(app)
        nodes.setdefault(app, set()).add(booking(story.create(app)).node)
    return nodes


def test_a_burst_takes_one_plan_however_late_its_pods_show():
    story = shop()
    pods = [story.admit(app) for app in APPS * 3]
    for pod in reversed(pods):
        story.show(story.show(pod), booking(pod).node)
    assert story.plans == ["new"]
    assert story.door.bindings == {"node": 9, "zone": 0, "elsewhere": 0}
    assert [story.zones_of(pods[at::3]) for at in range(3)] == [["a", "b", "c"]] * 3


@pytest.mark.parametrize("noise", ["a dry run", "a dry run of a bare pod", "a refusal", "many refusals"])
def test_pods_that_never_come_change_no_result(noise):
    story = shop()

    def disturb(app):
        for _ in range(5 if noise == "many refusals" else 1):
            pod = story.admit(objects.pod(app) if "bare" in noise else app, dry_run="dry" in noise)
            assert terms(pod)

    assert placed(story, disturb) == placed(shop())


def test_made_up_pods_with_no_owner_do_not_count():
    story = shop()
    assert placed(
        story, lambda app: [story.admit(objects.pod(f"x{n}", app)) for n in range(2)]
    ).keys() == set(APPS)
    assert {
        len(story.zones(*nodes))
        for nodes in story.cluster.placement(story.cluster.group("shop"), "default").values()
    } == {3}


def test_made_up_calls_to_the_extender_do_not_count():
    story = Story(ZONES, group("web>db"))
    story.bind("db-0", "a-1")
    for node in (*ZONES.nodes_in("b"), *ZONES.nodes_in("c")):
        story.ask(f"web-ghost{node}", [node])
    story.announce("web", 3)
    owner = OwnerRef("ReplicaSet", "web-1")
    pods = [replace(story.pod(f"web-{number}"), owner=owner) for number in range(3)]
    assert story.zones(*map(story.schedule, pods)) == {"a", "b", "c"}


def test_an_owner_gets_no_more_places_than_it_has_replicas():
    story = shop()
    placed(story)
    assert not terms(story.admit("web")) and story.outcome == "no_place"


def test_a_new_process_knows_the_bookings_of_the_pods_that_wait():
    story, pods = shop(), []
    for _ in range(3):
        pods.append(story.show(story.admit("web")))
        story.now += 3600
        story.restart()
    assert story.zones_of(pods) == ["a", "b", "c"]


def test_the_extender_follows_a_booking_if_the_node_is_on_offer():
    story = Story(ZONES, group("web>db"))
    story.bind("db-0", "a-1")
    pod = replace(story.pod("web-0"), booking=Booking("shop", "1", "c-2", "c"))
    assert story.choose(pod) == "c-2"
    assert story.zones(story.choose(pod, ["a-2", "b-1"])) == {"a"}


@pytest.mark.parametrize("seed", range(5))
def test_whatever_comes_and_goes_a_scale_down_keeps_the_zones(seed):
    draw, story, pods = random.Random(seed), shop(0), []
    for _ in range(25):
        replicas = draw.randint(1, 8)
        story.deploy("web", replicas)
        while len(pods) > replicas:
            story.delete(last := min(pods, key=cost))
            pods.remove(last)
        if pods and draw.random() < 0.5:
            story.delete(pods.pop(draw.randrange(len(pods))))
        while len(pods) < replicas:
            pods.append(story.create("web"))
        spread = Counter(story.zones_of(pods))
        assert len(spread) == min(replicas, 3) and max(spread.values()) <= -(-replicas // 3), spread


@pytest.mark.parametrize("replicas", [4, 5])
def test_a_zone_that_loses_its_most_lasting_pod_gets_the_replacement(replicas):
    story = shop(0)
    story.deploy("web", replicas)
    pods = [story.create("web") for _ in range(replicas)]
    for zone in "abc":
        story.deploy("api", 1)
        # It draws the replacement away.
        story.bind("api-0", "b-1" if zone == "a" else "a-1")
        story.delete(lost := max((pod for pod in pods if booking(pod).zone == zone), key=cost))
        pods.remove(lost)
        pods.append(story.create("web"))
        assert story.zones_of(pod for pod in pods if cost(pod) > 0) == ["a", "b", "c"]


@pytest.mark.parametrize("pause", [1, 60], ids=["one plan", "a plan for each pod"])
@pytest.mark.parametrize("replicas", [3, 4, 5])
@pytest.mark.parametrize("refusals", [0, 1, 2])
def test_a_rollout_that_surges_leaves_no_zone_empty_on_the_way(replicas, pause, refusals):
    story, old, new = shop(0), [], []

    def create(revision):
        story.now += pause
        return story.create(story.replica("web", revision))

    story.bind("api-0", "c-1")
    story.deploy("web", replicas)
    old += [create("1") for _ in range(replicas)]
    story.bind("api-0", "b-1")
    story.deploy("web", replicas, cpu="101m")
    while old:
        story.scale_replica_set("web", "2", len(new) + 1)
        for _ in range(refusals):
            story.admit(story.replica("web", "2"))
        new.append(create("2"))
        story.delete(first := min(old, key=cost))
        old.remove(first)
        assert set(story.zones_of(old + new)) == {"a", "b", "c"}


@pytest.mark.parametrize("zones", list(permutations("abc")), ids="".join)
def test_a_stateful_set_rolls_in_its_zones_though_the_watch_still_shows_the_old_pod(zones):
    story, made = Admissions(ZONES, group("web>db")), objects.deployment("db", 3)

    def replica(ordinal, revision):
        pod = copy.deepcopy(made["spec"]["template"])
        pod["metadata"] |= {"name": f"db-{ordinal}", "ownerReferences": [controller("StatefulSet", "db")]}
        pod["metadata"]["labels"]["controller-revision-hash"] = revision
        return pod

    story.bind("web-0", "a-1")
    for ordinal, zone in enumerate(zones):
        story.show(replica(ordinal, "old"), f"{zone}-2")
    rolling = msgspec.convert(made | {"status": {"updateRevision": "new"}}, wire.Owner)
    story.cluster.set_owner("StatefulSet", ("default", "db"), owner_of("StatefulSet", rolling))
    for ordinal in (2, 1, 0):
        story.door.renewal.ahead(quiet=0)
        pod = story.admit(replica(ordinal, "new"))
        assert booking(pod).zone == zones[ordinal]
        story.delete(pod)
        story.show(story.show(pod), booking(pod).node)


def test_a_scale_down_takes_back_what_was_added_to_pods_from_before_the_label():
    story = shop(3)
    old = [story.show(story.replica("web"), f"{zone}-1") for zone in "abc"]
    story.deploy("web", 5)
    assert max(cost(story.create("web")) for _ in range(2)) < min(map(cost, old))


def test_a_call_that_gives_up_waiting_takes_a_place_that_the_plan_in_the_making_then_lacks(monkeypatch):
    story, make_plan, hurried = shop(), renewal.make_plan, []
    story.door.renewal.ahead(quiet=0)
    story.deploy("db", 4)

    def overtaken(*arguments):
        monkeypatch.undo()
        with monkeypatch.context() as patch:
            patch.setattr(story.door, "settle", lambda question: story.door.make_do(question, "too slow"))
            hurried.append(story.admit("web"))
        return make_plan(*arguments)

    monkeypatch.setattr(renewal, "make_plan", overtaken)
    pods = [story.admit("web"), story.admit("web"), *hurried]
    assert story.zones_of(pods) == ["a", "b", "c"]


def test_calls_that_come_together_while_owners_change_get_a_place_each():
    for _ in range(10):
        story = shop()

        def admit(number, story=story):
            with story.lock:
                story.deploy("db", 3 + number)
            return story.admit("web")

        with ThreadPoolExecutor(3) as pool:
            assert story.zones_of(pool.map(admit, range(3))) == ["a", "b", "c"]


def together(story, app, count):
    """All the calls come before any is answered."""
    barrier, settle = threading.Barrier(count), story.door.settle
    story.door.settle = lambda question: (barrier.wait(), settle(question))[1]
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(story.admit, [app] * count))


@pytest.mark.parametrize("refused", range(1, 7))
def test_calls_that_come_together_after_refusals_get_the_refused_places(monkeypatch, refused):
    story, make_plan = shop(6), renewal.make_plan
    for _ in range(refused):
        story.admit("web")
    story.deploy("web", 3)
    # While one call plans, the others look for a vacancy.
    monkeypatch.setattr(renewal, "make_plan", lambda *arguments: time.sleep(0.02) or make_plan(*arguments))
    pods = together(story, "web", 3)
    assert story.zones_of(pods) == ["a", "b", "c"]
    (assignment,) = story.door.instances
    assert assignment.assumed().keys() == {("default", booking(pod).id) for pod in pods}


def test_a_call_that_comes_as_a_plan_ends_leaves_the_place_to_the_one_that_waited(monkeypatch):
    story = shop()
    for _ in range(2):
        story.admit("web")
    story.deploy("db", 4)
    make_do = story.door.make_do

    def overtaken(question):
        other = dataclasses.replace(question, pod=replace(question.pod, name="other"))
        assert story.door.at_once(other) == 0
        return make_do(question)

    monkeypatch.setattr(story.door, "make_do", overtaken)
    assert terms(story.admit("web"))


def test_one_plan_serves_the_burst_that_follows_many_refusals():
    story = shop(30)
    for _ in range(30):
        story.admit("web")
    story.deploy("db", 31)
    story.door.renewal.ahead(quiet=0)
    story.plans.clear()
    assert story.zones_of([story.create("web") for _ in range(30)]) == sorted("abc" * 10)
    assert story.plans == ["retry"]


def test_calls_that_come_together_while_the_watch_is_behind_keep_each_others_places():
    story = shop(1)
    assert story.zones_of(together(story, "web", 3)) == ["a", "b", "c"]


def test_a_rollout_that_the_watch_shows_late_takes_no_pod_for_refused():
    story = shop()
    story.scale_replica_set("web", "2", 1)
    pods = [
        story.create(story.replica("web", "2")),
        *(story.admit(story.replica("web", "2")) for _ in range(2)),
    ]
    assert story.zones_of(pods) == ["a", "b", "c"]


def test_a_surge_is_answered_at_once(monkeypatch):
    story = shop(12)
    story.scale_replica_set("web", "2", 3)
    story.door.renewal.ahead(quiet=0)
    monkeypatch.setattr(story.door, "after_planning", lambda _: pytest.fail("it took a turn"))
    assert story.zones_of([story.admit(story.replica("web", "2")) for _ in range(3)]) == ["a", "b", "c"]
