"""The demo on real nodes: install the chart, then time a shop under three policies."""

import time
from collections import defaultdict

import numpy as np
from rich import box
from rich.table import Table

from netsched_exporter.names import FLOW_BYTES
from netsched_lab import boutique, kept
from netsched_lab.demo import console, heading
from netsched_lab.network import DALLAS
from netsched_lab.real import policies, service, shop
from netsched_lab.real.lab import ROUTES, RealLab, prepare
from netsched_lab.real.trial import WITH_LABELS, Trial
from netsched_lab.waiting import wait_for

# With fewer a second, the lab's short window would take chance for a zone's peak.
REQUESTS, PER_SECOND = 300, 20
# The default window needs fewer, which leaves the cores for a rollout.
KEPT_PER_SECOND, KEPT_SECONDS = 5, 3600
SHOWN = (policies.DEFAULT, policies.SPREAD_CLOSE, policies.LABELS)


def run_real_demo(keep: bool) -> None:
    prepare()
    began = time.monotonic()
    heading(f"1. {len(DALLAS.nodes)} real nodes in three zones, 1.4 to 2.2 ms apart")
    console.print("Each has a kubelet, containerd, a CNI plugin and kube-proxy. The links are emulated.")
    # At the quick pace the shop's times would be mostly waits for a core.
    with RealLab(DALLAS, quick=False, quick_flows=True) as lab:
        heading("2. netsched, from its Dockerfile and its chart")
        with console.status("Installing"):
            lab.install(WITH_LABELS)
        print(lab.cluster.kubectl("get", "pods", "-n", "netsched"), end="")
        heading("3. A shop with Online Boutique's calls: two replicas each, and one Redis")
        trial = Trial(lab, PER_SECOND)
        _compare(lab, trial)
        heading("4. The network, as netsched has measured it meanwhile")
        print(lab.netsched("links", f"--prometheus-url={lab.prometheus.url}"), end="")
        console.print(f"\nDone in {time.monotonic() - began:.0f} s.")
        if keep:
            _stay(lab, _unsteered(lab, trial))


def _compare(lab: RealLab, trial: Trial) -> None:
    columns = ("p50", "p99", "across zones", "peak load", "zone loss")
    figures = Table("policy", *columns, box=box.SIMPLE_HEAD)
    zones: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for policy in SHOWN:
        console.print(f"{policy.name}: {policy.meaning}")
        with console.status("Deploying and timing"):
            trial.place(policy, shop.each(2))
            timing, shares = trial.time(REQUESTS), trial.counted(REQUESTS)
        for replica in trial.shop.replicas():
            zones[replica.workload][policy.name].append(lab.wire.network.zones[replica.node])
        figures.add_row(
            policy.name,
            *(f"{ms:.1f} ms" for ms in np.percentile(timing.times_ms, (50, 99))),
            f"{timing.cross_zone_bytes / 1000:.1f} kB",
            f"{shares.peak_load:.2f}",
            f"{shares.zone_loss:.0%}",
        )
    places = Table("workload", *(policy.name for policy in SHOWN), box=box.SIMPLE_HEAD)
    for workload, by_policy in zones.items():
        places.add_row(workload, *(" ".join(sorted(each)) for each in by_policy.values()))
    console.print(places, figures)
    console.print(
        f"Of {REQUESTS} requests, each making 16 calls in a row. The kB are a request's. Peak load "
        "is the busiest replica's calls over its workload's mean. Zone loss is the most that one zone holds "
        "of a workload. This is one placement each: `netsched-lab bench response` takes several."
    )


def _unsteered(lab: RealLab, trial: Trial) -> shop.Shop:
    """The shop as it is before a user adopts netsched, so that the README's commands can be tried on it."""
    heading("5. Your turn: netsched at its default pace, and the shop as Kubernetes alone places it")
    with console.status("Deploying"):
        trial.shop.remove()
        trial.shop.label({})
        lab.api.delete("AppGroup", boutique.GROUP)
        lab.replace_prometheus()
        lab.install(ROUTES)
        store = shop.Shop(lab, "shop")
        store.deploy(shop.each(2), steered=False)
    console.print(
        f"It is in the namespace `shop`, and gets {KEPT_PER_SECOND} requests a second for an hour. "
        "Go on at step 2 of the README."
    )
    return store


def _stay(lab: RealLab, store: shop.Shop) -> None:
    apiserver = lab.isolation.publish(lab.cluster.url.removeprefix("https://"))
    kubeconfig = lab.cluster.write_kubeconfig(lab.cluster.token, f"https://localhost:{apiserver}")
    urls = {"PROMETHEUS": f"http://127.0.0.1:{lab.isolation.publish(lab.prometheus.address)}"}
    frontend = f"http://127.0.0.1:{lab.isolation.publish(f'{store.address()}:{service.PORT}')}"
    console.print(
        f"\nTime a request with: curl -s -o /dev/null -w '%{{time_total}}\\n' {frontend}", soft_wrap=True
    )
    with store.users(KEPT_PER_SECOND, KEPT_PER_SECOND * KEPT_SECONDS):
        grown = f'increase({FLOW_BYTES}{{source_namespace="shop", destination_namespace="shop"}}[5m]) > 0'
        pairs = f"count(group by (source_workload, destination_workload) ({grown}))"
        with console.status("Recording its first minute"):
            wait_for(lambda: lab.prometheus.value(pairs) == boutique.PAIRS, "the shop's flows", every=1)
            lab.wait_measured()
        kept.stay(lab.sandbox.directory, lab.wire, kubeconfig, urls, store.namespace)
