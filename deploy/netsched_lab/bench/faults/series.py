"""The series that exporters would write on a network that changes, generated with no packets and no waiting.

One probe a second and a scrape every 30 s, each exporter at its own moment, with binomial loss and noisy RTT.
"""

import hashlib
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from netsched_exporter import names as raw
from netsched_lab.network import Link, Network

SCRAPE_SECONDS = 30
_TICK_SECONDS = 10
# An exporter drops a link's RTT after this long with no reply.
_SILENCE_SECONDS = 20
_CONFIRM_SECONDS = 60

Scrape = dict[str, float]


@dataclass(frozen=True)
class World:
    """The truth from `start` seconds on."""

    start: int
    network: Network
    unscraped: frozenset[str] = frozenset()
    refusing: frozenset[str] = frozenset()
    # A node's exporter starts afresh, as another instance, when its number changes.
    restarts: dict[str, int] = field(default_factory=dict)


@dataclass
class _Probed:
    truth: Link = field(default_factory=Link)
    probes: int = 0
    lost: int = 0
    silent_seconds: int = 0
    unchanged_seconds: int = 0


def mesh(nodes: Sequence[str], peers: int) -> dict[str, list[str]]:
    """Whom each node probes: the next few on a shuffled ring, so most links are probed one way only."""
    ring = random.Random(0).sample(nodes, len(nodes))
    steps = range(1, len(ring))[: peers or None]
    return {node: [ring[(place + step) % len(ring)] for step in steps] for place, node in enumerate(ring)}


def scrapes(worlds: Sequence[World], seconds: int, peers: int = 0, seed: int = 0) -> Iterator[Scrape]:
    """One scrape of every exporter for each 30 s, as series text → value. `peers` 0 is a full mesh."""
    rng = np.random.default_rng(seed)
    nodes = list(dict.fromkeys(node for world in worlds for node in world.network.nodes))
    exporters = [_Exporter(node, targets, rng) for node, targets in mesh(nodes, peers).items()]
    for now in range(0, seconds + 1, SCRAPE_SECONDS):
        scrape: Scrape = {}
        for exporter in exporters:
            scrape |= exporter.scrape(worlds, now)
        yield scrape


class _Exporter:
    def __init__(self, node: str, peers: list[str], rng: np.random.Generator) -> None:
        self._node = node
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
            self._probe(world)
        if self._node not in world.network.zones or self._node in world.unscraped | world.refusing:
            return {}
        return dict(self._samples(world, now))

    def _enter(self, world: World) -> None:
        if world is self._world:
            return
        if self._world and world.restarts.get(self._node) != self._world.restarts.get(self._node):
            self._links = {}
        self._world, nodes = world, world.network.zones
        peers = [peer for peer in self._peers if peer in nodes and self._node in nodes]
        self._links = {peer: self._links.get(peer, _Probed()) for peer in peers}
        for peer, link in self._links.items():
            truth = world.network.link(self._node, peer)
            if truth.mbit != link.truth.mbit:
                link.unchanged_seconds = 0
            link.truth = truth

    def _probe(self, world: World) -> None:
        chances = [link.truth.loss_percent / 100 for link in self._links.values()]
        losses = self._rng.binomial(_TICK_SECONDS, chances).tolist()
        for (peer, link), lost in zip(self._links.items(), losses, strict=True):
            answered = lost < _TICK_SECONDS and peer not in world.refusing
            link.silent_seconds = 0 if answered else link.silent_seconds + _TICK_SECONDS
            link.unchanged_seconds += _TICK_SECONDS
            if peer not in world.refusing and (answered or link.probes):
                link.probes += _TICK_SECONDS
                link.lost += lost

    def _samples(self, world: World, now: int) -> Iterator[tuple[str, float]]:
        zones = world.network.zones
        instance = f"{self._node}:{world.restarts.get(self._node, 0)}"
        own = f'instance="{instance}",source_node="{self._node}",source_zone="{zones[self._node]}"'
        yield f"{raw.PROBE_LAST_ROUND}{{{own}}}", now
        for kind, name in (("node", self._node), ("zone", zones[self._node])):
            number = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=6).digest())
            yield f'{raw.PROBE_NAME_HASH}{{{own},of="{kind}"}}', number
        for peer, link in self._links.items():
            labels = f'{{{own},target_node="{peer}",target_zone="{zones[peer]}"}}'
            for metric, value in self._link_samples(link, peer in world.refusing):
                yield metric + labels, value

    def _link_samples(self, link: _Probed, refused: bool) -> Iterator[tuple[str, float]]:
        if refused:
            yield raw.LINK_REFUSED, 1
        if not link.probes:
            yield raw.LINK_UNANSWERED, 1
            return
        yield raw.LINK_PROBES, link.probes
        yield raw.LINK_PROBES_LOST, link.lost
        if link.silent_seconds < _SILENCE_SECONDS:
            yield raw.LINK_RTT, round(link.truth.rtt_ms / 1000 * self._rng.uniform(0.9, 1.15), 7)
        if link.truth.mtu < 1400:
            yield raw.LINK_MTU_BLACK_HOLE, 1
        if math.isfinite(link.truth.mbit):
            yield raw.LINK_BANDWIDTH, round(link.truth.mbit * 125_000 * self._rng.uniform(0.85, 1.05))
            if link.unchanged_seconds < _CONFIRM_SECONDS:
                yield raw.LINK_BANDWIDTH_UNCONFIRMED, 1
