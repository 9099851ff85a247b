"""The manual names every metric and rule, and nothing that is gone."""

import re
from dataclasses import fields

import yaml

from netsched_alerts import RuleSettings, chart, names, rule_file
from netsched_exporter import names as raw
from tests.support import ROOT


def declared(module):
    return {value for key, value in vars(module).items() if key.isupper() and "netsched_" in str(value)}


def test_the_reference_has_exactly_the_metrics_and_rules():
    documented = set(re.findall(r"`([a-z_:]*netsched_[a-z_:]+)`", (ROOT / "docs/metrics.md").read_text()))
    assert documented == declared(raw) | declared(names)


def test_each_recorded_name_has_one_rule():
    groups = yaml.safe_load(rule_file(RuleSettings()))["groups"]
    recorded = [rule["record"] for group in groups for rule in group["rules"] if "record" in rule]
    assert sorted(recorded) == sorted(name for name in declared(names) if ":" in name)


def test_the_settings_in_the_manual_have_their_true_defaults():
    rows = re.findall(r"^\| `([a-z]\w+)` \| `(.*?)` \|", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE)
    defaults = {chart.value_name(setting.name): setting.default for setting in fields(RuleSettings)}
    assert rows and {name: yaml.safe_load(default) for name, default in rows}.items() <= defaults.items()
