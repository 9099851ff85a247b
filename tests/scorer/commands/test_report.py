"""`netsched report`: its figures, and the page as Chromium lays it out."""

import html
import json
import re
import subprocess
from pathlib import Path

import pytest

from netsched.commands.report import heat
from netsched.commands.report.network import Network as Told
from netsched.network.coverage import covering
from netsched.network.topology import parse_topology
from netsched.network.verdicts import Verdicts
from netsched_lab import boutique, objects
from netsched_lab.network import DEAD, Link, Network, even_zones, four_zones
from tests.scorer.commands import shops
from tests.scorer.commands.support import netsched, nodes_of, running, save, service
from tests.support import outside_data, program

CLOUD = even_zones({"a": 3, "b": 3, "c": 3}, Link(0.2, 0, 5000), Link(1.2, 0, 5000))
INSPECTOR = Path(__file__).with_name("inspector.html").read_text()


@pytest.fixture
def report(tmp_path):
    def run(topology, items, *flags):
        files = (
            "-f",
            save(tmp_path / "cluster.json", items),
            "--topology",
            save(tmp_path / "net.json", topology),
        )
        ran = netsched("report", *files, "--out", tmp_path / "report.html", *flags)
        assert ran.code == 0, ran.err
        return (tmp_path / "report.html").read_text()

    return run


@pytest.fixture
def browse(tmp_path):
    def run(width=1200):
        (tmp_path / "frame.html").write_text(INSPECTOR.replace("WIDTH", str(width)))
        command = [
            program("chromium"),
            *("--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"),
            *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
            f"--user-data-dir={tmp_path / 'profile'}",
            *("--dump-dom", (tmp_path / "frame.html").as_uri()),
        ]
        dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
        return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))

    return run


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def figures(page):
    cards = re.findall(r'data-figure="(\w+)"><h3>.*?</h3>(.*?)</div>', page, re.DOTALL)
    return {name: words(text) for name, text in cards}


def pair(dependency=None, **spec):
    calls = [{"name": "db", **(dependency or {})}]
    return objects.appgroup("pair", [{"name": "web", "dependencies": calls}, {"name": "db"}], **spec)


def test_calls_spread_evenly_over_replicas_even_where_each_has_a_neighbour(report):
    pods = running({"web": ["a-1", "b-1", "c-1"], "db": ["a-2", "b-2", "c-2"]})
    items = [pair({"bytesPerSecond": 3e6}, minZones=2), *nodes_of(CLOUD), *pods]
    page = report(CLOUD.snapshot(), items, "--price-per-gb=0.02", "--currency=€")
    shown = figures(page)
    assert "With same-zone routing and minZones 3, 0% of calls cross zones." in words(page)
    # Six of nine pairs cross now, and four of nine with two zones. 3 MB/s is 7,884 GB in a month.
    assert shown["crossing"] == "67% → 44%"
    assert shown["gigabytes"] == "5.26 TB → 3.50 TB"
    assert shown["price"] == "€105 → €70"
    assert shown["rtt_ms"].startswith("0.87 → ")
    assert shown["bad"] == "0% → 0%"


def test_calls_follow_their_services_routing_and_the_choice_is_shown(report):
    pods = running({"web": ["a-1", "b-1", "c-1"], "db": ["a-2", "b-2", "c-2"]})
    items = [pair(minZones=3), service("db", trafficDistribution="PreferSameZone"), *nodes_of(CLOUD), *pods]
    # The slow link joins two zones, so no call takes it.
    page = report(CLOUD.degraded("a-1", "b-2", by=Link(rtt_ms=9)).snapshot(), items)
    assert figures(page)["crossing"] == figures(page)["bad"] == "0% → 0%"
    assert figures(page)["zone_loss"] == "33% → 33%"
    assert 'class="call crossing"' not in page and "is as good as the plan with minZones 3" in words(page)


def test_a_replicated_shop_gets_the_choice_and_patches(report):
    page = report(*shops.replicated(), "--price-per-gb=0.02")
    rows = re.findall("<tr.*?</tr>", re.search('class="choice".*?</table>', page, re.DOTALL)[0], re.DOTALL)
    assert words(rows[1]) == "As it runs as it is 1.20 ms 65% $858 1.00 50%"
    assert [words(row).split()[-1] for row in rows[2:]] == ["50%", "100%", "50%", "50%"]
    assert "beats even spread" in page and "patch service cartservice" in page


def test_a_plan_that_is_faster_but_less_available_than_even_spread_says_so(report):
    network = even_zones(dict.fromkeys("abcd", 4), Link(0.2), Link(2)).degraded("d", by=Link(9))
    pods = running({"web": ["a-1", "b-1", "c-1", "d-1"], "db": ["a-2", "b-2", "c-2", "d-2"]})
    page = report(network.snapshot(), [pair(), *nodes_of(network), *pods])
    assert "But a zone's loss takes 50% against 25%" in words(page)


