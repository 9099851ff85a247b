"""Each break in the chain is found, with its remedy. The healthy chain is in tests/deploy/installed.py."""

import time
from datetime import UTC, datetime

import pytest
import yaml

from netsched.cluster.api.kube import Kube
from netsched.commands.doctor import steering
from netsched.commands.doctor.checks import examine
from netsched.commands.doctor.subject import Subject
from netsched.commands.render.scheduler import scheduler_config
from netsched.network.prometheus.client import Access, Prometheus
from netsched_alerts import names as recorded
from netsched_lab import boutique, objects, webhook
from netsched_lab.cluster import Cluster
from netsched_lab.errors import LabError
from netsched_lab.mesh import NO_BANDWIDTH
from netsched_lab.network import DEAD, Link, even_zones
from netsched_lab.waiting import wait_for
from tests.deploy.test_chart import operator_crd, render

pytestmark = pytest.mark.slow(seconds=120)

NETWORK = even_zones({"a": 3}, Link(1), Link(1))
CONFIG = scheduler_config("http://127.0.0.1:9763", lease="default/netsched-scheduler")


def findings(cluster, prometheus_url=None, config=None, later=0):
    prometheus = Prometheus(Access(prometheus_url)) if prometheus_url else None
    subject = Subject(Kube.connect(cluster.kubeconfig), prometheus, "netsched", time.time() + later, config)
    return dict(examine(subject))


def says(finding, state, *words):
    assert finding.state == state, finding
    assert all(word in f"{finding.found} {finding.mend}" for word in words), finding


def test_missing_crds_are_one_problem_and_not_ten(sandbox):
    found = findings(Cluster(sandbox, controllers=False, crds=False))
    says(found["CRDs"], "problem", "AppGroup", "netsched render crds")
    assert [name for name, finding in found.items() if finding.state != "skipped"] == ["CRDs"]


def test_an_unreachable_prometheus_is_named_and_the_cluster_is_still_checked(lab):
    address = lab.sandbox.free_address()
    found = findings(lab.cluster, f"http://{address}")
    says(found["Prometheus"], "problem", address)
    says(found["rules"], "skipped", "Prometheus")
    says(found["exporters"], "problem", "no exporter pod")
    says(found["mirror"], "problem", "no NetworkTopology")


def test_blocked_probes_and_rules_that_the_operator_ignores(lab):
    lab.add_nodes(NETWORK)
    prometheus = lab.start_prometheus(rules="")
    says(findings(lab.cluster, prometheus.url)["scraping"], "problem", "scrape-config.yaml")

    controller = lab.start_controller(prometheus_url=prometheus.url)
    lab.start_mesh(NETWORK.degraded("a", by=DEAD), controller, prometheus, NO_BANDWIDTH)
    wait_for(lambda: prometheus.value("count(netsched_link_unanswered)") == 6, "unanswered probes")
    found = findings(lab.cluster, prometheus.url)
    says(found["probes"], "problem", "0 of 6", "9761")
    says(found["rules"], "problem", "netsched render rules")

    lab.api.apply(map(operator_crd, ("Prometheus", "PrometheusRule")))
    lab.cluster.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")
    try:
        head = {"apiVersion": "monitoring.coreos.com/v1"}
        selector = {"ruleSelector": {"matchLabels": {"release": "kps"}}}
        lab.api.create({**head, "kind": "Prometheus", "metadata": {"name": "main"}, "spec": selector})
        says(findings(lab.cluster, prometheus.url)["rules"], "problem", "monitoring.operator=true")
        labels = {"app.kubernetes.io/name": "netsched", "release": "kube-prometheus-stack"}
        lab.api.create({**head, "kind": "PrometheusRule", "metadata": {"name": "netsched", "labels": labels}})
        says(findings(lab.cluster, prometheus.url)["rules"], "problem", "monitoring.labels.release=kps")
    finally:
        lab.cluster.kubectl(
            "delete", "crd", *(operator_crd(k)["metadata"]["name"] for k in ("Prometheus", "PrometheusRule"))
        )


def test_stale_data_and_a_node_without_an_exporter(lab):
    lab.add_nodes(NETWORK)
    prometheus = lab.start_prometheus()
    lab.start_mesh(NETWORK, lab.start_controller(prometheus_url=prometheus.url), prometheus, NO_BANDWIDTH)
    wait_for(lambda: prometheus.value(f"count({recorded.LINK_RTT})") == 6, "every link")
    wait_for(lambda: findings(lab.cluster)["mirror"].state == "ok", "the mirror")
    lab.api.create(objects.node("bare"))
    found = findings(lab.cluster, prometheus.url)
    says(found["freshness"], "ok")
    says(found["exporters"], "warning", "bare")

    found = findings(lab.cluster, prometheus.url, later=3600)
    (exporter,) = (p for p in lab.api.items("Pod", "netsched") if p["spec"]["nodeName"] == "a-1")
    says(found["peer lists"], "warning", "9764", f"logs {exporter['metadata']['name']}")
    says(found["freshness"], "problem", "minutes old")
    says(found["mirror"], "problem", "minutes old")


