"""Routes on a real apiserver and EndpointSlice controller, with the chart's rights. They run in order."""

import json
import time
from collections import Counter

import pytest
import yaml
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily

from netsched.cluster.api.kube import Kube
from netsched.commands.doctor.routes import routes
from netsched.commands.doctor.subject import Subject
from netsched.names import ROUTE_LABEL, ROUTED_ANNOTATION, WEBHOOK_NAME
from netsched.network.prometheus.client import Access, Prometheus
from netsched.routes.service import NOWHERE
from netsched_alerts import names
from netsched_lab import slices, webhook
from netsched_lab.kube_proxy import split
from netsched_lab.network import Link, even_zones
from netsched_lab.sandbox import replace_file
from netsched_lab.waiting import wait_for
from tests.deploy.test_chart import helm
from tests.scorer.stories import group

NETWORK = even_zones(dict.fromkeys("abc", 3), Link(0.5), Link(2))
ONE_EACH = ["a-1", "b-1", "c-1"]
WEB = {"a": 7, "b": 2, "c": 1}
SAME_ZONE = {"near-0": ("a",), "near-1": ("b",), "near-2": ("c",)}
LEASE = f"netsched/{WEBHOOK_NAME}"


class Flows:
    """Callers in another namespace, whose calls to `outer` all land in zone a."""

    def __init__(self):
        self.rates, self.began = {}, time.monotonic()

    def collect(self):
        ends = [
            f"{end}_{key}" for end in ("source", "destination") for key in ("namespace", "workload", "zone")
        ]
        for name, size in (("netsched_flow_bytes", 10_000), ("netsched_flow_connections", 1)):
            family = CounterMetricFamily(name, "", labels=[*ends, "destination_service"])
            for zone, rate in self.rates.items():
                total = size * rate * (time.monotonic() - self.began)
                family.add_metric(["edge", "proxy", zone, "shop", "outer", "a", "outer"], total)
            yield family


def as_account(lab, account):
    return (
        f"--kubeconfig={lab.cluster.write_kubeconfig(lab.cluster.service_account_token(account, 'netsched'))}"
    )


@pytest.fixture(scope="module")
def lab(own_lab):
    """The apiserver calls a replica that does not lead."""
    lab = own_lab
    values = {"installCRDs": False, "scheduler": {"enabled": False}, "routes": {"enabled": True}}
    helm(lab, "install", "--create-namespace", values=values)
    lab.cluster.clear_workloads("netsched")
    lab.add_nodes(NETWORK)
    lab.cluster.start_controller_manager("endpointslice")
    lab.prometheus, lab.flows, registry = lab.start_prometheus(rules=""), Flows(), CollectorRegistry()
    registry.register(lab.flows)
    agent, _ = start_http_server(0, "127.0.0.1", registry)
    lab.prometheus.set_targets("flows", {f"127.0.0.1:{agent.server_port}": {}})
    lab.cluster.create_namespace("shop", webhook.ROUTED)
    wait_for(lambda: lab.api.get("ServiceAccount", "default", "shop"), "the namespace")
    lab.api.apply([group("web>api web>near web>local web>big")])
    slices.add_pods(
        lab.api, "shop", "web", [f"{zone}-2" for zone, count in WEB.items() for _ in range(count)]
    )
    specs = {"near": {"trafficDistribution": "PreferClose"}, "local": {"internalTrafficPolicy": "Local"}}
    for app in ("api", "near", "local", "outer"):
        slices.add_pods(lab.api, "shop", app, ONE_EACH)
        lab.api.create(slices.service(app, **specs.get(app, {})), "shop")
    lab.topology = lab.sandbox.write("topology.json", json.dumps(NETWORK.snapshot()))
    flags = [f"--leader-lease={LEASE}", as_account(lab, WEBHOOK_NAME), f"--topology={lab.topology}"]
    flags += [f"--prometheus-url={lab.prometheus.url}", "--route-window=4s"]
    door = webhook.register(lab, routes=True)
    lab.leader = webhook.start(lab, *flags, address=lab.sandbox.free_address())
    wait_for(lambda: lab.api.get("Lease", WEBHOOK_NAME, "netsched"), "a leader")
    lab.follower = webhook.start(lab, *flags, address=door)
    lab.prometheus.set_targets("webhook", {lab.leader.address: {}})
    lab.controller = lab.start_controller(
        f"--webhook-lease={LEASE}", as_account(lab, "netsched-controller"), prometheus_url=lab.prometheus.url
    )
    yield lab
    agent.shutdown()


