"""`netsched compare` on an hour of requests in a real Prometheus, against the requests themselves."""

import time
from datetime import UTC, datetime

import numpy as np
import pytest

from netsched.durations import timestamp
from netsched.moves.runs import Prediction, Run, as_annotation, moment
from netsched_alerts import names
from netsched_lab import objects
from netsched_lab.real.service import BOUNDS
from netsched_lab.sandbox import Sandbox
from tests.scorer.commands.history import prometheus_with
from tests.scorer.commands.support import netsched, save

STEP, SCRAPES = 15, 200
START = int(time.time()) - STEP * SCRAPES - 600
# The scrapes at which a node turns slow, and at which the moves begin and end.
FAULT, BEGAN, ENDED = 145, 170, 172
USUAL_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1)


class Requests:
    """Log-normal times. Each argument gives its figure for the scrape's number."""

    def __init__(self, ms, per_second=lambda _: 20, failing=lambda _: 0.0):
        random = np.random.default_rng(1)
        counts = [random.poisson(STEP * per_second(at)) for at in range(SCRAPES)]
        self.ms = [ms(at) * random.lognormal(0, 0.3, count) for at, count in enumerate(counts)]
        self.failed = np.cumsum([random.binomial(count, failing(at)) for at, count in enumerate(counts)])

    def buckets(self, name, labels, bounds=BOUNDS[12:28], unit=1):
        for bound in (*bounds, np.inf):
            le = f"{bound * unit:g}".replace("inf", "+Inf")
            yield name, labels | {"le": le}, 1000 + np.cumsum([np.sum(ms <= 1000 * bound) for ms in self.ms])

    def percentile(self, rank, window):
        first, last = ((datetime.fromisoformat(each).timestamp() - START) // STEP for each in window)
        return np.percentile(np.concatenate(self.ms[int(first) + 1 : int(last) + 1]), rank)


def during_fault(usual, faulty):
    return lambda at: faulty if FAULT <= at < BEGAN + 1 else usual


def from_moves(before, after):
    return lambda at: before if at <= BEGAN else after


HEALED = Requests(during_fault(40, 200), failing=during_fault(0, 0.05))
# What must not be mixed in: an inner workload, probes, another namespace.
QUICK = Requests(lambda _: 2, lambda _: 60)
FEW = {"bounds": (0.005,)}


def istio(requests=HEALED, reporter="destination", **more):
    def labels(workload, namespace="shop", reporter=reporter):
        return {
            "reporter": reporter,
            "destination_workload": workload,
            "destination_workload_namespace": namespace,
        }

    name, web = "istio_request_duration_milliseconds_bucket", labels("web-v2")
    yield from requests.buckets(name, web, unit=1000, **more)
    yield (
        "istio_requests_total",
        web | {"response_code": "503", "grpc_response_status": "14"},
        requests.failed / 2,
    )
    yield (
        "istio_requests_total",
        web | {"response_code": "200", "grpc_response_status": "13"},
        requests.failed / 2,
    )
    yield "istio_requests_total", web | {"response_code": "404"}, 50 * np.arange(SCRAPES)
    for other in (labels("cart"), labels("web-v2", "staging"), labels("stranger")):
        yield from QUICK.buckets(name, other, unit=1000, **FEW)
    if reporter != "source":
        yield from QUICK.buckets(name, labels("web-v2", reporter="source"), unit=1000, **FEW)


def linkerd():
    web = {"namespace": "shop", "deployment": "web-v2", "direction": "inbound"}
    yield from HEALED.buckets("response_latency_ms_bucket", web, unit=1000)
    yield "response_total", web | {"classification": "failure"}, HEALED.failed
    for other in ({"direction": "outbound"}, {"route_name": "probe"}, {"target_port": "4191"}):
        yield from QUICK.buckets("response_latency_ms_bucket", web | other, unit=1000, **FEW)


def hubble():
    web = {"destination_namespace": "shop", "destination_pod": "web-v2-7d9c8b6f5-x2k4q", "reporter": "server"}
    yield from HEALED.buckets("hubble_http_request_duration_seconds_bucket", web)
    yield "hubble_http_requests_total", web | {"status": "500"}, HEALED.failed


def beyla(name="http_server_request_duration_seconds", failure=("http_response_status_code", "502")):
    web = {"k8s_namespace_name": "shop", "k8s_owner_name": "web-v2"}
    yield from HEALED.buckets(f"{name}_bucket", web)
    yield f"{name}_count", web | dict([failure]), HEALED.failed


def otel():
    web = {"client": "user", "server": "web", "connection_type": "virtual_node"}
    yield from HEALED.buckets("traces_service_graph_request_server_seconds_bucket", web)
    yield "traces_service_graph_request_failed_total", web, HEALED.failed


def controller():
    labels = {"appgroup": "shop", "workload_namespace": "shop"}
    for metric, usual, faulty in ((names.APPGROUP_SCORE, 90, 55), (names.APPGROUP_CALL_RTT, 0.001, 0.012)):
        for replica in "ab":
            yield metric, labels | {"pod": replica}, list(map(during_fault(usual, faulty), range(SCRAPES)))


JOBS = {
    "istio": [*istio(), *controller()],
    "waypoint": istio(reporter="waypoint"),
    "gateway": istio(reporter="source"),
    "pair": [(n, labels | {"prometheus_replica": half}, v) for n, labels, v in beyla() for half in "ab"],
    "linkerd": linkerd(),
    "hubble": hubble(),
    "beyla": beyla(),
    "grpc": beyla("rpc_server_duration_seconds", ("rpc_grpc_status_code", "14")),
    "grpc-named": beyla("rpc_server_call_duration_seconds", ("rpc_response_status_code", "UNAVAILABLE")),
    "otel": otel(),
    "quieter": istio(Requests(from_moves(100, 50), from_moves(40, 20))),
    "failing-fast": istio(Requests(from_moves(100, 50), failing=from_moves(0, 0.3))),
    "slower": istio(Requests(from_moves(50, 100))),
    "tides": istio(Requests(lambda at: 80 + 30 * np.cos(np.pi * (at - BEGAN + 10) / 21))),
    "coarse": istio(bounds=USUAL_BOUNDS),
    "dead": istio(Requests(lambda _: 50, from_moves(20, 0))),
}


@pytest.fixture(scope="module")
def prometheus():
    series = ((name, labels | {"job": job}, v) for job, each in JOBS.items() for name, labels, v in each)
    with Sandbox() as sandbox:
        yield prometheus_with(sandbox, series, START, STEP)


def shop(**changed):
    began, ended = (moment(START + STEP * at) for at in (BEGAN, ENDED))
    run = {"began": began, "ended": ended, "by": "healer", "reason": "<b>node-3</b> is slow", "gain": 33}
    run |= {"before": Prediction(55, 12), "after": Prediction(88, 1.1), "planned": 2, "moved": 2}
    calls = {"load": ["web"], "web": ["cart"], "cart": []}
    workloads = [{"name": name, "dependencies": [{"name": to} for to in calls[name]]} for name in calls]
    group, web = objects.appgroup("shop", workloads), objects.deployment("web", 1)
    group["metadata"]["annotations"] = as_annotation({"shop": Run(**run | changed)})
    web["metadata"]["name"] = "web-v2"
    return {"kind": "List", "apiVersion": "v1", "items": [group, web]}


@pytest.fixture
def compare(prometheus, tmp_path):
    def run(job, *flags, output="json", **changed):
        source = f"--prometheus-url={prometheus.url}", f"--prometheus-matcher=job={job}"
        file = save(tmp_path / "shop.json", shop(**changed))
        ran = netsched("compare", *source, "-f", file, "-n", "shop", "-o", output, *flags)
        return ran.json["groups"][0] if output == "json" and not ran.code else ran

    return run


@pytest.mark.parametrize(
    "job",
    ["istio", "waypoint", "gateway", "pair", "linkerd", "hubble", "beyla", "grpc", "grpc-named", "otel"],
)
def test_each_source_shows_the_recovery_that_the_requests_had(compare, job):
    found = compare(job)
    assert (found["verdict"], found["workloads"], found["loadChanged"]) == ("better", ["web"], False)
    for side, window in found["windows"].items():
        assert found["p50Ms"][side] == pytest.approx(HEALED.percentile(50, window), rel=0.05)
        assert found["p99Ms"][side] == pytest.approx(HEALED.percentile(99, window), rel=0.15)
        assert found["requestsPerSecond"][side] == pytest.approx(20, rel=0.05)
    assert (found["errorShare"]["before"], found["errorShare"]["after"]) == (pytest.approx(0.05, rel=0.2), 0)
    assert {found[key]["verdict"] for key in ("p50Ms", "p99Ms", "errorShare")} == {"better"}


def test_placement_stands_beside_the_prediction(compare):
    found = compare("istio")
    assert [found["placement"][side]["score"] for side in ("before", "after")] == [55, 90]
    assert found["predicted"]["after"]["callRttMs"] == 1.1
    assert not found["notes"]
    lines = [" ".join(line.split()) for line in compare("istio", output="table").out.splitlines()]
    assert lines[0].startswith("shop in shop. Better: p50 fell from")
    assert "RTT of a call 12.0 ms 1.00 ms 12.0 ms → 1.10 ms" in lines


@pytest.mark.parametrize("scrape", [45, 80, 115])
def test_there_is_no_gain_where_nothing_changed(compare, scrape):
    found = compare("beyla", "--at", timestamp(START + STEP * scrape))
    assert (found["verdict"], found["predicted"], found["loadChanged"]) == ("unchanged", None, False)


def test_a_fall_that_recurs_every_few_minutes_is_no_gain(compare):
    p50 = compare("tides")["p50Ms"]
    assert p50["after"] < 0.7 * p50["before"]
    assert p50["verdict"] == "unchanged"


def test_it_says_when_the_load_changed(compare):
    assert compare("quieter")["loadChanged"]
    assert "But the load changed, from " in compare("quieter", output="table").out


@pytest.mark.parametrize(("job", "verdict"), [("slower", "worse"), ("failing-fast", "mixed")])
def test_a_loss_is_not_hidden(compare, job, verdict):
    assert compare(job)["verdict"] == verdict


@pytest.mark.parametrize(
    ("job", "flags", "changed", "verdict", "note"),
    [
        ("coarse", [], {}, "better", "p50 was 100 to 250 ms, and then 25 to 50 ms"),
        ("dead", [], {}, "unknown", "Istio shows no requests after"),
        ("none", [], {}, "unknown", "Looked for istio_request_duration_milliseconds_bucket, response_"),
        ("istio", ["--source=otel"], {}, "unknown", "Looked for traces_"),
        ("beyla", [], {"moved": 1}, "better", "for 2 moves, of which 1 were made"),
        ("beyla", [], {"ended": None}, "better", "were interrupted"),
        ("beyla", ["--at", timestamp(START + 4 * STEP), "--window=40s"], {}, "unknown", "too few scrapes"),
    ],
)
def test_it_says_what_limits_the_result(compare, job, flags, changed, verdict, note):
    found = compare(job, *flags, **changed)
    assert found["verdict"] == verdict
    assert note in " ".join(found["notes"])


def test_another_workload_or_the_users_own_series(compare):
    assert compare("istio", "--workload=cart")["verdict"] == "unchanged"
    terms = '{direction="inbound",route_name="",target_port=""}'
    own = compare("linkerd", f"--latency-query=response_latency_ms_bucket{terms}")
    assert (own["p99Ms"], own["errorShare"]) == (compare("linkerd")["p99Ms"], None)
    flags = f"--latency-query=response_latency_ms_bucket{terms}", f"--errors-query=response_total{terms}"
    assert compare("linkerd", *flags)["errorShare"]["verdict"] == "better"


@pytest.mark.parametrize("terms", ["", "{}", ' { k8s_owner_name="web-v2", } '])
def test_the_users_own_series_are_those_of_one_cluster(compare, terms):
    query = f"--latency-query=rpc_server_duration_seconds_bucket{terms}"
    assert [compare(job, query)["verdict"] for job in ("grpc", "istio")] == ["better", "unknown"]


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--at=2025-05-17 9.30"], "is not a time such as"),
        (["--at=1700000000000"], "is in the future"),
        (["--at=2999-01-01T00:00:00Z"], "is in the future"),
        (["--at=10s"], "too early to compare; try again in 50s"),
        (["--at=10s", "--settle=2m"], "try again in 140s"),
        (["--workload=webb"], "did you mean 'web'"),
        (["--source=envoy"], "one of istio, linkerd"),
        (["--latency-query=rate(a_bucket[5m])"], "must select a histogram's buckets"),
        (["--latency-query=a_bucket{job=}"], "answered 400"),
        (["--errors-query=a_total"], "needs --latency-query"),
        (["-n", "staging"], "no moves are on record"),
    ],
)
def test_bad_input_is_named(compare, flags, error):
    ran = compare("istio", *flags)
    assert ran.code == 1
    assert error in ran.err


