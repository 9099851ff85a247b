"""Probes → Prometheus → scorer → the real kube-scheduler, on Prometheus and on VictoriaMetrics."""

import json

import pytest

from netsched_alerts import names
from netsched_lab import boutique, monitoring, objects
from netsched_lab.lab import quick_rules
from netsched_lab.mesh import NO_BANDWIDTH
from netsched_lab.network import Link, Network
from netsched_lab.waiting import wait_for
from tests.support import program

# The gaps are far wider than a busy machine's noise.
NETWORK = Network(
    {f"{zone}-{number}": zone for zone in ("best", "next") for number in (1, 2, 3, 4)},
    {("best", "best"): Link(1), ("next", "next"): Link(20), ("best", "next"): Link(60)},
)


def zones_of(placement):
    return {NETWORK.zones[node] for nodes in placement.values() for node in nodes}


def latency(spec, source, target):
    return spec.get("latency", {}).get(source, {}).get(target, 0)


def mirrored(lab):
    return (lab.api.get("NetworkTopology", "cluster-network") or {}).get("spec", {})


def start(lab, prometheus=None):
    loop = lab.start_loop(NETWORK, prometheus, exporter_args=NO_BANDWIDTH)
    lab.api.apply([boutique.appgroup()])
    lab.wait_steering(loop.scorer, boutique.GROUP)

    def measured():
        spec = loop.scorer.get("/topology")
        return all(
            -0.5 < latency(spec, u, v) - NETWORK.link(u, v).rtt_ms < 5
            for u in NETWORK.nodes
            for v in NETWORK.nodes
            if u != v
        )

    wait_for(measured, "the scorer to have every link's true RTT")
    return loop


def place_boutique(lab, namespace):
    lab.cluster.create_namespace(namespace)
    lab.api.apply(boutique.deployments(), namespace)
    return lab.cluster.wait_bound(11, namespace)


def degrade_best_zone(loop):
    loop.mesh.set_network(NETWORK.degraded("best", by=Link(rtt_ms=100)))
    inside = f'min({names.LINK_RTT}{{source_zone="best",target_zone="best"}})'
    wait_for(lambda: (loop.prometheus.value(inside) or 0) > 0.09, "Prometheus to see it")

    def seen():
        """Exporters are scraped in turn, and a link that still looks good would get the pods."""
        spec, best = loop.scorer.get("/topology"), NETWORK.nodes_in("best")
        return all(latency(spec, u, v) > 90 for u in best for v in best if u != v)

    wait_for(seen, "the scorer to see it")


@pytest.mark.slow(seconds=60)
def test_a_degraded_zone_reaches_prometheus_the_mirror_and_the_next_placement(lab):
    loop = start(lab)
    assert zones_of(place_boutique(lab, "before")) == {"best"}
    assert loop.scorer.get("/graph/boutique")["cartservice"]["dependencies"].keys() == {"redis-cart"}
    wait_for(lambda: 0 < latency(mirrored(lab), "best-1", "best-2") < 10, "the mirror")

    degrade_best_zone(loop)
    wait_for(lambda: latency(mirrored(lab), "best-1", "best-2") > 50, "the mirror to show it")
    assert zones_of(place_boutique(lab, "after")) == {"next"}

    groups = json.loads(lab.netsched("evaluate", "-o", "json"))["groups"]
    totals = {group["namespace"]: group["total"] for group in groups}
    assert totals["after"] > totals["before"]

    loop.mesh.remove_node("best-4")
    wait_for(lambda: "best-4" not in json.dumps(mirrored(lab)), "the mirror to drop the node that left")


@pytest.mark.slow(seconds=60)
def test_the_loop_runs_on_victoria_metrics(lab):
    for name in ("victoria-metrics", "vmalert"):
        program(name)
    store, _ = monitoring.start_victoria_metrics(lab.sandbox, quick_rules())
    loop = start(lab, store)
    assert zones_of(place_boutique(lab, "before")) == {"best"}
    wait_for(lambda: mirrored(lab), "the mirror")
    degrade_best_zone(loop)
    assert zones_of(place_boutique(lab, "after")) == {"next"}


@pytest.mark.parametrize("group", ["", "unknown"])
def test_pods_of_no_known_group_are_spread_as_if_netsched_were_not_there(lab, group):
    lab.add_nodes(NETWORK)
    scorer = lab.start_scorer(topology=NETWORK.snapshot())
    lab.start_netsched_scheduler(scorer.url)
    lab.api.apply([boutique.appgroup()])
    lab.wait_steering(scorer, boutique.GROUP)
    lab.api.apply(
        objects.pod(app, group=group, scheduler="netsched", cpu="500m") for app in boutique.WORKLOADS[:8]
    )
    placement = lab.cluster.wait_bound(8)
    assert sorted(node for nodes in placement.values() for node in nodes) == NETWORK.nodes
    assert scorer.metric(names.SCORER_REQUESTS, outcome="unsteered") == 8
