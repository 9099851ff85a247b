"""`netsched learn` on series that a real Prometheus has scraped."""

import json
import threading
import time

import pytest

from netsched.cluster.objects.appgroup import parse_group
from netsched.groups.calls.catalog import Catalog
from netsched.groups.calls.flows import read_flows
from netsched.groups.calls.rates import group_rates
from netsched.groups.calls.series import SOURCES
from netsched.network.prometheus.client import Access, Prometheus
from netsched_lab import objects
from netsched_lab.monitoring import start_prometheus
from netsched_lab.sandbox import Sandbox
from netsched_lab.waiting import wait_for
from tests.scorer.commands.support import dependencies, netsched, save, service
from tests.scorer.commands.test_commands import netsched as as_a_process
from tests.scorer.commands.traffic import CALLS, JOBS, counter_server


@pytest.fixture(scope="module")
def prometheus():
    with counter_server() as server, Sandbox() as sandbox:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        targets = [{"targets": [f"127.0.0.1:{server.server_port}"]}]
        jobs = [
            {"job_name": job, "metrics_path": f"/{job}", "honor_labels": True, "static_configs": targets}
            for job in JOBS
        ]
        store = start_prometheus(sandbox, config={"scrape_configs": jobs})
        wait_for(lambda: store.value("count(max_over_time(up[1h]) == 1)") == len(JOBS), "a scrape of each")
        server.past_seconds = 0
        yield store
        server.shutdown()


@pytest.fixture
def learn(prometheus):
    def run(job, *flags, namespace="shop"):
        source = (f"--prometheus-url={prometheus.url}", *([f"--prometheus-matcher=job={job}"] if job else ()))
        return netsched("learn", *source, "--namespace", namespace, "-o", "json", *flags)

    return run


@pytest.mark.parametrize(
    ("job", "title"),
    [
        ("flows", "netsched's flows"),
        ("coroot", "Coroot"),
        ("caretta", "Caretta"),
        ("retina", "Retina"),
        ("istio", "Istio"),
        ("istio-pair", "Istio"),
        ("ambient", "Istio"),
        ("linkerd", "Linkerd"),
        ("hubble", "Hubble"),
        ("hubble-flows", "Hubble"),
        ("beyla", "Beyla"),
        ("obi", "OBI"),
        ("otel", "OpenTelemetry"),
    ],
)
def test_each_source_gives_back_the_true_graph_ranked_by_traffic(learn, job, title):
    ran = learn(job)
    assert list(dependencies(ran.json)) == list(CALLS)
    assert {each["name"] for each in ran.json["spec"]["workloads"]} == {end for call in CALLS for end in call}
    assert title in ran.err


@pytest.mark.parametrize(
    "job",
    ["flows", "istio", "istio-pair", "ambient", "linkerd", "beyla", "obi", "coroot", "caretta", "retina"],
)
def test_each_byte_is_counted_once_though_the_window_is_longer_than_the_history(learn, job):
    ran = learn(job)
    found = {call: each["bytesPerSecond"] for call, each in dependencies(ran.json).items()}
    # A few seconds of history leave the rates a scrape's worth of doubt, but the same for all of them.
    ratios = [found[call] / (rate * size) for call, (rate, size) in CALLS.items()]
    assert 0.6 < min(ratios) <= max(ratios) < 1.6
    assert max(ratios) / min(ratios) < 1.02
    assert "no more of the 1h asked for" in ran.err


def test_weights_are_in_proportion_to_calls(learn):
    weights = [each["weight"] for each in dependencies(learn("otel").json).values()]
    assert weights == pytest.approx([rate / 400 for rate, _ in CALLS.values()], rel=0.01)


def test_small_calls_weigh_latency_and_bulk_weighs_bandwidth(learn):
    found = dependencies(learn("istio-bulk").json)
    assert found["web", "catalog"]["metrics"] == {"latency": 0.8, "bandwidth": 0.1, "lossrate": 0.1}
    assert found["backup", "store"]["metrics"] == {"latency": 0.1, "bandwidth": 0.8, "lossrate": 0.1}


def test_it_says_what_it_left_out(learn):
    err = learn("istio").err
    assert "could not attribute 10.0% of calls" in err
    assert "scrapers: prometheus-k8s" in err
    assert "finance/ledger" in err
    assert "staging" not in err
    assert "scrapers: uptime" in learn("otel").err


def test_a_workload_of_another_namespace_can_be_kept_and_one_of_its_own_left_out(learn):
    group = learn("istio", "--peer-namespace=finance", "--exclude=payment").json
    assert set(dependencies(group)) == CALLS.keys() - {("checkout", "payment")} | {("checkout", "ledger")}
    assert [each["name"] for each in group["spec"]["workloads"] if each.get("namespace") == "finance"] == [
        "ledger"
    ]