def test_soon_after_the_moves_both_windows_are_short(compare):
    ended = datetime.fromtimestamp(int(time.time()) - 100, UTC)
    windows = compare("istio", ended=ended)["windows"].values()
    (length,) = {datetime.fromisoformat(end) - datetime.fromisoformat(start) for start, end in windows}
    assert 70 <= length.total_seconds() < 300


def test_a_window_does_not_begin_before_the_series_do(compare):
    found = compare("istio", "--at", timestamp(START + 12 * STEP))
    assert (found["verdict"], found["loadChanged"]) == ("unchanged", False)
    assert found["requestsPerSecond"]["before"] == pytest.approx(20, rel=0.1)
    assert "go no further back" in " ".join(found["notes"])


def test_the_report_includes_it_or_says_why_not(prometheus, sandbox, tmp_path):
    network = save(tmp_path / "network.json", {"latency": {"a": {"b": 1}}})
    inputs = "--topology", network, "-f", save(tmp_path / "shop.json", shop()), "-n", "shop", "--out=-"

    def page(*flags):
        return netsched("report", *inputs, *flags).out

    whole = page(f"--prometheus-url={prometheus.url}", "--prometheus-matcher=job=istio")
    assert "Better: p50 fell from" in whole
    assert "12.0 ms → 1.10 ms" in whole
    assert "&lt;b&gt;node-3&lt;/b&gt; is slow" in whole
    assert "needs --prometheus-url" in page()
    assert "Not compared: cannot reach Prometheus" in page(
        f"--prometheus-url=http://{sandbox.free_address()}"
    )
