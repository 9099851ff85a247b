"""A shop with the services and calls of Google's Online Boutique: 11 workloads, 15 dependencies."""

from typing import Any

from netsched_lab import objects
from netsched_lab.api import Object

GROUP = "boutique"

_QUICK = {"latency": 0.7, "bandwidth": 0.2, "lossrate": 0.1}
_BULKY = {"latency": 0.5, "bandwidth": 0.4, "lossrate": 0.1}
_CAREFUL = {"latency": 0.5, "bandwidth": 0.2, "lossrate": 0.3}

# name: weight, CPU, memory, and the kind of call that it answers
_WORKLOADS = {
    "frontend": (1.0, "100m", "64Mi", _QUICK),
    "checkoutservice": (0.9, "100m", "64Mi", _CAREFUL),
    "recommendationservice": (0.7, "100m", "220Mi", _QUICK),
    "productcatalogservice": (0.9, "100m", "64Mi", _BULKY),
    "cartservice": (0.8, "200m", "64Mi", _QUICK),
    "redis-cart": (0.7, "70m", "200Mi", _BULKY),
    "currencyservice": (0.6, "100m", "64Mi", _QUICK),
    "shippingservice": (0.5, "100m", "64Mi", _QUICK),
    "paymentservice": (0.6, "100m", "64Mi", _CAREFUL),
    "emailservice": (0.3, "100m", "64Mi", _CAREFUL),
    "adservice": (0.3, "200m", "180Mi", _BULKY),
}

CALLS = {
    "frontend": (
        "productcatalogservice",
        "currencyservice",
        "cartservice",
        "recommendationservice",
        "shippingservice",
        "checkoutservice",
        "adservice",
    ),
    "checkoutservice": (
        "cartservice",
        "productcatalogservice",
        "currencyservice",
        "shippingservice",
        "paymentservice",
        "emailservice",
    ),
    "recommendationservice": ("productcatalogservice",),
    "cartservice": ("redis-cart",),
}

WORKLOADS = tuple(_WORKLOADS)
PAIRS = sum(map(len, CALLS.values()))


def appgroup(name: str = GROUP) -> Object:
    workloads = [
        {
            "name": workload,
            "weight": weight,
            "dependencies": [
                {"name": callee, "metrics": dict(_WORKLOADS[callee][3])} for callee in CALLS.get(workload, ())
            ],
        }
        for workload, (weight, *_) in _WORKLOADS.items()
    ]
    return objects.appgroup(name, workloads)


def deployments(
    scheduler: str = "netsched", replicas: int = 1, group: str = GROUP, **spec: Any
) -> list[Object]:
    """With `group=""` the pods have no `appgroup` label, and so are not steered."""
    return [
        objects.deployment(name, replicas, group=group, scheduler=scheduler, cpu=cpu, memory=memory, **spec)
        for name, (_, cpu, memory, _) in _WORKLOADS.items()
    ]


def pods(scheduler: str = "netsched", group: str = GROUP, **spec: Any) -> list[Object]:
    """One bare pod a workload, which no Deployment announces."""
    return [
        objects.pod(name, group=group, scheduler=scheduler, cpu=cpu, memory=memory, **spec)
        for name, (_, cpu, memory, _) in _WORKLOADS.items()
    ]
