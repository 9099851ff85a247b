"""Replicas share a Lease in a real apiserver, on simulated time."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from netsched.cluster.api.kube import NODES, Kube
from netsched.cluster.api.leader import LEAD_SECONDS, LEASE_SECONDS, Leadership, NotLeading
from netsched.errors import SourceError
from netsched.interpreter import Priority
from netsched_lab import boutique, objects
from netsched_lab.waiting import wait_for

LEASE = "netsched-controller"


@pytest.fixture
def time():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def replica(lab, time):
    def new(skew=0.0, kube=None):
        kube = kube or Kube.connect(lab.cluster.kubeconfig)
        return Leadership(kube, ("default", LEASE), lambda: time.now + skew)

    return new


def leaders(*replicas):
    for each in replicas:
        each.renew()
    return [each for each in replicas if each.leading]


def test_a_leader_that_renews_stays_whatever_the_others_clocks_say(replica, time):
    first, ahead, behind = replica(), replica(3600), replica(-3600)
    for time.now in range(0, 60, 2):
        assert leaders(first, ahead, behind) == [first]


def test_a_silent_leader_stops_before_the_next_starts(lab, replica, time):
    first, second = replica(), replica()
    assert leaders(first, second) == [first]
    time.now = LEAD_SECONDS
    assert not first.leading
    time.now = LEASE_SECONDS - 0.1
    assert leaders(second) == []
    time.now = LEASE_SECONDS
    assert leaders(second, first) == [second]
    assert lab.api.get("Lease", LEASE)["spec"]["leaseTransitions"] == 1


def test_of_many_that_find_the_lease_free_one_leads(replica, time):
    replicas = [replica() for _ in range(6)]
    with ThreadPoolExecutor(len(replicas)) as pool:
        for _ in range(4):
            list(pool.map(Leadership.renew, replicas))
            assert len(leaders(*replicas)) == 1
            time.now += LEASE_SECONDS


def test_a_leader_whose_renewals_fail_or_take_too_long_does_not_lead(lab, replica, time):
    def fail():
        raise SourceError("no answer")

    def dawdle():
        time.now += LEAD_SECONDS

    on_write = [lambda: None]
    leader = replica(kube=Kube.connect(lab.cluster.kubeconfig).guarded(lambda: on_write[0]()))
    leader.renew()
    on_write[0], time.now = fail, LEAD_SECONDS - 1
    with pytest.raises(SourceError):
        leader.renew()
    assert leader.leading, "one failure is ridden out"
    on_write[0] = dawdle
    assert leaders(leader) == []


def test_deleting_the_lease_makes_no_second_leader(lab, replica):
    first, second = replica(), replica()
    leaders(first, second)
    lab.api.delete("Lease", LEASE)
    assert leaders(second, first) == [first]


def test_a_leader_stops_when_it_sees_another_holder(lab, replica):
    leader = replica()
    leader.renew()
    lab.api.patch("Lease", LEASE, {"spec": {"holderIdentity": "another"}})
    assert leaders(leader) == []


def test_only_the_leader_can_release_the_lease_and_then_nobody_waits(replica):
    first, second = replica(), replica()
    leaders(first, second)
    second.release()
    assert leaders(second, first) == [first]
    first.release()
    assert not first.leading
    assert leaders(second) == [second]


def test_a_duty_ends_at_its_first_write_after_the_lead_is_lost(lab, replica, time):
    leader, begun = replica(), []

    def add_nodes():
        begun.append(time.now)
        for name in ("early", "late"):
            leader.kube.create(NODES.path(), objects.node(name))
            time.now += LEAD_SECONDS

    duty = leader.duty(add_nodes)
    duty()
    assert not begun
    leader.renew()
    duty()
    assert [node["metadata"]["name"] for node in leader.kube.items(NODES.path())] == ["early"]
    with pytest.raises(NotLeading):
        leader.kube.request("DELETE", NODES.path("early"))


@pytest.mark.slow(seconds=5)
def test_a_controller_writes_statuses_only_as_leader_and_hands_over_when_stopped(lab):
    spec = {"holderIdentity": "another", "leaseDurationSeconds": 3600}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": LEASE}}
    lab.api.apply([lease | {"spec": spec}, boutique.appgroup()])
    nowhere = f"http://{lab.sandbox.free_address()}"
    controller = lab.start_controller(f"--leader-lease=default/{LEASE}", prometheus_url=nowhere)
    wait_for(lambda: controller.metric("netsched_appgroup_valid"), "the group to be reviewed")
    assert "status" not in lab.api.get("AppGroup", boutique.GROUP)

    lab.api.patch("Lease", LEASE, {"spec": {"holderIdentity": ""}})
    wait_for(lambda: lab.api.get("AppGroup", boutique.GROUP).get("status"), "the status")
    assert controller.process.stop() == 0
    assert not lab.api.get("Lease", LEASE)["spec"]["holderIdentity"]


def test_the_lease_is_renewed_ahead_of_plans_and_watches(replica, monkeypatch):
    monkeypatch.setattr(sys, "setswitchinterval", lambda _: None)  # which would slow the other tests
    leader, stop, slacks = replica(), threading.Event(), []
    leader.renew = lambda: slacks.append(Path(f"/proc/{threading.get_native_id()}/timerslack_ns").read_text())
    leader.start(stop)
    stop.set()
    assert int(wait_for(lambda: slacks, "a renewal")[0]) == Priority.REQUESTS
