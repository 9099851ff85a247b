"""The series that exporters would write on a network that changes, generated with no packets and no waiting.

One probe a second and a scrape every 30 s, each exporter at its own moment, with binomial loss and noisy RTT.
Broken paths take whole source ports, and each link finds them after a random time, as the exporter does.
"""

import hashlib
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from netsched_exporter import names as raw
from netsched_lab.bench.faults.servers import Servers
from netsched_lab.network import Link, Network

SCRAPE_SECONDS = 30
_TICK_SECONDS = 10
# An exporter drops a link's RTT after this long with no reply.
_SILENCE_SECONDS = 20
_CONFIRM_SECONDS = 60
_PORTS, _PORT_SECONDS, _SWEPT_FLOWS = 8, 30, 64
# The least time that an exporter takes to be sure of blocked TCP or of a broken path.
_SURE_SECONDS = 20
_FULL_SIZE = 1400

Scrape = dict[str, float]


@dataclass(frozen=True)
class World:
    """The truth from `start` seconds on."""

    start: int
    network: Network
    unscraped: frozenset[str] = frozenset()
    refusing: frozenset[str] = frozenset()
    # Nodes that an autoscaler has given notice.
    retiring: frozenset[str] = frozenset()
    # Nodes at whose address another node's exporter answers.
    misaddressed: frozenset[str] = frozenset()
    # A node's exporter starts afresh, as another instance, when its number changes.
    restarts: dict[str, int] = field(default_factory=dict)
    # The node that Prometheus runs on. With none it is outside, and no link's fault is in its way.
    prometheus: str = ""
    # Likewise, the nodes of the controller's, the webhook's and the scheduler's replicas.
    servers: tuple[str, ...] = ()

    def scrapes(self, node: str) -> bool:
        """Whether Prometheus gets an answer from a pod there."""
        if node not in self.network.zones or node in self.unscraped:
            return False
        link = Link() if self.prometheus in ("", node) else self.network.link(self.prometheus, node)
        return link.carries_tcp and link.mtu >= _FULL_SIZE


@dataclass
class _Probed:
    truth: Link = field(default_factory=Link)
    probes: int = 0
    lost: int = 0
    silent_seconds: int = 0
    unchanged_seconds: int = 0
    # Where each source port's flow is hashed to, from 0 to 1.
    flows: list[float] = field(default_factory=list)
    until_found: float = 0.0
    share_found: float = 0.0


def _hidden(link: Link) -> tuple[float, ...]:
    return link.blocks_tcp, link.dead_flows, link.narrow_flows


def _losses(link: Link, dead_flows: float) -> tuple[float, float]:
    """The chances that a probe is lost, and that its reply is."""
    each_way = math.sqrt(1 - link.loss_percent / 100)
    arrives = each_way * (1 - link.going_loss_percent / 100) * (1 - dead_flows)
    return 1 - arrives, arrives * (1 - each_way * (1 - link.returning_loss_percent / 100))


def mesh(nodes: Sequence[str], peers: int) -> dict[str, list[str]]:
    """Whom each node probes: the next few on a shuffled ring, so most links are probed one way only."""
    ring = random.Random(0).sample(nodes, len(nodes))
    steps = range(1, len(ring))[: peers or None]
    return {node: [ring[(place + step) % len(ring)] for step in steps] for place, node in enumerate(ring)}


def scrapes(worlds: Sequence[World], seconds: int, peers: int = 0, seed: int = 0) -> Iterator[Scrape]:
    """One scrape of all of netsched for each 30 s, as series text → value. `peers` 0 is a full mesh."""
    rng = np.random.default_rng(seed)
    nodes = list(dict.fromkeys(node for world in worlds for node in world.network.nodes))
    exporters = [_Exporter(node, targets, rng) for node, targets in mesh(nodes, peers).items()]
    servers = Servers()
    for now in range(0, seconds + 1, SCRAPE_SECONDS):
        world = next(world for world in reversed(worlds) if world.start <= now)
        seen = not world.servers or any(map(world.scrapes, world.servers))
        scrape = servers.scrape(world.network, world.retiring, now) if seen else {}
        for exporter in exporters:
            scrape |= exporter.scrape(worlds, now)
        unheard = Counter(peer for exporter in exporters for peer in exporter.heard_in_vain())
        for exporter in exporters:
            if f"{raw.PROBE_LAST_ROUND}{{{exporter.labels}}}" in scrape:
                scrape[f"{raw.PROBE_UNHEARD_CALLERS}{{{exporter.labels}}}"] = unheard[exporter.node]
        yield scrape


