"""`netsched links`."""

import csv
import json

import numpy as np
import pytest

from netsched.commands.links.heatmap import heat_map, short
from netsched.commands.links.tables import csv_rows, overview
from netsched.commands.output import print_csv
from netsched.names import LATENCY
from netsched.network.coverage import covering
from netsched.network.health import health
from netsched.network.topology import parse_topology
from netsched_lab.network import DEAD, Link, even_zones, four_zones
from tests.scorer.commands.support import netsched


@pytest.fixture
def links(tmp_path):
    def run(spec, *args):
        file = tmp_path / "topology.json"
        file.write_text(json.dumps(spec))
        return netsched("links", f"--topology={file}", *args)

    return run


def with_zones(network, spec=None):
    return (spec or network.snapshot()) | {
        "nodes": {node: {"zone": zone} for node, zone in network.zones.items()}
    }


def rows_under(title, text):
    block = text.partition(title)[2].partition("\n\n")[0]
    return [line.split() for line in block.splitlines()[3:] if line.strip()]


def test_the_worst_are_the_faulty_not_the_far(links):
    network = four_zones().degraded("worker-03", by=Link(5)).degraded("worker-06", "worker-07", by=Link(30))
    text = links(with_zones(network)).out
    assert text.startswith("19 nodes, 4 zones, 342 links")
    assert [row[:3] for row in rows_under("Worst nodes", text)] == [["worker-03", "zone-a", "+5.00"]]
    first, second, *_ = rows_under("Worst links", text)
    assert first[:4] == ["worker-06", "worker-07", "30.50", "(0.50)"]
    assert "worker-03" in second


def test_a_dead_node_is_a_cross_and_comes_first(links):
    text = links(with_zones(four_zones().degraded("worker-02", by=DEAD))).out
    row = next(line for line in text.splitlines() if line.startswith("worker-02"))
    assert row.split()[2:].count("x") == 18
    assert rows_under("Worst nodes", text)[0] == ["worker-02", "zone-a", "unreachable"]
    assert "worker-02" not in text.partition("Worst links")[2]


@pytest.mark.parametrize("restarted", [True, False])
def test_after_an_outage_only_the_node_that_was_down_is_among_the_worst(links, restarted):
    network = even_zones(dict.fromkeys("abc", 2), Link(0.3, 0, 8000), Link(2, 0, 8000))
    spec = with_zones(network)
    # A restarted exporter has lost no probe itself. The rules' medians are then half way, as they are here.
    for node in set(network.nodes) - {"a-1"}:
        spec["lossrate"][node]["a-1"] = 60
        spec["lossrate"]["a-1"][node] = 0 if restarted else 60
        spec["nodes"][node] |= {"lossrate": -15, "bandwidth": 0.6}
    medians = {a: {b: 30 * ("a" in (a, b)) for b in "abc"} for a in "abc"}
    spec["baselines"] = {"lossrate": medians, "bandwidth": {a: dict.fromkeys("abc", 8000) for a in "abc"}}
    text = links(spec).out
    assert rows_under("Worst nodes", text) == [["a-1", "a", "+0.00", "+60.0", "×1.00"]]
    assert all("a-1" in row for row in rows_under("Worst links", text)[:4])
    assert rows_under("Node", links(spec, "--node=a-2").out) == [["a-2", "a", "+0.00", "+0.0", "×0.60"]]

    spec["nodes"]["b-1"]["bandwidth"] = 0.1
    assert {row[0] for row in rows_under("Worst nodes", links(spec).out)} == {"a-1", "b-1"}


def test_no_table_is_empty(links):
    pair = with_zones(even_zones({"a": 2}, Link(1), Link(1)).degraded("a-1", by=DEAD))
    assert "Worst links" not in links(pair).out
    healthy = {"summary": True, "baselines": {"latency": {"a": {"a": 1}}}, "nodes": pair["nodes"]}
    assert "Worst" not in links(healthy).out
    assert "holds none of its links" in links(healthy, "--node=a-1").out


