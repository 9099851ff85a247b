"""The webhook on a real apiserver, with the chart's rights and the default scheduler alone."""

import json

import pytest
import urllib3

from netsched.names import WEBHOOK_NAME, ZONE_LABEL
from netsched_alerts import names
from netsched_lab import boutique, objects, webhook
from netsched_lab.api import Api
from netsched_lab.network import four_zones
from netsched_lab.waiting import wait_for
from tests.deploy.test_chart import helm
from tests.scorer.commands.support import netsched
from tests.scorer.stories import group

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")

NETWORK = four_zones()
LEASE = f"--leader-lease=netsched/{WEBHOOK_NAME}"
APPS = ("web", "api", "db")


def kubeconfig(lab, account):
    return lab.cluster.write_kubeconfig(lab.cluster.service_account_token(account, "netsched"))


@pytest.fixture(scope="module")
def lab(own_lab):
    """The apiserver calls a replica that does not lead."""
    lab = own_lab
    values = {"installCRDs": False, "scheduler": {"enabled": False}}
    helm(lab, "install", "--create-namespace", values=values)
    lab.cluster.clear_workloads("netsched")
    lab.add_nodes(NETWORK)
    lab.api.apply([boutique.appgroup(), group("web>api api>db", "chain")])
    lab.start_scheduler(wait=False)
    flags = (LEASE, f"--kubeconfig={kubeconfig(lab, WEBHOOK_NAME)}")
    lab.door = webhook.register(lab)
    lab.leader = webhook.start(lab, *flags, topology=NETWORK.snapshot(), address=lab.sandbox.free_address())
    wait_for(lambda: lab.api.get("Lease", WEBHOOK_NAME, "netsched"), "a leader")
    lab.follower = webhook.start(lab, *flags, topology=NETWORK.snapshot(), address=lab.door)
    return lab


def unmodified():
    return boutique.deployments("default-scheduler", group="")


def score(lab, namespace):
    truth = lab.sandbox.write("topology.json", json.dumps(NETWORK.snapshot()))
    flags = (f"--topology={truth}", f"--kubeconfig={lab.cluster.kubeconfig}")
    (found,) = netsched("evaluate", *flags, "-n", namespace, "-o", "json").json["groups"]
    return found["average"]


def settled(lab, namespace, count, revision=None):
    def done():
        pods = lab.api.items("Pod", namespace)
        new = [pod for pod in pods if pod["metadata"].get("annotations", {}).get("revision") == revision]
        return len(pods) == len(new) == count and all(pod["status"]["phase"] == "Running" for pod in pods)

    wait_for(done, "the pods to settle")
    return lab.cluster.placement(namespace)


def roll(lab, namespace, apps, revision):
    for app in apps:
        change = {"spec": {"template": {"metadata": {"annotations": {"revision": revision}}}}}
        lab.api.patch("Deployment", app, change, namespace)


def timed_out(lab):
    """The apiserver's count of the calls that it gave up on."""
    lines = lab.api.request("GET", "/metrics").decode().splitlines()
    return [line for line in lines if line.startswith("apiserver_admission_webhook_fail_open_count")]


def zones(nodes):
    return {NETWORK.zones[node] for node in nodes}


def test_no_part_may_delete_or_change_a_pod(lab):
    path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
    for account in (WEBHOOK_NAME, "netsched-controller"):
        review = Api(kubeconfig(lab, account)).request("POST", path, {"spec": {"namespace": "default"}})
        rules = [rule for rule in review["status"]["resourceRules"] if "pods" in str(rule["resources"])]
        assert {verb for rule in rules for verb in rule["verbs"]} == {"list", "watch"}


def test_one_label_and_one_restart_place_the_shop_and_each_pod_tells_why(lab):
    lab.cluster.create_namespace("shop")
    # From a random start the shop may stay in zone-b, which is too nearly as good to be worth leaving.
    lab.cluster.kubectl("cordon", f"--selector={ZONE_LABEL}!=zone-far")
    lab.api.apply(unmodified(), "shop")
    settled(lab, "shop", 11)
    lab.cluster.kubectl("uncordon", f"--selector={ZONE_LABEL}")
    (old,) = lab.api.items("Pod", "shop", "app=cartservice")
    assert "Not steered at admission" in lab.netsched("explain", old["metadata"]["name"], "-n", "shop")
    webhook.wait_steering(lab, "shop")
    # A pause after the first change would make it a rollout of its own, which stays near its partners.
    lab.cluster.controller_manager.freeze()
    roll(lab, "shop", boutique.WORKLOADS, "2")
    lab.cluster.controller_manager.thaw()
    placement = settled(lab, "shop", 11, "2")
    assert zones(node for nodes in placement.values() for node in nodes) == {"zone-a"}
    assert score(lab, "shop") > 98
    assert {pod["spec"]["schedulerName"] for pod in lab.api.items("Pod", "shop")} == {"default-scheduler"}
    assert "netsched" not in json.dumps([each["spec"] for each in lab.api.items("Deployment", "shop")])
    (pod,) = lab.api.items("Pod", "shop", "app=cartservice")
    text = lab.netsched("explain", pod["metadata"]["name"], "-n", "shop")
    assert f"planned node {webhook.booking(pod).node}" in text and "redis-cart" in text
    assert lab.leader.metric(names.WEBHOOK_PODS, outcome="steered") == 11
    assert webhook.landed(lab.leader)["elsewhere"] == 0 < webhook.landed(lab.leader)["node"]
    assert not lab.follower.metric(names.WEBHOOK_PODS, outcome="steered")
    lab.cluster.clear_workloads("shop")