def hints(lab, app):
    return slices.ready_hints(slices.of(lab.api, "shop", app))


def routed(lab):
    found = (each["metadata"] for each in lab.api.items("EndpointSlice", "shop"))
    return {
        each["labels"]["kubernetes.io/service-name"]: basis
        for each in found
        if (basis := each.get("annotations", {}).get(ROUTED_ANNOTATION))
    }


def generations(lab):
    """They grow when endpoints or hints change."""
    return {
        each["metadata"]["name"]: each["metadata"]["generation"]
        for each in lab.api.items("EndpointSlice", "shop")
    }


def peak(ready, calls=WEB):
    loads = Counter()
    for zone, rate in calls.items():
        loads.update({pod: part * rate for pod, part in split(ready, zone).items()})
    return max(loads.values()) * len(ready) / sum(calls.values())


def wait_routed(lab):
    wait_for(lambda: {"api", "near"} <= routed(lab).keys(), "hints", 30)


def wait_given_back(lab, seconds):
    wait_for(lambda: not routed(lab) and hints(lab, "near") == SAME_ZONE, "Kubernetes' own routing", seconds)
    assert not any(hints(lab, "api").values())


def test_stated_calls_are_routed_and_then_nothing_is_written(lab):
    wait_routed(lab)
    assert routed(lab) == {"api": "stated", "near": "stated"}
    assert peak(SAME_ZONE) > 2
    for app in ("api", "near"):
        assert hints(lab, app)[f"{app}-0"] == ("a",)
        assert peak(hints(lab, app)) <= 1.5
    before, calls = generations(lab), f"{names.WEBHOOK_REQUEST_DURATION}_count"
    so_far = lab.leader.metric(calls)
    time.sleep(3)
    assert generations(lab) == before
    # Kubernetes' controller may still answer the first hints, by trying to take them away.
    assert lab.leader.metric(calls) - so_far <= 4


def test_every_write_that_announces_an_endpoint_has_the_right_hints(lab):
    versions = lab.api.follow("EndpointSlice", labelSelector="kubernetes.io/service-name=api")

    def check_until(pods):
        for version in versions:
            ready = slices.ready_hints([version])
            assert all(each["hints"]["forZones"] for each in version["endpoints"])
            assert {zone for zones in ready.values() for zone in zones} >= set("abc")
            assert peak(ready) <= 1.5 + 1e-6
            if len(ready) == pods:
                return ready
        raise AssertionError("the watch ended")

    check_until(3)
    slices.add_pods(lab.api, "shop", "api", ["a-3"], first=3)
    assert "a" in check_until(4)["api-3"]
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    lab.api.patch("Pod", "api-3", unready, "shop", "status")
    check_until(3)
    lab.api.delete("Pod", "api-0", "shop", grace=30)
    check_until(2)


def test_two_slices_of_one_service_agree(lab):
    slices.add_pods(lab.api, "shop", "big", ONE_EACH * 35)
    lab.api.create(slices.service("big"), "shop")
    wait_for(lambda: len(found := hints(lab, "big")) == 105 and all(found.values()), "hints", 30)
    assert len(slices.of(lab.api, "shop", "big")) == 2
    assert peak(hints(lab, "big")) <= 1.5 + 1e-6


