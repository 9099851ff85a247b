import pytest

from tests.scorer.commands.support import netsched, nodes_of, save
from tests.scorer.moves.apiserver import World


@pytest.fixture
def world():
    return World()


@pytest.fixture
def rebalance(tmp_path):
    def run(network, items, *flags, single=True, nodes=None, more=()):
        cluster = save(tmp_path / "cluster.json", [*(nodes or nodes_of(network)), *items])
        topology = save(tmp_path / "topology.json", network.snapshot() | dict(more))
        flags += ("--move-single-replicas",) * single
        return netsched("rebalance", "-f", cluster, "--topology", topology, "-o", "json", *flags).json[
            "groups"
        ]

    return run