def complaints(found):
    return {name for name, finding in found.items() if finding.state in ("warning", "problem")} - {
        "groups",
        "alerts",
    }


def test_a_silent_node_is_named_and_the_firewall_is_blamed_only_while_its_exporter_runs(lab):
    network = even_zones({"a": 4}, Link(1), Link(1))
    lab.add_nodes(network)
    prometheus = lab.start_prometheus()
    mesh = lab.start_mesh(
        network, lab.start_controller(prometheus_url=prometheus.url), prometheus, NO_BANDWIDTH
    )

    def examined(expected, probes):
        """A change takes some probes and a scrape to show."""

        def settled():
            found = findings(lab.cluster, prometheus.url)
            return complaints(found) == expected and probes in found["probes"].found and found

        return wait_for(settled, f"complaints about {expected}, and {probes!r}", every=0.5)

    def running_for_long():
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
        for exporter in mesh.exporters.values():
            lab.api.patch("Pod", exporter.pod, {"status": {"conditions": [ready]}}, "netsched", "status")

    examined(set(), "all 12 links answer")
    running_for_long()
    mesh.set_network(network.degraded("a-2", by=DEAD))
    found = examined({"probes"}, "6 of 12 links answer; the exporters on a-2 run")
    says(found["probes"], "problem", "firewalls")

    mesh.exporters["a-2"].process.kill()
    found = examined({"probes", "scraping"}, "6 of 9 links answer; neither probes nor scrapes reach a-2")
    says(found["probes"], "warning", "describe node a-2")
    assert "firewall" not in found["probes"].mend

    mesh.kill_node("a-2")
    says(examined({"nodes"}, "all 6 links answer")["nodes"], "warning", "not Ready: a-2")

    # The same symptoms on a pod that has only just become Ready are a rollout.
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": f"{datetime.now(UTC):%FT%TZ}"}
    lab.api.patch("Node", "a-2", {"status": {"conditions": [ready]}}, subresource="status")
    lab.api.patch("Pod", mesh.exporters["a-2"].pod, {"status": {"conditions": [ready]}}, "netsched", "status")
    found = examined(set(), "6 links answer, and 3 more")
    says(found["scraping"], "ok", "not yet the new ones on a-2")
    says(findings(lab.cluster, prometheus.url, later=130)["scraping"], "warning", "a-2")


def test_a_zones_outage_is_named_first_and_the_firewall_is_not_blamed(lab):
    network = even_zones({"a": 2, "b": 2, "c": 2}, Link(1), Link(1))
    lab.add_nodes(network)
    prometheus = lab.start_prometheus()
    controller = lab.start_controller(prometheus_url=prometheus.url)
    prometheus.set_targets("netsched-controller", {controller.address: {}})
    mesh = lab.start_mesh(network, controller, prometheus, NO_BANDWIDTH)
    calls = [{"name": "web", "dependencies": [{"name": "db"}]}, {"name": "db"}]
    pods = [
        objects.pod(f"{app}-{node}", app, nodeName=node) for app in ("web", "db") for node in network.nodes
    ]
    lab.api.apply([objects.appgroup("shop", calls), *pods])
    wait_for(lambda: prometheus.value(f"count({recorded.LINK_RTT})") == 30, "every link")
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    for exporter in mesh.exporters.values():
        lab.api.patch("Pod", exporter.pod, {"status": {"conditions": [ready]}}, "netsched", "status")

    mesh.set_network(network.degraded("c", "a", by=DEAD).degraded("c", "b", by=DEAD))
    wait_for(lambda: prometheus.query('ALERTS{alertstate="firing"}'), "an alert")
    wait_for(lambda: prometheus.query(f"{recorded.APPGROUP_DEGRADED_CALLS} offset 3s"), "the group's calls")
    found = findings(lab.cluster, prometheus.url)
    assert found["alerts"][:2] == ("problem", "firing: NetschedZoneIsolated (c)")
    says(found["probes"], "problem", "14 of 30", "NetschedZoneIsolated (c)")
    assert "firewall" not in str(found)
    assert not prometheus.query('ALERTS{alertname=~"NetschedAppGroup.+"}')


