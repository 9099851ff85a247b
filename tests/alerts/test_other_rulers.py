"""The rules on Prometheus 3, and split into groups that a ruler runs in any order."""

import subprocess

import pytest

from netsched_alerts import RuleSettings, names, rule_file
from netsched_lab.bench.faults.replay import ever_fired, named, replay
from netsched_lab.bench.faults.scenarios import alert, scenarios
from netsched_lab.bench.faults.series import World, mesh, scrapes
from netsched_lab.network import Link, even_zones, four_zones
from tests.support import ROOT, program

pytestmark = pytest.mark.slow(seconds=40)

NO_TCP = Link(blocks_tcp=True)


def test_the_unit_tests_pass_on_prometheus_3():
    promtool = program("promtool3")
    assert "version 3." in subprocess.check_output([promtool, "--version"], text=True)
    files = sorted((ROOT / "alerts/tests").glob("*.yaml"))
    done = subprocess.run([promtool, "test", "rules", *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["partition", "dead node"])
def test_split_groups_in_their_worst_order_page_late_but_not_wrongly(name):
    """These wait the least before they page, so half of an evaluation's blame would show here first."""
    program("promtool")
    network, peers, rules = four_zones(), 8, rule_file(RuleSettings(), 20)
    far = next(node for node in mesh(network.nodes, peers)["worker-01"] if network.zones[node] == "zone-b")
    [fault] = (each for each in scenarios(("worker-01", far)) if each.name == name)
    # The fault starts just after an evaluation, and each group runs just before the one that it reads.
    start, end, last = 910, 1620, 2220
    series = scrapes(fault.worlds(network, start, end), last, peers)
    [alerts] = replay(rules, series, [(ever_fired(last), last)], reversed)
    fired = {named(labels): at - start for labels, at in alerts}
    assert set(fired) == set(fault.expected)
    assert max(fired.values()) <= 140 + 30 * rules.count("- name: netsched.network-"), "one interval a cut"


@pytest.mark.parametrize(
    ("zones", "fault", "expected"),
    [("ab", Link(100), "ZoneDegraded"), ("abc", Link(100), "ZoneDegraded"), ("abc", NO_TCP, "TcpBlocked")],
    ids=["slow, of two", "slow, of three", "no TCP"],
)
def test_a_zones_fault_is_one_alert_where_each_rule_sees_only_the_last_evaluation(zones, fault, expected):
    """As under vmalert."""
    program("promtool")
    network = even_zones(dict.fromkeys(zones, 3), within=Link(1), between=Link(2))
    series = scrapes([World(0, network), World(420, network.degraded("a", by=fault))], 1080)
    queries = [(ever_fired(1080), 1080), (f'last_over_time({names.NODE_DEGRADED}{{zone!="a"}}[1h])', 1080)]
    alerts, elsewhere = replay(rule_file(RuleSettings(warm_up="1m"), 1), series, queries, reversed)
    assert [named(labels) for labels, _ in alerts] == [alert(expected, "a")]
    assert elsewhere == []