def test_pods_that_a_quota_refuses_take_no_place_and_a_scale_down_keeps_the_zones(lab):
    webhook.wait_steering(lab, "tight", "web")
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}}
    lab.api.create(quota | {"spec": {"hard": {"pods": "2"}}}, "tight")
    lab.api.patch(
        "ResourceQuota", "few", {"status": {"hard": {"pods": "2"}, "used": {"pods": "0"}}}, "tight", "status"
    )
    lab.api.apply([objects.deployment(app, 6) for app in APPS], "tight")
    wait_for(lambda: str(lab.api.items("ReplicaSet", "tight")).count("exceeded quota") == 3, "refusals")
    lab.api.delete("ResourceQuota", "few", "tight")
    placement = settled(lab, "tight", 18)
    told = [
        (pod["spec"]["nodeName"], pod["metadata"].get("annotations")) for pod in lab.api.items("Pod", "tight")
    ]
    evidence = "\n".join([*map(str, told), *timed_out(lab), lab.leader.process.log_tail()])
    assert all(len(zones(nodes)) >= 3 for nodes in placement.values()), evidence
    assert all(webhook.booking(pod).node for pod in lab.api.items("Pod", "tight")), evidence
    for replicas in (3, 2):
        for app in APPS:
            lab.api.patch("Deployment", app, {"spec": {"replicas": replicas}}, "tight")
        assert {len(zones(nodes)) for nodes in settled(lab, "tight", 3 * replicas).values()} == {replicas}
    lab.cluster.clear_workloads("tight")


def test_a_caller_that_lacks_the_secret_path_is_refused_and_a_sync_that_wipes_it_is_mended(lab):
    with urllib3.PoolManager(cert_reqs="CERT_NONE") as pool:
        for route in ("/mutate", "/mutate/", "/", "/mutate/0"):
            assert pool.request("POST", f"https://{lab.door}{route}", json={}).status == 404
    wipe = [
        {"op": "remove", "path": f"/webhooks/0/clientConfig/{key}"} for key in ("caBundle", "service/path")
    ]
    path = lab.api.path(webhook.CONFIGURATION, None, WEBHOOK_NAME)
    lab.api.request("PATCH", path, wipe, "application/json-patch+json")
    webhook.wait_steering(lab, "mended")
    assert not lab.api.items("Pod", "mended")


@pytest.mark.slow(seconds=50)
def test_a_leader_killed_in_a_rollout_loses_no_pod_and_no_zone(lab):
    webhook.wait_steering(lab, "rolling", "web")
    lab.api.apply([objects.deployment(app, 3) for app in APPS], "rolling")
    settled(lab, "rolling", 9)
    before = timed_out(lab)
    roll(lab, "rolling", APPS, "2")
    wait_for(
        lambda: "'revision': '2'" in str(lab.api.items("Pod", "rolling")), "the first new pod", every=0.01
    )
    lab.leader.process.kill()
    assert {len(zones(nodes)) for nodes in settled(lab, "rolling", 9, "2").values()} == {3}
    assert lab.follower.metric(names.WEBHOOK_PODS, reason="no_leader")
    assert timed_out(lab) == before
    webhook.wait_steering(lab, "rolling", "web")
    assert "forbidden" not in lab.leader.process.log() + lab.follower.process.log()


@pytest.mark.slow(seconds=50)
def test_without_any_replica_pods_come_unchanged(lab):
    lab.cluster.create_namespace("alone", webhook.ENABLED)
    lab.follower.process.kill()
    pod = lab.api.create(objects.pod("web"), "alone")
    assert (pod["metadata"]["labels"], pod["spec"].get("affinity")) == ({"app": "web"}, None)
