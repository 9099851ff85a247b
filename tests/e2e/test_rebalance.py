"""`netsched rebalance --apply` against the real apiserver, disruption controller, scheduler and scorer."""

import json
import random
import signal
import subprocess
import time

import pytest
import yaml

from netsched.cluster.objects.appgroup import parse_group
from netsched.groups.score import evaluate
from netsched.moves.window import read_history
from netsched.names import LATENCY, MOVES_ANNOTATION
from netsched.network.prometheus.client import Access, Prometheus
from netsched.network.topology import parse_topology
from netsched_lab import boutique
from netsched_lab.api import ApiError
from netsched_lab.bench.faults.series import World
from netsched_lab.errors import LabError
from netsched_lab.network import Link, Network, four_zones
from netsched_lab.programs import pinned
from netsched_lab.sandbox import clean_environment, python_module
from netsched_lab.waiting import wait_for
from tests.scorer.moves.healing import history
from tests.support import ROOT

HEALTHY = Network(
    {f"{zone}-{number}": zone for zone in ("best", "next", "far") for number in (1, 2, 3)},
    {
        ("best", "best"): Link(1, mbit=1000),
        ("next", "next"): Link(8, mbit=1000),
        ("far", "far"): Link(30, mbit=1000),
        ("best", "next"): Link(40, mbit=1000),
        ("best", "far"): Link(60, mbit=1000),
        ("next", "far"): Link(60, mbit=1000),
    },
)
DEGRADED = HEALTHY.degraded("best", by=Link(rtt_ms=60))


def budget(app, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
    }


def run_boutique(lab, replicas=1, budgets=()):
    lab.api.apply(boutique.deployments(replicas=replicas))
    placement = lab.cluster.wait_bound(11 * replicas)
    lab.api.apply(budgets)
    wait_settled(lab, replicas)
    return placement


def wait_settled(lab, replicas):
    def settled():
        ready = [each["status"].get("readyReplicas") for each in lab.api.items("Deployment", "default")]
        healthy = [each["status"].get("currentHealthy") for each in lab.api.items("PodDisruptionBudget")]
        return set(ready + healthy) == {replicas}

    wait_for(settled, "the replicas to be ready, and the budgets to know it")


def pods(lab):
    return {pod["metadata"]["uid"]: pod for pod in lab.api.items("Pod", "default")}


def rebalance(lab, *flags):
    return json.loads(lab.netsched("rebalance", "-o", "json", *flags))["groups"][0]


def chart_account(lab):
    """A kubeconfig with just the permissions that the chart gives its CronJob."""
    lab.cluster.create_namespace("netsched")
    chart = ("netsched", ROOT / "deploy/helm/netsched", "-n", "netsched", "--kube-version=1.34.0")
    only = ("--set=rebalance.enabled=true", "--show-only=templates/rebalance.yaml")
    rendered = yaml.safe_load_all(lab.cluster.run(pinned("helm"), "template", *chart, *only))
    for each in rendered:
        if each and each["kind"] != "CronJob":
            lab.api.apply([each], each["metadata"].get("namespace", "netsched"))
    return lab.cluster.write_kubeconfig(lab.cluster.service_account_token("netsched-rebalance", "netsched"))


def best_found(group, placement, fixed, snapshot):
    """Hill climbing on the yardstick from many starts. It shares nothing with the planner."""
    draw, best = random.Random(1), 0.0
    free = [name for name in placement if name not in fixed]
    for start in snapshot.nodes:
        trial = placement | {name: [start] for name in free}
        total = evaluate(group, trial, snapshot).total
        for _ in range(150):
            changed = trial | {draw.choice(free): [draw.choice(snapshot.nodes)]}
            if (score := evaluate(group, changed, snapshot).total) >= total:
                trial, total = changed, score
        best = max(best, total)
    return best


def start_on_a_file(lab, network):
    lab.add_nodes(network)
    lab.api.apply([boutique.appgroup()])
    topology = lab.sandbox.write("topology.json", json.dumps(network.snapshot()))
    scorer = lab.start_scorer(topology=topology)
    scheduler = lab.start_netsched_scheduler(scorer.url)
    lab.wait_steering(scorer, boutique.GROUP)
    return scorer, scheduler, topology


def change_network(lab, scorer, topology, network):
    topology.write_text(json.dumps(network.snapshot()))
    scorer.process.restart()
    lab.wait_steering(scorer, boutique.GROUP)


