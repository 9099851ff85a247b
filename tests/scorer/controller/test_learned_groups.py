"""Groups that the controller learns, with hours of flows in a real Prometheus and a real apiserver."""

import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from netsched.cluster.api.cache import read_cluster
from netsched.cluster.api.kube import Kube
from netsched.cluster.objects.appgroup import digest, parse_group
from netsched.cluster.objects.pods import Pod
from netsched.cluster.state import Cluster
from netsched.controller.learned_groups import LearnedGroups
from netsched.groups.learn.appgroup import is_name
from netsched.groups.learn.running import name_for
from netsched.names import KEPT_ANNOTATION, ROUTE_LABEL, STEER_LABEL
from netsched.network.prometheus.client import Access, Prometheus
from netsched_lab import objects
from netsched_lab.sandbox import Sandbox
from netsched_lab.waiting import wait_for
from tests.scorer.commands.history import prometheus_with
from tests.scorer.commands.support import dependencies
from tests.scorer.commands.traffic import flow

MINUTES = 200
FIRST, BURST, GAP, SEARCH, NO_CART = 10, range(50, 55), range(80, 100), 120, 160
READS = 185
HOME, EDGE, NAME = "mall", "mall-edge", "mall.learned"


def series():
    minute, random = np.arange(MINUTES), np.random.default_rng(1)
    rates = {
        (f"{EDGE}/ingress", "web"): 100,
        (f"{HOME}/web", "cart"): 400 * (minute < NO_CART),
        (f"{HOME}/web", "search"): 50 * (minute >= SEARCH),
        (f"{HOME}/debug", "cart"): 5000 * np.isin(minute, BURST),
        ("monitoring/prometheus", "idle"): 1,
    }
    for (caller, callee), rate in rates.items():
        counts = np.cumsum(60 * rate * random.uniform(0.5, 1.5, MINUTES))
        counts[[*range(FIRST), *GAP]] = np.nan
        yield from flow(caller, f"{HOME}/{callee}", "ab", 1000 * counts, counts)
    for service, minutes in (("web-debug", BURST), ("web-read", range(READS, MINUTES))):
        counts = np.cumsum(6000.0 * np.isin(minute, minutes))
        counts[[*range(minutes.start), *GAP]] = np.nan
        yield from flow(f"{EDGE}/ingress", f"{HOME}/web", "ab", 1000 * counts, counts, service)


@pytest.fixture(scope="module")
def prometheus():
    with Sandbox() as sandbox:
        start = int(time.time()) - 60 * MINUTES
        yield SimpleNamespace(url=prometheus_with(sandbox, series(), start, 60).url, start=start)


class Stage:
    """A controller's duty on a clock that the test sets."""

    def __init__(self, lab, prometheus):
        self.lab, self.kube, self.cluster = lab, Kube.connect(lab.cluster.kubeconfig, None), Cluster()
        for namespace, names in ((HOME, ("web", "cart", "search", "debug", "idle")), (EDGE, ("ingress",))):
            lab.cluster.create_namespace(namespace)
            lab.api.apply([objects.deployment(name, 0) for name in names], namespace)
        lab.api.apply([objects.pod("web-by-hand", "web")], HOME)
        self.label({STEER_LABEL: "enabled"})
        store, self.start = Prometheus(Access(prometheus.url)), prometheus.start
        self.duty = LearnedGroups(self.kube, store, self.cluster, threading.Lock(), clock=lambda: self.now)

    def label(self, labels):
        unset = dict.fromkeys((STEER_LABEL, ROUTE_LABEL))
        self.kube.patch(f"/api/v1/namespaces/{HOME}", {"metadata": {"labels": unset | labels}})

    def at(self, *minutes):
        for minute in minutes:
            self.now = self.start + 60 * minute
            read_cluster(self.kube, self.cluster)
            self.duty.review()
        return self.kube.get(f"/apis/scheduling.mygroup.io/v1/appgroups/{NAME}")


@pytest.fixture
def stage(lab, prometheus):
    stage = Stage(lab, prometheus)
    yield stage
    stage.label({})


