"""Kinds that a cluster may lack, or may not let netsched read, against a real apiserver."""

import threading

import pytest

from netsched.cluster.api import cache as watch
from netsched.cluster.api import kinds
from netsched.cluster.api.kube import JOBSETS, ROLLOUTS, Kube
from netsched.cluster.state import Cluster
from netsched.errors import SourceError
from netsched_lab import objects
from netsched_lab.waiting import wait_for
from tests.scorer.planner.test_demand import BY_REFERENCE, deployment, job_set

pytestmark = pytest.mark.slow(seconds=10)

RBAC = "rbac.authorization.k8s.io"


def allow(lab, name, wanted):
    """A connection as an account that may read only these kinds."""
    rules = [
        {"apiGroups": [version.rpartition("/")[0]], "resources": [plural], "verbs": ["list", "watch"]}
        for _, version, plural, _ in (kind.resource for kind in wanted)
    ]
    named = {"metadata": {"name": name}}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    }
    lab.api.apply(
        [
            {"apiVersion": "v1", "kind": "ServiceAccount", **named},
            {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", **named, "rules": rules},
            {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", **named, **binding},
        ]
    )
    token = lab.cluster.service_account_token(name, "default")
    return Kube.connect(lab.cluster.write_kubeconfig(token))


def definition(resource):
    group, version = resource.api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture
def follow(monkeypatch):
    monkeypatch.setattr(watch, "LOOK_AGAIN_SECONDS", 0.2)
    stop = threading.Event()

    def start(kube, wanted=kinds.ALL):
        watches = watch.Watches(kube, Cluster(), wanted)
        watches.start(stop)
        wait_for(lambda: watches.synced, "the first lists")
        return watches

    yield start
    stop.set()


def owners(watches):
    with watches.lock:
        return {owner.kind: owner for owner in watches.cluster.owners}


def test_a_kind_that_is_not_installed_needs_no_right_and_any_other_is_never_taken_for_empty(own_lab, follow):
    lab, built_in = own_lab, [kind for kind in kinds.ALL if kind.resource not in (ROLLOUTS, JOBSETS)]
    kube = allow(lab, "narrow", [kind for kind in built_in if kind is not kinds.SERVICE])
    watches = watch.Watches(kube, Cluster(), kinds.ALL)
    watches.start(stop := threading.Event())
    try:
        wait_for(lambda: watches.failures["services"] and len(watches.cluster.unknown) == 1, "the others")
        assert "403" in watches.cluster.unknown["Service"] and not watches.synced
        with pytest.raises(SourceError, match='cannot list resource "services"'):
            watch.read_cluster(kube, Cluster())
        allow(lab, "narrow", built_in)
        wait_for(lambda: watches.synced and not watches.cluster.unknown, "the new right to be noticed")
    finally:
        stop.set()


def test_a_broken_watch_makes_its_kind_unknown_until_it_runs_again(own_lab, follow):
    kube, broken = Kube.connect(own_lab.cluster.kubeconfig), threading.Event()
    events = kube.events

    def breaking(path, query, _):
        if broken.is_set():
            raise SourceError("too many requests", 429)
        return events(path, query, 1)

    kube.events = breaking
    cluster = follow(kube, [kinds.SERVICE]).cluster
    broken.set()
    wait_for(lambda: cluster.unknown.get("Service") == "too many requests", "the failure")
    broken.clear()
    wait_for(lambda: not cluster.unknown, "the watch")


def test_one_namespace_is_read_alone(own_lab):
    for name in ("ours", "theirs"):
        own_lab.cluster.create_namespace(name)
        own_lab.api.create(objects.pod("web"), name)
    cluster = watch.read_cluster(Kube.connect(own_lab.cluster.kubeconfig), Cluster(), namespace="ours")
    assert list(cluster.pods) == [("ours", "web")] and "theirs" in cluster.namespaces


def test_kinds_that_are_installed_later_are_found(own_lab, follow):
    lab = own_lab
    watches = follow(kube := Kube.connect(lab.cluster.kubeconfig))
    lab.api.apply([definition(ROLLOUTS), definition(JOBSETS), deployment(replicas=0)])
    wait_for(lambda: kube.get(ROLLOUTS.path()) and kube.get(JOBSETS.path()), "the CRDs")
    for resource, document in ((ROLLOUTS, BY_REFERENCE), (JOBSETS, job_set())):
        spec = {key: value for key, value in document["spec"].items() if value}
        lab.api.request("POST", resource.path(namespace="default"), document | {"spec": spec})
    wait_for(lambda: {"Rollout", "JobSet"} <= owners(watches).keys(), "their objects")
    assert (owners(watches)["Rollout"].template.group, owners(watches)["JobSet"].replicas) == ("shop", 6)


def test_a_new_image_changes_the_template_hash_and_a_new_size_does_not(own_lab, follow):
    lab = own_lab
    lab.api.apply([objects.deployment("web", 0)])
    watches = follow(Kube.connect(lab.cluster.kubeconfig), kinds.OWNERS[:1])
    first = owners(watches)["Deployment"].template_hash
    lab.cluster.kubectl("scale", "deployment/web", "--replicas=2")
    wait_for(lambda: owners(watches)["Deployment"].replicas == 2, "the new size")
    assert owners(watches)["Deployment"].template_hash == first
    lab.cluster.kubectl("set", "image", "deployment/web", "main=other")
    wait_for(lambda: owners(watches)["Deployment"].template_hash != first, "the new template")
