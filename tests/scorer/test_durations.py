from datetime import UTC, datetime

import pytest

from netsched.durations import go_duration, parse_time
from netsched.errors import InputError
from netsched_exporter.units import parse_duration


@pytest.mark.parametrize(("text", "seconds"), [("1h30m", 5400), ("+.5m", 30), ("1.s", 1), ("250us", 25e-5)])
def test_flags_and_annotations_read_a_duration_alike(text, seconds):
    assert go_duration(text) == parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["1d", "30", "-5m", "true", ""])
def test_what_go_would_not_read_as_a_length_of_time_is_none(text):
    assert go_duration(text) is None


def test_times_are_read_in_each_form():
    now = datetime(2025, 3, 1, 15, 35, tzinfo=UTC).timestamp()
    local = datetime.fromtimestamp(now - 5400).isoformat()
    ago = ("90m", "-1h30m", " 90m ", "5400")
    dated = ("2025-03-01T14:05:00Z", "2025-03-01 15:05+01:00", "20250301T140500Z", local, "1740837900")
    assert {parse_time(text, now) for text in (*ago, *dated)} == {now - 5400}
    assert parse_time("15000d", now) == now - 15000 * 86400
    for text, message in (
        ("yesterday", "is not a time"),
        ("", "is not a time"),
        ("2025-13-01", "is not a time"),
        ("2026-01-01", "future"),
        ("99999d", "before 1970"),
        ("0001-01-01T00:00:00Z", "before 1970"),
    ):
        with pytest.raises(InputError, match=message):
            parse_time(text, now)