def test_a_sick_node_gets_no_calls_until_it_is_well_even_from_unknown_callers(lab):
    replace_file(lab.topology, json.dumps(NETWORK.degraded("b-1", by=Link(40)).snapshot()))
    wait_for(lambda: hints(lab, "outer")["outer-1"] == hints(lab, "near")["near-1"] == (NOWHERE,), "it", 30)
    assert routed(lab)["outer"] == "sick-nodes"
    assert "local" not in routed(lab)
    replace_file(lab.topology, json.dumps(NETWORK.snapshot()))
    wait_for(lambda: "outer" not in routed(lab) and "b" in hints(lab, "near")["near-1"], "its return", 30)
    assert not any(hints(lab, "outer").values())


@pytest.mark.slow(seconds=100)
def test_measured_callers_are_routed_and_reported_until_their_flows_are_stale(lab):
    # Zone a must borrow, and the others keep their own replica. So their calls to zone a go astray.
    lab.flows.rates = calls = {"a": 12, "b": 3, "c": 5}
    wait_for(lambda: routed(lab).get("outer") == "measured", "hints", 30)
    assert peak(hints(lab, "outer"), calls) <= 1.5
    wait_for(
        lambda: lab.prometheus.value(f'{names.ROUTE_LOAD}{{destination_service="outer"}} > 2.9'), "it", 30
    )

    def message():
        return lab.api.get("AppGroup", "shop").get("status", {}).get("message", "")

    wait_for(lambda: "outer (" in message(), "the status to tell of it", 30)
    finding = routes(
        Subject(Kube.connect(lab.cluster.kubeconfig), Prometheus(Access(lab.prometheus.url)), "netsched", 0)
    )
    assert "shop/outer does not follow its routes" in finding.found
    lab.flows.rates = {}
    wait_for(lambda: "outer" not in routed(lab), "Kubernetes' own routing", 30)


def test_removing_the_label_gives_the_services_back(lab):
    lab.api.patch("Namespace", "shop", {"metadata": {"labels": {ROUTE_LABEL: None}}})
    wait_given_back(lab, 10)
    lab.cluster.create_namespace("shop", webhook.ROUTED)
    wait_routed(lab)


@pytest.mark.slow(seconds=100)
def test_a_standby_carries_on_with_the_same_hints(lab):
    wait_routed(lab)
    # Kubernetes' controller answers new hints a second later, and a write during the hand-over gets none.
    time.sleep(3)
    before = hints(lab, "near"), slices.of(lab.api, "shop", "near")[0]["metadata"]["generation"]
    lab.leader.process.stop()
    wait_for(lambda: lab.follower.metric(names.ROUTE_LOAD, destination_service="near"), "the standby", 30)
    assert (hints(lab, "near"), slices.of(lab.api, "shop", "near")[0]["metadata"]["generation"]) == before


@pytest.mark.slow(seconds=100)
def test_the_controller_takes_hints_away_when_no_webhook_is_left(lab):
    lab.follower.process.kill()
    wait_given_back(lab, 40)
    lab.follower.process.restart()
    wait_routed(lab)


@pytest.mark.slow(seconds=100)
def test_the_last_webhook_to_stop_takes_its_hints_with_it(lab):
    lab.controller.process.kill()
    lab.follower.process.stop()
    wait_given_back(lab, 5)


@pytest.mark.slow(seconds=100)
def test_unroute_takes_away_what_a_killed_netsched_left(lab):
    lab.follower.process.restart()
    wait_routed(lab)
    lab.follower.process.kill()
    assert "given back" in lab.netsched("unroute")
    wait_given_back(lab, 5)


def test_an_upgrade_that_turns_routes_off_runs_unroute_and_keeps_no_right_to_change_slices(lab):
    planned = helm(lab, "upgrade", "--dry-run=server", values={"installCRDs": False})
    hooks, _, kept = planned.partition("\nMANIFEST:\n")
    assert "helm.sh/hook: post-upgrade" in hooks
    assert "command: [netsched, unroute]" in hooks
    roles = (each for each in yaml.safe_load_all(kept.partition("\nNOTES:")[0]) if each and "rules" in each)
    rules = (
        rule for role in roles for rule in role["rules"] if "endpointslices" in rule.get("resources", ())
    )
    assert {verb for rule in rules for verb in rule["verbs"]} <= {"get", "list", "watch"}
