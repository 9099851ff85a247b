"""Following the recording rules of a real Prometheus."""

import time

import numpy as np
import pytest
import yaml

from netsched.model.errors import SourceError
from netsched.model.estimate import build_snapshot
from netsched.model.names import BANDWIDTH, LATENCY
from netsched.serving.keeper import SnapshotKeeper
from netsched.sources.measurements import Follower
from netsched.sources.prometheus import Access, Prometheus
from netsched_alerts import names
from netsched_lab.monitoring import start_prometheus
from netsched_lab.waiting import wait_for


class Counting(Prometheus):
    def __init__(self, url):
        super().__init__(Access(url))
        self.asked, self.frozen_at = [], None

    def pieces(self, expression, at=None):
        self.asked.append(expression)
        return super().pieces(expression, self.frozen_at)

    def link_reads(self):
        return [sum(name in query for query in self.asked) for name in (names.LINK_RTT, names.LINK_BANDWIDTH)]


def clock(name, **labels):
    """A series whose value is the time of its evaluation."""
    return {"record": name, "expr": "vector(time())", "labels": labels}


@pytest.fixture
def store(sandbox):
    pair = {"source_zone": "z", "target_zone": "z"}
    rules = [
        clock(names.LINK_RTT, source_node="a", target_node="b", **pair),
        clock(names.LINK_BANDWIDTH, source_node="c", target_node="a", **pair),
        clock(names.ZONE_RTT, **pair),
        clock(names.ZONE_BANDWIDTH, **pair),
        clock(names.NODE_LAST_PROBE, node="b", zone="z"),
    ]
    prometheus = start_prometheus(sandbox, yaml.safe_dump({"groups": [{"name": "g", "rules": rules}]}))
    wait_for(lambda: prometheus.value(f"count_over_time({names.NODE_LAST_PROBE}[1m]) >= 3"), "evaluations")
    return Counting(prometheus.url)


def figure(snapshot, metric, source, target):
    return snapshot.lookup(snapshot.indexes([source]), snapshot.indexes([target]))[metric, 0]


def test_links_are_read_once_for_each_evaluation(store):
    follow = Follower(store)
    [(_, latest)] = store.query(names.NODE_LAST_PROBE)
    store.frozen_at = latest - 0.5
    first, again = follow(), follow()
    assert store.link_reads() == [1, 1]
    assert again.nodes == first.nodes == ("a", "b", "c")
    assert figure(again, LATENCY, "a", "b") == figure(first, LATENCY, "a", "b") > 0
    assert figure(again, BANDWIDTH, "c", "a") == figure(first, BANDWIDTH, "c", "a") > 0

    store.frozen_at = latest + 0.5
    assert figure(follow(), LATENCY, "a", "b") == pytest.approx(1e3 * latest, abs=10)
    assert store.link_reads() == [2, 2]


def test_links_that_prometheus_no_longer_has_are_not_served(store):
    follow = Follower(store)
    follow()
    store.frozen_at = time.time() + 3600
    with pytest.raises(SourceError, match="has no"):
        follow()


def test_whole_bandwidth_does_not_hide_the_loss_of_most_other_figures():
    source, target = np.nonzero(~np.eye(6, dtype=bool))

    def with_probed(count):
        whole = (source, target, np.ones(30))
        some = tuple(column[:count] for column in whole)
        return build_snapshot("abcdef", [some, whole, some], probed_at=dict.fromkeys("abcdef", time.time()))

    good = with_probed(30)
    keeper = SnapshotKeeper(iter([good, with_probed(10)]).__next__, 15, "scorer")
    keeper.refresh()
    keeper.refresh()
    assert keeper.snapshot is good
    assert "far fewer links" in keeper.problem
