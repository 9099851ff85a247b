"""Faults on the four-zone network, each with the alerts that it should give and no others."""

from dataclasses import dataclass, replace

from netsched_alerts import RuleSettings
from netsched_alerts.network_alerts import network_alerts
from netsched_lab.bench.faults.replay import Named
from netsched_lab.bench.faults.series import World
from netsched_lab.network import DEAD, Fault, Link, Network

NETWORK_ALERTS = {rule.name for rule in network_alerts(RuleSettings())}
SLOW = Link(rtt_ms=25)


@dataclass(frozen=True)
class Scenario:
    name: str
    faults: tuple[Fault, ...]
    expected: tuple[Named, ...]
    # Nodes whose exporters die too, and so are no longer scraped.
    dead: tuple[str, ...] = ()
    # Whether another node's exporter then answers at their addresses.
    taken_over: bool = False
    # A node that joins the first zone when the fault has begun.
    joins: str = ""
    # Whether all exporters are replaced when it has.
    rollout: bool = False
    # As in a `World`, for generated series. The running lab has these outside the network that it breaks.
    prometheus: str = ""
    servers: tuple[str, ...] = ()

    def applied_to(self, network: Network) -> Network:
        return replace(network, faults=self.faults)

    def worlds(self, network: Network, start: int, end: int) -> list[World]:
        """Healthy, then at fault from `start` to `end` seconds, then healthy again."""
        later = network.with_node(self.joins, min(network.zones.values())) if self.joins else network
        restarts = dict.fromkeys(network.nodes if self.rollout else (), 1)
        dead = frozenset(self.dead)
        faulty = World(
            start,
            self.applied_to(later),
            unscraped=dead,
            misaddressed=dead if self.taken_over else frozenset(),
            restarts=restarts,
        )
        worlds = [World(0, network), faulty, World(end, later, restarts=restarts | dict.fromkeys(dead, 1))]
        return [replace(world, prometheus=self.prometheus, servers=self.servers) for world in worlds]


def alert(name: str, *culprit: str) -> Named:
    return Named(f"Netsched{name}", tuple(sorted(culprit)))


def scenarios(link: tuple[str, str]) -> list[Scenario]:
    """`link` is two nodes outside the far zone, of which one probes the other.

    Prometheus is in zone b and every server in zone c, so a cut between them also hides those.
    """
    return [
        replace(each, prometheus="worker-07", servers=("worker-11", "worker-13")) for each in _faults(link)
    ]


def _faults(link: tuple[str, str]) -> list[Scenario]:
    slow_node = Fault("worker-03", None, SLOW)
    return [
        Scenario("slow node", (slow_node,), (alert("NodeDegraded", "worker-03"),)),
        Scenario(
            "lossy node",
            (Fault("worker-08", None, Link(loss_percent=15)),),
            (alert("NodeDegraded", "worker-08"),),
        ),
        Scenario("one bad link", (Fault(*link, SLOW),), (alert("LinkDegraded", *link),)),
        Scenario("throttled link", (Fault(*link, Link(mbit=10)),), (alert("LinkDegraded", *link),)),
        Scenario(
            "degraded zone pair",
            (Fault("zone-a", "zone-b", SLOW),),
            (alert("ZonePairDegraded", "zone-a", "zone-b"),),
        ),
        Scenario(
            "partition", (Fault("zone-b", "zone-c", DEAD),), (alert("ZonePartition", "zone-b", "zone-c"),)
        ),
        Scenario("zone cut off", (Fault("zone-c", None, DEAD),), (alert("ZoneIsolated", "zone-c"),)),
        Scenario(
            "two faults at once",
            (slow_node, Fault("zone-b", "zone-c", SLOW)),
            (alert("NodeDegraded", "worker-03"), alert("ZonePairDegraded", "zone-b", "zone-c")),
        ),
        Scenario(
            "dead node",
            (Fault("worker-13", None, DEAD),),
            (alert("NodeUnreachable", "worker-13"),),
            dead=("worker-13",),
        ),
        Scenario(
            "TCP dead",
            (Fault("worker-04", None, Link(blocks_tcp=True)),),
            (alert("TcpBlocked", "worker-04"),),
        ),
        Scenario(
            "address taken",
            (Fault("worker-12", None, DEAD),),
            (alert("NodeUnreachable", "worker-12"),),
            dead=("worker-12",),
            taken_over=True,
        ),
        Scenario(
            "some paths dead",
            (Fault("zone-a", "zone-c", Link(dead_flows=0.25)),),
            (alert("ZonePairDegraded", "zone-a", "zone-c"),),
        ),
        Scenario(
            "some paths narrow",
            (Fault("worker-09", None, Link(narrow_flows=0.25)),),
            (alert("MtuBlackHole", "worker-09"),),
        ),
        Scenario(
            "one-way loss",
            (Fault("worker-06", None, Link(going_loss_percent=20)),),
            (alert("NodeDegraded", "worker-06"),),
        ),
        Scenario(
            "old partition",
            (Fault("zone-b", "zone-c", DEAD),),
            (alert("ZonePartition", "zone-b", "zone-c"),),
            rollout=True,
        ),
        Scenario(
            "cut off from birth",
            (Fault("worker-21", None, DEAD),),
            (alert("NodeUnreachable", "worker-21"),),
            joins="worker-21",
        ),
    ]
