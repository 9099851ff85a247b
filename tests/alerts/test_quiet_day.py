"""What a cluster does on any day raises no alert at the default settings. A fault among it still does."""

import random
import socket
from dataclasses import replace

import pytest
import yaml

from netsched_alerts import RuleSettings, rule_file
from netsched_exporter import endpoints
from netsched_exporter import names as raw
from netsched_exporter.addresses import Address
from netsched_lab.bench.faults.replay import ever_fired, named, replay, with_application
from netsched_lab.bench.faults.scenarios import alert
from netsched_lab.bench.faults.series import SCRAPE_SECONDS, World, scrapes
from netsched_lab.network import DEAD, Link, even_zones
from tests.support import program

pytestmark = pytest.mark.slow(seconds=30)

RULES = rule_file(RuleSettings())
NETWORK = even_zones({"a": 3, "b": 3, "c": 2}, within=Link(0.3, 0.05, 900), between=Link(1, 0.05, 900))
MINUTE, HOUR = 60, 3600


@pytest.fixture(autouse=True)
def _promtool():
    program("promtool")


def fired(rules, series, seconds):
    [found] = replay(rules, series, [(ever_fired(seconds), seconds)])
    return sorted(named(labels) for labels, _ in found)


class Day:
    """A day's changes, with the idle hours between them left out."""

    def __init__(self):
        self.now, self.network = World(0, NETWORK), NETWORK
        self.worlds = [self.now]

    def after(self, minutes, **changes):
        self.now = replace(self.now, start=self.now.start + int(minutes * MINUTE), **changes)
        self.worlds.append(self.now)

    def add(self, node):
        self.network = self.network.with_node(node, node[0])
        self.after(1, network=self.network.degraded(node, by=DEAD))
        self.after(1, network=self.network)

    def stop(self, *nodes, notice=True):
        """The machines stop seven minutes before their Nodes go."""
        self.after(1, retiring=frozenset(nodes if notice else ()))
        dark = self.network
        for node in nodes:
            dark, self.network = dark.degraded(node, by=DEAD), self.network.without_node(node)
        self.after(0.5, network=dark, unscraped=frozenset(nodes))
        self.after(7, retiring=frozenset())
        self.after(1, network=self.network, unscraped=frozenset())

    def reboot(self, node):
        self.after(1, retiring=frozenset({node}))
        self.after(0.5, network=self.network.degraded(node, by=DEAD), unscraped=frozenset({node}))
        self.after(4, network=self.network, unscraped=frozenset(), restarts=self.now.restarts | {node: 9})
        self.after(0.5, retiring=frozenset())

    def roll_out(self):
        for node in self.network.nodes:
            self.after(0.25, refusing=frozenset({node}))
            self.after(0.25, refusing=frozenset(), restarts=self.now.restarts | {node: self.now.start})

    def alerts(self):
        end = self.now.start + 6 * MINUTE
        return fired(with_application(RULES), scrapes(self.worlds, end), end)


def test_a_day_of_autoscaling_reboots_and_rollouts():
    day = Day()
    day.after(14)
    for node in ("a-4", "b-4", "b-5"):
        day.add(node)
    day.reboot("a-1")
    day.roll_out()
    day.stop("b-1")
    day.stop("c-1", "c-2")  # a whole zone
    day.stop("a-2", "a-3", "a-4", "b-2", "b-3")  # most of the cluster
    assert day.alerts() == []


def test_a_node_that_stops_with_no_notice_pages():
    day = Day()
    day.stop("b-1")
    day.stop("a-1", notice=False)
    assert day.alerts() == [alert("NodeUnreachable", "a-1")]


# Documentation addresses, of which each lies in one zone. Nothing is sent to them.
SERVERS = {"192.0.2.1": "a", "192.0.2.2": "b", "192.0.2.3": "c", "192.0.2.4": "a"}
FIRST, SECOND, THIRD, BESIDE_FIRST = SERVERS
DARK = [f"2001:db8::{number}" for number in range(1, 5)]
# What a name server answers, by the time and by chance.
NAMES = {
    "shuffled": lambda _, draw: draw.sample([FIRST, SECOND, THIRD], 3),
    "any-two": lambda _, draw: draw.sample([FIRST, SECOND, THIRD], 2),
    "any-one": lambda _, draw: [draw.choice([FIRST, SECOND, THIRD])],
    "by-turns": lambda now, _: [[FIRST, SECOND, THIRD][now // (7 * MINUTE) % 3]],
    "slowly": lambda now, _: [[FIRST, SECOND, THIRD][now // (80 * MINUTE) % 3]],
    "growing": lambda now, _: [FIRST, SECOND, THIRD][: 1 + now // (20 * MINUTE) % 3],
    "replaced": lambda now, _: [FIRST if now < HOUR else BESIDE_FIRST],
    "no-ipv6": lambda *_: [*DARK, FIRST],
}


def endpoint_alerts(monkeypatch, names, seconds, delay=lambda _: 0, dead=lambda *_: False):
    """From the exporter's own code, on three nodes of zone a, through the rules."""
    now, draw = 0, random.Random(0)

    def handshake(target):
        if target.host not in SERVERS or dead(target.host, now):
            raise OSError
        rtt = 0.0003 if SERVERS[target.host] == "a" else 0.002
        return endpoints.Handshake(rtt * draw.uniform(0.9, 1.2) + delay(now), finished=False)

    def resolve(name, port, **_):
        return [(0, 0, 0, "", (host, port)) for host in names[name](now, draw)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(endpoints, "handshake", handshake)
    timed = {
        f'source_node="a-{node}",source_zone="a",address="{name}"': endpoints.Endpoint(
            Address(name, 5432), (), lambda: now
        )
        for name in names
        for node in range(3)
    }
    series = []
    while now <= seconds:
        series.append(scrape := {})
        for labels, endpoint in timed.items():
            for _ in range(3):
                endpoint.measure()
            if isinstance(endpoint.state, endpoints.Failure):
                scrape[f'{raw.ENDPOINT_FAILING}{{{labels},reason="{endpoint.state}"}}'] = 1
            elif endpoint.state:
                scrape[f"{raw.ENDPOINT_RTT}{{{labels}}}"] = round(endpoint.state, 6)
            if endpoint.pooled:
                scrape[f"{raw.ENDPOINT_POOLED}{{{labels}}}"] = 1
        now += SCRAPE_SECONDS
    groups = [group for group in yaml.safe_load(RULES)["groups"] if "endpoints" in group["name"]]
    [found] = replay(
        yaml.safe_dump({"groups": groups}, sort_keys=False), series, [(ever_fired(seconds), seconds)]
    )
    return sorted(labels["address"] for labels, _ in found)


def test_names_with_several_or_changing_addresses_for_longer_than_the_rules_remember(monkeypatch):
    assert endpoint_alerts(monkeypatch, NAMES, 7 * HOUR) == []


def test_each_such_name_alerts_when_its_servers_become_slow(monkeypatch):
    slow = endpoint_alerts(monkeypatch, NAMES, 2 * HOUR, delay=lambda now: 0.02 * (now > 1.5 * HOUR))
    assert slow == sorted(NAMES)


def test_a_failover_to_another_zone_and_a_name_with_no_live_address_alert(monkeypatch):
    names = {
        "failover": lambda now, _: [FIRST if now < HOUR / 2 else SECOND],
        "gone": lambda now, _: [FIRST, SECOND] if now < HOUR / 2 else DARK,
    }

    def dead(host, now):
        return host == FIRST and now >= HOUR / 2 - MINUTE

    assert endpoint_alerts(monkeypatch, names, HOUR, dead=dead) == sorted(names)
