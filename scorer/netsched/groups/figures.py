"""A placement's figures. Every command, status and metric takes them from here, so that they agree."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from netsched.cluster.objects.appgroup import Group
from netsched.cluster.objects.appgroup_spec import Routing
from netsched.cluster.state import Placement
from netsched.groups.score import Evaluation, evaluate
from netsched.groups.summary import Model, Summary, summarise
from netsched.network.snapshot import Snapshot


@dataclass(frozen=True)
class Figures:
    """Each half is worked out when it is first asked for."""

    group: Group
    placement: Placement
    routing: Mapping[str, Routing]
    # The nodes' zone labels. A node that is not among them takes the snapshot's zone.
    zones: Mapping[str, str]
    snapshot: Snapshot

    @cached_property
    def score(self) -> Evaluation:
        """Over all pairs of replicas, whatever the routing."""
        nodes = {node: self.zones.get(node, "") for on in self.placement.values() for node in on}
        return evaluate(self.group, self.placement, self.snapshot.including(nodes))

    @cached_property
    def model(self) -> Model | None:
        """None if nothing is placed."""
        placed = any(self.placement.values())
        return Model(self.group, self.placement, self.routing, self.zones, self.snapshot) if placed else None

    @cached_property
    def traffic(self) -> Summary:
        """Over the calls, as they are routed."""
        return summarise(self.group, self.model)

    def json(self) -> dict[str, Any]:
        """As commands print them and the status holds them."""
        score = self.score
        return {
            "total": score.total,
            "average": score.average,
            "rttMs": score.rtt_ms,
            **self.traffic.figures(),
        }
