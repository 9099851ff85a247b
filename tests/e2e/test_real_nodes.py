"""netsched under real kubelets: its whole life, and the demo."""

import json
import os
import re
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from netsched.names import PROFILE
from netsched_lab import boutique, network, objects, webhook
from netsched_lab.programs import pinned
from netsched_lab.real import shop
from netsched_lab.real.lab import SYSTEM_PROGRAMS, RealLab
from netsched_lab.sandbox import python_module
from netsched_lab.waiting import wait_for
from tests.support import LAST_RELEASE, missing, program, unpack_release

pytestmark = pytest.mark.slow(seconds=650)

# Two of Redis as well: a drain must take a single replica away.
REPLICAS = dict.fromkeys(boutique.WORKLOADS, 2)


@pytest.fixture(autouse=True)
def _root_and_programs():
    if os.geteuid():
        missing("real nodes need root")
    for name in SYSTEM_PROGRAMS:
        program(name)


@pytest.fixture
def release(tmp_path):
    return unpack_release(tmp_path, LAST_RELEASE)


def images(lab):
    containers = [c for pod in lab.api.items("Pod", "netsched") for c in pod["spec"]["containers"]]
    return {container["image"] for container in containers if container["name"] != "kube-scheduler"}


def budget(workload):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": workload},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": workload}}},
    }


def explained(lab, before, store):
    """What `explain` says of a pod that was not there before."""
    new = min(set(store.replicas()) - before, key=str)
    (pod,) = [p for p in lab.api.items("Pod", "default") if p["status"].get("podIP") == new.address]
    explanation = lab.netsched("explain", pod["metadata"]["name"])
    assert new.node in explanation
    return explanation


def test_no_request_fails_from_the_releases_install_through_upgrade_and_drain_to_uninstall(release):
    # The quick pace alone takes most of two cores, and a drain would then starve the webhook.
    with RealLab(network.THREE_SITES, quick=False, sources=[release]) as lab:
        kubectl = lab.cluster.kubectl
        lab.install(source=release)
        lab.wait_measured()
        lab.api.apply([boutique.appgroup(), *map(budget, REPLICAS)])
        store = shop.Shop(lab)
        lab.cluster.create_namespace("default", webhook.ENABLED)
        trial = objects.pod("trial", "frontend")
        wait_for(
            lambda: webhook.dry_run(lab, trial, "default")["spec"]["schedulerName"] == PROFILE, "steering"
        )
        store.deploy(REPLICAS, steered=False)
        # No node has that label yet, so it waits for the second scheduler all through the upgrade.
        late = objects.deployment("late", app="adservice", nodeSelector={"pool": "new"})
        lab.cluster.create_namespace("late", webhook.ENABLED)
        lab.api.create(late, "late")
        (waiting,) = wait_for(lambda: lab.api.items("Pod", "late"), "the pod that waits")
        assert waiting["spec"]["schedulerName"] == PROFILE
        old_images, old_pods = images(lab), set(store.replicas())
        stored = lab.api.get("AppGroup", boutique.GROUP)["spec"]

        with store.users(per_second=3) as users:
            # Upgrade. It moves no pod, and the stored group is whole.
            lab.install(flags=["--reset-then-reuse-values"])
            wait_for(lambda: not images(lab) & old_images, "the release's pods to end")
            assert set(store.replicas()) == old_pods
            upgraded = lab.api.get("AppGroup", boutique.GROUP)["spec"]
            assert {key: upgraded[key] for key in stored} == stored
            in_image = ("exec", "-n", "netsched", "daemonset/netsched-exporter", "--")
            assert kubectl(*in_image, "id", "-u") == "65532\n"
            assert "NetschedNodeDegraded" in kubectl(*in_image, "netsched", "render", "rules")

            kubectl("label", "nodes", "--all", "pool=new")
            lab.cluster.wait_bound(1, "late")
            assert lab.api.items("Pod", "late")[0]["metadata"]["uid"] == waiting["metadata"]["uid"]
            lab.cluster.clear_workloads("late")

            # The extender, whose decisions only the apiserver's port-forward reaches.
            lab.wait_measured()
            lab.wait_steering(lab.scorer(), boutique.GROUP)
            lab.cluster.create_namespace("patched")
            lab.api.create(objects.pod("frontend", group=boutique.GROUP, scheduler=PROFILE), "patched")
            lab.cluster.wait_bound(1, "patched")
            why = lab.netsched("explain", "patched/frontend")
            assert "among 6 nodes: the group's plan chose its node" in why
            lab.cluster.clear_workloads("patched")

            # Drain, one workload first. For a whole node's pods the kubelets take all the cores, and a
            # webhook that is late leaves pods unsteered. test_life.py steers through whole drains.
            webhook.wait_steering(lab, "default")
            leader = lab.leader("webhook")["spec"]["nodeName"]
            node, workload = min((each.node, each.workload) for each in old_pods if each.node != leader)
            drain = ("drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=180s")
            kubectl(*drain, f"--pod-selector=app={workload}")
            store.wait_serving()
            assert "Steered at admission" in explained(lab, old_pods, store)
            kubectl(*drain)
            store.wait_serving()
            kubectl("uncordon", node)
            lab.wait_rolled_out("netsched")
            assert not any(
                container["restartCount"]
                for pod in lab.api.items("Pod", "netsched")
                for container in pod["status"].get("containerStatuses", ())
            )

            # Uninstall, as docs/install.md says.
            lab.helm("uninstall", "netsched")
            kubectl(
                "delete", "crd", "appgroups.scheduling.mygroup.io", "networktopologies.scheduling.mygroup.io"
            )
            wait_for(lambda: not lab.api.items("Pod", "netsched"), "netsched's pods to end")
            assert lab.api.items("Lease", "netsched") == []

        assert users.errors() == []
        assert len(users.times()) > 50
        assert min(users.times()) >= 17  # each service that a request reaches works for a millisecond


