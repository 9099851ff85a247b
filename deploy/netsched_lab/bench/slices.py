"""What the webhook adds to the write of an EndpointSlice, on a real apiserver."""

import time
from statistics import median
from typing import Annotated, Any

import typer

from netsched_lab import objects, slices, webhook
from netsched_lab.bench._targets import print_table, print_target
from netsched_lab.lab import Lab
from netsched_lab.network import DALLAS
from netsched_lab.waiting import wait_for

MOST_ADDED_MS = 5
# In the second the webhook is asked, but knows no callers and so changes nothing.
NAMESPACES = {"plain": {}, "asked": webhook.ROUTED, "routed": webhook.ROUTED}


def run(
    writes: Annotated[int, typer.Option(min=2, help="Timed writes of each slice.")] = 200,
    endpoints: Annotated[list[int] | None, typer.Option(min=3, max=100, help="Default: 10 and 100.")] = None,
) -> None:
    """Time writes in which an endpoint turns unready or ready, in a routed namespace and in a plain one."""
    sizes = {f"api{size}": size for size in endpoints or (10, 100)}
    with Lab() as lab:
        lab.add_nodes(DALLAS)
        controller = lab.cluster.start_controller_manager("endpointslice")
        callees = [{"name": app} for app in sizes]
        workloads: list[dict[str, Any]] = [{"name": "web", "dependencies": callees}, *callees]
        lab.api.apply([objects.appgroup("shop", workloads, namespaces=["routed"])])
        for namespace, labels in NAMESPACES.items():
            _fill(lab, namespace, labels, sizes)
        webhook.start(lab, topology=DALLAS.snapshot(), address=webhook.register(lab, routes=True))
        wait_for(lambda: all(_hinted(lab, app, size) for app, size in sizes.items()), "hints")
        # It would undo each write.
        controller.kill()
        times = {app: _time(lab, app, writes) for app in sizes}
    rows = [(sizes[app], *(f"{ms:.1f}" for ms in each)) for app, each in times.items()]
    print_table("Median ms for a write", ("endpoints", *NAMESPACES), rows)
    for app, (plain, _, routed) in times.items():
        target = f"at most {MOST_ADDED_MS} ms more, with {sizes[app]} endpoints"
        print_target(target, f"{routed - plain:.1f} ms", routed - plain <= MOST_ADDED_MS)


def _fill(lab: Lab, namespace: str, labels: dict[str, str], sizes: dict[str, int]) -> None:
    lab.cluster.create_namespace(namespace, labels)
    wait_for(lambda: lab.api.get("ServiceAccount", "default", namespace), "the namespace")
    slices.add_pods(lab.api, namespace, "web", DALLAS.nodes[:3])
    for app, size in sizes.items():
        slices.add_pods(lab.api, namespace, app, (DALLAS.nodes * size)[:size])
        lab.api.create(slices.service(app), namespace)


def _hinted(lab: Lab, app: str, size: int) -> bool:
    hints = slices.ready_hints(slices.of(lab.api, "routed", app))
    return len(hints) == size and all(hints.values())


def _time(lab: Lab, app: str, writes: int) -> list[float]:
    """As the controller writes: the whole slice, with no hints."""
    took: dict[str, list[float]] = {namespace: [] for namespace in NAMESPACES}
    for turn in range(writes):
        for namespace, times in took.items():
            written = slices.of(lab.api, namespace, app)[0]
            del written["metadata"]["resourceVersion"]
            written["endpoints"][0]["conditions"]["ready"] = bool(turn % 2)
            for each in written["endpoints"]:
                each.pop("hints", None)
            began = time.perf_counter()
            lab.api.request(
                "PUT", lab.api.path("EndpointSlice", namespace, written["metadata"]["name"]), written
            )
            times.append(1000 * (time.perf_counter() - began))
    return [median(times) for times in took.values()]
