"""What the chart's viewer role lets a team do, with the apiserver's own RBAC."""

import json

import pytest

from netsched.names import ROUTE_LABEL, TOPOLOGY_NAME
from netsched_lab import objects
from netsched_lab.network import four_zones
from netsched_lab.waiting import wait_for
from tests.deploy.test_chart import render
from tests.scorer.commands.support import netsched, nodes_of, service


@pytest.mark.slow(seconds=10)
def test_a_team_learns_and_plans_with_the_viewer_role_and_its_own_namespace(own_lab):
    cluster, api, network = own_lab.cluster, own_lab.api, four_zones()
    cluster.start_controller_manager("clusterrole-aggregation")
    topology = {"apiVersion": "scheduling.mygroup.io/v1", "kind": "NetworkTopology"}
    api.create(topology | {"metadata": {"name": TOPOLOGY_NAME}, "spec": network.snapshot()})
    api.apply([render()["ClusterRole", "netsched-viewer"], *nodes_of(network)])
    web = objects.deployment("web", 2)
    web["spec"]["template"]["spec"]["containers"][0]["args"] = ["--store=http://db"]
    for team in ("red", "blue"):
        cluster.create_namespace(team)
        api.apply([web, objects.deployment("db", 3), service("db")], team)

    def user(name, *bindings):
        cluster.kubectl("create", "serviceaccount", name, "--namespace=red")
        for kind, role in bindings:
            account = f"--serviceaccount=red:{name}"
            cluster.kubectl(
                "create", kind, f"{name}-{role}", f"--clusterrole={role}", account, "--namespace=red"
            )
        kubeconfig = cluster.write_kubeconfig(cluster.service_account_token(name, "red"))
        return lambda *args: netsched(*args, "-ojson", f"--kubeconfig={kubeconfig}")

    team = user("team", ("rolebinding", "view"), ("clusterrolebinding", "netsched-viewer"))
    auditor = user("auditor", ("clusterrolebinding", "view"))
    stranger = user("stranger", ("rolebinding", "view"))
    wait_for(lambda: "appgroups" in str(api.get("ClusterRole", "view")["rules"]), "view to gain the role")

    learned = team("learn", "--namespace=red")
    assert learned.json["spec"]["namespaces"] == ["red"]
    assert "without nodes, which you may not list" in learned.err
    everyone = auditor("learn", "-A").json["items"]
    assert [each["metadata"]["name"] for each in everyone] == ["blue", "red"] and everyone[1] == learned.json
    api.apply(everyone)
    assert team("learn", "--namespace=red", "--diff").code == 0

    cluster.kubectl("label", "namespace", "red", f"{ROUTE_LABEL}=enabled")
    stated = {"op": "add", "path": "/spec/workloads/1/dependencies/0/callsPerSecond", "value": 10}
    cluster.kubectl("patch", "appgroup", "red", "--type=json", f"--patch={json.dumps([stated])}")
    planned = team("plan", "--namespace=red")
    (group,) = planned.json["groups"]
    assert group["workloads"]["db"]["routing"] == "SameZone"
    assert {name: len(nodes) for name, nodes in group["placement"].items()} == {"db": 3, "web": 2}
    assert "may not list nodes" in planned.err and "may not list workloads outside red" in planned.err
    assert "give your own with -n" in team("plan").err
    assert "forbidden" in team("plan", "--namespace=blue").err
    assert [each["namespace"] for each in auditor("plan").json["groups"]] == ["blue", "red"]
    assert "forbidden" in stranger("plan", "--namespace=red").err

    shared = learned.json
    shared["spec"]["workloads"].append({"name": "theirs", "selector": "app=db", "namespace": "blue"})
    api.apply([shared])
    assert "may not list the namespace blue" in team("plan", "--namespace=red").err
