"""What the chart renders, and what the real apiserver makes of it."""

import json
import re
import subprocess

import pytest
import yaml

from deploy import generate
from netsched.cluster.lifecycle import can_run_exporter
from netsched.cluster.objects import wire
from netsched.cluster.objects.pods import Node
from netsched.cluster.objects.selector import matches
from netsched.cluster.objects.shape import selector_of
from netsched.commands.render.scheduler import scheduler_config
from netsched.fields import convert
from netsched_lab import objects
from netsched_lab.cluster import Cluster
from netsched_lab.errors import LabError
from netsched_lab.lab import Lab
from netsched_lab.programs import pinned
from netsched_lab.waiting import wait_for

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
EVERYTHING = {
    "monitoring": {"operator": True},
    "rebalance": {"enabled": True},
    "scorer": {"standalone": True},
}


def render(values=None, version="1.34.3", flags=()):
    command = [pinned("helm"), "template", "netsched", generate.CHART, "-n", "netsched", "-f", "-"]
    done = subprocess.run(
        [*command, f"--kube-version={version}", *flags],
        input=json.dumps(values or {}),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise LabError(done.stderr)
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.load_all(done.stdout, yaml.CSafeLoader) if o}


def containers(rendered, kind, name):
    return {c["name"]: c for c in rendered[kind, name]["spec"]["template"]["spec"]["containers"]}


def test_generated_files_are_up_to_date():
    files = generate.chart_files() | generate.manifest_files()
    stale = [path.name for path, text in files.items() if not path.exists() or path.read_text() != text]
    left_over = [
        path for folder in (generate.MANIFESTS, generate.CHART / "dashboards") for path in folder.iterdir()
    ]
    assert not stale, "run: python -m deploy.generate"
    assert set(left_over) <= set(files)


@pytest.mark.parametrize(
    ("share", "hard_limits", "sample"),
    [(1, False, False), (33, True, False), (50, False, False), (80, False, True), (100, True, True)],
)
def test_the_scheduler_is_configured_as_the_command_would(share, hard_limits, sample):
    rendered = render(
        {"scheduler": {"networkShare": share, "hardLimits": hard_limits, "sampleNodes": sample}}
    )
    config = yaml.safe_load(rendered["ConfigMap", "netsched-scheduler"]["data"]["config.yaml"])
    assert config == scheduler_config(
        "http://127.0.0.1:9763", None, share, hard_limits, "netsched/netsched-scheduler", sample
    )


@pytest.mark.parametrize(
    ("version", "tag"),
    [("1.28", "v1.28.0"), ("v1.30.4-eks-a737599", "v1.30.4"), ("v1.31.1+k3s1", "v1.31.1")],
)
def test_the_schedulers_image_matches_the_cluster(version, tag):
    scheduler = containers(render(version=version), "Deployment", "netsched-scheduler")["kube-scheduler"]
    assert scheduler["image"] == f"registry.k8s.io/kube-scheduler:{tag}"


@pytest.mark.parametrize(
    ("version", "tag", "path"),
    [
        ("v1.30.4-eks-a737599", "", "/healthz"),
        ("v1.31.0-gke.1", "", "/readyz"),
        ("1.31.2", "v1.30.9", "/healthz"),
        ("1.30.2", "v1.31.4-eks-1-31-9", "/readyz"),
        ("1.34.3", "patched", "/readyz"),
    ],
)
def test_the_schedulers_readiness_is_asked_where_its_version_answers(version, tag, path):
    rendered = render({"scheduler": {"image": {"tag": tag}}}, version)
    scheduler = containers(rendered, "Deployment", "netsched-scheduler")["kube-scheduler"]
    assert scheduler["readinessProbe"]["httpGet"]["path"] == path


def silence(probe):
    """The seconds with no answer after which a probe has failed."""
    period, timeout = probe["periodSeconds"], probe["timeoutSeconds"]
    return (probe.get("failureThreshold", 3) - 1) * max(period, timeout) + timeout


def test_a_frozen_scorer_is_killed_within_20_seconds_but_not_for_a_pause_of_10():
    probe = containers(render(), "Deployment", "netsched-scheduler")["scorer"]["livenessProbe"]
    assert 10 < silence(probe) <= 20 - probe["periodSeconds"] - probe["terminationGracePeriodSeconds"]


def test_a_silent_webhook_leaves_its_service_long_before_it_is_restarted():
    container = containers(render(), "Deployment", "netsched-webhook")["webhook"]
    assert silence(container["readinessProbe"]) <= 15 and silence(container["livenessProbe"]) >= 60


