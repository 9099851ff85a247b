"""The production cluster of `routes`, with netsched's placement too. Calculated, with no cluster."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from netsched.cluster.files.dumps import add_objects
from netsched.cluster.state import Cluster
from netsched.names import ROUTE_LABEL
from netsched.network.topology import parse_topology
from netsched.network.view import View
from netsched.planner.fleet import Fleet
from netsched.planner.offline import propose
from netsched.routes.service import Endpoint
from netsched_lab import objects, slices
from netsched_lab.api import Object
from netsched_lab.errors import LabError
from netsched_lab.network import Link, even_zones

Replicas = Mapping[str, Sequence[Endpoint]]
# The data gives shares of the whole cluster.
_MILLICORES, _MEBIBYTES = 1e7, 4e7


def placed(data: Any, replicas: Replicas, traffic: Mapping[str, Mapping[str, float]]) -> Replicas:
    """Where `plan` puts the services that talk, in the room that the others leave."""
    zone = {each.name: each.zone for its in replicas.values() for each in its}
    machines = [(each, each["InitialDeployingContainers"]) for each in data["MachineList"]]
    by_zone: dict[str, list[Any]] = {}
    for machine, containers in filter(lambda each: each[1], machines):
        by_zone.setdefault(zone[containers[0]], []).append(machine)
    network = even_zones({name: len(its) for name, its in by_zone.items()}, Link(0.2), Link(2))
    nodes = {
        n: each for at, its in by_zone.items() for n, each in zip(network.nodes_in(at), its, strict=True)
    }
    items = [*_running(data, nodes, network.zones), _group(traffic)]
    cluster = add_objects((("the data set", each) for each in items), Cluster(), "default")
    fleet = Fleet(cluster, View.of(parse_topology(network.snapshot())))
    [plan] = propose(cluster, fleet, [(cluster.groups()[0], "default")])
    if plan.unplaced:
        raise LabError(f"the plan has no room for {plan.unplaced.total()} replicas")
    planned = {
        name: [Endpoint(f"{name}-{at}", network.zones[node]) for at, node in enumerate(on)]
        for name, on in plan.placement.items()
    }
    return {**replicas, **planned}


def _running(data: Any, nodes: Mapping[str, Any], zones: Mapping[str, str]) -> Iterator[Object]:
    yield objects.namespace("default", {ROUTE_LABEL: "enabled"})
    for name, each in nodes.items():
        cpu, memory = f"{each['TotalCPU'] * _MILLICORES:.0f}m", f"{each['TotalMem'] * _MEBIBYTES:.0f}Mi"
        yield objects.node(name, zones[name], cpu, memory, pods=250)
    node_of = {pod: name for name, each in nodes.items() for pod in each["InitialDeployingContainers"]}
    for each in data["ServiceList"]:
        name = each["Service"]
        cpu, memory = f"{int(each['RequestCPU'] * _MILLICORES)}m", f"{int(each['RequestMem'] * _MEBIBYTES)}Mi"
        yield slices.service(name)
        for pod in each["ContainerList"]:
            yield objects.pod(pod, name, cpu=cpu, memory=memory, nodeName=node_of[pod])


def _group(traffic: Mapping[str, Mapping[str, float]]) -> Object:
    calls: dict[str, list[Object]] = {name: [] for name in traffic}
    for callee, callers in traffic.items():
        for caller, rate in callers.items():
            calls.setdefault(caller, []).append({"name": callee, "callsPerSecond": 1e6 * rate})
    workloads = [{"name": name, "dependencies": its} for name, its in calls.items()]
    return objects.appgroup("production", workloads, objective="Cost")
