"""Making moves, whatever goes wrong meanwhile."""

import random
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from netsched.cluster.api.kube import (
    APPGROUPS,
    DEPLOYMENTS,
    EVENTS,
    LEASES,
    NODES,
    PODS,
    REPLICASETS,
    WEBHOOKS,
)
from netsched.errors import NetschedError, SourceError
from netsched.moves.execute.lock import Stopped
from netsched.moves.guards import REBALANCE_ANNOTATION
from netsched.moves.runs import LAST_MOVES_ANNOTATION, last_moves
from netsched.names import MOVES_ANNOTATION, WEBHOOK_NAME
from netsched.network.topology import parse_topology
from netsched.network.view import View
from netsched_lab import objects
from netsched_lab.network import Link
from tests.scorer.moves.apiserver import FAULTS, SITES, Crash, Through, World, faulty, is_ready

FAR = ["far-1", "far-2"]
# What happens to the workload meanwhile, and how many ready pods it must keep and end with.
MEANWHILE = [
    (lambda world: None, 2, 2),
    (lambda world: world.scale(3), 2, 3),
    (lambda world: world.scale(1), 1, 1),
    (World.roll, 2, 2),
]


def run(world, kube=None, **settings):
    world.mover(kube, **settings).carry_out(world.propose(**settings))


def assert_undone(world):
    world.sleep(3)
    assert (world.hosts(), world.evicted, world.released()) == (FAR, [], [])
    assert MOVES_ANNOTATION not in world.annotations()


def test_replacements_start_first_and_the_run_is_recorded_and_told(world):
    run(world)
    assert [node[:4] for node in world.hosts()] == ["near"] * 2 and world.fewest_ready == 2
    assert list(world.annotations()) == [LAST_MOVES_ANNOTATION]
    assert last_moves(world.annotations())["default"].moved == 2
    first, _ = (each["note"] for each in world.all(EVENTS))
    assert "moves from far-" in first and "a call's round trip from 20.0 to 0." in first


@pytest.mark.slow(seconds=10)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_call_costs_no_ready_replica_and_leaves_no_pod_released(world, fault):
    findings = world.propose()
    world.mover().carry_out(findings)
    took, ends = world.now - World().now, set()
    for at in range(len(world.calls)):
        draw, world, calls = random.Random(f"{fault} {at}"), World(), count()
        change, floor, replicas = draw.choice(MEANWHILE)
        world.after(draw.uniform(0, took), lambda: change(world))  # noqa: B023
        kube = faulty(world.kube, fault, lambda *_: next(calls) == at, world.clock.now)  # noqa: B023
        with suppress(NetschedError, Crash):
            world.mover(kube).carry_out(findings)
        if fault == "crash":
            world.sleep(draw.uniform(0.5, 4))
            world.mover().recover()
        world.sleep(took + 6)
        assert world.fewest_ready >= floor and not world.released(), at
        assert len(world.web()) == sum(map(is_ready, world.web())) == replicas, at
        assert MOVES_ANNOTATION not in world.annotations(), at
        if fault != "crash" and change is MEANWHILE[0][0]:
            assert len(world.evicted) == 2, f"a fault that passes must not end the run: {at}"
        ends.add(len(world.evicted))
    assert ends == {0, 1, 2}


def test_no_pod_is_evicted_first_without_the_right_to_try_its_replacement(world):
    world.edit(world.all(DEPLOYMENTS)[0], spec={"strategy": {"type": "Recreate"}})
    world.sleep(0)

    def send(method, path, *rest):
        if method == "POST" and path.endswith("/pods"):
            raise SourceError('cannot create resource "pods"', 403)
        return world.kube.request(method, path, *rest)

    with pytest.raises(SourceError, match='cannot create resource "pods"'):
        run(world, Through.to(send, world.kube.time), evict_first=True)
    assert_undone(world)


