"""From the exporters' series to the alerts, in simulated time: one fault gives one alert, which then ends."""

from dataclasses import replace

import pytest

from netsched_alerts import RuleSettings, names, rule_file
from netsched_exporter import names as raw
from netsched_lab.bench.faults.replay import ever_fired, named, replay, with_application
from netsched_lab.bench.faults.scenarios import SLOW, Scenario, alert, scenarios
from netsched_lab.bench.faults.series import World, mesh, scrapes
from netsched_lab.network import DEAD, Fault, Link, even_zones, four_zones
from tests.support import program

pytestmark = pytest.mark.slow(seconds=140)

START, END, LAST = 360, 870, 1260
SETTINGS = RuleSettings(warm_up="1m")
FOUR_ZONES = four_zones((5, 5, 5, 4))
SPARSE = 8
NARROW = Link(mtu=1300)
NO_TCP = Link(blocks_tcp=True)


@pytest.fixture(autouse=True)
def _promtool():
    program("promtool")


def cloud(**sizes):
    return even_zones(sizes, within=Link(0.3, 0, 900), between=Link(1, 0, 900))


def alerts(series, last=LAST, settings=SETTINGS):
    """The alerts of any kind that ever fired, and those that are pending or firing at the end."""
    rules = with_application(rule_file(settings))
    results = replay(rules, series, [(ever_fired(last), last), ("ALERTS", last)])
    return [sorted(named(labels) for labels, _ in result) for result in results]


def check(scenario, network, peers=0):
    fired, at_the_end = alerts(scrapes(scenario.worlds(network, START, END), LAST, peers))
    assert fired == sorted(scenario.expected)
    assert at_the_end == []


def sparse_link():
    targets = mesh(FOUR_ZONES.nodes, SPARSE)["worker-01"]
    return "worker-01", next(node for node in targets if FOUR_ZONES.zones[node] == "zone-b")


@pytest.mark.parametrize("scenario", scenarios(sparse_link()), ids=lambda scenario: scenario.name)
def test_the_benchmarks_faults_on_a_sparse_mesh(scenario):
    check(scenario, FOUR_ZONES, SPARSE)


def story(name, network, faults, *expected, dead=()):
    scenario = Scenario(name, tuple(Fault(*fault) for fault in faults), expected, dead)
    return pytest.param(scenario, network, id=name)