@pytest.fixture
def installed(lab):
    """The chart's controller and scheduler, with pods that only the API knows."""
    lab.add_nodes(NETWORK)
    lab.start_scheduler()
    lab.cluster.create_namespace("netsched")
    kinds = ("PriorityClass", "Deployment", "DaemonSet", "Service")
    rendered = render({"webhook": {"enabled": False}})
    lab.api.apply(o for wanted in kinds for (kind, _), o in rendered.items() if kind == wanted)
    wait_for(lambda: findings(lab.cluster)["containers"].found == "7 pods of netsched Ready", "the pods")
    yield lab
    lab.api.delete("Service", "netsched-controller", "netsched")


def own_pods(lab, component):
    return lab.api.items("Pod", "netsched", f"app.kubernetes.io/component={component}")


def report(lab, pod, state, restarts=0, ready=False, container=""):
    """Say, as a kubelet would, that a container is in this state; by default, the pod's last."""
    now, status = f"{datetime.now(UTC):%FT%TZ}", pod["status"]
    last = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": now}} if restarts else {}
    *_, its = (each for each in status["containerStatuses"] if container in ("", each["name"]))
    its |= {
        "state": state,
        "lastState": last,
        "restartCount": restarts,
        "ready": ready,
    }
    status["conditions"] = [{"type": "Ready", "status": str(ready), "lastTransitionTime": now}]
    lab.api.patch("Pod", pod["metadata"]["name"], {"status": status}, "netsched", "status")


def test_one_bad_replica_is_found_though_the_others_work(installed):
    crash_loop = {"waiting": {"reason": "CrashLoopBackOff"}}
    for component, container in (("controller",) * 2, ("scheduler", "scorer"), ("exporter",) * 2):
        pod = own_pods(installed, component)[-1]
        report(installed, pod, crash_loop, restarts=2, container=container)
        logs = f"logs {pod['metadata']['name']} -c {container} --previous"
        says(findings(installed.cluster)["containers"], "problem", "CrashLoopBackOff", "OOMKilled", logs)
        report(installed, pod, {"running": {}}, ready=True, container=container)

    for state, restarts, ready, later, expected in (
        ({"waiting": {"reason": "ContainerCreating"}}, 0, False, 0, ("ok", "1 starting")),
        ({"waiting": {"reason": "ContainerCreating"}}, 0, False, 180, ("problem", "has not started")),
        ({"waiting": {"reason": "ImagePullBackOff"}}, 0, False, 0, ("problem", "ImagePullBackOff")),
        ({"terminated": {"exitCode": 2}}, 0, False, 0, ("problem", "exit code 2")),
        ({"running": {}}, 0, False, 180, ("problem", "runs but is not Ready")),
        ({"running": {}}, 1, False, 0, ("problem", "has crashed")),
        ({"running": {}}, 1, True, 0, ("ok",)),
        ({"running": {}}, 5, True, 0, ("problem", "has crashed")),
        ({"running": {}}, 5, True, 3600, ("ok",)),
    ):
        report(installed, own_pods(installed, "controller")[0], state, restarts, ready)
        says(findings(installed.cluster, later=later)["containers"], *expected)


def test_a_service_with_no_endpoint_and_a_deployment_with_no_pods(installed):
    first, second = own_pods(installed, "controller")
    report(installed, first, {"running": {}})
    says(findings(installed.cluster)["Services"], "ok")
    lost = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    installed.api.patch("Node", second["spec"]["nodeName"], lost, subresource="status")
    says(findings(installed.cluster)["Services"], "problem", "netsched-controller has no endpoint")
    installed.api.delete("Service", "netsched-controller", "netsched")
    says(findings(installed.cluster)["Services"], "problem", "no Service netsched-controller")

    says(findings(installed.cluster)["Deployments"], "ok")
    refused = {"spec": {"template": {"spec": {"priorityClassName": "absent"}}}}
    installed.api.patch("Deployment", "netsched-scheduler", refused, "netsched")
    wait_for(lambda: "no PriorityClass" in findings(installed.cluster)["Deployments"].found, "the refusal")
    installed.api.patch("Deployment", "netsched-controller", {"spec": {"replicas": 0}}, "netsched")
    says(findings(installed.cluster)["Deployments"], "problem", "netsched-controller is scaled to 0")


def test_the_schedulers_version_may_be_one_behind_and_never_ahead(lab):
    lab.cluster.create_namespace("netsched")
    minor = int(lab.api.request("GET", "/version")["minor"])
    for ahead, state in ((0, "ok"), (1, "problem"), (-1, "warning"), (-2, "problem")):
        image = {"repository": "registry:5000/kube-scheduler", "tag": f"v1.{minor + ahead}.2"}
        lab.api.apply([render({"scheduler": {"image": image}})["Deployment", "netsched-scheduler"]])
        says(findings(lab.cluster)["version"], state, f"acts as 1.{minor + ahead},")