@pytest.mark.parametrize("evict_first", [False, True])
def test_no_pod_is_evicted_whose_replacement_is_refused(world, evict_first):
    if evict_first:
        world.edit(world.all(DEPLOYMENTS)[0], spec={"strategy": {"type": "Recreate"}})
    world.refusal, began = "exceeded quota", world.now
    world.sleep(0)
    with pytest.raises(NetschedError, match="exceeded quota"):
        run(world, evict_first=evict_first)
    assert world.now - began < 5
    assert_undone(world)


def test_a_pod_that_cannot_surge_is_evicted_first_only_if_asked(world):
    world.edit(world.all(DEPLOYMENTS)[0], spec={"strategy": {"type": "Recreate"}})
    world.sleep(0)
    assert not world.propose()[0].choice.steps
    run(world, evict_first=True)
    assert [node[:4] for node in world.hosts()] == ["near"] * 2 and world.fewest_ready == 1


def test_a_pod_that_makes_up_for_a_lost_one_is_not_taken_for_the_replacement(world):
    def lose_the_other_and_admit_no_more():
        world.remove(next(pod for pod in world.web() if is_ready(pod) and pod not in world.released()))
        world.edit(world._new_pod(world.all(REPLICASETS)[0]), status={"phase": "Pending"})

    world.after(2, lose_the_other_and_admit_no_more)
    with pytest.raises(Stopped, match="no replacement of it was ready"):
        run(world, timeout=20)
    assert world.evicted == []


@pytest.mark.parametrize("seconds", [0.5, 2, 3], ids=["before the release", "released", "replacement ready"])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda w: w.annotate(w.all(APPGROUPS)[0], REBALANCE_ANNOTATION, "false"), "the group has opted out"),
        (lambda w: [w.annotate(pod, REBALANCE_ANNOTATION, "false") for pod in w.web()], "opted out by"),
        (lambda w: [w.annotate(node, REBALANCE_ANNOTATION, "false") for node in w.all(NODES)], "its node"),
        (lambda w: w.remove(w.all(APPGROUPS)[0]), "its AppGroup was deleted"),
        (lambda w: w.cluster.unknown.update(Service="429"), "the Services are not known: 429"),
        (lambda w: w.stop.set(), "told to stop"),
    ],
)
def test_a_move_is_undone_once_it_is_no_longer_wanted(world, change, reason, seconds):
    world.after(seconds, lambda: change(world))
    with pytest.raises(Stopped, match=reason):
        run(world, timeout=10)
    assert_undone(world)


def test_an_opt_out_holds_although_the_watch_is_behind(world):
    def opt_out_unseen():
        world._watch = lambda: None
        world.annotate(world.released()[0], REBALANCE_ANNOTATION, "false")

    world.after(2, opt_out_unseen)
    with pytest.raises(Stopped, match="opted out by"):
        run(world, timeout=10)
    assert_undone(world)


def test_a_pod_keeps_its_local_storage_once_leave_to_lose_it_is_withdrawn(world):
    for pod in world.web():
        world.edit(pod, spec={"volumes": [{"name": "v", "emptyDir": {}}]})
        world.annotate(pod, REBALANCE_ANNOTATION, "true")
    world.sleep(0)
    world.after(2, lambda: [world.annotate(pod, REBALANCE_ANNOTATION, None) for pod in world.web()])
    with pytest.raises(Stopped, match="uses local storage"):
        run(world)
    assert_undone(world)


@pytest.mark.parametrize("status", [401, 403])
def test_a_pod_is_put_back_although_the_apiserver_refuses_everything_for_a_moment(world, status):
    def send(*request):
        if began + 2 <= world.now < began + 4:
            raise SourceError("not now", status)
        return world.kube.request(*request)

    began = world.now
    with pytest.raises(NetschedError, match="not now"):
        run(world, Through.to(send, world.kube.time))
    assert_undone(world)