NINE = cloud(a=3, b=3, c=3)
STORIES = [
    story("slow and lossy at once", NINE, [("a-1", None, Link(25, 20))], alert("NodeDegraded", "a-1")),
    story("loss too small for any one link", NINE, [("a-1", None, Link(0, 4))], alert("NodeDegraded", "a-1")),
    story(
        "a slow node that is not scraped",
        NINE,
        [("a-1", None, SLOW)],
        alert("NodeDegraded", "a-1"),
        alert("ExporterDown", "a-1"),
        dead=("a-1",),
    ),
    story("a node cut off but scraped", NINE, [("a-1", None, DEAD)], alert("NodeUnreachable", "a-1")),
    story("a node cut from one zone", NINE, [("a-1", "b", DEAD)], alert("NodeLinksDegraded", "a-1")),
    story("a throttled node", NINE, [("a-1", None, Link(mbit=20))], alert("BandwidthLow", "a-1")),
    story("a dead link", NINE, [("a-1", "b-1", DEAD)], alert("LinkDown", "a-1", "b-1")),
    story("a lossy link", NINE, [("a-1", "b-1", Link(0, 20))], alert("LinkDegraded", "a-1", "b-1")),
    story("a lossy zone pair", NINE, [("a", "b", Link(0, 8))], alert("ZonePairDegraded", "a", "b")),
    story("a throttled zone pair", NINE, [("a", "b", Link(mbit=20))], alert("BandwidthLow", "a", "b")),
    story("a slow zone", NINE, [("b", None, SLOW)], alert("ZoneDegraded", "b")),
    story("a dead zone", NINE, [("b", None, DEAD)], alert("ZoneIsolated", "b"), dead=("b-1", "b-2", "b-3")),
    story("a zone cut off", NINE, [("b", "a", DEAD), ("b", "c", DEAD)], alert("ZoneIsolated", "b")),
    story(
        "a dead node behind a partition",
        NINE,
        [("a", "b", DEAD), ("a-1", None, DEAD)],
        alert("ZonePartition", "a", "b"),
        alert("NodeUnreachable", "a-1"),
        dead=("a-1",),
    ),
    story("all is slow", NINE, [(zone, None, SLOW) for zone in "abc"], alert("ClusterDegraded")),
    story("all is blocked", NINE, [(zone, None, DEAD) for zone in "abc"], alert("ProbesBlocked")),
    story("a narrow link", NINE, [("a-1", "b-1", NARROW)], alert("MtuBlackHole", "a-1", "b-1")),
    story("all is narrow", NINE, [(zone, None, NARROW) for zone in "abc"], alert("MtuBlackHole")),
    story(
        "three narrow nodes do not taint the rest",
        NINE,
        [(f"{zone}-1", None, NARROW) for zone in "abc"],
        *(alert("MtuBlackHole", f"{zone}-1") for zone in "abc"),
    ),
    story(
        "a slow node alone in its zone",
        cloud(a=1, b=1, c=1),
        [("a-1", None, SLOW)],
        alert("NodeDegraded", "a-1"),
    ),
    story(
        "a slow node in a zone of two", cloud(a=2, b=2), [("a-1", None, SLOW)], alert("NodeDegraded", "a-1")
    ),
    story(
        "a zone's only link never pages",
        cloud(a=2, b=2),
        [("a-1", "a-2", SLOW)],
        alert("LinkDegraded", "a-1", "a-2"),
    ),
    story(
        "one of a pair's two links never pages",
        cloud(a=1, b=2, c=2),
        [("a-1", "b-1", SLOW)],
        alert("LinkDegraded", "a-1", "b-1"),
    ),
    story("no zones", cloud(**{"": 6}), [("-1", None, SLOW)], alert("NodeDegraded", "-1")),
    story("no TCP on a link", NINE, [("a-1", "b-1", NO_TCP)], alert("LinkDown", "a-1", "b-1")),
    story("no TCP between zones", NINE, [("a", "b", NO_TCP)], alert("TcpBlocked", "a", "b")),
    story("no TCP in a zone", NINE, [("b", None, NO_TCP)], alert("TcpBlocked", "b")),
    story("no TCP anywhere", NINE, [(zone, None, NO_TCP) for zone in "abc"], alert("TcpBlocked")),
    story("no TCP at one node of three", cloud(a=3), [("a-1", None, NO_TCP)], alert("TcpBlocked", "a-1")),
    story(
        "no TCP at a zone's only node",
        cloud(a=1, b=1, c=1),
        [("a-1", None, NO_TCP)],
        alert("TcpBlocked", "a-1"),
    ),
    story(
        "a link's dead path",
        NINE,
        [("a-1", "b-1", Link(dead_flows=0.125))],
        alert("LinkDegraded", "a-1", "b-1"),
    ),
    story(
        "a node's dead path", cloud(a=5), [("a-1", None, Link(dead_flows=0.5))], alert("NodeDegraded", "a-1")
    ),
    story(
        "a node's rare dead path",
        NINE,
        [("a-1", None, Link(dead_flows=0.0625))],
        alert("NodeDegraded", "a-1"),
    ),
    story(
        "a dead path between the only zones",
        cloud(a=3, b=3),
        [("a", "b", Link(dead_flows=0.25))],
        alert("ZonePairDegraded", "a", "b"),
    ),
    story(
        "a narrow path between zones",
        NINE,
        [("a", "b", Link(narrow_flows=0.25))],
        alert("MtuBlackHole", "a", "b"),
    ),
    story(
        "a one-way partition",
        NINE,
        [("a", "b", Link(going_loss_percent=100))],
        alert("ZonePartition", "a", "b"),
    ),
    story("added delay under the floor", NINE, [("a-1", None, Link(2))]),
    story(
        "fast enough, though slower than its peers",
        even_zones({"a": 5}, Link(1, 0, 25000), Link()),
        [("a-1", None, Link(mbit=5000))],
    ),
]


@pytest.mark.parametrize(("scenario", "network"), STORIES)
def test_one_fault_gives_one_alert(scenario, network):
    check(scenario, network)


@pytest.mark.parametrize(
    ("scenario", "network"),
    [
        story("a link", NINE, [("a-1", "b-1", DEAD)], alert("LinkDown", "a-1", "b-1")),
        story("some links", NINE, [("a-1", "c", DEAD)], alert("NodeDegraded", "a-1")),
        story("large packets", NINE, [("b-1", None, NARROW)], alert("MtuBlackHole", "b-1")),
        story("large packets in a zone", NINE, [("b", None, NARROW)], alert("MtuBlackHole", "b")),
        story("TCP in a zone", NINE, [("b", None, NO_TCP)], alert("TcpBlocked", "b")),
        story("its own zone", NINE, [("a", "b", DEAD), ("a", "c", DEAD)], alert("ZoneIsolated", "a")),
        story("its own node", NINE, [("a-1", None, DEAD)], alert("ProbesBlocked")),
    ],
)
def test_a_fault_in_the_way_of_scrapes_is_one_alert(scenario, network):
    check(replace(scenario, prometheus="a-1", servers=("b-1", "b-2")), network)


def test_a_webhook_and_a_scorer_that_are_cut_off_without_the_controller_add_no_alert_until_the_cut_ends():
    worlds = [World(0, NINE), World(START, NINE.degraded("b", by=DEAD)), World(END, NINE)]
    gone = (names.WEBHOOK_PODS, names.SCORER_REQUESTS)
    series = [
        {each: value for each, value in scrape.items() if at < START / 30 or not each.startswith(gone)}
        for at, scrape in enumerate(scrapes(worlds, LAST))
    ]
    assert alerts(series, END)[0] == [alert("ZoneIsolated", "b")]
    assert alerts(series)[1] == [alert("ScorerDown"), alert("WebhookDown")]


