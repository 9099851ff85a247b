"""The AppGroup of a namespace as it runs, from its steady traffic and the cache alone."""

import zlib
from collections.abc import Callable, Collection, Iterator

from netsched.cluster.objects.pods import Pod
from netsched.cluster.objects.selector import equalities
from netsched.cluster.objects.wire import Metadata, OwnerReference
from netsched.cluster.state import Cluster
from netsched.groups.calls.catalog import Owner, Service
from netsched.groups.calls.graph import Graph, Peer, Scope
from netsched.groups.calls.rates import read_traffic
from netsched.groups.calls.series import SOURCES
from netsched.groups.learn import objects
from netsched.groups.learn.inventory import Inventory
from netsched.groups.learn.objects import Found, PodSpec, Template
from netsched.groups.learn.traffic import add_callers
from netsched.network.prometheus.client import Prometheus

# A call is steady if each part of the window shows it. A burst no longer than one part touches two at most.
PARTS = 3
_SUFFIX = ".learned"
# A group's name is also the value of a label.
_LONGEST_NAME = 63


def name_for(namespace: str) -> str:
    """Not the namespace's own, which a user's group will want. No namespace has a dot in its name."""
    if len(namespace + _SUFFIX) <= _LONGEST_NAME:
        return namespace + _SUFFIX
    end = f"-{zlib.crc32(namespace.encode()):08x}{_SUFFIX}"
    return namespace[: _LONGEST_NAME - len(end)] + end


def objects_of(cluster: Cluster, namespaces: Collection[str]) -> list[Found]:
    """What the cache holds of these namespaces, as `learn` would have read it."""

    def found() -> Iterator[Found]:
        for each in (each for each in cluster.owners if each.namespace in namespaces):
            owner = Owner(
                each.kind, each.template.labels, each.selector, each.replicas, ends="Job" in each.kind
            )
            yield Found(each.kind, _metadata(each.template), Template(owner, PodSpec()))
        pods = [pod for space in namespaces for pod in cluster.index.select((), space) if pod.is_replica]
        for pod in pods:
            metadata = _metadata(pod)
            yield Found("Pod", metadata, objects.Pod(metadata=metadata, spec=PodSpec(node_name=pod.node)))
        for node in {pod.node for pod in pods} & cluster.nodes.keys():
            yield Found("Node", Metadata(name=node, labels=dict(cluster.nodes[node].labels)), None)
        for space in namespaces:
            for service in cluster.service_index.selecting(
                space, (p.labels for p in pods if p.namespace == space)
            ):
                metadata = Metadata(name=service.name, namespace=space)
                yield Found("Service", metadata, Service(equalities(dict(service.selector))))

    return list(found())


def learn_running(
    prometheus: Prometheus,
    namespace: str,
    read: Callable[[Collection[str]], list[Found]],
    window: float,
    now: float,
    known: Collection[Peer] = (),
) -> tuple[Graph, Inventory]:
    """The steady calls between workloads that exist. `read` gives the objects of some namespaces.

    A `known` workload that has fallen silent stays for as long as it exists. One that has gone, though the
    window shows its calls, may be between a delete and an apply: nothing is learned until that is clear.
    """
    catalog, scope = Inventory(read([namespace]), namespace), Scope(namespace)
    best = read_traffic(prometheus, SOURCES.values(), catalog, scope, window, now)[0]
    graph, part = best.traffic.graph, best.seconds / PARTS
    lately = set(known).intersection(graph.peers)
    for back in range(PARTS if graph.edges else 0):
        [then] = read_traffic(prometheus, [best.source], catalog, scope, part, now - back * part)
        seen = then.traffic.everything
        graph.edges = {
            edge: rates for edge, rates in graph.edges.items() if edge in seen or edge[::-1] in seen
        }
        graph.services = {
            edge: {
                name: size
                for name, size in through.items()
                if name in then.traffic.graph.services.get(edge, ())
            }
            for edge, through in graph.services.items()
        }
    graph.foreign |= {peer for peer in known if peer.namespace != namespace}
    add_callers(graph, catalog, Inventory(read({peer.namespace for peer in graph.foreign}), namespace))
    if not all(map(catalog.selector, lately)):
        return Graph(), catalog
    graph.edges = {edge: rates for edge, rates in graph.edges.items() if all(map(catalog.selector, edge))}
    graph.members = set(filter(catalog.selector, known))
    return graph, catalog


def _metadata(pod: Pod) -> Metadata:
    above = [OwnerReference(kind=pod.owner.kind, name=pod.owner.name, controller=True)] if pod.owner else []
    return Metadata(
        name=pod.name, namespace=pod.namespace, labels=dict(pod.labels), owner_references=tuple(above)
    )
