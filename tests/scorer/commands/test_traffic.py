"""`netsched traffic`, and the measured bytes of `report` and `compare`, from a real Prometheus."""

import csv
import time
from itertools import product

import numpy as np
import pytest

from netsched.commands.traffic.bill import Modelled
from netsched.groups.calls.flows import Totals
from netsched_lab import objects
from netsched_lab.network import Link, even_zones
from netsched_lab.sandbox import Sandbox
from tests.scorer.commands.history import prometheus_with
from tests.scorer.commands.support import netsched, nodes_of, running, save, service
from tests.scorer.commands.test_report import words
from tests.scorer.commands.traffic import flow

MINUTES = 200
CHANGE, JOB = 60, 180
NETWORK = even_zones(dict.fromkeys("abc", 2), Link(0.2, 0, 5000), Link(1.2, 0, 5000))
ZONES = {"edge/ingress": "abc", "shop/web": "abc", "shop/cart": "ab", "shop/db": "bc"}
RATES = {("edge/ingress", "shop/web"): 9e6, ("shop/web", "shop/cart"): 3e6, ("shop/cart", "shop/db"): 2e6}


def series():
    minute = np.arange(MINUTES)
    agent, watching = {"instance": "agent"}, ("netsched_flow_coverage_ratio", {}, np.ones(MINUTES))

    def counted(caller, callee, zones, rate):
        counts = np.cumsum(60 * rate * np.ones(MINUTES))
        return flow(caller, callee, zones, counts, counts / 1e4)

    def of_shop():
        for (caller, callee), rate in RATES.items():
            pairs = list(product(ZONES[caller], ZONES[callee]))
            for a, b in pairs:
                # The ingress kept its calls in their zone until the change.
                share = np.where((minute < CHANGE) & (callee == "shop/web"), 3 * (a == b), 1) / len(pairs)
                yield from counted(caller, callee, (a, b), rate * share)
        yield from counted("cart", "(unknown)/(unknown)", ("a", ""), 1e6)
        yield from flow("report", "db", "ab", np.where(minute < JOB, np.nan, 3.6e9), np.full(MINUTES, np.nan))
        yield from counted("odd/=cmd<b>", "odd/db", "ab", 1e3)
        yield watching

    def half_blind():
        yield from counted("web", "cart", "ab", 1e6)
        yield "netsched_flow_uncounted_connections", next(flow("cart", "db", "ab", 0))[1], np.full(MINUTES, 4)
        yield from flow("web", "db", "ab", np.full(MINUTES, np.nan), 60 * minute)
        yield "netsched_flow_coverage_ratio", {}, np.full(MINUTES, 0.5)

    def steady(absent=(), **target):
        for name, labels, values in (*counted("web", "cart", "ab", 1e6), watching):
            yield name, labels | target, np.where(np.isin(minute, absent), np.nan, values)

    def jobs():
        # A GB every 45 minutes. The agent shows 0 for an idle pair before it drops it.
        age = (minute - 20) % 45
        sizes = np.select([minute < 20, age < 20, age < 30], [np.nan, 1e9, 0], np.nan)
        yield next(flow("batch/backup", "batch/db", "ab", sizes))
        yield next(flow("once/import", "once/db", "ab", np.where(minute < MINUTES - 5, np.nan, 3.6e9)))
        yield watching

    stores = {
        "whole": of_shop(),
        "blind": half_blind(),
        "jobs": jobs(),
        "scraped-twice": (*steady(job="monitor", pod="agent"), *steady(job="annotations")),
        "pair-with-a-gap": (*steady(replica="a"), *steady(range(MINUTES - 70, MINUTES - 58), replica="b")),
        "ended": steady(range(MINUTES - 30, MINUTES)),
    }
    for cluster, found in stores.items():
        yield from ((name, labels | agent | {"cluster": cluster}, values) for name, labels, values in found)


@pytest.fixture(scope="module")
def prometheus():
    with Sandbox() as sandbox:
        yield prometheus_with(sandbox, series(), int(time.time()) - 60 * (MINUTES - 1), 60)


@pytest.fixture
def run(prometheus):
    def run(command, *flags, store="whole"):
        return netsched(
            command, f"--prometheus-url={prometheus.url}", f"--prometheus-matcher=cluster={store}", *flags
        )

    return run


def cluster():
    items = nodes_of(NETWORK)
    for workload, zones in ZONES.items():
        namespace, name = workload.split("/")
        pods = running({name: [NETWORK.nodes_in(zone)[0] for zone in zones]})
        for pod in pods:
            pod["metadata"]["ownerReferences"][0]["name"] += "-1"
        for each in (objects.deployment(name, len(zones)), service(name), *pods):
            items.append(each | {"metadata": each["metadata"] | {"namespace": namespace}})
    return items


@pytest.fixture
def files(tmp_path):
    network = save(tmp_path / "net.json", NETWORK.snapshot())
    return "-f", save(tmp_path / "all.json", cluster()), "--topology", network


def pairs(ran):
    return {f"{each['sourceWorkload']} {each['destinationWorkload']}": each for each in ran.json["pairs"]}


