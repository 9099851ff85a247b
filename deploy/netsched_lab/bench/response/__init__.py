"""What a shop's users feel on real nodes, under netsched and under each thing that Kubernetes offers."""

import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Annotated, NamedTuple, TypeVar

import typer

from netsched_lab.bench.response.results import SKEWED, Sample, print_results
from netsched_lab.errors import LabError
from netsched_lab.network import DALLAS, FRANKFURT, THREE_SITES, Network
from netsched_lab.real import shop
from netsched_lab.real.lab import RealLab
from netsched_lab.real.policies import POLICIES, Policy
from netsched_lab.real.trial import WITH_LABELS, Timing, Trial
from netsched_lab.waiting import wait_for

T = TypeVar("T")

NETWORKS = {"dallas": DALLAS, "frankfurt": FRANKFURT, "sites": THREE_SITES}
_BUSIEST = ("frontend", "productcatalogservice", "currencyservice", "cartservice")
_LOSERS = ("productcatalogservice", "currencyservice")


class Shape(NamedTuple):
    """As `Trial.place` takes them."""

    replicas: Mapping[str, int]
    entry_share: float | None = None
    lost: Sequence[str] = ()


SHAPES = {
    "two": Shape(shop.each(2)),
    "three": Shape(shop.each(3)),
    "mix": Shape(shop.each(2) | dict.fromkeys(_BUSIEST, 4)),
    SKEWED: Shape(shop.each(3), entry_share=0.7),
    "loss": Shape(shop.each(3) | dict.fromkeys(_LOSERS, 6), lost=_LOSERS),
}
# Bandwidth tests of equal links, and standby replicas, would only take the cores from the shop.
_VALUES = {"exporter": {"bandwidthBudget": 0}} | {
    part: {"replicas": 1} for part in ("scheduler", "controller", "webhook")
}
_POLICIES = {policy.name: policy for policy in POLICIES}


def _only(choices: Mapping[str, object]) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar="NAME", help=f"Only these, of: {', '.join(choices)}. Repeatable."
    )
    return option


def run(
    placements: Annotated[int, typer.Option(min=1, help="Deployments of the shop in each cell.")] = 3,
    requests: Annotated[int, typer.Option(min=1, help="Timed requests to each deployment.")] = 80,
    counted: Annotated[
        int,
        typer.Option(min=1, help="Requests behind each peak load. With few it is mostly kube-proxy's luck."),
    ] = 600,
    rate: Annotated[int, typer.Option(min=1, help="Requests a second.")] = 20,
    network: Annotated[list[str] | None, _only(NETWORKS)] = None,
    replicas: Annotated[list[str] | None, _only(SHAPES)] = None,
    policy: Annotated[list[str] | None, _only(_POLICIES)] = None,
    samples: Annotated[
        typer.FileTextWrite | None,
        typer.Option(lazy=False, help="Write each placement's figures here, as JSON lines."),
    ] = None,
) -> None:
    """Response times, bytes across zones, load and availability on real nodes (root; over an hour)."""
    networks, shapes = _chosen("network", network, NETWORKS), _chosen("replicas", replicas, SHAPES)
    policies = list(_chosen("policy", policy, _POLICIES).values())
    taken, began = [], time.monotonic()
    # At the quick pace the shop's times would be mostly waits for a core.
    with RealLab(next(iter(networks.values())), quick=False, quick_flows=True) as lab:
        lab.prometheus.process.yield_cores()
        lab.install(_VALUES | (WITH_LABELS if any(each.labels for each in policies) else {}))
        bench = _Bench(lab, Trial(lab, rate), networks, shapes, requests, counted)
        for _ in range(placements):
            for sample in bench.one_turn(policies):
                taken.append(sample)
                print(f"{time.monotonic() - began:5.0f} s  {sample}", file=sys.stderr)
                if samples:
                    print(json.dumps(asdict(sample)), file=samples, flush=True)
    print_results(taken)


def _chosen(flag: str, names: Sequence[str] | None, choices: Mapping[str, T]) -> dict[str, T]:
    if unknown := sorted(set(names or ()) - choices.keys()):
        raise LabError(f"--{flag} takes {', '.join(choices)}, and not {unknown[0]!r}")
    return {name: choice for name, choice in choices.items() if not names or name in names}


@dataclass
class _Bench:
    lab: RealLab
    trial: Trial
    networks: Mapping[str, Network]
    shapes: Mapping[str, Shape]
    requests: int
    counted: int

    def one_turn(self, policies: Sequence[Policy]) -> Iterator[Sample]:
        """One placement for every cell."""
        for name in self.networks:
            self.lab.wire.set_network(self.networks[name])
            for shape, replicas in self.shapes.items():
                for policy in policies:
                    if policy.group is not None:
                        self.trial.shop.remove()
                        self._wait_until_the_scorer_sees_the_network()
                        self.trial.place(policy, *replicas)
                        yield from self._measure(policy, shape, [name])
        rivals = [policy for policy in policies if policy.group is None]
        # A rival knows nothing of the network, so one placement serves for all, and for either routing.
        for shape, replicas in self.shapes.items():
            for _, (first, *others) in groupby(rivals, lambda policy: policy.pod_spec):
                self.trial.place(first, *replicas)
                yield from self._measure(first, shape, list(self.networks))
                for policy in others:
                    self.trial.reroute(policy)
                    yield from self._measure(policy, shape, list(self.networks))

    def _wait_until_the_scorer_sees_the_network(self) -> None:
        truth, zones = self.lab.wire.network.snapshot()["latency"], self.lab.wire.network.zones

        def current() -> bool:
            page = self.lab.ask_scorer("/topology")
            spec = json.loads(page) if b'"latency"' in page else {}
            return all(
                abs(spec.get("latency", {}).get(source, {}).get(target, -1) - ms) < 0.25 + 0.1 * ms
                for source, row in truth.items()
                for target, ms in row.items()
                # Within a zone the networks are alike, and the lab's own load is most of the time.
                if zones[source] != zones[target]
            )

        wait_for(current, "the scorer to see the RTTs that were set (is this machine busy?)", 300, every=1)

    def _measure(self, policy: Policy, shape: str, networks: Sequence[str]) -> Iterator[Sample]:
        timings: dict[str, Timing] = {}
        for name in networks:
            self.lab.wire.set_network(self.networks[name])
            timings[name] = self.trial.time(self.requests)
        counted, modelled = self.trial.counted(self.counted), self.trial.modelled()
        for name, timing in timings.items():
            yield Sample(name, shape, policy.name, timing, counted, modelled)