@pytest.mark.parametrize(
    ("dependency", "warnings"),
    [
        ({"bytesPerSecond": 1}, set()),
        ({"bytesPerSecond": 1, "weak": True}, {"Guesses"}),
        ({}, {"Nothing is priced"}),
    ],
)
def test_it_warns_of_guessed_calls_and_says_why_nothing_is_priced(report, dependency, warnings):
    items = [pair(dependency), *nodes_of(CLOUD), *running({"web": ["a-1"], "db": ["b-1"]})]
    page = report(CLOUD.snapshot(), items, "--price-per-gb=1")
    assert set(re.findall("Guesses|Nothing is priced", page)) == warnings


def test_there_is_no_price_without_bytes_and_a_rate(report):
    rest = [*nodes_of(CLOUD), *running({"web": ["a-1"], "db": ["b-1"]})]
    assert figures(report(CLOUD.snapshot(), [pair(), *rest], "--price-per-gb=1")).keys() == {
        "rtt_ms",
        "bad",
        "crossing",
        "score",
    }
    assert "price" not in figures(report(CLOUD.snapshot(), [pair({"bytesPerSecond": 1}), *rest]))


@pytest.mark.parametrize(
    ("fault", "dependency"),
    [
        (Link(rtt_ms=9), {}),
        (Link(loss_percent=20), {}),
        (Link(mbit=100), {}),
        (DEAD, {}),
        (Link(rtt_ms=2), {"limits": {"maxLatency": 2}}),
    ],
)
def test_calls_over_a_bad_link_are_counted_and_the_link_is_named(report, fault, dependency):
    items = [
        pair({"metrics": {"latency": 1, "bandwidth": 1, "lossrate": 1}} | dependency, spread="Nodes"),
        *nodes_of(CLOUD),
        *running({"web": ["a-1", "a-2"], "db": ["a-3"]}),
    ]
    page = report(CLOUD.degraded("a-1", "a-3", by=fault).snapshot(), items)
    assert figures(page)["bad"] == "50% → 0%"
    assert "a-1 → a-3" in words(re.search('id="outliers".*?</table>', page, re.DOTALL)[0])


def red_links(network, verdicts=None):
    """On the maps of RTT, loss and bandwidth."""
    snapshot = covering(parse_topology(network.snapshot()), network.zones)
    maps = heat.heat_of(Told.of(snapshot, verdicts or Verdicts())).maps
    return [sum(map(int, re.findall(r"h(\d+)", each.paths.get(heat.FAULT, "")))) for each in maps]


@pytest.mark.parametrize("between", [2, 40])
def test_distance_alone_has_no_colour(report, between):
    network = even_zones({"a": 3, "b": 3}, Link(0.1, 0, 9000), Link(between, 0, 900))
    page = report(network.snapshot(), [pair(), *nodes_of(network), *running({"web": ["a-1"], "db": ["b-1"]})])
    assert figures(page)["bad"] == "0% → 0%"
    assert not re.search(f'class="level-({heat.LOSSY}|{heat.FAULT}|{heat.DEAD})"', page)


def test_red_is_a_sick_nodes_links_a_bad_link_and_what_the_rules_blame():
    assert red_links(CLOUD.degraded("a-1", by=Link(rtt_ms=4))) == [16, 0, 0]
    assert red_links(CLOUD.degraded("a-1", by=Link(rtt_ms=1))) == [0, 0, 0]
    assert red_links(CLOUD.degraded("a-1", "b-1", by=Link(loss_percent=20))) == [0, 2, 0]
    assert red_links(four_zones()) == [0, 0, 0], "far and lossy by design"
    assert red_links(CLOUD, Verdicts(zone_pairs=frozenset({("a", "b"), ("b", "a")}))) == [18, 0, 0]


def test_a_group_that_weighs_cross_zone_traffic_keeps_its_bytes_in_one_zone(report):
    def crossing(**spec):
        calls = [{"name": "auth", "weight": 5}, {"name": "store", "bytesPerSecond": 1e7}]
        group = objects.appgroup(
            "g", [{"name": "web", "dependencies": calls}, {"name": "auth"}, {"name": "store"}], **spec
        )
        pods = running({"web": ["c-1"]})
        for name, zone in (("auth", "a"), ("store", "b")):
            pods += running({name: [f"{zone}-1"]}, nodeSelector={"topology.kubernetes.io/zone": zone})
        return figures(report(CLOUD.snapshot(), [group, *nodes_of(CLOUD), *pods]))["gigabytes"]

    assert crossing() == "26.3 TB → 26.3 TB"
    assert crossing(crossZoneWeight=2) == "26.3 TB → 0 GB"


