"""The series of the controller, the webhook and the scorer, while a steered and routed application runs.

Its Service has a replica on every node. Which nodes are sick, its hints and its load come from the product's
own functions. Half of its bytes are on kept connections, which stay where the first hints sent them.
"""

from collections.abc import Collection, Iterator

from netsched.groups.calls.flows import Flow
from netsched.groups.calls.graph import Peer
from netsched.network.health import avoidable
from netsched.network.topology import parse_topology
from netsched.routes.choose import choose
from netsched.routes.service import Endpoint, Hints, Routable
from netsched.webhook.routing.following import following
from netsched_alerts import names
from netsched_lab.network import Network

_SERVICE = 'workload_namespace="shop",destination_service="api"'
_BYTES_PER_SECOND = 1e6


class Servers:
    def __init__(self) -> None:
        self._network: Network | None = None
        self._hints: Hints = {}
        self._kept: list[tuple[str, str, float]] = []
        self._routes: dict[str, float] = {}

    def scrape(self, network: Network, retiring: Collection[str], now: int) -> dict[str, float]:
        """Every node stays Ready, as when only the pods' network fails. That leaves the most to alert on."""
        if network != self._network:
            self._network, self._routes = network, self._route(network)
        return {
            f'{names.MIRROR_TIMESTAMP}{{instance="controller"}}': now,
            f'{names.LABELLED_NAMESPACES}{{instance="controller"}}': 1,
            f'{names.SCHEDULER_LEASE_AGE}{{instance="controller"}}': 1,
            f'{names.WEBHOOK_PODS}{{outcome="steered"}}': len(network.nodes),
            f'{names.SCORER_REQUESTS}{{outcome="steered"}}': 0,
            **{f'{names.NODE_READY}{{node="{n}",zone="{zone}"}}': 1 for n, zone in network.zones.items()},
            **{f'{names.NODE_RETIRING}{{node="{node}"}}': 1 for node in retiring},
            **self._routes,
        }

    def _route(self, network: Network) -> dict[str, float]:
        sick = avoidable(parse_topology(network.snapshot()), network.zones)
        # Callers are uneven, so that some zones borrow and some replicas are filled to their limit.
        zones = sorted(set(network.zones.values()))
        service = Routable(
            [Endpoint(node, zone, sick=node in sick) for node, zone in network.zones.items()],
            {zone: 3.0**-place for place, zone in enumerate(zones)},
        )
        self._hints = choose(service, self._hints)
        fresh = list(_calls(network, service, self._hints))
        self._kept = self._kept or fresh
        web, api, zone = Peer("shop", "web"), Peer("shop", "api"), network.zones
        flows = [
            Flow(web, zone[caller], api, zone[replica], "api", share * _BYTES_PER_SECOND, share * opens)
            for calls, opens in ((fresh, 100), (self._kept, 0))
            for caller, replica, share in calls
            if caller in zone and replica in zone and network.link(caller, replica).carries_tcp
        ]
        found = following(service, self._hints, flows)
        return {
            f"{names.ROUTE_LOAD}{{{_SERVICE}}}": found.load,
            f"{names.ROUTE_LOAD_LIMIT}{{{_SERVICE}}}": found.limit,
            f'{names.ROUTE_STRAY}{{{_SERVICE},of="bytes"}}': found.stray_bytes,
            f'{names.ROUTE_STRAY}{{{_SERVICE},of="connections"}}': found.stray_connections,
        }


def _calls(network: Network, service: Routable, hints: Hints) -> Iterator[tuple[str, str, float]]:
    """The share of the calls from each node to each, as kube-proxy sends them."""
    for zone, replicas in service.reached(hints).items():
        callers = network.nodes_in(zone)
        for caller in callers:
            for replica in replicas:
                yield caller, replica.name, service.shares[zone] / len(callers) / len(replicas)