@pytest.mark.slow(seconds=50)
def test_boutique_leaves_a_zone_that_degraded_under_it(lab):
    scorer, _, topology = start_on_a_file(lab, HEALTHY)
    before = run_boutique(
        lab, budgets=[budget("paymentservice", minAvailable="100%"), budget("adservice", maxUnavailable=1)]
    )
    assert {HEALTHY.zones[nodes[0]] for nodes in before.values()} == {"best"}
    guarded = next(pod for pod in pods(lab).values() if pod["metadata"]["labels"]["app"] == "paymentservice")
    with pytest.raises(ApiError, match="disruption budget"):
        name = guarded["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        lab.api.request("POST", lab.api.path("Pod", "default", name, "eviction"), eviction)

    change_network(lab, scorer, topology, DEGRADED)
    # The zone has been slow for six minutes.
    story = {"slow": ([World(0, HEALTHY), World(180, DEGRADED)], 900)}
    url = history.serve(lab.sandbox, story, start=lambda: time.time() - 540)
    flags = (f"--prometheus-url={url}", "--window=3m", "--surge", f"--kubeconfig={chart_account(lab)}")
    views = read_history(Prometheus(Access(url)), time.time(), 390, 300)
    newest, *_, oldest = (
        each.snapshot.figures(*each.snapshot.indexes(["best-1", "best-2"])[:, None]) for each in views
    )
    assert oldest[LATENCY].item() < 30 < newest[LATENCY].item()
    for flag, refusal in (
        ("--window=1h", "needs 1h of sound measurements"),
        ("--max-snapshot-age=0.001s", "stale"),
    ):
        with pytest.raises(LabError, match=f"nothing is moved: .*{refusal}"):
            rebalance(lab, *flags, flag, "--apply")
    done = rebalance(lab, *flags, "--apply")

    after = lab.cluster.wait_bound(11)
    group, truth = parse_group(boutique.appgroup()), parse_topology(DEGRADED.snapshot())
    was, total = (evaluate(group, each, truth).total for each in (before, after))
    best = best_found(group, before, {"paymentservice"}, truth)
    print(f"{len(done['moves'])} moves: total {was:.0f} → {total:.0f}, best found {best:.0f}")
    assert was < 0.95 * best <= total
    assert all(HEALTHY.zones[move["landed"]] == HEALTHY.zones[move["to"]] for move in done["moves"])
    assert guarded["metadata"]["uid"] in pods(lab)
    assert [held["reason"] for held in done["held"]] == [
        "disruption budget paymentservice allows no eviction"
    ]
    assert "adservice" in {move["workload"] for move in done["moves"]}
    assert MOVES_ANNOTATION not in lab.api.get("AppGroup", boutique.GROUP)["metadata"]["annotations"]

    wait_settled(lab, 1)
    running = pods(lab).keys()
    assert "--cooldown is 1h" in rebalance(lab, *flags, "--apply")["reason"]
    again = rebalance(lab, *flags, "--apply", "--cooldown=0.1s")
    assert again["moves"] == [] and "cooldown" not in again["reason"]
    assert pods(lab).keys() == running


def test_replicas_move_one_at_a_time_within_their_budgets_and_stay_spread(lab):
    network = four_zones()
    scorer, _, topology = start_on_a_file(lab, network)
    before = run_boutique(lab, 2, [budget(app, minAvailable=2) for app in boutique.WORKLOADS])
    sick = before["frontend"][0]
    change_network(lab, scorer, topology, network.degraded(sick, by=Link(rtt_ms=50, loss_percent=10)))

    done = rebalance(lab, f"--topology={topology}", "--apply", "--max-moves=4")

    after = lab.cluster.wait_bound(22)
    assert done["moves"] and all(move["landed"] == move["to"] for move in done["moves"])
    assert sick not in after["frontend"]
    assert all(len({network.zones[node] for node in nodes}) == 2 for nodes in after.values())


@pytest.mark.slow(seconds=50)
def test_it_puts_the_pod_back_and_unlocks_however_it_ends(lab):
    _, scheduler, topology = start_on_a_file(lab, HEALTHY)
    run_boutique(lab)
    running = pods(lab).keys()
    scheduler.stop()
    topology.write_text(json.dumps(DEGRADED.snapshot()))

    def wait_undone():
        wait_for(lambda: pods(lab).keys() == running, "the replacement to be deleted")
        wait_settled(lab, 1)
        assert MOVES_ANNOTATION not in lab.api.get("AppGroup", boutique.GROUP)["metadata"]["annotations"]

    with pytest.raises(LabError, match=r"stopped after 0 of \d+ moves: .* no replacement of it was ready"):
        rebalance(lab, f"--topology={topology}", "--apply", "--surge", "--move-timeout=2s")
    wait_undone()

    flags = (f"--topology={topology}", f"--kubeconfig={lab.cluster.kubeconfig}", "--cooldown=1ms", "-ojson")
    command = python_module("netsched", "rebalance", "--apply", "--surge", *flags)
    for ending in (signal.SIGHUP, signal.SIGTERM):
        with subprocess.Popen(command, env=clean_environment(), stdout=subprocess.PIPE) as run:
            try:
                wait_for(lambda: pods(lab).keys() - running, "a replacement")
            finally:
                run.send_signal(ending)
            moves = json.loads(run.communicate()[0])["groups"][0]["moves"]
        assert run.returncode == 128 + ending and not any("evicted" in move for move in moves)
        wait_undone()