def test_with_several_sources_it_takes_one_and_names_the_others(learn):
    err = learn("").err
    assert "of traffic from netsched's flows" in err
    assert "there is also traffic from" in err
    assert list(dependencies(learn("", "--source=linkerd").json)) == list(CALLS)


def test_a_query_of_ones_own(learn):
    named = 'label_replace(label_replace(rate(rpc_total[1h]), "source_workload", "$1", "from", "(.*)"), '
    named += '"target_workload", "$1", "to", "(.*)")'
    assert list(dependencies(learn("own", "--query", named).json)) == list(CALLS)
    assert "need the labels source_workload and target_workload" in learn("own", "--query=rpc_total").err
    assert "parse error" in learn("own", "--query=rate(").err


def test_with_no_traffic_it_says_what_it_looked_for(learn):
    ran = learn("hubble-bare")
    assert (ran.code, ran.out) == (1, "")
    for metric in ("istio_requests_total", "request_total", "obi_network_flow", "traces_service_graph"):
        assert metric in ran.err
    assert "present, but not for this namespace; its labelsContext must list" in ran.err
    assert "cannot name a namespace" in learn("istio", namespace='a"} or vector(1)').err


def workload(name, app=""):
    deployment = objects.deployment(name, group="storefront")
    labels = {"component": app or name, "appgroup": "storefront"}
    deployment["spec"]["template"]["metadata"]["labels"] = labels
    deployment["spec"]["selector"] = {
        "matchLabels": {"component": app or name},
        "matchExpressions": [{"key": "canary", "operator": "DoesNotExist"}],
    }
    return deployment


def test_selectors_come_from_the_cluster_and_the_result_applies_and_has_not_drifted(learn, lab):
    lab.cluster.create_namespace("shop")
    workloads = [workload(name) for name in ("web", "catalog", "checkout", "payment")]
    workloads += [workload("redis") | {"kind": "StatefulSet"}, workload("cart-v2", "cart")]
    lab.api.apply([*workloads, service("cart", selector={"component": "cart"})], "shop")
    cluster = f"--kubeconfig={lab.cluster.kubeconfig}"

    group = learn("otel", cluster).json

    assert group["metadata"]["name"] == "storefront"
    selectors = {each["name"]: each["selector"] for each in group["spec"]["workloads"]}
    assert (selectors["redis"], selectors["cart-v2"]) == ("component=redis,!canary", "component=cart,!canary")
    assert "there is no AppGroup storefront" in learn("otel", cluster, "--diff").err
    lab.api.create(group)
    ran = learn("otel", cluster, "--diff")
    assert (ran.code, ran.json["drift"]) == (0, [])


def test_diff_shows_each_kind_of_drift(learn, tmp_path):
    applied = learn("istio").json
    found = dependencies(applied)
    found["web", "catalog"]["weight"] = 0.1
    found["web", "cart"]["metrics"] = {"bandwidth": 1}
    found["cart", "redis"]["bytesPerSecond"] = 10
    found["checkout", "payment"]["name"] = "catalog"
    # The applied group may call a workload anything, so long as it selects the same pods.
    next(each for each in applied["spec"]["workloads"] if each["name"] == "web")["name"] = "frontend"

    ran = learn("istio", "--diff", "-f", save(tmp_path / "group.json", applied))

    assert ran.code == 1
    assert [(each["change"], each["caller"], each["callee"]) for each in ran.json["drift"]] == [
        ("bytes", "cart", "redis"),
        ("gone", "checkout", "catalog"),
        ("heavier", "frontend", "catalog"),
        ("metrics", "frontend", "cart"),
        ("new", "checkout", "payment"),
    ]


def rates(ran):
    """Against the first: a few seconds of history leave them all the same doubt."""
    found = {call: each["callsPerSecond"] for call, each in dependencies(ran.json).items()}
    return {call: round(rate / max(found.values()), 2) for call, rate in found.items()}


def test_call_rates_are_written_and_estimated_where_only_bytes_are_counted(learn):
    ran = learn("istio")
    found = dependencies(ran.json)
    assert ran.json["spec"]["objective"] == "Latency"
    assert 0.6 < found["web", "catalog"]["callsPerSecond"] / 400 < 1.6
    assert rates(ran)["web", "cart"] == 0.75
    assert 0.5 < rates(ran)["cart", "redis"] < 0.75
    assert "estimated from bytes or flows: cart → redis" in ran.err


def test_a_rollouts_replica_sets_are_one_workload(learn, tmp_path):
    rollout = workload("api") | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    for flags in ((), ("-f", save(tmp_path / "api.json", rollout))):
        ran = learn("rollouts", *flags, namespace="argo")
        assert rates(ran) == {("web", "api"): 1, ("api", "db"): 1}
    assert ran.json["spec"]["workloads"][0]["selector"] == "component=api,!canary"
    assert ("report", "db") in rates(learn("rollouts", "--include=report", namespace="argo"))