def test_argo_cd_which_renders_with_no_cluster_gets_no_hook():
    assert "helm.sh/hook" not in str(render(EVERYTHING))


@pytest.mark.parametrize(
    ("labels", "runs"),
    [
        ({}, True),
        ({"type": "gpu", "eks.amazonaws.com/compute-type": "auto"}, True),
        ({"kubernetes.io/os": "windows"}, False),
        ({"eks.amazonaws.com/compute-type": "fargate"}, False),
        ({"type": "virtual-kubelet"}, False),
        ({"type": "kwok"}, False),
        ({"liqo.io/type": "virtual-node"}, False),
        ({"virtual-kubelet.io/provider": "admiralty"}, False),
    ],
)
def test_the_chart_and_the_doctor_agree_on_the_nodes_that_get_an_exporter(labels, runs):
    spec = yaml.safe_load((generate.CHART / "values.yaml").read_text())["exporter"]
    labels = {"kubernetes.io/os": "linux"} | labels
    [term] = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    selector = selector_of(convert({"matchLabels": spec["nodeSelector"], **term}, wire.LabelSelector))
    assert matches(selector, labels) == can_run_exporter(Node("node", labels)) == runs


def test_observe_only_has_no_scheduler_and_watches_for_none():
    rendered = render({"scheduler": {"enabled": False}, "monitoring": {"operator": True}})
    kinds = {kind for kind, name in rendered if re.search("schedul|scorer", name)}
    assert kinds == {"CustomResourceDefinition"}
    assert "scheduler-lease" not in str(containers(rendered, "Deployment", "netsched-controller"))
    assert {("DaemonSet", "netsched-exporter"), ("PrometheusRule", "netsched")} <= set(rendered)


def test_a_clouds_identity_reaches_every_pod_that_reads_prometheus_and_no_exporter():
    identity = {"azure.workload.identity/client-id": "1"}
    rendered = render({**EVERYTHING, "prometheus": {"auth": "azure", "serviceAccountAnnotations": identity}})
    for (kind, name), workload in rendered.items():
        if kind in ("Deployment", "DaemonSet", "CronJob"):
            pod = workload["spec"].get("jobTemplate", workload)["spec"]["template"]
            reads = "--prometheus-url" in str(pod)
            assert ("--prometheus-auth=azure" in str(pod)) == reads
            assert ("azure.workload.identity/use" in pod["metadata"]["labels"]) == reads
            assert not reads or rendered["ServiceAccount", name]["metadata"]["annotations"] == identity


def test_under_cilium_the_control_plane_is_let_in_by_name_too():
    narrowed = {"networkPolicy": {"controlPlaneCIDRs": ["10.0.0.0/28"]}}
    cilium, key = (
        ["--api-versions=cilium.io/v2/CiliumNetworkPolicy"],
        ("CiliumNetworkPolicy", "netsched-scorer"),
    )
    assert key not in render(narrowed)
    assert key not in render(flags=cilium)
    rendered = render(narrowed, flags=cilium)
    ours, plain = rendered[key]["spec"], rendered["NetworkPolicy", "netsched-scorer"]["spec"]
    assert ours["endpointSelector"] == plain["podSelector"]
    assert "kube-apiserver" in ours["ingress"][0]["fromEntities"]
    assert ours["ingress"][0]["toPorts"] == [{"ports": [{"port": "9763", "protocol": "TCP"}]}]


def test_the_exporter_has_no_token_and_no_cpu_limit_and_runs_on_every_node():
    spec = render()["DaemonSet", "netsched-exporter"]["spec"]["template"]["spec"]
    assert spec["automountServiceAccountToken"] is False
    assert spec["tolerations"] == [{"operator": "Exists"}]
    assert "cpu" not in spec["containers"][0]["resources"]["limits"]


def test_no_pod_preempts_unless_its_user_asks():
    def policies(values):
        rendered = render(values)
        specs = {
            name: o["spec"]["template"]["spec"]
            for (kind, name), o in rendered.items()
            if kind in ("Deployment", "DaemonSet")
        }
        return {
            name.removeprefix("netsched-"): rendered["PriorityClass", named]["preemptionPolicy"]
            for name, spec in specs.items()
            if (named := spec.get("priorityClassName"))
        }

    assert policies({"flows": {"enabled": True}}) == dict.fromkeys(
        ("exporter", "flows", "scheduler"), "Never"
    )
    asked = policies({"exporter": {"priorityClassName": "netsched-exporter"}})
    assert asked == {"exporter": "PreemptLowerPriority", "scheduler": "Never"}