@pytest.mark.parametrize(
    ("resource", "name", "namespace", "moved"),
    [(PODS, "other", "default", 0), (PODS, "other", "elsewhere", 2), (APPGROUPS, "other", "", 2)],
)
def test_an_object_that_cannot_be_read_holds_the_pods_of_its_namespace(
    world, resource, name, namespace, moved
):
    findings = world.propose()
    bad = world.put(
        resource,
        {"metadata": {"name": name, "namespace": namespace, "labels": {"app": "x"}}, "spec": {"nodeName": 1}},
    )
    world.sleep(0)
    assert len(world.propose()[0].choice.steps) == moved
    if not moved:
        with pytest.raises(Stopped, match="the Pod other cannot be read"):
            world.mover().carry_out(findings)
    world.remove(bad)
    world.sleep(0)
    assert len(world.propose()[0].choice.steps) == 2


def test_a_node_that_cannot_be_read_may_have_opted_out(world):
    findings = world.propose()
    for node in world.all(NODES)[3:]:
        world.edit(node, spec={"taints": 1})
    world.sleep(0)
    with pytest.raises(Stopped, match=r"the Node far-\d cannot be read"):
        world.mover().carry_out(findings)


def test_a_plan_is_dropped_once_its_group_asks_for_something_else(world):
    findings = world.propose()
    world.edit(world.all(APPGROUPS)[0], spec={"spread": "Zones", "minZones": 2})
    world.sleep(0)
    with pytest.raises(Stopped, match="its AppGroup was edited"):
        world.mover().carry_out(findings)
    assert_undone(world)


def test_a_plan_is_dropped_once_a_replica_that_kept_the_spread_is_elsewhere(world):
    world.edit(world.all(APPGROUPS)[0], spec={"spread": "Zones", "minZones": 2})
    world.sleep(0)
    (finding,) = world.propose()
    (step,) = finding.choice.steps
    world.elsewhere = "near-3"
    world.remove(next(pod for pod in world.web() if pod["metadata"]["name"] != step.pod.name))
    world.sleep(3)
    with pytest.raises(Stopped, match="has gone by itself"):
        world.mover().carry_out([finding])
    assert world.hosts() == [step.pod.node, "near-3"]


def test_a_move_is_undone_if_another_replica_is_lost_meanwhile(world):
    world.after(
        2,
        lambda: world.remove(
            next(
                pod
                for pod in world.web()
                if pod["spec"].get("nodeName") in FAR and pod not in world.released()
            )
        ),
    )
    with pytest.raises(Stopped, match=r"a replica on far-\d has gone by itself"):
        run(world)
    assert world.evicted == world.released() == []


def test_a_target_that_has_fallen_sick_gets_no_pod(world):
    (finding,) = world.propose()
    network = SITES.degraded(finding.choice.steps[0].to, by=Link(50))
    window = finding.window._replace(latest=lambda: View.of(parse_topology(network.snapshot())))
    with pytest.raises(Stopped, match=r"near-\d would no longer take .*it is or was sick"):
        world.mover().carry_out([replace(finding, window=window)])
    assert_undone(world)


def test_nothing_is_proposed_on_what_is_unknown(world):
    world.cluster.unknown["Service"] = "429"
    with pytest.raises(SourceError, match="the Services are not known"):
        world.propose()


def test_a_target_that_was_cordoned_meanwhile_gets_no_pod(world):
    findings = world.propose()
    for node in world.all(NODES)[:3]:
        world.edit(node, spec={"unschedulable": True})
    world.sleep(0)
    with pytest.raises(Stopped, match=r"would no longer take .*unschedulable"):
        world.mover().carry_out(findings)
    assert_undone(world)
    assert world.annotations() == {}, "a run that never began costs no cooldown"


def test_a_pod_stays_if_its_replacement_was_not_steered(world):
    world.steering = False
    with pytest.raises(Stopped, match="landed on far-3, and that is no stand-in for near-"):
        run(world)
    assert_undone(world)


def test_a_replacement_counts_only_after_min_ready_seconds(world):
    world.edit(world.all(REPLICASETS)[0], spec={"minReadySeconds": 30})
    world.after(30, lambda: early.extend(world.evicted))
    early = []
    run(world)
    assert early == [] and len(world.evicted) == 2