def machine_settings():
    settings = ("vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops", "kernel/hostname")
    files = [Path("/proc/sys", name) for name in (*settings, "net/ipv4/ip_forward")]
    commands = (["ip", "-brief", "link"], ["ip", "route"], ["nft", "--stateless", "list", "ruleset"])
    return [file.read_text() for file in files] + [subprocess.check_output(command) for command in commands]


def test_the_demo_times_the_shop_obeys_cut_and_heal_and_leaves_nothing_after_kill_9():
    before = machine_settings()
    command = python_module("netsched_lab", "demo", "--real", "--keep")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            output = ""
            while not output.endswith("stops it all.\n") and (line := demo.stdout.readline()):
                output += line
            print(output)
            assert output.endswith("stops it all.\n")
            env = os.environ | dict(re.findall(r"export (KUBECONFIG|NETSCHED_\w+)=(\S+)", output))
            folder = Path(env["NETSCHED_LAB"])

            def run(*command):
                return subprocess.check_output(command, env=env, text=True)

            def seconds_a_request():
                began = time.monotonic()
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                direct.open(re.search(r"curl .* (http://\S+)", output)[1]).read()
                return time.monotonic() - began

            nodes = run(pinned("kubectl"), f"--cache-dir={folder}/cache", "get", "nodes", "-o", "wide")
            assert len(re.findall(r" Ready .*containerd://", nodes)) == 6
            learnt = json.loads(run(*python_module("netsched", "learn", "-n", "shop", "-o", "json")))
            assert {
                (workload["name"], callee["name"])
                for workload in learnt["spec"]["workloads"]
                for callee in workload.get("dependencies", ())
            } == {(caller, callee) for caller, callees in boutique.CALLS.items() for callee in callees}
            for zone in ("zone-a", "zone-b", "zone-c"):
                run(*python_module("netsched_lab", "slow", zone, "--ms=100"))
            wait_for(lambda: seconds_a_request() > 0.4, "a request that crosses zones, twice, to Redis")
            assert "worker-a1: cut off" in run(*python_module("netsched_lab", "cut", "worker-a1"))
            assert run(*python_module("netsched_lab", "heal")) == "All links are healthy.\n"
            assert "worker-c2" in run(*python_module("netsched", "links", "-o", "csv"))

            cgroups = list(Path("/sys/fs/cgroup").glob(f"**/{folder.name}"))
            pids = {pid for procs in cgroups[0].rglob("cgroup.procs") for pid in procs.read_text().split()}
            assert len(pids) > 60
        finally:
            demo.kill()
    wait_for(
        lambda: not any(path.exists() for path in (folder, *cgroups)), "the folder and the cgroups to go"
    )
    assert machine_settings() == before

    kilobytes = dict(re.findall(r"(\S+) +[\d.]+ ms +[\d.]+ ms +([\d.]+) kB", output))
    assert float(kilobytes["labels"]) < float(kilobytes["default"]) / 2
