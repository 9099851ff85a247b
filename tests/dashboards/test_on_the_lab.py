"""The whole loop, with a slow node under a running application: pages, rules and panels on real data."""

import json
import re
import shutil
import subprocess
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from netsched_alerts import names
from netsched_dashboards import dashboard_files
from netsched_lab import boutique, objects, slices, web, webhook
from netsched_lab.errors import LabError
from netsched_lab.mesh import QUICK_BANDWIDTH
from netsched_lab.network import Link, even_zones
from netsched_lab.waiting import wait_for
from tests.support import ROOT, program

pytestmark = pytest.mark.slow(seconds=100)

NETWORK = even_zones({"a": 3, "b": 2}, within=Link(1, 0, 100), between=Link(4, 0, 50))
# This lab has no connection table. test_traffic.py has that dashboard.
DASHBOARDS = [json.loads(text) for name, text in dashboard_files().items() if "traffic" not in name]
PANELS = {
    f"{dashboard['uid']} {panel['id']} {panel['title']}": panel
    for dashboard in DASHBOARDS
    for panel in dashboard["panels"]
    if "targets" in panel
}
# As Grafana fills them in: no cluster label, "All" where it is offered, and one node.
VARIABLES = {
    "cluster": "",
    "zone": ".*",
    "peer": ".*",
    "appgroup": ".*",
    "node": "a-1",
    "__rate_interval": "10m",
}


def filled(query):
    return re.sub(r"\$([a-z_]+)", lambda match: VARIABLES[match[1]], query)


@pytest.fixture(scope="module", autouse=True)
def on_prometheus_3():
    """Where there is one. The other tests of the whole loop run on the lab's 2.34."""
    with pytest.MonkeyPatch.context() as patch:
        if shutil.which("prometheus3"):
            patch.setenv("NETSCHED_LAB_PROMETHEUS", "prometheus3")
        yield


def steer_and_route(lab, loop):
    """A pod that is steered, one that is not, and a Service, for the webhook's panels."""
    lab.cluster.start_controller_manager("endpointslice")
    server = webhook.start(lab, topology=NETWORK.snapshot(), address=webhook.register(lab, routes=True))
    loop.prometheus.set_targets("netsched-webhook", {server.address: {}})
    webhook.wait_steering(lab, "labelled")
    lab.cluster.create_namespace("labelled", webhook.ENABLED | webhook.ROUTED)
    wait_for(lambda: loop.prometheus.query(names.WEBHOOK_PODS), "a scrape of the webhook at rest")
    for app in ("frontend", "adservice"):
        slices.add_pods(lab.api, "labelled", app, ["a-1", "b-1"])
    steered = objects.deployment("cartservice", scheduler="netsched")
    lab.api.apply([steered, objects.pod("stranger"), slices.service("adservice")], "labelled")


@pytest.fixture(scope="module")
def loop(own_lab):
    lab = own_lab
    lease = {"metadata": {"name": "scheduler"}, "spec": {"renewTime": f"{datetime.now(UTC):%FT%T.%fZ}"}}
    lab.api.request("POST", "/apis/coordination.k8s.io/v1/namespaces/default/leases", lease)
    loop = lab.start_loop(
        NETWORK,
        exporter_args=[*QUICK_BANDWIDTH, "--allow-endpoints=127.0.0.0/8"],
        controller_args=["--scheduler-lease=default/scheduler"],
    )
    lab.api.apply([boutique.appgroup()])
    lab.wait_steering(loop.scorer, boutique.GROUP)
    wait_for(lambda: loop.prometheus.query(names.SCORER_BINDINGS), "a scrape of the scorer at rest")
    lab.api.apply(boutique.deployments(), "default")
    sick = lab.cluster.wait_bound(11, "default")["frontend"][0]
    # A group with what Online Boutique lacks: stated traffic, an endpoint, and two replicas in one zone.
    lab.cluster.create_namespace("pair")
    calls = [{"name": "twin", "dependencies": [{"name": "twin", "bytesPerSecond": 1000}]}]
    calls.append({"name": "outside", "endpoint": loop.controller.address})
    twins = [objects.pod(f"twin-{n}", app="twin", nodeName="b-1") for n in (1, 2)]
    lab.api.apply([objects.appgroup("pair", calls), *twins], "pair")
    steer_and_route(lab, loop)
    loop.mesh.set_network(NETWORK.degraded(sick, by=Link(rtt_ms=100, narrow_flows=0.5)))
    expected = {("NetschedNodeDegraded", sick), ("NetschedAppGroupShortOfZones", None)}

    def firing():
        return {
            (alert["labels"]["alertname"], alert["labels"].get("node")) for alert in loop.prometheus.firing()
        }

    wait_for(lambda: expected <= firing(), "the alerts on the slow node and on the group", timeout=300)
    return loop


@pytest.fixture(scope="module")
def pages(loop):
    servers = (loop.mesh.exporters["a-1"], loop.scorer, loop.controller)
    return [web.get(f"{server.url}/metrics").decode() for server in servers]


@pytest.mark.parametrize("panel", PANELS.values(), ids=PANELS)
def test_every_query_of_a_panel_returns_data(loop, panel):
    for target in panel["targets"]:
        query = filled(target["expr"])

        def numbers(query=query):
            return [labels for labels, value in loop.prometheus.query(query) if value == value]

        found = wait_for(numbers, f"data from {query}", timeout=60)
        for label in re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]):
            # Only a pod that was passed over has a reason.
            meant = [each for each in found if (label, each.get("outcome")) != ("reason", "steered")]
            assert meant and all(label in labels for labels in meant)


def test_this_is_prometheus_3(loop):
    program("prometheus3")
    assert loop.prometheus.get("/api/v1/status/buildinfo")["data"]["version"].startswith("3.")


def test_every_variable_has_values(loop):
    for dashboard in DASHBOARDS:
        for variable in dashboard["templating"]["list"][1:]:
            query, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled(variable["query"])).groups()
            values = {labels.get(label, "") for labels, _ in loop.prometheus.query(query)}
            assert values == {""} if label == "cluster" else values - {""}, variable["name"]


def test_no_rule_fails_and_every_description_renders(loop):
    groups = loop.prometheus.get("/api/v1/rules")["data"]["groups"]
    assert [rule["name"] for group in groups for rule in group["rules"] if rule["health"] != "ok"] == []
    for alert in loop.prometheus.firing():
        assert not re.search("error|unknown|no value|%!", alert["annotations"]["description"])


def test_promtool_accepts_every_metrics_page(pages):
    for page in pages:
        done = subprocess.run(
            [program("promtool"), "check", "metrics"], input=page, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def test_every_metric_served_is_in_the_reference(pages):
    reference = (ROOT / "docs/metrics.md").read_text()
    for page in pages:
        served = [family.name for family in text_string_to_metric_families(page) if "netsched" in family.name]
        assert served
        assert [name for name in served if not re.search(f"`{name}(_total)?`", reference)] == []


def test_links_shows_the_present_and_the_past(own_lab, loop):
    def worst_rtt(*args):
        rows = own_lab.netsched("links", f"--prometheus-url={loop.prometheus.url}", "-o", "csv", *args)
        return max(float(row.split(",")[4] or 0) for row in rows.splitlines()[1:])

    first = loop.prometheus.value(f"min_over_time(timestamp({names.CLUSTER_RTT_MAX} < 0.05)[1h:1s])")
    assert worst_rtt() > 100
    assert worst_rtt(f"--at={first:.0f}") < 50
    with pytest.raises(LabError, match="--at 3d: Prometheus at"):
        worst_rtt("--at=3d")