def test_operator_objects_have_the_labels_that_kube_prometheus_stack_looks_for():
    rendered = render({"monitoring": {"operator": True, "labels": {"release": "kps"}}})
    watched = [o for (kind, _), o in rendered.items() if kind in ("PodMonitor", "PrometheusRule")]
    assert [o["metadata"]["labels"]["release"] for o in watched] == ["kps"] * 5
    dashboards = [
        o for o in rendered.values() if o["metadata"].get("labels", {}).get("grafana_dashboard") == "1"
    ]
    shipped = [json.loads(text) for o in dashboards for text in o["data"].values()]
    assert shipped == [json.loads(text) for _, text in sorted(generate.dashboard_files().items())]


def test_each_pod_monitor_names_a_port_that_one_container_has():
    rendered = render({"monitoring": {"operator": True}, "flows": {"enabled": True}})
    pods = [o["spec"]["template"] for (kind, _), o in rendered.items() if kind in ("Deployment", "DaemonSet")]
    for job in ("exporter", "controller", "scorer", "webhook", "flows"):
        monitor = rendered["PodMonitor", f"netsched-{job}"]["spec"]
        (endpoint,) = monitor["podMetricsEndpoints"]
        scraped = [
            container["name"]
            for pod in pods
            if pod["metadata"]["labels"].items() >= monitor["selector"]["matchLabels"].items()
            for container in pod["spec"]["containers"]
            if any(port["name"] == endpoint["port"] for port in container["ports"])
        ]
        assert scraped == [job]


def test_numbers_pass_as_helm_hands_them_over():
    rendered = render(
        {
            "monitoring": {"operator": True},
            "rules": {"lossFloor": "0.0234"},
            "prometheus": {"headers": {"X-Scope-OrgID": 12345678}},
            "exporter": {"bandwidthBudget": 2_000_000_000},
        }
    )
    assert "0.0234" in str(rendered["PrometheusRule", "netsched"])
    assert "--prometheus-header=X-Scope-OrgID=12345678" in str(rendered["Deployment", "netsched-controller"])
    assert "--bandwidth-budget=2000000000" in str(rendered["DaemonSet", "netsched-exporter"])


def test_a_users_text_stays_one_argument():
    text = 'a "b": #c\n- --evil $(HOME)'
    rendered = render({"prometheus": {"matchers": {"cluster": text}}})
    args = containers(rendered, "Deployment", "netsched-controller")["controller"]["args"]
    assert f"--prometheus-matcher=cluster={text.replace('$', '$$')}" in args


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"schedular": {}}, "schedular"),
        ({"rules": {"lossFloor": "1.5"}}, "lossFloor"),
        ({"rules": {"lossFloor": "0.1) or vector(1"}}, "lossFloor"),
        ({"scheduler": {"networkShare": 101}}, "networkShare"),
        ({"scheduler": {"emulatedVersion": 1.3}}, "emulatedVersion"),
        ({"scheduler": {"featureGates": {"DynamicResourceAllocation": "yes"}}}, "featureGates"),
        ({"scheduler": {"featureGates": {"CoordinatedLeaderElection": True}}}, "never lead"),
        ({"prometheus": {"url": "prometheus:9090"}}, "url"),
        ({"prometheus": {"tokenKey": "token"}}, "secretName"),
        ({"exporter": {"bandwidthBudget": "lots"}}, "bandwidthBudget"),
        ({"routes": {"enabled": True}, "zoneLabel": "example.com/rack"}, "default zoneLabel"),
        (
            {"webhook": {"enabled": False}, "scheduler": {"enabled": False}, "rebalance": {"enabled": True}},
            "scheduler.enabled",
        ),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    with pytest.raises(LabError, match=named):
        render(values)


@pytest.fixture
def bare(sandbox):
    """A cluster with two nodes and a default scheduler, which has never heard of netsched."""
    with Lab(Cluster(sandbox, crds=False)) as lab:
        lab.api.create_all(objects.node(f"node-{zone}", zone) for zone in "ab")
        lab.start_scheduler()
        yield lab


def helm(lab, verb, *args, values=None):
    chart = [] if verb == "uninstall" else [generate.CHART, "-f", "-"]
    command = [pinned("helm"), verb, "netsched", *chart, "-n", "netsched", *args]
    return lab.cluster.run(*command, stdin=json.dumps(values or {}))


def running(lab):
    pods = [pod for pod in lab.api.items("Pod", "netsched") if pod["status"]["phase"] == "Running"]
    return sorted(
        (pod["metadata"]["labels"]["app.kubernetes.io/component"], pod["spec"]["nodeName"]) for pod in pods
    )


def components(lab):
    return [component for component, _ in running(lab)]


