"""Services whose EndpointSlices the real controller writes, in a lab with no nodes."""

import itertools
from collections.abc import Iterable

from netsched.cluster.objects.endpoints import SERVICE_NAME_LABEL
from netsched_lab import kubelet, objects
from netsched_lab.api import Api, Object

# A slice may hold no loopback address. Nothing is ever sent to these.
_ADDRESSES = (f"198.18.{number // 250}.{number % 250 + 1}" for number in itertools.count())


def service(name: str, port: int = 80, **spec: object) -> Object:
    spec = {"selector": {"app": name}, "ports": [{"port": port}], **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def add_pods(api: Api, namespace: str, app: str, nodes: Iterable[str], first: int = 0) -> None:
    """Ready pods, named APP-0 and so on."""
    for number, node in enumerate(nodes, first):
        pod = objects.pod(f"{app}-{number}", app, nodeName=node)
        pod["metadata"]["annotations"] = {kubelet.UNMANAGED: "true"}
        api.create(pod, namespace)
        status = kubelet.running_status(pod, next(_ADDRESSES))
        api.patch("Pod", f"{app}-{number}", {"status": status}, namespace, "status")


def of(api: Api, namespace: str, name: str) -> list[Object]:
    return api.items("EndpointSlice", namespace, f"{SERVICE_NAME_LABEL}={name}")


def ready_hints(slices: Iterable[Object], by_address: bool = False) -> dict[str, tuple[str, ...]]:
    """By the pod's name, or by its address."""
    return {
        each["addresses"][0] if by_address else each["targetRef"]["name"]: tuple(
            zone["name"] for zone in each.get("hints", {}).get("forZones", ())
        )
        for part in slices
        for each in part["endpoints"] or ()
        if each["conditions"]["ready"]
    }