def test_a_callee_with_no_sidecar_is_found_behind_its_service(learn, tmp_path):
    stores = [workload(name, "db") for name in ("db-new", "db-old")]
    stores[1]["spec"]["replicas"] = 3
    old = stores[1]["spec"]["template"]["metadata"]
    old["labels"] = old["labels"] | {"track": "old"}
    file = save(
        tmp_path / "db.json", [*stores, workload("idle"), service("db", selector={"component": "db"})]
    )
    ran = learn("unmeshed", "-f", file)
    assert (rates(ran)["cart", "db-old"], rates(ran)["cart", "db-new"]) == (1, 0.33)
    assert "api.bank.example:PORT, for cart" in ran.err
    assert "bank" not in ran.out
    assert "no call to or from them was kept: idle" in ran.err
    assert '"idle"' in learn("unmeshed", "-f", file, "--include=idle").out
    assert rates(learn("unmeshed"))["cart", "db"] == 1


def test_traffic_outranks_a_name_and_a_flag_outranks_both(learn):
    found = dependencies(learn("istio-names").json)
    assert {("web", "alloy"), ("datadog-billing", "db")} <= found.keys()
    assert ("prometheus-k8s", "web") not in found
    kept = dependencies(learn("istio-names", "--include=prometheus-k8s", "--include=finance/ledger").json)
    assert {("prometheus-k8s", "web"), ("checkout", "ledger")} <= kept.keys()


def test_with_no_mesh_the_manifests_are_used(learn, prometheus, tmp_path):
    file = save(tmp_path / "app.json", [workload("web"), workload("db")])
    assert len(dependencies(learn("hubble-bare", "-f", file).json)) == 2
    assert learn("hubble-bare", "-f", file, "--source=istio").code == 1
    broken = f"{prometheus.url}/nowhere"
    for url in (prometheus.url, broken):
        done = as_a_process(
            "learn",
            "-f",
            file,
            "-n",
            "plain",
            "-ojson",
            NETSCHED_PROMETHEUS_URL=url,
            NETSCHED_PROMETHEUS_MATCHER="job=none",
        )
        assert len(dependencies(json.loads(done.stdout))) == 2
        assert "going on without traffic" in done.stderr
    assert netsched("learn", "-f", file, f"--prometheus-url={broken}").code == 1


def test_a_caller_in_another_namespace_is_kept_and_never_placed(learn, tmp_path):
    edge = [workload("web", "ingress") | {"kind": "DaemonSet"}, workload("backup") | {"kind": "Job"}]
    for each in edge:
        each["metadata"]["namespace"] = "edge"
    ran = learn("visited", "-f", save(tmp_path / "edge.json", edge))
    found = dependencies(ran.json)
    assert found.keys() == {("web.edge", "web"), ("web", "cart"), ("cart", "db")}
    ingress = parse_group(ran.json).workloads["web.edge"]
    assert (ingress.foreign, ingress.labels) == (True, {"component": "ingress"})
    assert parse_group(ran.json).workload_of(ingress.labels, "edge") is None
    assert found["web", "cart"]["services"] == {"cart-read": 0.75, "cart": 0.25}
    assert "192.0.2.1:5432, for cart" in ran.err
    assert "older than the agent are not counted: cart → db" in ran.err


def test_a_services_load_comes_by_its_callers_zone(prometheus):
    store = Prometheus(Access(prometheus.url, matchers={"job": "flows"}))
    loads = read_flows(store, "shop", 3600, time.time()).service_loads()
    assert loads["shop", "cart"] == {"a": pytest.approx(300 * 2000 + 160 * 1200, rel=0.5)}
    assert ("shop", "web") not in loads


def test_a_groups_rates_come_under_its_own_names(prometheus):
    members = [
        {"name": "front", "selector": "app=web"},
        {"name": "stores", "selector": "app in (cart,catalog)"},
    ]
    group = parse_group(objects.appgroup("shop", members))
    store = Prometheus(Access(prometheus.url, matchers={"job": "istio"}))
    ((call, rate),) = group_rates(store, group, "shop", Catalog(), 3600, time.time()).items()
    assert call == ("front", "stores")
    assert rate.bytes_per_second / rate.calls_per_second == pytest.approx(1.8e6 / 700, rel=0.02)
    assert group_rates(store, group, "empty", Catalog(), 3600, time.time()) == {}


@pytest.mark.parametrize(
    ("pod", "workload"),
    [
        ("web-7d9c8b6f5-x2k4q", "web"),
        ("web-logger-x2k4q", "web-logger"),
        ("db-0", "db"),
        ("my-redis", "my-redis"),
    ],
)
def test_a_pods_name_loses_only_what_kubernetes_added(pod, workload):
    assert SOURCES["coroot"].read({"container_id": f"/k8s/shop/{pod}/main"}, "").caller.name == workload
