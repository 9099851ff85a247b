"""The shop on real nodes: a Deployment and a Service for each workload of Online Boutique."""

from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from netsched.cluster.objects.endpoints import SERVICE_NAME_LABEL
from netsched_lab import boutique, slices
from netsched_lab.api import Object
from netsched_lab.kube_proxy import split
from netsched_lab.real import images, service
from netsched_lab.real.lab import SHOP_SERVICE, RealLab
from netsched_lab.real.users import Users, request
from netsched_lab.waiting import wait_for

FRONTEND = "frontend"
# Long enough for kube-proxy on a busy machine.
_DRAIN_SECONDS = 10


@dataclass(frozen=True)
class Replica:
    workload: str
    node: str
    address: str


def each(replicas: int) -> dict[str, int]:
    """That many of each workload, but one Redis, as in the real shop."""
    return dict.fromkeys(boutique.WORKLOADS, replicas) | {"redis-cart": 1}


def calls_a_request(workload: str) -> int:
    """How often one request to the frontend reaches a workload."""
    callers = [caller for caller, callees in boutique.CALLS.items() if workload in callees]
    return sum(map(calls_a_request, callers)) or 1


def appgroup(requests_per_second: float, **spec: Any) -> Object:
    """The shop's group, with the rates that its services make under that load."""
    group = boutique.appgroup()
    for workload in group["spec"]["workloads"]:
        calls = requests_per_second * calls_a_request(workload["name"])
        size = len(service.REQUEST + service.OK + service.BODY)
        for dependency in workload["dependencies"]:
            dependency |= {"callsPerSecond": calls, "bytesPerSecond": calls * size}
    group["spec"] |= spec
    return group


def deployments(replicas: Mapping[str, int], steered: bool, spec: Callable[[str], Object]) -> list[Object]:
    """`spec` gives more of a workload's pod spec."""
    made = boutique.deployments() if steered else boutique.deployments("default-scheduler", group="")
    for deployment in made:
        name = deployment["metadata"]["name"]
        deployment["spec"]["replicas"] = replicas[name]
        deployment["spec"]["template"]["spec"] |= spec(name)
    return made


def services(same_zone: bool, auto: bool = False) -> list[Object]:
    """Nothing in the shop calls the frontend, so its routing stays as it is."""
    return [
        _service(name, same_zone and name != FRONTEND, auto and name != FRONTEND)
        for name in boutique.WORKLOADS
    ]