class _Exporter:
    def __init__(self, node: str, peers: list[str], rng: np.random.Generator) -> None:
        self.node = node
        self.labels = ""
        self._peers = peers
        self._rng = rng
        self._lag = int(rng.integers(SCRAPE_SECONDS // _TICK_SECONDS)) * _TICK_SECONDS
        self._world: World | None = None
        self._links: dict[str, _Probed] = {}

    def scrape(self, worlds: Sequence[World], now: int) -> Scrape:
        end = now - self._lag
        for moment in range(end - SCRAPE_SECONDS, end, _TICK_SECONDS):
            world = next(world for world in reversed(worlds) if world.start <= max(moment, 0))
            self._enter(world)
            self._probe(world, moment)
        if not world.scrapes(self.node) or self.node in world.refusing:
            return {}
        return dict(self._samples(world, now))

    def _enter(self, world: World) -> None:
        if world is self._world:
            return
        if self._world and world.restarts.get(self.node) != self._world.restarts.get(self.node):
            self._links = {}
        self._world, nodes = world, world.network.zones
        peers = [peer for peer in self._peers if peer in nodes and self.node in nodes]
        self._links = {peer: self._links.get(peer, _Probed()) for peer in peers}
        for peer, link in self._links.items():
            truth = world.network.link(self.node, peer)
            if truth.mbit != link.truth.mbit:
                link.unchanged_seconds = 0
            if _hidden(truth) != _hidden(link.truth):
                share = truth.dead_flows + truth.narrow_flows
                # A TCP check is made every 30 s, and a fresh flow is tried every 20.
                tries = 20 * self._rng.geometric(share) if share else 30
                link.until_found = _SURE_SECONDS + self._rng.uniform(0, min(tries, 150))
                link.share_found = max(self._rng.binomial(_SWEPT_FLOWS, share), 1) / _SWEPT_FLOWS
            link.truth = truth

    def heard_in_vain(self) -> Iterator[str]:
        """The peers that get its probes, though it gets no reply."""
        for peer, link in self._links.items():
            if link.silent_seconds >= _SILENCE_SECONDS and _losses(link.truth, 0)[0] < 1:
                yield peer

    def _dead_ports(self, link: _Probed, moment: int) -> float:
        if not link.truth.dead_flows:
            return 0.0
        link.flows = link.flows or self._rng.random(_PORTS).tolist()
        if moment % _PORT_SECONDS == 0:
            link.flows = [*link.flows[1:], self._rng.random()]
        return sum(flow < link.truth.dead_flows for flow in link.flows) / _PORTS

    def _probe(self, world: World, moment: int) -> None:
        chances = [
            min(sum(_losses(link.truth, self._dead_ports(link, moment))), 1) for link in self._links.values()
        ]
        losses = self._rng.binomial(_TICK_SECONDS, chances).tolist()
        for (peer, link), lost in zip(self._links.items(), losses, strict=True):
            answered = lost < _TICK_SECONDS and peer not in world.refusing
            link.silent_seconds = 0 if answered else link.silent_seconds + _TICK_SECONDS
            link.unchanged_seconds += _TICK_SECONDS
            link.until_found -= _TICK_SECONDS
            if peer not in world.refusing and (answered or link.probes):
                link.probes += _TICK_SECONDS
                link.lost += lost

    def _samples(self, world: World, now: int) -> Iterator[tuple[str, float]]:
        zones = world.network.zones
        instance = f"{self.node}:{world.restarts.get(self.node, 0)}"
        own = self.labels = (
            f'instance="{instance}",source_node="{self.node}",source_zone="{zones[self.node]}"'
        )
        yield f"{raw.PROBE_LAST_ROUND}{{{own}}}", now
        for kind, name in (("node", self.node), ("zone", zones[self.node])):
            number = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=6).digest())
            yield f'{raw.PROBE_NAME_HASH}{{{own},of="{kind}"}}', number
        for peer, link in self._links.items():
            labels = f'{own},target_node="{peer}",target_zone="{zones[peer]}"'
            for metric, value in self._link_samples(link, peer in world.refusing):
                yield f"{metric}{{{labels}}}", value
            if peer in world.misaddressed:
                yield f"{raw.LINK_WRONG_NODE}{{{labels}}}", 1
            for packets, share in (("all", link.truth.dead_flows), ("large", link.truth.narrow_flows)):
                if share and link.until_found <= 0:
                    yield f'{raw.LINK_FAILING_FLOWS}{{{labels},packets="{packets}"}}', link.share_found

    def _link_samples(self, link: _Probed, refused: bool) -> Iterator[tuple[str, float]]:
        if refused:
            yield raw.LINK_REFUSED, 1
        if not link.probes:
            yield raw.LINK_UNANSWERED, 1
            return
        yield raw.LINK_PROBES, link.probes
        yield raw.LINK_PROBES_LOST, link.lost
        if link.silent_seconds >= _SILENCE_SECONDS:
            return
        yield raw.LINK_RTT, round(link.truth.rtt_ms / 1000 * self._rng.uniform(0.9, 1.15), 7)
        going, returning = _losses(link.truth, link.truth.dead_flows)
        if going + returning > 0.01:
            yield raw.LINK_RETURN_LOSS, round(returning / (going + returning), 2)
        if link.truth.mtu < _FULL_SIZE:
            yield raw.LINK_MTU_BLACK_HOLE, 1
        if link.truth.blocks_tcp and link.until_found <= 0:
            yield raw.LINK_TCP_BLOCKED, 1
        elif math.isfinite(link.truth.mbit):
            yield raw.LINK_BANDWIDTH, round(link.truth.mbit * 125_000 * self._rng.uniform(0.85, 1.05))
            if link.unchanged_seconds < _CONFIRM_SECONDS:
                yield raw.LINK_BANDWIDTH_UNCONFIRMED, 1
