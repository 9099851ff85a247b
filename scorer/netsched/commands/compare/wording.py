"""A comparison in words and rows, for the terminal and the report alike, and as JSON."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from netsched.commands.compare.comparison import Comparison
from netsched.commands.compare.variation import Change
from netsched.commands.plan.money import Price, cost_a_month, monthly
from netsched.durations import timestamp
from netsched.words import figure, percent, some

_VERDICTS = {"unchanged": "within the usual variation", "unknown": "cannot tell"}
_KEYS = {"p50": "p50Ms", "p99": "p99Ms", "errors": "errorShare"}
_PLACEMENT: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "score": ("Placement score", figure),
    "call_rtt_ms": ("RTT of a call", lambda value: figure(value, "ms")),
    "cross_zone_share": ("Calls across zones", percent),
}


class Row(NamedTuple):
    title: str
    before: str
    after: str
    predicted: str = ""
    usual_variation: str = ""
    verdict: str = ""


def headline(result: Comparison) -> str:
    if not result.traffic:
        return _of_responses(result)
    was, now = (percent(each.share) for each in result.traffic)
    crossed = f"Measured: {was} of its bytes crossed zones before, and {now} after."
    return crossed if result.verdict == "unknown" else f"{crossed} {_of_responses(result)}"


def _of_responses(result: Comparison) -> str:
    if result.verdict == "unknown":
        return "Whether the application gained cannot be told."
    moved = [
        f"{name} {'fell' if change.verdict == 'better' else 'rose'} "
        f"from {_shown(name, change.before)} to {_shown(name, change.after)}"
        for name, change in result.changes.items()
        if change.verdict in ("better", "worse")
    ]
    said = f"{result.verdict.capitalize()}: {'; '.join(moved)}."
    if not moved:
        said = "No gain and no loss: the difference is within the usual variation."
    if result.load and result.load_changed:
        was, now = map(figure, result.load)
        said += f" But the load changed, from {was} to {now} requests a second, so this is not like for like."
    return said


def setting(result: Comparison) -> list[str]:
    """What was compared."""
    (seconds, before, after), run, application = result.windows, result.run, result.application
    span = f"{seconds:g}s"
    lines = [f"The {span} before {timestamp(before)}, and the {span} from {timestamp(after - seconds)}."]
    if run:
        moves = f"{run.moved} move{'s' * (run.moved != 1)}"
        lines.append(
            f"Between them, {moves} by {'the ' * (run.by == 'healer')}{run.by}: {run.reason.rstrip('.')}."
        )
    if application:
        of = f" of {some(application.workloads)}" if application.workloads else ""
        lines.append(f"Response times{of}, from {application.query.title}.")
    return lines


def columns(found: list[Row]) -> dict[str, str]:
    """The figures that some row has, with their titles."""
    names = (name for name in Row._fields[1:-1] if any(getattr(row, name) for row in found))
    return {name: name.replace("_", " ").capitalize() for name in names}


def rows(result: Comparison, price: Price | None) -> list[Row]:
    found = []
    if result.traffic:
        found.append(Row("Bytes across zones", *(percent(each.share) for each in result.traffic)))
        found.append(Row("A month of them", *(monthly(each.crossing, None) for each in result.traffic)))
        if price:
            found.append(Row("Their price", *(monthly(each.crossing, price) for each in result.traffic)))
    found += [_row(name, change) for name, change in result.changes.items()]
    if result.load:
        was, now = map(figure, result.load)
        found.append(
            Row("Requests a second", was, now, verdict="changed" if result.load_changed else "steady")
        )
    for key, (title, shown) in _PLACEMENT.items():
        was, now = (shown(getattr(each, key, None)) for each in result.placement)
        run = result.run
        predicted = " → ".join(shown(getattr(each, key)) for each in (run.before, run.after)) if run else ""
        known = (*result.placement, run and run.before)
        if any(getattr(each, key, None) is not None for each in known):
            found.append(Row(title, was, now, predicted))
    return found


def as_json(result: Comparison, price: Price | None) -> dict[str, Any]:
    (seconds, *ends), application = result.windows, result.application
    sides = ("before", "after")
    figures = {
        _KEYS[name]: {
            "before": change.before,
            "after": change.after,
            "usualVariation": change.usual_variation,
            "verdict": change.verdict,
        }
        for name, change in result.changes.items()
    }
    return {
        "name": result.group,
        "namespace": result.namespace,
        "verdict": result.verdict,
        "windows": {
            side: [timestamp(end - seconds), timestamp(end)] for side, end in zip(sides, ends, strict=True)
        },
        "measured": result.traffic
        and {
            side: {
                "crossZoneShare": each.share,
                "crossZoneBytesPerSecond": each.crossing,
                "costPerMonth": cost_a_month(each.crossing, price),
            }
            for side, each in zip(sides, result.traffic, strict=True)
        },
        "source": application.query.title if application else None,
        "workloads": list(application.workloads) if application else [],
        **{key: figures.get(key) for key in _KEYS.values()},
        "requestsPerSecond": dict(zip(sides, result.load, strict=True)) if result.load else None,
        "loadChanged": result.load_changed,
        "placement": dict(zip(sides, msgspec.to_builtins(result.placement), strict=True)),
        "predicted": result.run and {side: msgspec.to_builtins(getattr(result.run, side)) for side in sides},
        "notes": result.notes,
    }


def _row(name: str, change: Change) -> Row:
    usual = "" if change.usual_variation is None else f"±{_shown(name, change.usual_variation)}"
    was, now = _shown(name, change.before), _shown(name, change.after)
    return Row(
        name.capitalize() if name == "errors" else name,
        was,
        now,
        "",
        usual,
        _VERDICTS.get(change.verdict, change.verdict),
    )


def _shown(name: str, value: float) -> str:
    return figure(100 * value, "%") if name == "errors" else figure(value, "ms")
