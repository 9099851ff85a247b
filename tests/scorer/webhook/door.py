"""A story whose pods come through the webhook, with a scheduler that follows their affinity."""

import base64
import copy
import itertools
import json
import threading

import msgspec

from netsched.cluster.objects import wire
from netsched.cluster.objects.owners import owner_of
from netsched.cluster.objects.pods import pod_of
from netsched.names import DELETION_COST_ANNOTATION, STEER_LABEL
from netsched.planner.assignment.bookings import Bookings
from netsched.planner.assignment.renewal import Question
from netsched.planner.plan import Options
from netsched.webhook import steer
from netsched.webhook.review import Review
from netsched_lab import objects
from netsched_lab.webhook import booking
from tests.scorer.stories import Story

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def patched(pod, patch):
    pod = copy.deepcopy(pod)
    for step in patch:
        assert step["op"] == "add"
        *parents, last = (key.replace("~1", "/") for key in step["path"].split("/")[1:])
        parent = pod
        for key in parents:
            parent = parent[key]
        parent.append(step["value"]) if last == "-" else parent.update({last: step["value"]})
    return pod


def terms(pod):
    """Each as (weight, the key's last part, operator, values)."""
    preferred = pod["spec"].get("affinity", {}).get("nodeAffinity", {}).get(PREFERRED, [])
    return [
        (term["weight"], each["key"].rpartition("/")[2], each["operator"], each["values"])
        for term in preferred
        for each in term["preference"]["matchExpressions"]
    ]


def controller(kind, name):
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}


def cost(pod):
    return int(pod["metadata"].get("annotations", {}).get(DELETION_COST_ANNOTATION, 0))


class Admissions(Story):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.cluster.namespaces["default"] = {STEER_LABEL: "enabled"}
        self.ids, self.templates, self.enforced = itertools.count(), {}, False
        self.lock = threading.RLock()
        self.restart()

    def restart(self):
        """A new process, which lists the pods."""
        view, pods = self.steering.renewal.view, dict(self.cluster.pods)
        for key in pods:
            self.cluster.set_pod(key, None)
        ticks = itertools.count(step=1e-6)
        self.door = Bookings(
            self.cluster, Options(), 600, lambda: self.now + next(ticks), cluster_lock=self.lock
        )
        self.door.renewal.on_plan = lambda reason, _: self.plans.append(reason)
        self.door.renewal.use(view)
        for key, pod in pods.items():
            self.cluster.set_pod(key, pod)

    def deploy(self, name, replicas=1, **spec):
        made = objects.deployment(name, replicas, **spec)
        self.templates[name] = made["spec"]["template"]
        owner = owner_of("Deployment", msgspec.convert(made, wire.Owner))
        self.cluster.set_owner("Deployment", ("default", name), owner)

    def scale_replica_set(self, name, revision, replicas):
        made = objects.deployment(name, replicas)
        made["metadata"] |= {
            "name": f"{name}-{revision}",
            "ownerReferences": [controller("Deployment", name)],
        }
        owner = owner_of("ReplicaSet", msgspec.convert(made, wire.Owner))
        self.cluster.set_owner("ReplicaSet", ("default", owner.name), owner)

    def replica(self, name, revision=None):
        """As its ReplicaSet sends it."""
        pod, owner = copy.deepcopy(self.templates[name]), f"{name}-{revision or 1}"
        pod["metadata"] |= {"generateName": f"{owner}-", "ownerReferences": [controller("ReplicaSet", owner)]}
        pod["metadata"]["labels"] |= {"pod-template-hash": revision} if revision else {}
        return pod

    def admit(self, pod, dry_run=False, operation="CREATE", namespace="default"):
        """The pod as the webhook leaves it. It does not exist yet."""
        pod, uid = self.replica(pod) if isinstance(pod, str) else pod, f"call-{next(self.ids)}"
        request = {"uid": uid, "kind": {"kind": "Pod"}, "operation": operation, "namespace": namespace}
        review = Review(json.dumps({"request": request | {"object": pod, "dryRun": dry_run}}).encode())
        self.outcome = question = steer.ask(self.door, review)
        if isinstance(question, Question):
            self.outcome = steer.tell(self.door, review, question, self.door.settle(question), self.enforced)
        response = json.loads(review.answer())["response"]
        assert (response["uid"], response["allowed"]) == (uid, True)
        self.warnings = response.get("warnings")
        return patched(pod, json.loads(base64.b64decode(response.get("patch", "")) or "[]"))

    def show(self, pod, node=""):
        """The watch shows it, on that node or waiting."""
        meta = pod["metadata"]
        meta.setdefault("name", f"{meta.get('generateName')}{next(self.ids)}")
        meta["uid"], pod["spec"]["nodeName"] = meta["name"], node
        self.cluster.set_pod(("default", meta["name"]), pod_of(msgspec.convert(pod, wire.Pod)))
        return pod

    def create(self, pod):
        pod = self.show(self.admit(pod))
        return self.show(pod, booking(pod).node)

    def delete(self, pod):
        self.cluster.set_pod(("default", pod["metadata"]["name"]), None)

    def zones_of(self, pods):
        return sorted(self.network.zones[booking(pod).node] for pod in pods)