def operator_crd(kind):
    """A stand-in for one of prometheus-operator's CRDs, which accepts any fields."""
    plural, schema = (
        kind.lower() + ("es" if kind.endswith("s") else "s"),
        {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    )
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
            ],
        },
    }


@pytest.mark.slow(seconds=40)
def test_replicas_keep_apart_on_nodes_with_no_zone_though_one_node_is_far_emptier(bare):
    bare.api.delete_all("Node")
    bare.api.create_all([objects.node("small", cpu="500m"), objects.node("large", cpu="64", memory="256Gi")])
    helm(bare, "install", "--create-namespace")
    wait_for(lambda: len(running(bare)) == 8, "the pods")
    assert len(set(running(bare))) == 8


@pytest.mark.slow(seconds=40)
def test_install_upgrade_and_uninstall_in_a_restricted_namespace(bare):
    bare.cluster.create_namespace("netsched", RESTRICTED)
    with pytest.raises(LabError, match="violates PodSecurity"):
        bare.api.create(objects.pod("lax"), "netsched")

    helm(bare, "install")
    expected = sorted(["controller", "exporter", "scheduler", "webhook"] * 2)
    wait_for(lambda: components(bare) == expected, "the pods to be admitted")
    assert len(set(running(bare))) == len(expected), "no node has two replicas of anything"

    bare.api.apply(map(operator_crd, ("PodMonitor", "PrometheusRule")))
    bare.cluster.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")
    helm(bare, "upgrade", values=EVERYTHING)
    bare.cluster.kubectl("create", "job", "now", "--from=cronjob/netsched-rebalance", "-n", "netsched")
    wait_for(lambda: components(bare) == sorted([*expected, "rebalance", "scorer"]), "the optional pods")

    helm(bare, "upgrade", values={"scheduler": {"enabled": False}, "webhook": {"enabled": False}})
    wait_for(lambda: components(bare) == expected[:4], "only the observers to stay")

    bare.cluster.kubectl("apply", "-f", generate.CHART.parents[1] / "examples" / "shop.yaml")
    for name in ("netsched-controller", "netsched-scheduler", "netsched-webhook"):
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}}
        bare.api.create(lease | {"spec": {"holderIdentity": "a-pod"}}, "netsched")
    bare.api.create(lease | {"metadata": {"name": "netsched-moves"}}, "default")
    helm(bare, "uninstall")
    assert not bare.api.items("Lease", "netsched") + bare.api.items("Lease", "default")
    wait_for(lambda: not running(bare), "the pods to go")
    assert "netsched" not in bare.cluster.kubectl("get", "clusterroles,clusterrolebindings,priorityclasses")
    assert bare.api.get("AppGroup", "shop"), "uninstalling must not delete the user's groups"

    bare.cluster.kubectl("apply", "--server-side", "--force-conflicts", "-k", generate.MANIFESTS)
    wait_for(lambda: components(bare) == expected, "the plain manifests' pods")


def test_exporters_reach_endpoints_but_no_link_local_one_and_stay_out_of_service_meshes():
    def outside(rendered):
        peers = (
            to
            for rule in rendered["NetworkPolicy", "netsched-exporter"]["spec"]["egress"]
            for to in rule.get("to", ())
        )
        return [peer["ipBlock"] for peer in peers if "ipBlock" in peer]

    plain = render()
    assert {"cidr": "0.0.0.0/0", "except": ["169.254.0.0/16"]} in outside(plain)
    pod = plain["DaemonSet", "netsched-exporter"]["spec"]["template"]["metadata"]
    assert pod["labels"].items() >= {
        ("sidecar.istio.io/inject", "false"),
        ("istio.io/dataplane-mode", "none"),
    }
    assert pod["annotations"]["linkerd.io/inject"] == "disabled"
    chosen = render(
        {"networkPolicy": {"endpointCIDRs": []}, "exporter": {"allowEndpoints": ["169.254.1.0/24"]}}
    )
    assert outside(chosen) == [{"cidr": "169.254.1.0/24"}]
    args = containers(chosen, "DaemonSet", "netsched-exporter")["exporter"]["args"]
    assert "--allow-endpoints=169.254.1.0/24" in args


def test_a_meshs_sidecar_lets_exporters_through_to_their_peer_lists():
    rendered = render({"controller": {"podAnnotations": {"team": "net"}}})
    annotations = rendered["Deployment", "netsched-controller"]["spec"]["template"]["metadata"]["annotations"]
    [port] = containers(rendered, "Deployment", "netsched-controller")["controller"]["ports"]
    assert annotations["traffic.sidecar.istio.io/excludeInboundPorts"] == str(port["containerPort"])
    assert annotations["team"] == "net"