def test_a_scheduler_rollout_is_no_fault(installed):
    released = {"holderIdentity": "", "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "netsched-scheduler"},
    }
    installed.api.create(lease | {"spec": released})
    says(findings(installed.cluster, config=CONFIG)["scheduler"], "ok", "passing")
    says(findings(installed.cluster, config=CONFIG, later=90)["scheduler"], "problem")

    kube, unscraped = Kube.connect(installed.cluster.kubeconfig), installed.start_prometheus(rules="")
    for later, state in ((0, "skipped"), (180, "warning")):
        subject = Subject(kube, Prometheus(Access(unscraped.url)), "netsched", time.time() + later, CONFIG)
        says(steering.scorer(subject), state)


def test_no_scheduler_is_observing_until_a_pod_waits_for_it(lab):
    says(findings(lab.cluster)["scheduler"], "skipped", "no second scheduler")
    lab.api.create(objects.pod("web", scheduler="netsched"))
    says(findings(lab.cluster)["scheduler"], "problem", "default/web")


def test_a_lease_must_be_fresh(lab):
    spec = {"holderIdentity": "pod-1_abc", "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
    lab.api.create(
        {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": "netsched-scheduler"},
            "spec": spec,
        }
    )
    says(findings(lab.cluster, config=CONFIG)["scheduler"], "ok", "pod-1 holds")
    says(
        findings(lab.cluster, config=CONFIG, later=600)["scheduler"], "problem", "default/netsched-scheduler"
    )


def test_sampling_is_a_fault_only_with_hard_limits(lab):
    says(findings(lab.cluster, config=CONFIG)["configuration"], "ok", "a sample")
    says(findings(lab.cluster, config={**CONFIG, "extenders": []})["configuration"], "problem", "no extender")
    limited = scheduler_config("http://127.0.0.1:9763", hard_limits=True)
    del limited["percentageOfNodesToScore"]
    says(findings(lab.cluster, config=limited)["configuration"], "warning", "percentageOfNodesToScore")


def test_hard_limits_need_a_say_in_preemption(lab):
    config = scheduler_config("http://127.0.0.1:9763", hard_limits=True)
    says(findings(lab.cluster, config=config)["configuration"], "ok")
    del config["extenders"][0]["preemptVerb"]
    says(findings(lab.cluster, config=config)["configuration"], "warning", "preemptVerb")


@pytest.mark.parametrize(
    ("pod", "state", "words"),
    [
        (objects.pod("frontend", group="boutique", scheduler="netsched"), "ok", ["1 pod steered"]),
        (
            objects.pod("frontend", group="boutique"),
            "problem",
            ["default/frontend", "schedulerName: netsched"],
        ),
        (objects.pod("frontend", scheduler="netsched"), "warning", ["default/frontend", "appgroup"]),
        (objects.pod("frontend", group="butique", scheduler="netsched"), "problem", ["in no workload"]),
        (objects.pod("fronted", group="boutique", scheduler="netsched"), "problem", ["default/fronted"]),
    ],
)
def test_pods_that_are_only_half_set_up(lab, pod, state, words):
    lab.api.apply([boutique.appgroup(), pod])
    says(findings(lab.cluster, config=CONFIG)["pods"], state, *words)


def test_no_group_a_selector_that_matches_nothing_and_an_invalid_group(lab):
    says(findings(lab.cluster)["groups"], "ok", "none yet")
    lab.cluster.create_namespace("waiting", webhook.ENABLED)
    says(findings(lab.cluster)["groups"], "warning", "no pod of waiting")
    lab.api.apply([boutique.appgroup(), *boutique.deployments(replicas=0)[1:]])
    says(findings(lab.cluster)["groups"], "warning", "of boutique/frontend ")
    lab.api.apply([objects.appgroup("broken", [{"name": "web", "selector": "app in web"}])])
    says(findings(lab.cluster)["groups"], "problem", "broken", "selector")


def test_the_command_reads_an_own_schedulers_file_and_fails_on_a_problem(lab):
    lab.api.apply([boutique.appgroup(), objects.pod("frontend", group="boutique")])
    own = lab.sandbox.write("own.yaml", yaml.safe_dump({**CONFIG, "profiles": []}))
    with pytest.raises(LabError, match=r"(?s)problem +exporters +no exporter pod.*ok +pods +1 pod steered"):
        lab.netsched("doctor", "--scheduler-config", own)
