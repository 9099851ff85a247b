"""The commands that need no server, run as a user runs them."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from netsched.commands.render.scheduler import extender_weight
from netsched_lab import boutique, objects
from netsched_lab.network import four_zones
from tests.scorer.commands import support
from tests.support import outside_data


def netsched(*args, stdin="", **variables):
    command = [sys.executable, "-m", "netsched", *map(str, args)]
    environment = os.environ | {"KUBECONFIG": os.devnull} | variables
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment)


def first_group(*args, **more):
    done = netsched(*args, "-o", "json", **more)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["groups"][0]


@pytest.fixture
def topology(tmp_path):
    path = tmp_path / "topology.json"
    path.write_text(json.dumps(four_zones().snapshot()))
    return path


@pytest.mark.parametrize(
    ("pods", "total", "average"),
    [
        ("default", 1581.877, 63.529),
        ("network-only", 2201.714, 88.422),
        ("hybrid-1", 2224.669, 89.344),
        ("hybrid-5", 2285.001, 91.767),
    ],
)
def test_evaluate_gives_the_published_scores(pods, total, average):
    data = outside_data("measured-cluster")
    files = ["-f", data / "appgroup.yaml", "-f", data / f"pods-{pods}.json"]
    ran = support.netsched("evaluate", "--topology", data / "topology.json", *files, "-ojson")
    result = ran.json["groups"][0]
    assert (round(result["total"], 3), round(result["average"], 3)) == (total, average)


def test_plan_needs_only_a_group_and_evaluate_agrees_with_it(topology):
    plan = first_group(
        "plan", "-f", "-", stdin=json.dumps(boutique.appgroup()), NETSCHED_TOPOLOGY=str(topology)
    )
    assert (plan["name"], plan["namespace"], plan["average"]) == ("boutique", "default", pytest.approx(100))
    pods = [objects.pod(name, nodeName=node) for name, (node,) in plan["placement"].items()]
    stdin = yaml.safe_dump_all([boutique.appgroup(), *pods])
    assert first_group("evaluate", "--topology", topology, "-f", "-", stdin=stdin)["total"] == plan["total"]
    assert (
        first_group("plan", "--topology", topology, "-f", "-", stdin=stdin)["placement"] == plan["placement"]
    )


def test_plan_moves_bound_pods_within_the_nodes_room_and_says_what_does_not_fit(topology):
    nodes = [objects.node(name, cpu="1") for name in ("worker-01", "worker-02", "worker-16")]
    workloads = [{"name": "web", "dependencies": [{"name": "db"}]}, {"name": "db"}, {"name": "huge"}]
    pods = [
        objects.pod("web", cpu="1", nodeName="worker-16"),
        objects.pod("db", cpu="1", nodeName="worker-01"),
    ]
    stdin = yaml.safe_dump_all(
        [objects.appgroup("shop", workloads), *nodes, *pods, objects.deployment("huge", cpu="2")]
    )
    plan = first_group("plan", "--topology", topology, "-f", "-", stdin=stdin)
    assert sorted(plan["placement"]["web"] + plan["placement"]["db"]) == ["worker-01", "worker-02"]
    assert plan["unplaced"] == {"huge": 1}
    assert plan["total"] > plan["current"]["total"]


@pytest.mark.parametrize(("share", "weight"), [(0, 0), (1, 1), (50, 12), (80, 48), (99.9, 1200), (100, 1200)])
def test_the_network_share_becomes_a_weight(share, weight):
    assert extender_weight(share) == weight


def test_the_scheduler_configuration_fails_open_and_filters_only_when_asked():
    def extender(*flags):
        done = support.netsched("render", "scheduler-config", "--extender-url", "http://127.0.0.1:1/", *flags)
        config = yaml.safe_load(done.out)
        assert config["profiles"] == [{"schedulerName": "netsched"}]
        return config["extenders"][0]

    plain = extender()
    assert (plain["ignorable"], plain["nodeCacheCapable"], plain["weight"]) == (True, True, 12)
    assert extender("--hard-limits") == {**plain, "filterVerb": "filter", "preemptVerb": "preempt"}


@pytest.mark.parametrize(
    ("flags", "percentage"),
    [((), 0), (("--sample-nodes",), 0), (("--all-nodes",), 100), (("--hard-limits",), 100)],
)
def test_the_scheduler_keeps_its_own_sampling_unless_every_node_is_needed(flags, percentage):
    done = support.netsched("render", "scheduler-config", "--extender-url", "http://127.0.0.1:1/", *flags)
    assert yaml.safe_load(done.out)["percentageOfNodesToScore"] == percentage


def test_a_mistake_gives_one_line_and_no_traceback(topology, sandbox):
    nobody = f"http://{sandbox.free_address()}"
    for args, expected in [
        (["evaluate", "--topology", topology, "-f", "absent.yaml"], "absent.yaml: No such file"),
        (["plan", "--prometheus-url", nobody], f"cannot reach Prometheus at {nobody}"),
        (["plan", "--topology", topology, "--kubeconfig", "absent"], "kubeconfig absent: there is no such"),
        (["explain", "web", "--scorer-url", nobody], f"cannot reach the scorer at {nobody}"),
        (["scorer"], "give --prometheus-url or --topology"),
        (["render", "scheduler-config", "--extender-url", nobody, "--network-share", "101"], "from 0 to 100"),
    ]:
        done = netsched(*args)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
        assert expected in done.stderr
