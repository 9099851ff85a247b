"""`spec.traffic: Live`, with hours of Istio's series in a real Prometheus and a real apiserver."""

import threading
import time

import numpy as np
import pytest

from netsched.cluster.api.cache import read_cluster
from netsched.cluster.api.kube import Kube
from netsched.cluster.objects.appgroup import parse_group
from netsched.cluster.objects.measured import MeasuredCall
from netsched.cluster.state import Cluster
from netsched.controller import call_rates
from netsched.controller.live_traffic import LiveTraffic
from netsched.errors import InputError
from netsched.network.prometheus.client import Access, Prometheus
from netsched_lab import objects
from netsched_lab.sandbox import Sandbox
from netsched_lab.waiting import wait_for
from tests.scorer.commands.history import prometheus_with
from tests.scorer.commands.support import netsched, running, save

MINUTES = 300
START = int(time.time()) - 60 * MINUTES
BURST, GAP, SHIFT, NO_BATCH = range(70, 76), range(130, 150), 200, 250


def series():
    minute, random = np.arange(MINUTES), np.random.default_rng(1)
    rates = {
        ("web-v2", "cart"): np.where(minute < SHIFT, 400, 20),
        ("web-v2", "search"): np.where(minute < SHIFT, 20, 400) * np.where(np.isin(minute, BURST), 200, 1),
        ("batch", "cart"): np.where(minute < NO_BATCH, 5, np.nan),
    }
    for namespace, size in (("default", 1), ("staging", 0.01)):
        for (caller, callee), rate in rates.items():
            counts = np.cumsum(60 * size * rate * random.uniform(0.8, 1.2, MINUTES))
            counts[list(GAP) if namespace == "default" else []] = np.nan
            labels = {"reporter": "source", "source_workload": caller, "destination_workload": callee}
            labels |= {f"{end}_workload_namespace": namespace for end in ("source", "destination")}
            yield "istio_requests_total", labels, counts


@pytest.fixture(scope="module")
def prometheus():
    with Sandbox() as sandbox:
        yield prometheus_with(sandbox, series(), START, 60)


def shop(traffic="Live"):
    calls = [{"name": "cart", "limits": {"maxLatency": 500}}, {"name": "bank"}]
    workloads = [{"name": "web", "dependencies": calls}, {"name": "bank", "endpoint": "bank.example:443"}]
    group = objects.appgroup("shop", [*workloads, *({"name": name} for name in ("cart", "search", "batch"))])
    group["spec"] |= {"traffic": traffic, "objective": "Latency"}
    return group


class Stage:
    """A controller's duty on a clock that the test sets."""

    def __init__(self, lab, url):
        self.lab, self.kube, self.cluster = lab, Kube.connect(lab.cluster.kubeconfig, None), Cluster()
        web = objects.deployment("web", 0)
        web["metadata"]["name"] = "web-v2"
        lab.cluster.create_namespace("staging")
        lab.api.apply([shop(), web])
        lab.api.apply([web], "staging")
        self.connect(url)

    def connect(self, url):
        store = Prometheus(Access(url))
        self.duty = LiveTraffic(self.kube, store, self.cluster, threading.Lock(), clock=lambda: self.now)

    def at(self, *minutes):
        for minute in minutes:
            self.now = START + 60 * minute
            read_cluster(self.kube, self.cluster)
            self.duty.review()
        return self.lab.api.get("AppGroup", "shop")


def condition(group):
    (found,) = group["status"]["conditions"]
    return found["status"], found["reason"]


def rates(group):
    return {f"{each.caller} {each.callee}": each.calls_per_second for each in parse_group(group).dependencies}


def planned_beside_web(group, tmp_path):
    """A plan from the object as kubectl prints it. Only one of web's callees fits on its node."""
    nodes = [objects.node(name, cpu=cpu) for name, cpu in (("big", "2"), ("b", "1"), ("c", "1"))]
    pods = running({"cart": ["b"], "search": ["c"], "web": ["big"]}, "shop", cpu="1")
    links = {a: {b: 10 for b in ("big", "b", "c") if a != b} for a in ("big", "b", "c")}
    objects_file = save(tmp_path / "all.json", {"kind": "List", "items": [group, *nodes, *pods]})
    topology = save(tmp_path / "network.json", {"latency": links})
    placement = netsched("plan", "-f", objects_file, "--topology", topology, "-o", "json").json["groups"][0]
    return {
        name for name in ("cart", "search") if placement["placement"][name] == placement["placement"]["web"]
    }


