"""A real Redis fails over to another zone, under steady requests, and healing moves its callers."""

import time
from pathlib import Path
from statistics import median
from typing import Annotated, NamedTuple

import typer

from netsched.moves.runs import last_moves
from netsched_lab import objects, slices, webhook
from netsched_lab.api import Object
from netsched_lab.bench._targets import print_table, print_target
from netsched_lab.bench.heal.stage import note
from netsched_lab.network import DALLAS
from netsched_lab.real import images, sentinel, service, wiki, writer
from netsched_lab.real.lab import RealLab
from netsched_lab.real.users import Users, request
from netsched_lab.waiting import wait_for

STATUS_SECONDS, CALLERS_SECONDS = 60, 300
PER_SECOND, WRITERS = 10, 2
# At the default, nothing moves until there are 15 minutes of measurements.
_VALUES = {
    "controller": {"heal": True, "extraArgs": ["--window=1m"]},
    "exporter": {"bandwidthBudget": 0},
    "scheduler": {"enabled": False},
}
_GROUP = objects.appgroup(
    "visits",
    [{"name": "writer", "minZones": 1, "dependencies": [{"name": "redis"}]}, {"name": "redis"}],
    objective="Latency",
    healing=True,
)


class Failover(NamedTuple):
    """Its moments, by time.time()."""

    zone: str
    began: float
    promoted: float
    shown: float
    moving: float
    followed: float
    ended: float


def run(failovers: Annotated[int, typer.Option(min=1, max=3, help="All within one cooldown.")] = 2) -> None:
    """Time how the status and the callers follow a failover by Redis Sentinel (root; 4 minutes)."""
    wiki.image()
    image = images.script("writer", Path(writer.__file__))
    with RealLab(DALLAS, quick=False) as lab:
        lab.install(_VALUES)
        redis = sentinel.Redis(lab)
        note("Redis runs")
        primary = slices.service("redis", sentinel.PORT, selector={"app": "redis", "role": "primary"})
        lab.api.apply([primary, _GROUP])
        address = lab.api.create(slices.service("writer", service.PORT))["spec"]["clusterIP"]
        lab.wait_measured()
        webhook.wait_steering(lab, "default", "writer")
        lab.api.apply([_writers(image)])
        lab.wait_rolled_out()
        wait_for(lambda: not request(address).error, "the writers to answer")
        wait_for(lambda: _across_zones(lab) == 0, "the writers to be beside the primary")
        note("the writers serve")
        with Users([address], PER_SECOND) as users:
            done = [_fail_over(lab, redis) for _ in range(failovers)]
    if not _print(done, users):
        raise typer.Exit(1)


def _fail_over(lab: RealLab, redis: sentinel.Redis) -> Failover:
    began = time.time()
    redis.fail_over()
    zone, promoted = DALLAS.zones[redis.primary["spec"]["nodeName"]], time.time()
    note(f"Sentinel has promoted the Redis in {zone}")
    wait_for(lambda: _across_zones(lab), "the status to show calls across zones", every=0.5)
    shown = time.time()
    note("the status shows it")

    def have_followed() -> bool:
        pods = lab.api.items("Pod", "default", "app=writer")
        serving = [pod["spec"].get("nodeName") for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        return [DALLAS.zones.get(node) for node in serving] == [zone] * WRITERS

    wait_for(have_followed, "the writers to follow", CALLERS_SECONDS, every=0.5)
    followed = time.time()
    note("the writers have followed")
    time.sleep(writer.DRAIN_SECONDS + 5)
    wait_for(lambda: _across_zones(lab) == 0, "the status to show no calls across zones", every=0.5)
    moving = last_moves(_group(lab)["metadata"]["annotations"])["default"].began.timestamp()
    return Failover(zone, began, promoted, shown, moving, followed, time.time())


def _print(done: list[Failover], users: Users) -> bool:
    def failed(start: float, end: float) -> int:
        return sum(bool(each.error) for each in users.requests if start <= each.sent < end)

    def p50(start: float, end: float) -> str:
        return f"{median(e.ms for e in users.requests if start <= e.sent < end):.1f}"

    rows = [
        (
            each.zone,
            *(f"{at - each.promoted:.0f} s" for at in (each.shown, each.moving, each.followed)),
            f"{p50(each.promoted, max(each.shown, each.moving))} to {p50(each.followed, each.ended)}",
            failed(each.began, each.moving),
            failed(each.moving, each.ended),
        )
        for each in done
    ]
    columns = ("primary", "status", "first move", "callers", "p50, ms", "failed before the moves", "after")
    print_table(f"From each promotion, under {len(users.requests)} requests", columns, rows)
    status, callers = (max(getattr(e, at) - e.promoted for e in done) for at in ("shown", "followed"))
    lost = sum(failed(each.moving, each.ended) for each in done)
    results = [
        ("the status follows within a minute", f"{status:.0f} s", status <= STATUS_SECONDS),
        ("the callers follow within five", f"{callers:.0f} s", callers <= CALLERS_SECONDS),
        ("no request fails once pods move", str(lost), not lost),
    ]
    for result in results:
        print_target(*result)
    return all(met for *_, met in results)


def _group(lab: RealLab) -> Object:
    return lab.api.get("AppGroup", "visits") or {}


def _across_zones(lab: RealLab) -> float | None:
    share: float | None = _group(lab).get("status", {}).get("crossZoneShare")
    return share


def _writers(image: str) -> Object:
    made = objects.deployment("writer", WRITERS, cpu="10m")
    made["spec"]["template"]["spec"]["containers"][0] |= {
        "image": image,
        "readinessProbe": {"tcpSocket": {"port": service.PORT}, "periodSeconds": 1},
    }
    return made
