"""Checks that netsched's own parts run. They ask the apiserver, which sees pods that never serve metrics."""

import re

from netsched.cluster.api.kube import DEPLOYMENTS, Json, Resource
from netsched.commands.doctor.findings import Finding, counted, ok, problem, skipped, some, warning
from netsched.commands.doctor.subject import OURS, SCHEDULER, Subject

SERVICES = Resource("Service", "v1", "services")
DAEMONSETS = Resource("DaemonSet", "apps/v1", "daemonsets")


def nodes(subject: Subject) -> Finding:
    if down := (subject.down_nodes & subject.exporter_nodes) - subject.retiring:
        return warning(
            f"not Ready: {some(down)}; the checks below leave out their pods and links",
            f"That is a fault of the node, not of netsched: kubectl describe node {min(down)}",
        )
    return ok(f"{len(subject.ready_nodes)} Ready")


def containers(subject: Subject) -> Finding:
    # An exporter that fits on no node is for the check of the exporters.
    pods = [pod for pod in subject.pods if pod.node or pod.component != "exporter"]
    if faults := {pod.name: fault for pod in pods if (fault := pod.fault)}:
        return problem(
            some(f"{name}: {what}" for name, (what, _) in faults.items()),
            f"See why: kubectl -n {subject.namespace} {faults[min(faults)][1]}",
        )
    if not pods:
        return skipped(f"there is no pod of netsched in the namespace {subject.namespace}")
    ready = sum(pod.ready for pod in pods)
    changing = f", and {len(pods) - ready} starting or stopping" if ready < len(pods) else ""
    return ok(f"{counted(ready, 'pod')} of netsched Ready{changing}")


def deployments(subject: Subject) -> Finding:
    found = _ours(subject, DEPLOYMENTS)
    for deployment in found:
        name = deployment["metadata"]["name"]
        kubectl = f"kubectl -n {subject.namespace}"
        if not deployment["spec"]["replicas"]:
            return problem(f"{name} is scaled to 0", f"{kubectl} scale deployment {name} --replicas=1")
        for condition in deployment["status"].get("conditions", []):
            if (condition["type"], condition["status"]) in (
                ("ReplicaFailure", "True"),
                ("Progressing", "False"),
            ):
                return problem(
                    f"the rollout of {name} is stuck: {condition.get('message', '')}",
                    f"Mend that, or go back with `helm rollback`. See: {kubectl} describe deployment {name}",
                )
    return ok("no rollout is stuck") if found else skipped("none is installed")


def services(subject: Subject) -> Finding:
    found = {service["metadata"]["name"]: service for service in _ours(subject, SERVICES)}
    if "netsched-controller" not in found and _ours(subject, DAEMONSETS):
        return problem(
            "there is no Service netsched-controller, so a new exporter gets no peer list",
            "Upgrade the chart, or apply the manifests, again.",
        )
    for name, service in found.items():
        selector = service["spec"].get("selector", {})
        selected = [pod for pod in subject.pods if selector and selector.items() <= pod.labels.items()]
        if not any(pod.ready for pod in selected):
            cause = "none of its pods is Ready" if selected else "it selects no pod on a Ready node"
            labels = ",".join(f"{key}={value}" for key, value in selector.items())
            return problem(
                f"the Service {name} has no endpoint: {cause}",
                f"See: kubectl -n {subject.namespace} get pods -o wide -l '{labels}'",
            )
    return ok(f"a Ready pod is behind {some(found)}") if found else skipped("none is installed")


def version(subject: Subject) -> Finding:
    deployment = subject.kube.get(DEPLOYMENTS.path(SCHEDULER, subject.namespace))
    if deployment is None:
        return skipped("the chart's scheduler is not installed")
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    flags = [arg for arg in container.get("args", []) if arg.startswith("--emulated-version=")]
    stated = re.search(r"[:=]v?1\.(\d+)[^/]*$", (flags or [container["image"]])[-1])
    if stated is None:
        return skipped(f"the image {container['image']} names no version")
    server = subject.kube.get("/version") or {}
    # Providers write a minor version as "30+".
    binary, served = (
        int((server.get(key) or server["minor"]).rstrip("+")) for key in ("minor", "emulationMinor")
    )
    ours = int(stated[1])
    found = f"the scheduler acts as 1.{ours}, and the apiserver as 1.{served}"
    if ours == served:
        return ok(found)
    emulated = f"1.{served}" if served < binary else ""
    mend = f"Upgrade the chart with --set scheduler.emulatedVersion={emulated} --set scheduler.image.tag="
    # Kubernetes lets a scheduler be one minor version behind the apiserver, and never ahead.
    return warning(found, mend) if ours == served - 1 else problem(f"{found}, so it may bind nothing", mend)


def _ours(subject: Subject, resource: Resource) -> list[Json]:
    return subject.kube.items(resource.path(namespace=subject.namespace), labelSelector=OURS)