def test_a_large_cluster_is_shown_by_zone_and_a_zone_by_its_worst_nodes(links):
    network = even_zones(dict.fromkeys("abcd", 1250), Link(), Link())
    nodes = network.nodes
    latency = {
        node: {
            peer: 1 + (node[0] != peer[0]) + 9 * ("c-7" in (node, peer))
            for peer in nodes[at % 313 :: 313]
            if peer != node
        }
        for at, node in enumerate(nodes)
    }
    spec = with_zones(network, {"latency": latency})
    text = links(spec).out
    assert ["a", "(1250)", "1", "1.00", "2.00", "2.00", "2.00"] in [
        line.split() for line in text.splitlines()
    ]
    assert rows_under("Worst nodes", text)[0][0] == "c-7"
    assert len(text.splitlines()) < 40
    text = links(spec, "--zone=c").out
    assert "the 32 worst of 1250 nodes" in text
    assert "\nc-7 " in text


def test_json_reads_back_as_the_same_network(links):
    first = json.loads(links(with_zones(four_zones().degraded("worker-03", by=Link(5))), "-o", "json").out)
    assert first["latency"]["worker-03"]["worker-16"] == 15
    assert json.loads(links(first, "-o", "json").out) == first


def test_csv_has_a_row_for_each_link_of_the_chosen_node(links):
    rows = list(
        csv.DictReader(links(with_zones(four_zones()), "--node=worker-01", "-o", "csv").out.splitlines())
    )
    assert len(rows) == 36
    far = next(row for row in rows if row["target_node"] == "worker-19")
    assert [far[key] for key in ("target_zone", "rtt_ms", "loss_percent", "bandwidth_mbps")] == [
        "zone-far",
        "10",
        "5",
        "20",
    ]


def test_names_stay_text_and_a_missing_metric_is_said(links):
    text = links({"latency": {"[red]a": {"b": 1}}}, "--metric=bandwidth").out
    assert "[red]a" in text
    assert "No link has a figure for Mbit/s" in text


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--node=worker-1", "has no node worker-1; did you mean"),
        ("--zone=moon", "has no zone moon"),
        ("--at=1h", "--at needs --prometheus-url"),
    ],
)
def test_a_bad_flag_gets_one_line(links, flag, message):
    done = links(with_zones(four_zones()), flag)
    assert (done.code, done.out, len(done.err.splitlines())) == (1, "", 1)
    assert message in done.err


@pytest.mark.parametrize("width", [60, 80, 100, 200])
def test_the_heat_map_fits_the_terminal(width):
    values = np.random.default_rng(0).uniform(0.1, 900, (19, 19))
    text = heat_map([f"worker-{n:02}" for n in range(19)], values, values < 0, values < 0, LATENCY, width)
    assert max(map(len, text.plain.splitlines()[:20])) <= width
    assert len({span.style for span in text.spans}) > 3


def test_noise_on_a_uniform_network_is_one_colour():
    values = np.random.default_rng(0).uniform(0.2, 0.3, (5, 5))
    text = heat_map(list("abcde"), values, values < 0, values < 0, LATENCY, 100)
    assert len({span.style for span in text.spans} - {"dim"}) == 1


def test_only_a_fault_is_red():
    def red_cells(network):
        snapshot = covering(parse_topology(network.snapshot()), network.zones)
        _, cells, *_ = overview(snapshot, health(snapshot), LATENCY, None, 0, 100)
        return sum("#c0302f" in span.style for span in cells.spans)

    network = even_zones({"a": 4, "b": 4}, Link(0.1), Link(2))
    assert red_cells(network) == 0
    assert red_cells(network.degraded("a-1", by=Link(rtt_ms=9))) == 14


def test_figures_shorten_to_their_room():
    assert [short(value, 3) for value in (0, 0.25, 1.34, 10.4, 940, 9400, 25000)] == [
        "0", ".25", "1.3", "10", "940", "9k", "25k",
    ]  # fmt: skip


@pytest.mark.parametrize("name", ["=1+2", "+1", "-1", "@SUM(1)", " =1", "\t=1", "a;=1", "a\n=1"])
def test_no_name_in_a_csv_runs_as_a_formula(name, capsys):
    print_csv(csv_rows(parse_topology({"latency": {name: {"b": 1}}, "nodes": {"b": {"zone": name}}})))
    out = capsys.readouterr().out
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(out.splitlines(), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]
    assert name in out.replace("'", "")