@pytest.mark.parametrize(
    "denied", ["PATCH /pods", "POST /eviction", "GET /replicasets", "PATCH /appgroups", "GET /leases"]
)
def test_a_missing_right_is_named_and_nothing_is_released(world, denied):
    def send(method, path, *rest):
        if method == denied.split()[0] and denied.split()[1] in path:
            raise SourceError(f"cannot {denied}", 403)
        return world.kube.request(method, path, *rest)

    pods = world.web()
    with pytest.raises(SourceError, match=f"cannot {denied}"):
        run(world, Through.to(send, world.kube.time))
    assert world.web() == pods


def lease(world, name, renewed):
    stored = world.put(
        LEASES, {"metadata": {"name": name}, "spec": {"holderIdentity": "a_1", "renewTime": "0"}}
    )
    for second in range(2, 60 * renewed, 2):
        world.after(second, lambda: world.edit(stored, spec={"renewTime": str(world.now)}))


def webhook(world, bundle="x"):
    client = {"caBundle": bundle, "service": {"namespace": "netsched"}}
    world.put(WEBHOOKS, {"metadata": {"name": WEBHOOK_NAME}, "webhooks": [{"clientConfig": client}]})


def scorer_with_no_ready_pod(world):
    made = objects.deployment("scheduler")
    ours = {"app.kubernetes.io/name": "netsched", "app.kubernetes.io/component": "scheduler"}
    made["spec"]["template"]["metadata"]["labels"] |= ours
    world.put(DEPLOYMENTS, made)
    world.put(PODS, made["spec"]["template"])


@pytest.mark.parametrize(
    ("steerer", "signs", "problem"),
    [
        ("scheduler", lambda w: lease(w, "scheduler", renewed=True), ""),
        ("scheduler", lambda w: lease(w, "scheduler", renewed=False), "nobody renews the Lease"),
        ("scheduler", scorer_with_no_ready_pod, "none of its pods is ready"),
        ("webhook", lambda w: (webhook(w), lease(w, "scheduler", renewed=False)), ""),
        ("webhook", lambda w: (webhook(w), lease(w, WEBHOOK_NAME, renewed=True)), ""),
        ("webhook", lambda w: (webhook(w), lease(w, WEBHOOK_NAME, renewed=False)), "nobody renews the Lease"),
        ("webhook", lambda w: webhook(w, bundle=""), "holds its certificate"),
        ("webhook", lambda w: None, "holds its certificate"),
    ],
)
def test_nothing_moves_while_nothing_would_steer(world, steerer, signs, problem):
    (finding,) = world.propose()
    findings = [replace(finding, steerers={key: {steerer} for key in finding.steerers})]
    mover, pods = world.mover(scheduler_lease=("netsched", "scheduler")), world.web()
    signs(world)
    world.sleep(0)
    if problem:
        with pytest.raises(Stopped, match=f"the {steerer} is not running.*{problem}"):
            mover.carry_out(findings)
        assert world.web() == pods and world.annotations() == {}
    else:
        mover.carry_out(findings)
        assert len(world.evicted) == 2


def test_a_plan_is_dropped_if_another_run_has_moved_the_group_since(world):
    findings, world.steering = world.propose(), False
    with pytest.raises(Stopped, match="landed on"):
        world.mover().carry_out(findings)
    world.sleep(3)
    with pytest.raises(Stopped, match="another run has moved the group meanwhile"):
        world.mover().carry_out(findings)


def test_with_nothing_left_over_recovery_makes_no_call_and_it_clears_a_garbled_annotation(world):
    assert world.mover().recover() == world.calls == []
    world.annotate(world.all(APPGROUPS)[0], MOVES_ANNOTATION, "{oops")
    world.sleep(0)
    assert world.propose()[0].choice.steps
    world.mover().recover()
    assert world.annotations() == {}
