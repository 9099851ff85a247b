"""Placements from the sparse mesh beside those from the full one, both judged on the true network.

The controller's own code chooses peers and infers zones, round after round, and the scorer's own planner
places Online Boutique. The measurements are generated.
"""

import json
from collections.abc import Mapping
from statistics import mean

import numpy as np
import pytest

from netsched.cluster.files.dumps import load_cluster
from netsched.cluster.objects.appgroup import parse_group
from netsched.cluster.state import Cluster, Placement
from netsched.controller.peers import PeerLists
from netsched.groups.score import evaluate
from netsched.network.coverage import availability_zones
from netsched.network.snapshot import Snapshot
from netsched.network.view import View
from netsched.planner.fleet import Fleet
from netsched.planner.offline import propose
from netsched_lab import boutique, objects
from netsched_lab.network import four_zones
from netsched_lab.sandbox import Sandbox
from tests.scale.truth import Truth

ROUNDS = 8  # of measuring and choosing peers again
RANDOM_PLACEMENTS = 200
GROUP = parse_group(boutique.appgroup())


@pytest.mark.slow(seconds=10)
def test_sixteen_peers_and_inferred_zones_keep_nine_tenths_of_the_full_meshs_gain():
    rng = np.random.default_rng(0)
    truth = Truth.generate(four_zones((80, 80, 80, 60)), rng)
    labels = dict.fromkeys(truth.zones, "")
    yardstick = truth.yardstick()
    healthy = [node for node in truth.zones if node not in truth.sick]
    chance = (
        {workload: [healthy[rng.integers(len(healthy))]] for workload in boutique.WORKLOADS}
        for _ in range(RANDOM_PLACEMENTS)
    )
    random = mean(evaluate(GROUP, placement, yardstick).total for placement in chance)
    snapshot = _settle(truth, labels, 16, ROUNDS, rng)
    full, sparse = _place(_settle(truth, labels, 0, 2, rng), labels), _place(snapshot, labels)
    matches = {(truth.zones[node], snapshot.zone_of(node)) for node in healthy}
    assert len(matches) == len(set(truth.zones.values())) == len({zone for _, zone in matches})
    # A node that is slow from the start may be remote, so it may have a zone to itself.
    sites = availability_zones(snapshot, labels)
    assert set(sites.values()) - {""} == {zone for _, zone in matches}
    assert not truth.sick & {node for nodes in sparse.values() for node in nodes}
    full_gain, sparse_gain = (evaluate(GROUP, each, yardstick).total - random for each in (full, sparse))
    assert sparse_gain >= 0.9 * full_gain


def _settle(
    truth: Truth, labels: Mapping[str, str], max_peers: int, rounds: int, rng: np.random.Generator
) -> Snapshot:
    lists, snapshot = PeerLists(max_peers), None
    for _ in range(rounds):
        lists.update(dict.fromkeys(labels, "127.0.0.1:1"), labels, snapshot)
        links = [(node, peer["node"]) for node in labels for peer in (lists.document(node) or {})["peers"]]
        snapshot = truth.measure(links, {node: lists.zone(node) for node in labels}, rng)
    assert snapshot is not None
    return snapshot


def _place(snapshot: Snapshot, labels: Mapping[str, str]) -> Placement:
    items = [*(objects.node(node, zone) for node, zone in labels.items()), *boutique.deployments()]
    with Sandbox() as sandbox:
        file = sandbox.write("cluster.json", json.dumps({"kind": "List", "items": items}))
        cluster = load_cluster([file], Cluster())
    (proposal,) = propose(cluster, Fleet(cluster, View.of(snapshot)), [(GROUP, "default")])
    return proposal.placement
