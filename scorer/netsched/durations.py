"""Durations and times as text."""

from contextlib import suppress
from datetime import UTC, datetime

from netsched.errors import InputError
from netsched_exporter.units import parse_duration

TIME_FORMS = "90m (ago), 2025-03-01T14:05:00Z or a Unix time"
# A bare number this large is a Unix time; a smaller one is seconds ago.
_UNIX_TIMES_FROM = 1e9


def timestamp(seconds: float) -> str:
    """A Unix time, as Kubernetes writes it."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(text: str, now: float) -> float:
    """The Unix time that `--at` means. A date and time with no zone is local."""
    try:
        moment = _moment(text.strip(), now)
    except (ValueError, OverflowError):
        raise InputError(f"--at: {text!r} is not a time such as {TIME_FORMS}") from None
    if moment > now:
        raise InputError(f"--at: {text} is in the future")
    if moment < 0:
        raise InputError(f"--at: {text} is before 1970")
    return moment


def _moment(text: str, now: float) -> float:
    try:
        seconds = parse_duration(text.removeprefix("-"))
    except ValueError:
        return datetime.fromisoformat(text).timestamp()
    return seconds if text[-1].isdigit() and seconds >= _UNIX_TIMES_FROM else now - seconds


def span(seconds: float) -> str:
    """A duration, as flags take it."""
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= 2 * size or seconds == size:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.0f}s"


def go_duration(text: str) -> float | None:
    """Seconds in a duration such as `1h30m`, as Kubernetes' tools write them. None for any other text."""
    # Go knows neither days nor bare numbers.
    if "d" not in text and text[-1:].isalpha():
        with suppress(ValueError):
            return parse_duration(text)
    return None