def members(group):
    return {each["name"] for each in group["spec"]["workloads"]}


@pytest.mark.slow(seconds=10)
def test_a_group_comes_with_traffic_and_follows_its_workloads_but_no_noise(stage):
    assert stage.at(5, FIRST + 1) is None

    first = stage.at(FIRST + 7)
    assert dependencies(first).keys() == {("ingress", "web"), ("web", "cart")}
    group = parse_group(first)
    assert (group.automatic, group.live, group.namespaces) == (True, True, (HOME,))
    assert group.workloads["ingress"].foreign

    # Not even a write.
    assert stage.at(*range(24, SEARCH + 7, 6)) == first

    grown = stage.at(SEARCH + 18)
    assert members(grown) == members(first) | {"search"}
    assert stage.at(NO_CART + 24) == grown
    stage.lab.api.delete("Deployment", "cart", HOME)
    shrunk = stage.at(NO_CART + 30)
    assert members(shrunk) == members(grown) - {"cart"}
    assert dependencies(shrunk)["ingress", "web"]["services"].keys() == {"web"}
    assert dependencies(stage.at(READS + 14))["ingress", "web"]["services"].keys() == {"web", "web-read"}


@pytest.mark.parametrize(("name", "namespace"), [("cart", HOME), ("ingress", EDGE)])
def test_a_workload_between_a_delete_and_an_apply_stays(stage, name, namespace):
    whole = stage.at(40)
    stage.lab.api.delete("Deployment", name, namespace)
    assert stage.at(46) == whole


def test_it_goes_with_the_label_or_when_a_users_group_comes(stage):
    assert stage.at(40)
    stage.label({})
    assert stage.at(40) is None
    stage.label({ROUTE_LABEL: "enabled"})
    assert stage.at(40)
    for spec in ({"namespaces": [HOME]}, {}):
        stage.lab.api.apply([objects.appgroup("mine", [{"name": "web"}], **spec)])
        assert stage.at(40) is None
        stage.lab.api.delete("AppGroup", "mine")
        assert stage.at(40)
    stage.lab.api.apply([objects.appgroup("another", [{"name": "billing"}])])
    assert stage.at(40)


def test_an_edit_makes_it_the_users(stage):
    stage.at(40)
    edited = stage.kube.patch(f"/apis/scheduling.mygroup.io/v1/appgroups/{NAME}", {"spec": {"minZones": 3}})
    assert stage.at(SEARCH + 24) == edited
    stage.label({})
    assert stage.at(SEARCH + 30) == edited


def test_any_group_of_a_users_outranks_it_while_the_controller_is_down():
    learned = objects.appgroup(NAME, [{"name": "web"}], namespaces=[HOME])
    learned["metadata"]["annotations"] = {KEPT_ANNOTATION: digest(learned)}
    cluster, pod = Cluster(), Pod(HOME, "web-1", labels={"app": "web"})
    cluster.set_group(NAME, learned)
    cluster.set_group("mine", objects.appgroup("mine", [{"name": "web"}]))
    assert [group.name for group in cluster.group_index.candidates(pod)] == ["mine"]
    assert cluster.group_index.yields(cluster.group(NAME), pod)
    copy = learned | {"metadata": learned["metadata"] | {"name": "copy"}}
    assert not parse_group(copy).automatic


def test_long_namespaces_get_names_that_fit_a_label_and_differ():
    names = {name_for("n" * 62 + end) for end in "ab"}
    assert len(names) == 2
    assert all(map(is_name, names))


@pytest.mark.slow(seconds=10)
def test_the_controller_learns_when_told_to(stage, prometheus):
    stage.lab.start_controller("--learn-groups", prometheus_url=prometheus.url, wait=False)
    status = wait_for(lambda: (stage.at() or {}).get("status", {}).get("traffic"), "a learned group's rates")
    assert [(each["caller"], each["callee"]) for each in status["dependencies"]] == [
        ("ingress", "web"),
        ("web", "search"),
    ]
