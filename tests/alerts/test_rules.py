"""The rule file as a whole: valid, up to date, tested, and each alert with its runbook."""

import re
import subprocess

import pytest
import yaml

from netsched_alerts import RuleSettings, names, rule_file
from netsched_alerts.model import Alert
from netsched_alerts.render import rule_groups
from netsched_alerts.settings import SettingError
from netsched_exporter import names as raw
from netsched_lab.monitoring import start_victoria_metrics
from netsched_lab.waiting import wait_for
from tests.support import ROOT, program

ALERTS = [rule for group in rule_groups(RuleSettings()) for rule in group.rules if isinstance(rule, Alert)]
UNIT_TESTS = sorted((ROOT / "alerts/tests").glob("*.yaml"))


def run(name, *args):
    done = subprocess.run([program(name), *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_committed_rule_file_is_up_to_date():
    committed = (ROOT / "alerts/rules.yaml").read_text()
    assert committed == rule_file(RuleSettings()), "run: netsched render rules > alerts/rules.yaml"


@pytest.mark.parametrize("settings", [RuleSettings(), RuleSettings.quick(), RuleSettings(selector='job="x"')])
def test_promtool_and_vmalert_accept_the_rules(settings, tmp_path):
    file = tmp_path / "rules.yaml"
    file.write_text(rule_file(settings))
    run("promtool", "check", "rules", "--lint-fatal", file)
    run("vmalert", "-dryRun", f"-rule={file}")


@pytest.mark.slow(seconds=40)
def test_vmalert_can_write_every_description_when_labels_are_missing(sandbox):
    program("vmalert")
    rules = [
        {"alert": alert.name, "expr": "vector(1)", "annotations": {"text": alert.summary + alert.description}}
        for alert in ALERTS
    ]
    store, _ = start_victoria_metrics(sandbox, yaml.safe_dump({"groups": [{"name": "all", "rules": rules}]}))
    # An alert whose text fails to render is not raised at all.
    wait_for(lambda: store.value("count(ALERTS)") == len(ALERTS), "every alert to be raised")


@pytest.mark.slow(seconds=40)
@pytest.mark.parametrize("file", UNIT_TESTS, ids=lambda file: file.name)
def test_promtools_unit_tests_pass(file):
    run("promtool", "test", "rules", file)


def test_rules_absent_fires_when_the_recording_rules_are_missing(tmp_path):
    health = [
        group for group in yaml.safe_load(rule_file(RuleSettings()))["groups"] if "health" in group["name"]
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": health}))
    fired = {
        "exp_labels": {"severity": "warning"},
        "exp_annotations": {
            "summary": "The recording rules give no figures.",
            "description": "2 nodes probe, but nothing is recorded from them. "
            "Network alerts cannot fire and the scorer gets no new data.",
            "runbook_url": "alerts/runbooks.md#netschedrulesabsent",
        },
    }
    test = {
        "input_series": [
            *({"series": f'{raw.PROBE_PEERS}{{source_node="{node}"}}', "values": "1x20"} for node in "ab"),
            {"series": names.CLUSTER_LINK_PROBES, "values": "_x10 1x10"},
        ],
        "interval": "1m",
        "alert_rule_test": [
            {"alertname": "NetschedRulesAbsent", "eval_time": at, "exp_alerts": expected}
            for at, expected in (("4m30s", []), ("5m", [fired]), ("12m", []))
        ],
    }
    file = tmp_path / "test.yaml"
    file.write_text(
        yaml.safe_dump({"rule_files": ["rules.yaml"], "evaluation_interval": "30s", "tests": [test]})
    )
    run("promtool", "test", "rules", file)


def test_every_other_alert_has_a_unit_test():
    files = (yaml.load(file.read_text(), yaml.CSafeLoader) for file in UNIT_TESTS)
    tested = {test["name"] for file in files for test in file["tests"]}
    assert tested == {alert.name for alert in ALERTS} - {"NetschedRulesAbsent"}


def test_every_alert_has_a_runbook_that_says_what_to_run():
    _, *sections = re.split(r"^## ", (ROOT / "alerts/runbooks.md").read_text(), flags=re.MULTILINE)
    with_commands = {section.split()[0] for section in sections if "```sh" in section}
    assert with_commands == {alert.name for alert in ALERTS}


def test_the_manual_gives_every_alert_with_its_severity():
    rows = re.findall(r"^\| `(Netsched\w+)` \| (\w+) \|", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE)
    assert dict(rows) == {alert.name: alert.severity for alert in ALERTS}


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("interval", "30"),
        ("interval", "0s"),
        ("loss_window", "5m]) or vector(1"),
        ("degraded_for", "5m\n"),
        ("selector", "job=netsched"),
        ("selector", 'job="a"} or up{job="b"'),
        ("selector", 'job="a\nb"'),
        ("loss_floor", 1.5),
        ("latency_floor_seconds", float("nan")),
        ("latency_floor_seconds", float("inf")),
        ("latency_ratio", -1),
        ("generation", 1.5),
        ("runbook_url", "https://wiki/{{ .x }}"),
    ],
)
def test_a_bad_setting_is_refused_by_name(setting, value):
    with pytest.raises(SettingError, match=f"^{setting.replace('_', '-')} must be "):
        RuleSettings(**{setting: value})
