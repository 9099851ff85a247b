"""The chart beside that of the last release."""

import shutil
import subprocess
import tomllib

import pytest
import yaml

from deploy import generate
from netsched_lab.programs import pinned
from tests.support import LAST_RELEASE, ROOT, unpack_release


@pytest.fixture
def released(tmp_path):
    chart = generate.CHART.relative_to(ROOT)
    return unpack_release(tmp_path, LAST_RELEASE, chart) / chart


def test_an_upgrade_with_only_its_values_is_refused(released, tmp_path):
    """They are all that `--reuse-values` gives, and would leave parts of the chart out without a word."""
    chart = shutil.copytree(generate.CHART, tmp_path / "chart")
    shutil.copy(released / "values.yaml", chart)
    ran = subprocess.run([pinned("helm"), "template", chart], capture_output=True, text=True)
    assert ran.returncode and "at '/rules': missing propert" in ran.stderr


@pytest.mark.parametrize("flags", [[], ["--set=exporter.priorityClassName=netsched-exporter"]])
def test_an_upgrade_changes_no_immutable_field_of_a_priority_class(released, flags):
    def classes(chart):
        text = subprocess.check_output([pinned("helm"), "template", chart, *flags], text=True)
        return {
            each["metadata"]["name"]: (each["value"], each.get("preemptionPolicy", "PreemptLowerPriority"))
            for each in yaml.safe_load_all(text)
            if each and each["kind"] == "PriorityClass"
        }

    old, new = classes(released), classes(generate.CHART)
    assert old and new and old | new == new | old


def test_no_node_has_the_image_already(released):
    """It would run the one that it has, which lacks the chart's new commands and flags."""
    new, old = (yaml.safe_load((each / "Chart.yaml").read_text()) for each in (generate.CHART, released))
    assert new["appVersion"] != old["appVersion"]
    assert new["appVersion"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