def test_pairs_are_ranked_and_priced_with_no_cluster_at_all(run):
    ran = run("traffic", "-n", "shop", "--price-per-gb=0.02", "-ojson")
    crossing = {name: each["crossZoneBytesPerSecond"] for name, each in pairs(ran).items()}
    expected = {
        "ingress web": 6e6,
        "web cart": 2e6,
        "cart db": 1.5e6,
        "report db": 1e6,
        "cart (unknown)": None,
    }
    assert list(crossing) == list(expected)
    assert crossing == pytest.approx(expected)
    assert ran.json["costPerMonth"] == pytest.approx(10.5e6 * 730 * 3600 / 1e9 * 0.02, rel=0.001)
    assert ran.json["crossZoneShare"] == pytest.approx(10.5 / 15, rel=0.001)
    assert ran.json["modelledRoutingSavesPerMonth"] is None
    assert "no savings are modelled" in ran.err


def test_savings_are_modelled_with_no_appgroup(run, files):
    found = pairs(run("traffic", "-A", *files, "-ojson"))
    today, later = (
        {name: each[f"modelled{step}SavesBytesPerSecond"] for name, each in found.items()}
        for step in ("Routing", "Rollout")
    )
    # Every zone has a web, but only two have a cart.
    assert (today["ingress web"], today["web cart"]) == pytest.approx((6e6, 1e6), rel=0.001)
    assert today["cart db"] < later["cart db"] == pytest.approx(1.5e6, rel=0.001)
    assert today["report db"] is None
    shown = run("traffic", *files).out
    assert "The savings are modelled" in shown
    assert "They leave out the pairs with a dash, 2.63 TB a month across zones" in shown


def test_netsched_takes_no_credit_for_the_models_error():
    measured = Totals(bytes=100, zoned=100, crossing=60, uncounted=0)
    assert Modelled(now=0.1, routed=0.1, rolled_out=0.0).savings(measured) == (0, 10)
    assert Modelled(now=0.9, routed=0.9, rolled_out=0.7).savings(measured) == (0, -10)


def test_what_is_not_counted_is_said_and_is_never_zero(run):
    ran = run("traffic", "-n", "shop", store="blind")
    assert "count only 50% of the cluster's connections" in ran.err
    assert "That is at least 2.63 TB a month" in ran.out
    assert "cart db not counted – –" in " ".join(ran.out.split())
    found = pairs(run("traffic", "-ojson", store="blind"))
    for unseen in (found["cart db"], found["web db"]):
        assert (unseen["bytesPerSecond"], unseen["crossZoneBytesPerSecond"]) == (None, None)
    assert "That is at least" in run("traffic", store="ended").out
    assert "flows.enabled=true" in run("traffic", store="none").err
    assert "no flows of the namespace" in run("traffic", "-n", 'a"} or vector(1)').err


@pytest.mark.parametrize(
    ("store", "flags", "rate"),
    [
        ("scraped-twice", (), 1e6),
        ("pair-with-a-gap", (), 1e6),
        ("jobs", ("-n", "once"), 1e6),
        ("jobs", ("-n", "batch"), 1e9 / 3600),
        ("jobs", ("-n", "batch", "--window=190m"), 4e9 / (190 * 60)),
    ],
)
def test_each_byte_is_in_the_bill_once(run, store, flags, rate):
    # increase() adds a scrape to a series that ends, and a job's lasts for 29.
    found = run("traffic", *flags, "-ojson", store=store).json["bytesPerSecond"]
    assert found == pytest.approx(rate, rel=0.035 if "batch" in flags else 0.001)


def test_a_name_stays_text_in_csv(run):
    [row] = csv.DictReader(run("traffic", "-n", "odd", "-ocsv").out.splitlines())
    assert (row["sourceWorkload"], row["crossZoneBytesPerSecond"], row["costPerMonth"]) == (
        "'=cmd<b>",
        "1000",
        "",
    )


def test_the_report_leads_with_measured_bytes(run, files, tmp_path):
    page = run("report", *files, "--price-per-gb=0.02", "--out=-").out
    assert page.index('id="traffic"') < page.index('id="network"')
    assert "edge/ingress shop/web 23.7 TB $315 67% $315 $315" in words(page)
    assert "=cmd&lt;b&gt;" in page
    assert "Incomplete: the agents count only 50%" in run("report", *files, "--out=-", store="blind").out


def test_compare_leads_with_measured_bytes(run, tmp_path):
    group = objects.appgroup("shop", [{"name": "web"}], namespaces=["shop"])
    flags = "-f", save(tmp_path / "all.json", [group, *cluster()]), f"--at={MINUTES - CHANGE}m", "--settle=2m"
    flags += ("--price-per-gb=0.02",)
    text = " ".join(run("compare", *flags).out.split())
    assert "Measured: 0% of its bytes crossed zones before, and 67% after." in text
    assert "Their price $0 $315" in text and "PREDICTED" not in text
    [result] = run("compare", *flags, "-ojson").json["groups"]
    assert result["measured"]["after"]["costPerMonth"] == pytest.approx(315.36, rel=0.001)
    assert result["measured"]["after"]["crossZoneBytesPerSecond"] == pytest.approx(6e6, rel=0.001)