class Shop:
    """With `graceful`, a replica is ready only once it listens, and drains before it ends.

    So no request fails in a rollout. Without, pods come and go several seconds sooner.
    """

    def __init__(self, lab: RealLab, namespace: str = "default", graceful: bool = True) -> None:
        self.namespace = namespace
        self._lab = lab
        self._graceful = graceful
        lab.cluster.create_namespace(namespace)
        self.route(same_zone=False)

    def route(self, same_zone: bool, auto: bool = False) -> None:
        """Set `PreferClose` or `topology-mode: Auto` on every Service that the shop calls, or on none."""
        # None where it is not plain whether there will be hints.
        self._same_zone = None if auto else same_zone
        self._lab.api.apply(services(same_zone, auto), self.namespace)

    def label(self, labels: dict[str, str]) -> None:
        """In place of those that its namespace has."""
        self._same_zone = None
        self._lab.cluster.create_namespace(self.namespace, labels)

    def hints(self) -> dict[str, dict[str, tuple[str, ...]]]:
        """By workload, then by each ready replica's address."""
        found = self._lab.api.items("EndpointSlice", self.namespace)
        return {
            name: slices.ready_hints(
                (each for each in found if each["metadata"]["labels"][SERVICE_NAME_LABEL] == name),
                by_address=True,
            )
            for name in boutique.WORKLOADS
        }

    def deployments(
        self, replicas: Mapping[str, int], steered: bool, spec: Callable[[str], Object] = lambda _: {}
    ) -> list[Object]:
        """With the shop's containers in them."""
        made = deployments(replicas, steered, spec)
        drain = _DRAIN_SECONDS if self._graceful else 0
        for deployment in made:
            name = deployment["metadata"]["name"]
            pod = deployment["spec"]["template"]["spec"]
            pod |= {"automountServiceAccountToken": False, "enableServiceLinks": False}
            pod["terminationGracePeriodSeconds"] = 2 * drain
            (container,) = pod["containers"]
            container["image"] = images.script("shop", SHOP_SERVICE)
            container["args"] = [str(drain), *boutique.CALLS.get(name, ())]
            if self._graceful:
                container["readinessProbe"] = {"tcpSocket": {"port": service.PORT}, "periodSeconds": 1}
        return made

    def deploy(
        self, replicas: Mapping[str, int], steered: bool, spec: Callable[[str], Object] = lambda _: {}
    ) -> None:
        self._lab.api.apply(self.deployments(replicas, steered, spec), self.namespace)
        self.wait_serving()

    def wait_serving(self) -> None:
        """Wait until the rollouts are done, and every kube-proxy sends to just the pods that there are."""
        self._lab.wait_rolled_out(self.namespace)
        wait_for(self._routed, "kube-proxy to know the shop's pods")
        wait_for(self._answers, "the shop to answer")

    def remove(self) -> None:
        self._lab.cluster.clear_workloads(self.namespace)

    def replicas(self) -> list[Replica]:
        return [
            Replica(pod["metadata"]["labels"]["app"], pod["spec"]["nodeName"], pod["status"]["podIP"])
            for pod in self._lab.api.items("Pod", self.namespace)
            if "podIP" in pod["status"] and "deletionTimestamp" not in pod["metadata"]
        ]

    def frontends(self) -> list[str]:
        return [replica.address for replica in self.replicas() if replica.workload == FRONTEND]

    def address(self) -> str:
        """The cluster IP of the frontend's Service."""
        return str(
            self._lab.api.request("GET", self._lab.api.path("Service", self.namespace, FRONTEND))["spec"][
                "clusterIP"
            ]
        )

    def users(self, per_second: float = 10, count: int | None = None) -> Users:
        """They come through the frontend's Service, over no emulated link."""
        return Users([self.address()], per_second, count)

    def _answers(self) -> bool:
        """These requests also use up the connections that were opened under other rules."""
        with ThreadPoolExecutor(8) as pool:
            sent = pool.map(lambda address: request(address).error, self.frontends() * 3 * service.SPARES)
            return not any(sent)

    def _routed(self) -> bool:
        """By the model of kube-proxy, from the hints as they are."""
        zones, replicas, hints = self._lab.wire.network.zones, self.replicas(), self.hints()
        if {address for ready in hints.values() for address in ready} != {r.address for r in replicas}:
            return False
        if self._same_zone is not None:
            called = (ready for name, ready in hints.items() if name != FRONTEND)
            if any(bool(hinted) != self._same_zone for ready in called for hinted in ready.values()):
                return False
        return all(
            self._lab.nodes[node].endpoints(self.namespace, service.PORT)
            == {address for ready in hints.values() if ready for address in split(ready, zones[node])}
            for node in {replica.node for replica in replicas}
        )


def served(replica: Replica) -> Counter[str]:
    """The calls that a replica has had, by the caller's address."""
    page = service.fetch(service.connect(replica.address), b"GET /served HTTP/1.0\r\n\r\n")
    return Counter({address: int(calls) for address, calls in map(str.split, page.decode().splitlines())})


def _service(name: str, same_zone: bool, auto: bool) -> Object:
    routing = {"trafficDistribution": "PreferClose"} if same_zone else {}
    made = slices.service(name, service.PORT, **routing)
    made["metadata"]["annotations"] = {"service.kubernetes.io/topology-mode": "Auto"} if auto else {}
    return made
