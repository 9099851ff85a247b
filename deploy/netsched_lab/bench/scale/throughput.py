"""Pods that the real kube-scheduler binds a second: alone, with an empty extender, with the scorer."""

import itertools
import time
from collections.abc import Sequence
from statistics import fmean, quantiles
from typing import Any

import msgspec

from netsched.manifests.scheduler import scheduler_config
from netsched.sources.kube import PODS, Kube
from netsched_alerts.names import SCORER_BINDINGS
from netsched_lab.api import Object
from netsched_lab.bench._targets import print_table, print_target
from netsched_lab.bench.scale.stage import PATIENCE, Figures, Stage, replicas_of
from netsched_lab.errors import LabError
from netsched_lab.sandbox import Process

TARGETS = {500: 0.85, 5000: 0.75}
ALONE, EMPTY, SCORER = "alone", "empty", "scorer"
RATE = "pods a second"
# One burst can take half as long again as the same one before it. A large cluster's are long, and even out.
ROUNDS, ROUNDS_WHEN_LARGE = 18, 6
LARGE = 1000


def run(stage: Stage) -> Figures:
    """The three schedulers take turns, each binding the same bursts."""
    urls = {ALONE: None, EMPTY: stage.empty.url, SCORER: stage.scorer.url}
    schedulers = [_start_scheduler(stage, name, url) for name, url in urls.items()]
    kube = Kube.connect(stage.lab.cluster.kubeconfig)
    for name in urls:
        _bind(stage, kube, name, 1, 1)
    usual, before = stage.burst_replicas, stage.scorer.metric(SCORER_BINDINGS) or 0
    shapes = {f"groups of {11 * usual} pods": (1, usual), "groups of 11 pods": (10, 1)}
    rounds = ROUNDS if stage.world.size < LARGE else ROUNDS_WHEN_LARGE
    paces = {title: _paces(stage, kube, rounds, *shape) for title, shape in shapes.items()}
    rates = {title: {name: 1 / fmean(each[name]) for name in urls} for title, each in paces.items()}
    steered = (stage.scorer.metric(SCORER_BINDINGS) or 0) - before
    for scheduler in schedulers:
        scheduler.kill()
    if steered < 0.95 * rounds * 11 * (usual + 10):
        raise LabError(f"the scorer steered only {steered:.0f} of the pods")
    print_table(
        f"Pods bound a second, over {rounds} bursts",
        ("", "no extender", "empty extender", "scorer", "scorer / empty", "middle half"),
        (
            (
                title,
                *(f"{each[name]:.1f}" for name in urls),
                f"{each[SCORER] / each[EMPTY]:.2f}",
                _spread(paces[title]),
            )
            for title, each in rates.items()
        ),
    )
    followed = stage.scorer.metric(SCORER_BINDINGS, followed="true") or 0
    print(f"  {followed / (before + steered):.1%} of the scorer's pods went to the planned node")
    main = next(iter(rates.values()))
    if least := TARGETS.get(stage.world.size):
        ratio = main[SCORER] / main[EMPTY]
        print_target(f"at least {least} of the empty extender's rate", f"{ratio:.2f}", ratio >= least)
    return {f"{RATE}, {name}": rate for name, rate in main.items()}


def _start_scheduler(stage: Stage, name: str, url: str | None) -> Process:
    """Each is configured as `netsched render scheduler-config` has it, so all score every node."""
    config = scheduler_config(url or "http://unused", network_share=50 if url else 0)
    return stage.lab.start_scheduler(config | {"profiles": [{"schedulerName": name}]})


def _paces(stage: Stage, kube: Kube, rounds: int, groups: int, replicas: int) -> dict[str, list[float]]:
    """Each scheduler's seconds a pod in each round. Their order changes, as one leaves work for the next."""
    paces: dict[str, list[float]] = {name: [] for name in (ALONE, EMPTY, SCORER)}
    for order in itertools.islice(itertools.cycle(itertools.permutations(paces)), rounds):
        for name in order:
            paces[name].append(_bind(stage, kube, name, groups, replicas) / (groups * 11 * replicas))
    return paces


def _spread(paces: dict[str, list[float]]) -> str:
    low, _, high = quantiles(empty / own for empty, own in zip(paces[EMPTY], paces[SCORER], strict=True))
    return f"{low:.2f} to {high:.2f}"


def _bind(stage: Stage, kube: Kube, scheduler: str, groups: int, replicas: int) -> float:
    """Seconds from the creation of some new groups' pods until the last is bound. Plans are made within."""
    made = stage.new_boutiques(groups, replicas, scheduler)
    pods = [pod for group in made for pod in replicas_of(group)]
    began = time.perf_counter()
    _wait_bound(kube, pods, stage.store.put(pods))
    seconds = time.perf_counter() - began
    stage.store.delete(pods)
    stage.withdraw([each for group in made for each in group])
    return seconds


def _wait_bound(kube: Kube, pods: Sequence[Object], since: int) -> None:
    waiting, deadline = {pod["metadata"]["uid"] for pod in pods}, time.monotonic() + PATIENCE
    # The apiserver ends a watch that falls behind, so it is taken up again where it stopped.
    while time.monotonic() < deadline:
        for line in kube.events(PODS.path(), {"resourceVersion": since}, PATIENCE):
            pod: Any = msgspec.json.decode(line)["object"]
            since = pod["metadata"].get("resourceVersion", since)
            if pod.get("spec", {}).get("nodeName"):
                waiting.discard(pod["metadata"]["uid"])
            if not waiting:
                return
    raise LabError(f"{len(waiting)} pods were not bound")