@pytest.mark.slow(seconds=10)
def test_a_shift_changes_the_plan_and_noise_a_burst_or_a_gap_does_not(lab, prometheus, tmp_path):
    stage = Stage(lab, prometheus.url)
    young = stage.at(10)
    assert (condition(young), rates(young)) == (("False", "SeriesMissing"), {"web cart": 1, "web bank": 1})

    first = stage.at(40)
    assert (condition(first), first["status"]["traffic"]["namespace"]) == (("True", "Measured"), "default")
    expected = {"web cart": 400, "web search": 20, "batch cart": 5, "web bank": 1}
    assert rates(first) == pytest.approx(expected, rel=0.1)
    assert planned_beside_web(first, tmp_path) == {"cart"}

    # Not even a write.
    assert stage.at(61, 73, 79, 85, 97, 103) == first
    group = stage.cluster.group("shop")
    for minute in (137, 145, 165):
        assert condition(stage.at(minute)) == ("False", "SeriesMissing")
    back = stage.at(177, 185)
    assert (condition(back), back["status"]["traffic"]) == (("True", "Measured"), first["status"]["traffic"])
    stage.at(SHIFT + 6)
    assert stage.cluster.group("shop") is group

    after = stage.at(SHIFT + 24)
    assert rates(after) == pytest.approx(expected | {"web cart": 20, "web search": 400}, rel=0.15)
    assert planned_beside_web(after, tmp_path) == {"search"}
    assert (after["spec"], after["metadata"]["generation"]) == (shop()["spec"], 1)

    partly = stage.at(NO_BATCH + 30)
    assert (condition(partly), rates(partly)) == (("False", "SeriesMissing"), rates(after))
    assert "no series shows batch" in partly["status"]["conditions"][0]["message"]


def test_the_figures_outlast_prometheus_and_go_with_the_field(lab, prometheus, sandbox):
    stage = Stage(lab, prometheus.url)
    first = stage.at(40)
    stage.connect(f"http://{sandbox.free_address()}")
    failed = stage.at(50)
    assert (condition(failed), rates(failed)) == (("False", "PrometheusFailed"), rates(first))
    lab.api.apply([shop("Static")])
    assert not stage.at(50).get("status")


def test_the_controller_measures_and_the_scorer_follows(lab, prometheus, tmp_path):
    Stage(lab, prometheus.url)
    lab.start_controller("--traffic-window=100m", prometheus_url=prometheus.url, wait=False)
    scorer = lab.start_scorer(f"--topology={save(tmp_path / 'net.json', {'latency': {'a': {'b': 1}}})}")

    def calls():
        return scorer.get("/graph/shop")["web"]["dependencies"]

    wait_for(lambda: "search" in calls(), "the scorer to know the measured calls")
    assert calls()["cart"]["weight"] == pytest.approx(0.05, rel=0.2)
    status = wait_for(lambda: (s := lab.api.get("AppGroup", "shop")["status"]).get("valid") and s, "a status")
    assert status["conditions"][0]["message"] == "from the last 100m in default"


def measured(*calls, traffic="Live"):
    rows = [dict(zip(("caller", "callee", "callsPerSecond"), each, strict=True)) for each in calls]
    group = parse_group(shop(traffic) | {"status": {"traffic": {"dependencies": rows}}})
    return {f"{each.caller} {each.callee}": each for each in group.dependencies}


def test_a_dependency_with_no_calls_keeps_its_limits_and_raises_no_alert():
    found = measured(("web", "search", 8), ("web", "removed", 99))
    assert {name: each.weight for name, each in found.items()} == {
        "web cart": 0,
        "web bank": 1,
        "web search": 1,
    }
    assert (found["web cart"].limits.max_latency, found["web cart"].weak) == (500, True)


def test_the_spec_speaks_for_callers_that_are_not_measured_and_for_a_static_group():
    assert measured(("batch", "cart", 8))["web cart"].calls_per_second == 1
    assert measured(("web", "search", 8), traffic="Static").keys() == {"web cart", "web bank"}


def test_a_garbled_status_in_a_file_is_named():
    with pytest.raises(InputError, match=r"status.traffic.dependencies\[0\].callsPerSecond"):
        measured(("web", "cart", -1))


def calls(**counts):
    return [MeasuredCall(*ends, count) for ends, count in counts.items()]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (calls(ab=130, ac=130), False),
        (calls(ab=115, ac=85), False),
        (calls(ab=125, ac=75), True),
        (calls(ab=200, ac=200), True),
        (calls(ab=100, ac=100, bc=1), False),
        (calls(ab=100, ac=100, cd=1), True),
    ],
)
def test_what_counts_as_a_shift(new, expected):
    assert call_rates.shifted(calls(ab=100, ac=100), new) == expected


def test_a_caller_that_has_stopped_stays_listed():
    assert call_rates.succeeding(calls(ab=5, bc=5), calls(ab=5), silent=()) == calls(ab=5, bc=0)