def test_a_dead_zone_on_a_sparse_mesh_is_one_alert_though_some_of_its_nodes_had_no_observer_outside():
    network = cloud(a=4, b=8, c=4)
    dead = tuple(node for node in network.nodes if network.zones[node] == "b")
    check(Scenario("", (Fault("b", None, DEAD),), (alert("ZoneIsolated", "b"),), dead), network, peers=4)


def test_a_group_that_asks_for_it_gets_an_alert_of_its_own():
    series = list(scrapes([World(0, NINE), World(START, NINE.degraded("a-1", by=DEAD))], END))
    cause, effect = alert("NodeUnreachable", "a-1"), alert("AppGroupOnDegradedLink")
    assert alerts(series, END, replace(SETTINGS, app_groups="bank|shop"))[0] == [effect, cause]
    assert alerts(series, END, replace(SETTINGS, app_groups="sho"))[0] == [cause]


def test_a_partition_pages_from_the_start_and_without_a_break_through_a_rollout():
    cut = NINE.degraded("a", "b", by=DEAD)
    steps = [World(300 + 30 * n, cut, restarts=dict.fromkeys(NINE.nodes[:n], 1)) for n in range(1, 10)]
    queries = [('count_over_time(ALERTS{alertstate="firing"}[585s])', 780)]
    [[(labels, evaluations)]] = replay(rule_file(SETTINGS), scrapes([World(0, cut), *steps], 780), queries)
    assert (named(labels), evaluations) == (alert("ZonePartition", "a", "b"), 20)


def test_low_bandwidth_waits_for_a_second_transfer():
    throttled = NINE.degraded("a", "b", by=Link(mbit=20)).degraded("c-1", "c-2", by=Link(mbit=20))

    def never_confirmed(scrape):
        low = [series for series, value in scrape.items() if raw.LINK_BANDWIDTH in series and value < 5e6]
        return scrape | {
            series.replace(raw.LINK_BANDWIDTH, raw.LINK_BANDWIDTH_UNCONFIRMED): 1 for series in low
        }

    series = list(scrapes([World(0, NINE), World(START, throttled)], END))
    assert alerts(series, END)[0] == [alert("BandwidthLow", "a", "b"), alert("LinkDegraded", "c-1", "c-2")]
    assert alerts(map(never_confirmed, series), END) == [[], []]


def test_a_network_that_is_far_and_lossy_by_design_is_quiet():
    network = four_zones((3, 3, 3, 3))
    queries = [("count_over_time(ALERTS[30m])", 1800)]
    assert replay(rule_file(SETTINGS), scrapes([World(0, network)], 1800), queries) == [[]]


def test_churn_short_outages_and_a_dead_exporter_are_no_network_fault():
    grown = NINE.with_node("c-4", "c")
    worlds = [
        World(0, NINE),
        World(360, NINE.without_node("a-3")),
        World(420, grown, restarts=dict.fromkeys(NINE.nodes, 1)),
        World(600, grown.degraded("b-1", by=DEAD)),
        World(650, grown, refusing=frozenset({"c-1"})),
    ]
    assert alerts(scrapes(worlds, LAST)) == [[alert("ExporterDown", "c-1")]] * 2


def test_a_lasting_fault_does_not_become_normal_until_the_generation_is_raised():
    network = cloud(a=2, b=2)
    worlds = [World(0, network), World(START, network.degraded("a", "b", by=SLOW))]
    settings = replace(SETTINGS, history="5m")
    expected = [alert("ZonePairDegraded", "a", "b")]
    assert alerts(scrapes(worlds, 2400), 2400, settings) == [expected, expected]

    # What the first generation left behind, as Prometheus would hold it after a reload.
    pair = '{source_zone="a",target_zone="b",generation="1",before="reload"}'
    old_normal = {f"zone_pair:netsched_rtt_seconds:normal{pair}": 0.001}
    slow = list(scrapes([World(0, worlds[1].network)], 900))
    slow[0] |= old_normal
    assert alerts(slow, 900, SETTINGS) == [expected, expected]
    assert alerts(slow, 900, replace(SETTINGS, generation=2)) == [[], []]


def test_series_scraped_twice_give_one_alert_and_clusters_stay_apart():
    faulty = [World(0, NINE), World(START, NINE.degraded("a-1", "b-1", by=SLOW))]

    def labelled(scrape, labels):
        return {series.replace("{", "{" + labels + ","): value for series, value in scrape.items()}

    series = (
        labelled(sick, 'cluster="east",job="x"')
        | labelled(sick, 'cluster="east",job="y"')
        | labelled(well, 'cluster="west"')
        for sick, well in zip(scrapes(faulty, END), scrapes([World(0, NINE)], END), strict=True)
    )
    [firing] = replay(rule_file(SETTINGS), series, [("ALERTS", END)])
    assert [(labels["cluster"], labels["alertstate"], named(labels)) for labels, _ in firing] == [
        ("east", "firing", alert("LinkDegraded", "a-1", "b-1"))
    ]
