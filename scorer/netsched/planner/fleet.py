"""The cluster's nodes and the view of their links, lined up so that one index serves for both."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Annotated

import numpy as np

from netsched.arrays import Bools, Ints
from netsched.cluster.state import Cluster
from netsched.network.coverage import availability_zones, covering, lone_nodes, sites
from netsched.network.health import health
from netsched.network.view import View
from netsched.planner.fit import NodeTable


class Fleet:
    """Good for as long as neither the nodes nor the snapshot change."""

    def __init__(self, cluster: Cluster, view: View) -> None:
        self.view = _covering(view, cluster)
        self.snapshot = self.view.snapshot
        self.names, self.index = self.snapshot.nodes, self.snapshot.index
        self.nodes = NodeTable(cluster, self.names)
        self.unreachable = {self.names[at] for at in np.flatnonzero(self.snapshot.unreachable).tolist()}
        # As kube-proxy knows them: the labels, or the snapshot's zones if there are no Node objects.
        labels = cluster.zones() or {name: self.snapshot.zone_of(name) for name in self.names}
        self.routing_zones = {name: labels.get(name, "") for name in self.names}
        self.routing_zone = _numbered(self.routing_zones.values())

    @cached_property
    def zones(self) -> dict[str, str]:
        """Each node's zone for availability: its label, else its measured site, else ""."""
        return availability_zones(self.snapshot, self.routing_zones)

    @cached_property
    def zone(self) -> Annotated[Ints, "node"]:
        return _numbered(self.zones[name] for name in self.names)

    @cached_property
    def sick(self) -> Annotated[Bools, "node"]:
        """The unreachable nodes are among them."""
        return health(self.snapshot, self.zones).sick

    @cached_property
    def last_resort(self) -> Annotated[Bools, "node"]:
        """The sick nodes, and those that may be."""
        if all(self.zones.values()):
            return self.sick
        return self.sick | self.nodes.mask(lone_nodes(sites(self.snapshot, self.routing_zones)))

    @cached_property
    def sick_nodes(self) -> set[str]:
        return {self.names[at] for at in np.flatnonzero(self.sick).tolist()}

    def indexes(self, names: Iterable[str]) -> Ints:
        """Of those that it knows."""
        return np.array([self.index[name] for name in names if name in self.index], dtype=np.intp)


def _numbered(zones: Iterable[str]) -> Ints:
    """-1 is no zone."""
    numbers = {"": -1}
    return np.array([numbers.setdefault(zone, len(numbers) - 1) for zone in zones], dtype=np.intp)


def _covering(view: View, cluster: Cluster) -> View:
    zones = cluster.zones() or {pod.node: "" for pod in cluster.pods.values() if pod.node}
    snapshot = covering(view.snapshot, zones)
    merit = np.append(view.merit, np.full(len(snapshot.nodes) - len(view.merit), np.nan))
    unknown = np.flatnonzero(np.isnan(merit))
    merit[unknown] = view.overall(snapshot.estimate(unknown, unknown))
    return replace(view, snapshot=snapshot, merit=merit)
