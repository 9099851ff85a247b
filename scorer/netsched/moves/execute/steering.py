"""Whether what would steer a replacement is running.

Each sign is used where the cluster has it. Without any, where the replacement lands is the only proof.
"""

from contextlib import AbstractContextManager
from typing import Any

from netsched.cluster.api.heartbeat import Heartbeat
from netsched.cluster.api.kube import WEBHOOKS, Json
from netsched.cluster.api.leader import LEASE_SECONDS
from netsched.cluster.objects.selector import parse_selector
from netsched.cluster.state import Cluster
from netsched.moves.execute.lock import Lock, NotYet, Stopped
from netsched.moves.guards import Steerer
from netsched.moves.settings import Settings
from netsched.names import PROFILE, WEBHOOK_NAME

_COMPONENTS = {"webhook": "webhook", "scheduler": "scheduler,scorer"}


def require(
    steerer: Steerer, lock: Lock, cluster: Cluster, reading: AbstractContextManager[Any], settings: Settings
) -> None:
    down = f"the {steerer} is not running, so no replacement would be steered"
    ours = f"app.kubernetes.io/name=netsched,app.kubernetes.io/component in ({_COMPONENTS[steerer]})"
    with reading:
        installed = cluster.owners.templates.select(selector := parse_selector(ours))
        if installed and not any(pod.ready and pod.is_replica for pod in cluster.index.select(selector)):
            raise Stopped(f"{down}: none of its pods is ready")
    if steerer == "webhook":
        stored = lock.retry(lambda: lock.kube.get(WEBHOOKS.path(WEBHOOK_NAME)), settings.timeout) or {}
        client: Json = next((each["clientConfig"] for each in stored.get("webhooks", ())), {})
        if not client.get("caBundle"):
            raise Stopped(f"{down}: no {WEBHOOKS.kind} {WEBHOOK_NAME} holds its certificate")
        if "service" in client:
            _see_renewed(lock, client["service"]["namespace"], WEBHOOK_NAME, down)
    elif settings.scheduler_lease and settings.scheduler_name == PROFILE:
        _see_renewed(lock, *settings.scheduler_lease, down)


def _see_renewed(lock: Lock, namespace: str, name: str, down: str) -> None:
    heartbeat = Heartbeat(lock.kube, (namespace, name), lock.clock.monotonic)

    def renewed() -> None:
        heartbeat.poll()
        if heartbeat.exists and not heartbeat.alive:
            raise NotYet(f"{down}: nobody renews the Lease {namespace}/{name}")

    lock.retry(renewed, LEASE_SECONDS)
