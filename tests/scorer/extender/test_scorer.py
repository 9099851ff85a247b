"""The scorer as a process, with the real apiserver, controller-manager and scheduler."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3
import yaml

from netsched.extender.protocol import MAX_BODY_BYTES
from netsched_alerts import names
from netsched_lab import boutique, objects, web
from netsched_lab.api import ApiError
from netsched_lab.bench._usage import memory_mib
from netsched_lab.network import four_zones
from netsched_lab.waiting import wait_for
from tests.scorer.commands.support import netsched
from tests.scorer.stories import group
from tests.support import outside_data

NETWORK = four_zones()


@pytest.fixture(scope="module")
def scorer(module_lab):
    module_lab.add_nodes(NETWORK)
    module_lab.api.create(boutique.appgroup())
    scorer = module_lab.start_scorer(topology=NETWORK.snapshot())
    module_lab.wait_steering(scorer, boutique.GROUP)
    module_lab.start_netsched_scheduler(scorer.url, hard_limits=True)
    return scorer


@pytest.fixture
def lab(module_lab, scorer):
    yield module_lab
    module_lab.cluster.clear_workloads(None)


def post(scorer, verb, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    response = urllib3.request("POST", f"{scorer.url}/{verb}", body=data, retries=False, timeout=60)
    return response.status, response.json()


def zones(placement):
    return {NETWORK.zones[node] for nodes in placement.values() for node in nodes}


def steered(name, app_group, **spec):
    return objects.pod(name, group=app_group, scheduler="netsched", **spec)


def test_a_burst_of_deployments_lands_in_the_best_zone_and_each_pod_can_be_explained(lab, scorer):
    lab.api.create_all(boutique.deployments())
    placement = lab.cluster.wait_bound(11)
    assert zones(placement) == {"zone-a"}
    flags = ["--topology", lab.sandbox.write("t.json", json.dumps(NETWORK.snapshot())), "-o", "json"]
    flags += ["--group", "boutique", "--kubeconfig", lab.cluster.kubeconfig]
    assert netsched("evaluate", *flags).json["groups"][0]["average"] > 97
    assert zones(netsched("plan", *flags).json["groups"][0]["placement"]) == {"zone-a"}
    wait_for(lambda: scorer.metric(names.SCORER_BINDINGS) >= 11, "the bindings to be counted")
    (pod,) = lab.api.items("Pod", "default", "app=cartservice")
    text = lab.netsched("explain", pod["metadata"]["name"], "--scorer-url", scorer.url)
    for expected in (f"Bound to {placement['cartservice'][0]}", "runner-up", "calls redis-cart", "ms a call"):
        assert expected in text
    assert "measured" in text
    assert "timed out" not in text


@pytest.mark.slow(seconds=15)
def test_explain_says_which_calls_had_timed_out_and_where_their_pods_went(lab, scorer):
    workloads = ("frontend", "cartservice", "checkoutservice")
    scorer.process.freeze()
    try:
        lab.api.create_all(steered(name, boutique.GROUP) for name in workloads)
        placement = lab.cluster.wait_bound(len(workloads))
    finally:
        scorer.process.thaw()
    for name in workloads:
        route = f"/explain/default/{name}"
        wait_for(lambda route=route: web.answers(scorer.url + route), "the late answer")
        wait_for(lambda route=route: all(map(scorer.get(route).get, ("timedOut", "boundTo"))), "its end")
        text = netsched("explain", name, "--scorer-url", scorer.url).out
        assert "had timed out" in text
        assert f"Bound to {placement[name][0]}." in text


def test_a_rollout_leaves_the_bad_zone_that_the_old_replicas_are_in(lab, scorer):
    lab.api.create(group("web>db", "rolling"))
    lab.wait_steering(scorer, "rolling")
    far = {"topology.kubernetes.io/zone": "zone-far"}
    options = {"group": "rolling", "scheduler": "netsched"}
    lab.api.create_all(objects.deployment(name, nodeSelector=far, **options) for name in ("web", "db"))
    assert zones(lab.cluster.wait_bound(2)) == {"zone-far"}
    # The gate holds the new pods until both rollouts have begun.
    change = {"nodeSelector": None, "schedulingGates": [{"name": "test"}]}
    for name in ("web", "db"):
        lab.api.patch("Deployment", name, {"spec": {"template": {"spec": change}}})
    wait_for(lambda: len(lab.api.items("Pod", "default")) == 4, "the new pods")
    for pod in lab.api.items("Pod", "default"):
        lab.api.patch("Pod", pod["metadata"]["name"], {"spec": {"schedulingGates": None}})
    assert zones(lab.cluster.wait_bound(2)) == {"zone-a"}


def test_a_hard_limit_keeps_a_pod_pending_and_says_why_in_its_status(lab, scorer):
    lab.api.create(steered("db", "strict", nodeName="worker-16"))
    lab.api.create(group("web>db", "strict", limits={"maxLatency": 3}))
    lab.wait_steering(scorer, "strict")
    call = {"Pod": steered("web", "strict"), "NodeNames": ["worker-01", "worker-17"]}
    wait_for(lambda: post(scorer, "filter", call)[1]["NodeNames"] == ["worker-17"], "db to be seen")
    lab.api.create(steered("web", "strict", nodeSelector={"topology.kubernetes.io/zone": "zone-a"}))
    reason = "5 netsched: latency to db is over the limit of 3 ms in AppGroup strict"
    wait_for(lambda: reason in json.dumps(lab.api.get("Pod", "web")["status"]), "the reason")
    assert reason.removeprefix("5 ") in netsched("explain", "web", "--scorer-url", scorer.url).out
    nodes = {"items": [objects.node(name) for name in call["NodeNames"]]}
    assert (
        post(scorer, "filter", {"Pod": call["Pod"], "Nodes": nodes})[1]["Nodes"]["items"]
        == nodes["items"][1:]
    )


def test_both_request_forms_get_the_same_scores(lab, scorer):
    pod = steered("frontend", boutique.GROUP)
    pod["metadata"]["namespace"] = "forms"
    by_name = post(scorer, "prioritize", {"Pod": pod, "Nodes": None, "NodeNames": NETWORK.nodes})
    whole = {"items": [objects.node(name) for name in NETWORK.nodes]}
    assert by_name == post(scorer, "prioritize", {"Pod": pod, "Nodes": whole, "NodeNames": None})
    assert {each["Host"] for each in by_name[1]} == set(NETWORK.nodes)
    assert max(each["Score"] for each in by_name[1]) == 10


@pytest.mark.parametrize("label", ["", "no-such-group"])
def test_other_pods_are_scheduled_as_if_netsched_were_not_there(scorer, label):
    call = {"Pod": steered("frontend", label), "NodeNames": NETWORK.nodes}
    assert post(scorer, "prioritize", call) == (200, [])
    assert post(scorer, "filter", call)[1]["NodeNames"] == NETWORK.nodes


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (b"", "not JSON"),
        (b"\xff\xfe", "not JSON"),
        ([], "Expected `object`"),
        ({"NodeNames": []}, "no Pod"),
        ({"Pod": objects.pod("x")}, "neither Nodes nor NodeNames"),
        ({"Pod": objects.pod("x"), "NodeNames": [1]}, "NodeNames is wrong"),
        ({"Pod": objects.pod("x"), "Nodes": {"items": [{}]}}, "Nodes is wrong"),
        ({"Pod": {"metadata": {"labels": []}}, "NodeNames": []}, "metadata.labels"),
        ({"Pod": steered("x", "g", cpu="lots"), "NodeNames": []}, "not a quantity"),
        (b'{"Pod":' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("verb", ["prioritize", "filter"])
def test_a_malformed_request_is_refused_by_name(scorer, verb, body, fault):
    status, reply = post(scorer, verb, body)
    assert status == 400
    assert fault in reply["error"]


def test_a_huge_request_is_refused_before_it_is_read(scorer):
    host, port = scorer.address.split(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        connection.sendall(
            b"POST /prioritize HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % (MAX_BODY_BYTES + 1)
        )
        assert connection.recv(64).startswith(b"HTTP/1.1 413")


def test_many_large_requests_at_once_take_the_memory_of_one(scorer):
    body = json.dumps({"Pod": objects.pod("x"), "NodeNames": []}).encode() + b" " * (60 << 20)
    before = memory_mib(scorer.process, "VmHWM")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: post(scorer, "prioritize", body), range(8))) == [(200, [])] * 8
    assert memory_mib(scorer.process, "VmHWM") - before < 3 * 60


def test_topology_and_graph_show_what_the_scorer_knows(scorer):
    assert scorer.get("/topology") == NETWORK.snapshot()
    assert scorer.get("/graph/boutique")["cartservice"] == {
        "weight": 0.8,
        "dependencies": {"redis-cart": {"latency": 0.5, "bandwidth": 0.4, "lossrate": 0.1}},
    }
    assert urllib3.request("GET", f"{scorer.url}/graph/absent").status == 404


@pytest.mark.parametrize(
    ("workloads", "complaint"),
    [([{"name": "a", "weight": -1}], "greater than or equal to 0"), ([{"name": "a"}] * 2, "Duplicate value")],
)
def test_the_schema_refuses_what_it_can(lab, workloads, complaint):
    with pytest.raises(ApiError, match=complaint):
        lab.api.create(objects.appgroup("bad", workloads))


def test_other_mistakes_show_in_the_status_and_harm_no_other_group(lab, scorer, sandbox):
    lab.api.create(objects.appgroup("dangling", [{"name": "a", "dependencies": [{"name": "b"}]}]))
    lab.api.create(steered("frontend", boutique.GROUP))
    controller = lab.start_controller(prometheus_url=f"http://{sandbox.free_address()}")

    def listed():
        table = lab.cluster.kubectl("get", "ag")
        return "unknown workload 'b'" in table and "1/11" in table

    wait_for(listed, "both statuses")
    controller.process.stop()
    assert zones(lab.cluster.wait_bound(1)) == {"zone-a"}


def test_an_exporter_is_expected_once_it_has_a_node_and_not_while_it_waits_for_room(lab, sandbox):
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["worker-08"]}]}
    affinity = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [here]}}
    }
    lab.api.create(objects.pod("waits", "exporter", cpu="1000", affinity=affinity))
    lab.api.create(objects.pod("bound", "exporter", nodeName="worker-07"))
    nowhere = f"http://{sandbox.free_address()}"
    controller = lab.start_controller("--exporter-selector=app=exporter", prometheus_url=nowhere)
    assert controller.metric(names.NODE_READY, node="worker-07") == controller.metric(names.NODE_READY) == 1
    controller.process.stop()


def test_the_reference_systems_files_apply_unchanged(lab):
    data = outside_data("measured-cluster")
    lab.cluster.kubectl("apply", "--dry-run=server", "-f", str(data / "appgroup.yaml"))
    head = {
        "apiVersion": "scheduling.mygroup.io/v1",
        "kind": "NetworkTopology",
        "metadata": {"name": "given"},
    }
    spec = yaml.safe_load((data / "topology.json").read_text())
    assert lab.api.create(head | {"spec": spec})["spec"] == spec