def test_the_measured_cluster_has_its_published_score_and_its_four_zones():
    folder = outside_data("measured-cluster")
    files = ("-f", folder / "appgroup.yaml", "-f", folder / "pods-default.json")
    page = netsched("report", *files, "--topology", folder / "topology.json", "--out=-").out
    assert figures(page)["score"].startswith("63.5 → 9")
    assert "19 nodes in 4 zones" in words(page)


@pytest.mark.parametrize(
    ("network", "items", "said"),
    [
        (CLOUD, nodes_of(CLOUD), "There is no AppGroup"),
        (CLOUD, [pair()], "No replica is placed of web, db"),
        (
            CLOUD,
            [objects.appgroup("lone", [{"name": "web"}]), *running({"web": ["gone"]})],
            "lone in default",
        ),
        (CLOUD, [pair(), *nodes_of(CLOUD, cpu="1"), objects.deployment("web", cpu="4")], "No node can take"),
        (
            CLOUD,
            [pair(), *nodes_of(CLOUD), *running({"web": ["a-1", "a-2"], "db": ["a-3"]})],
            "availability first",
        ),
        (CLOUD.degraded("a", by=DEAD).degraded("b", by=DEAD), [pair(), *nodes_of(CLOUD)], "probably blocked"),
        (Network({"x": "", "y": ""}, {("x", "y"): Link(0)}), [pair()], "2 nodes in 1 zone"),
    ],
)
def test_odd_clusters_still_get_a_page(report, network, items, said):
    page = report(network.snapshot(), items)
    assert said in words(page)
    assert ("How to read this" in page) != ("There is no AppGroup" in page)
    assert not re.search(r"\b(nan|inf|None)\b", page)


def test_from_a_live_cluster_it_reads_pods_that_were_never_steered_and_writes_nothing(lab):
    network = four_zones()
    lab.add_nodes(network)
    topology = {
        "apiVersion": "scheduling.mygroup.io/v1",
        "kind": "NetworkTopology",
        "spec": network.snapshot(),
    }
    lab.api.apply([boutique.appgroup(), topology | {"metadata": {"name": "cluster-network"}}])
    lab.api.create_all(
        objects.pod(name, nodeName=node)
        for name, node in (("frontend", "worker-01"), ("adservice", "worker-19"))
    )
    # An account that may only read.
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    role = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "reader"},
    }
    lab.api.apply(
        [
            role | {"rules": [rule]},
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader"}},
        ]
    )
    lab.cluster.kubectl(
        "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader"
    )
    kubeconfig = lab.cluster.write_kubeconfig(lab.cluster.service_account_token("reader", "default"))
    assert (
        figures(netsched("report", f"--kubeconfig={kubeconfig}", "--out=-").out)["rtt_ms"] == "10.0 → 0.50 ms"
    )


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    files = (
        "-f",
        save(tmp_path / "a.json", [pair()]),
        "--topology",
        save(tmp_path / "t.json", CLOUD.snapshot()),
    )
    assert (
        "missing/page.html: No such file"
        in netsched("report", *files, "--out", tmp_path / "missing/page.html").err
    )


@pytest.mark.parametrize(
    ("cluster", "drawings", "widths"),
    [(shops.small, 2, (1200, 400)), (shops.replicated, 2, (1200, 400)), (shops.large, 6, (1200,))],
)
@pytest.mark.slow(seconds=40)
def test_in_chromium_nothing_is_loaded_clipped_or_overprinted(report, browse, cluster, drawings, widths):
    assert len(report(*cluster(), "--price-per-gb=0.02")) < 1e6
    for seen in map(browse, widths):
        assert (seen["maps"], seen["drawings"], seen["loaded"], seen["sideways"]) == (3, drawings, 0, 0)
        assert seen["clipped"] == seen["collisions"] == []
        assert seen["elements"] < 10_000


@pytest.mark.slow(seconds=40)
def test_in_chromium_names_stay_text(report, browse):
    odd = """<img src=x>"'</title></svg><script>{{7*7}}"""
    network = even_zones({f"zone{odd}": 3, "b": 3}, Link(1), Link(9))
    network = network.degraded(network.nodes[0], by=Link(30))
    calls = [{"name": f"db{odd}", "bytesPerSecond": 1e6}]
    workloads = [{"name": "web", "dependencies": calls}, {"name": f"db{odd}", "selector": "app=db"}]
    groups = [objects.appgroup(name + odd, workloads) for name in "ab"]
    pods = running({"web": network.nodes[:1], "db": ["b-1"]})
    report(network.snapshot(), [*groups, *nodes_of(network), *pods], "--price-per-gb=1", f"--currency={odd}")
    seen = browse()
    assert not {"img", "script"} & set(seen["tags"])
    assert all(f"{name}{odd}" in seen["text"] for name in ("zone", "db", "a"))
