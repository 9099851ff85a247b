"""Fetching a decision: the webhook's from the pod, the extender's from the scorer that made it."""

import json
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from netsched.cluster.admission import exemption
from netsched.cluster.api.kube import LEASES, PODS, Kube
from netsched.cluster.objects import wire
from netsched.cluster.objects.pods import slim_pod
from netsched.commands.render.scheduler import split_lease
from netsched.errors import SourceError
from netsched.fields import convert
from netsched.names import PROFILE, REASON_ANNOTATION, SCORER_PORT, STEER_LABEL

_UNSEEN = (
    f"no single AppGroup matched it, its namespace lacked the label {STEER_LABEL}=enabled, "
    "or the webhook was down or answered too late"
)
_ADVICE = (
    "The scheduler asks only about pods with the appgroup label and schedulerName: netsched that fit on "
    "more than one node, and a restarted scorer starts with no history."
)


def from_pod(kube: Kube, namespace: str, name: str, extends_any: bool) -> dict[str, Any] | None:
    """None if only a scorer could know. With `extends_any`, a scorer serves a scheduler of any name."""
    if (stored := kube.get(PODS.path(quote(name, safe=""), quote(namespace, safe="")))) is None:
        return None
    whole = convert(stored, wire.Pod)
    pod = slim_pod(whole, whole.metadata)
    planned = pod.booking.node if pod.booking else ""
    if pod.group and not planned and (pod.scheduler == PROFILE or extends_any):
        return None
    unseen = exemption(replace(pod, node="")) or _UNSEEN
    return {
        "pod": name,
        "namespace": namespace,
        "group": pod.group,
        "time": pod.created,
        "steered": bool(planned),
        "reason": whole.metadata.annotations.get(REASON_ANNOTATION, unseen),
        "plannedNode": planned or None,
        "candidates": None,
        "rejected": {},
        "timedOut": False,
        "boundTo": pod.node or None,
        "followed": pod.node == planned if planned and pod.node else None,
        "nodes": [],
    }


def from_url(url: str, namespace: str, pod: str) -> dict[str, Any]:
    import requests

    try:
        response = requests.get(url.rstrip("/") + _route(namespace, pod), timeout=10)
    except requests.RequestException as error:
        raise SourceError(f"cannot reach the scorer at {url}: {type(error).__name__}") from None
    return _read(response.content, url)


def from_leader(kube: Kube, lease: str, namespace: str, pod: str) -> dict[str, Any]:
    """Only the scorer beside the leading scheduler is asked about pods, so ask it, through the apiserver."""
    home, name = split_lease(lease)
    holder = (kube.get(LEASES.path(name, home)) or {}).get("spec", {}).get("holderIdentity")
    if not holder:
        raise SourceError(f"no scheduler holds the Lease {lease}; give --scheduler-lease or --scorer-url")
    # kube-scheduler names itself HOSTNAME_UUID.
    leader = holder.rpartition("_")[0] or holder
    return _read(kube.forward(home, leader, SCORER_PORT, _route(namespace, pod)), leader)


def _route(namespace: str, pod: str) -> str:
    return f"/explain/{quote(namespace, safe='')}/{quote(pod, safe='')}"


def _read(body: bytes, scorer: str) -> dict[str, Any]:
    try:
        answer = dict(json.loads(body))
    except (ValueError, TypeError):
        answer = {}
    if "error" in answer:
        raise SourceError(f"{answer['error']}. {_ADVICE}")
    if "steered" not in answer:
        raise SourceError(f"{scorer} did not answer as a netsched scorer")
    return answer
