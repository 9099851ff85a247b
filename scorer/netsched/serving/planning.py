"""A door of the planner in a server: its cache, its snapshot, and the threads that plan."""

import asyncio
import functools
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from fastapi import FastAPI, Response
from prometheus_client import Counter, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily

from netsched.cluster.api import kinds
from netsched.cluster.api.cache import Watches
from netsched.cluster.api.kube import Kube
from netsched.cluster.objects.appgroup import Group
from netsched.cluster.state import Cluster
from netsched.interpreter import Priority, run_at
from netsched.loops import repeat
from netsched.names import METRICS
from netsched.network.keeper import SnapshotKeeper
from netsched.network.snapshot import Snapshot
from netsched.network.topology import topology_spec
from netsched.network.view import View
from netsched.planner.assignment.door import NEUTRAL_REASONS, Door
from netsched.planner.assignment.places import Replan
from netsched.planner.assignment.renewal import DEADLINE_SECONDS, Question
from netsched.planner.plan import Options
from netsched.serving import server
from netsched_alerts import names

T = TypeVar("T")
D = TypeVar("D", bound=Door[Any])

# The longest that a call waits for its group's plan. The scheduler gives up after a second.
WAIT_SECONDS = 0.8
# The objects of one `kubectl apply` come closer together than this, and need only one plan.
QUIET_SECONDS = 0.05
TIDY_SECONDS = 5.0
# Holds every link of a sparse mesh of 5,000 nodes.
MAX_TOPOLOGY_BYTES = 24 << 20
BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0)

# A plan that outlasts its call goes on in its thread, and the next call takes another. Most only wait.
_threads = ThreadPoolExecutor(64, "plan", initializer=run_at, initargs=(Priority.PLANS,))


@dataclass(frozen=True)
class Sources:
    kube: Kube
    keeper: SnapshotKeeper
    zone_label: str
    options: Options
    max_snapshot_age: float


class Planning(Generic[D]):
    def __init__(self, door: type[D], sources: Sources) -> None:
        self._keeper = sources.keeper
        self.watches = watches = Watches(sources.kube, Cluster(sources.zone_label), kinds.ALL)
        self.door = door(
            watches.cluster,
            sources.options,
            sources.max_snapshot_age,
            time.time,
            lambda: watches.synced,
            watches.lock,
        )
        self._in_use: Snapshot | None = None
        self._tried = False
        self.registry = server.new_registry(watches)
        self.registry.register(server.Collected(self._collect))
        self._count_plans()

    def start(self, stop: threading.Event) -> None:
        self.watches.start(stop)
        repeat("refresh", self._refresh, self._keeper.pause, stop)
        repeat("plan", lambda: self._plan_ahead(stop), lambda: 0.0, stop)
        repeat("tidy", self.door.tidy, lambda: TIDY_SECONDS, stop)

    def not_ready(self) -> str:
        # Not having a snapshot is no reason: pods must be scheduled all the same.
        if not self.watches.synced:
            return "the cluster has not been listed yet"
        return "" if self._tried or self._in_use else "the first snapshot is being read"

    def add_routes(self, app: FastAPI) -> None:
        """What it knows, for whoever may reach this app."""

        @app.get("/topology")
        def topology() -> Response:
            if self._in_use is None:
                return server.refusal(503, self._keeper.problem)
            return server.json_response(_topology_json(self._in_use))

        @app.get("/graph/{appgroup}")
        async def graph(appgroup: str) -> Response:
            entry = self.door.cluster.entries.get(appgroup)
            if entry and entry.group:
                return server.json_response(_graph(entry.group))
            why = f"is invalid: {entry.problem}" if entry else "does not exist"
            return server.refusal(404, f"AppGroup {appgroup} {why}")

    def _refresh(self) -> None:
        if not self._tried:
            self._keeper.start_from_fallback()
            self._adopt()
        self._keeper.refresh()
        self._adopt()
        self._tried = True

    def _adopt(self) -> None:
        snapshot = self._keeper.snapshot
        if snapshot is not None and snapshot is not self._in_use:
            self.door.renewal.use(View.of(snapshot))
            self._in_use = snapshot

    def _plan_ahead(self, stop: threading.Event) -> None:
        self.door.instances.expecting.wait()
        if not stop.wait(QUIET_SECONDS):
            run_at(Priority.PLANS)
            self.door.renewal.ahead(QUIET_SECONDS)

    def _count_plans(self) -> None:
        registry = self.registry
        plans = Counter(names.SCORER_PLANS, "Plans made, by cause.", ["reason"], registry=registry)
        plans.labels(Replan.NEW)
        durations = Histogram(
            names.SCORER_PLAN_DURATION, "Time to make a plan.", registry=registry, buckets=BUCKETS[2:]
        )
        late = Counter(names.SCORER_PLAN_DEADLINES, "Plans cut short by the deadline.", registry=registry)

        def count(reason: Replan, seconds: float) -> None:
            plans.labels(reason).inc()
            durations.observe(seconds)
            late.inc(seconds > DEADLINE_SECONDS)

        self.door.renewal.on_plan = count

    def _collect(self) -> Iterator[Metric]:
        neutral = GaugeMetricFamily(
            names.SCORER_NEUTRAL, "1 while all pods are left to the default scoring.", labels=["reason"]
        )
        current = self.door.neutral()
        for reason in NEUTRAL_REASONS:
            neutral.add_metric([reason], reason == current)
        yield from (neutral, *self._keeper.collect())


def in_thread(work: Callable[[], T]) -> Awaitable[T]:
    return asyncio.wrap_future(_threads.submit(work))


async def answer(door: Door[T], question: Question) -> T:
    """`Door.settle` on the event loop, with a bounded wait."""
    found = door.at_once(question)
    if not isinstance(found, float):
        return found
    await asyncio.sleep(found)
    planned = in_thread(lambda: door.after_planning(question))
    try:
        return await asyncio.wait_for(planned, question.asked_at + WAIT_SECONDS - time.time())
    except TimeoutError:
        return door.make_do(question, f"its group's plan took over {WAIT_SECONDS} s")


@functools.lru_cache(maxsize=1)
def _topology_json(snapshot: Snapshot) -> bytes:
    return msgspec.json.encode(topology_spec(snapshot, MAX_TOPOLOGY_BYTES))


def _graph(group: Group) -> dict[str, Any]:
    graph: dict[str, Any] = {
        name: {"weight": workload.weight, "dependencies": {}} for name, workload in group.workloads.items()
    }
    for dependency in group.dependencies:
        entry = dict(zip(METRICS, dependency.metrics, strict=True))
        own_weight = {} if dependency.weight == 1 else {"weight": dependency.weight}
        graph[dependency.caller]["dependencies"][dependency.callee] = entry | own_weight
    return graph
