"""Which Services a group's calls go through, which pods are behind each, and how it routes."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self

from netsched.cluster.objects.appgroup import Dependency, Evidence, Group
from netsched.cluster.objects.appgroup_spec import Routing
from netsched.cluster.objects.pods import Key, Pod
from netsched.cluster.objects.services import Service, deciding
from netsched.cluster.routed import is_routed, selector_of, unroutable

if TYPE_CHECKING:
    from netsched.cluster.state import Cluster


class Backend(NamedTuple):
    """The endpoints of a Service that are replicas of one workload."""

    # "" for those that are of none in the group.
    workload: str
    # Those that are ready now.
    pods: tuple[Pod, ...] = ()
    # They are all its replicas, wherever a placement puts them. Otherwise they are just `pods`.
    whole: bool = True
    # They have a role, such as primary, which a new replica will not have.
    by_role: bool = False


@dataclass(frozen=True, eq=False)
class Target:
    """What calls are made to: a Service, or a workload's replicas if none is known."""

    backends: tuple[Backend, ...]
    routing: Routing = "Any"
    service: Service | None = None
    callers: Evidence = "stated"
    # Whether netsched would choose its hints in a namespace with the label, and whether it does.
    routable: bool = False
    routed: bool = False
    # Those that its slices have now, by pod.
    hints: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def workloads(self) -> list[str]:
        """The one with most endpoints first."""
        return [each.workload for each in sorted(self.backends, key=lambda b: -len(b.pods)) if each.workload]

    @property
    def name(self) -> str:
        return self.service.name if self.service else self.workloads[0]

    @property
    def is_plain(self) -> bool:
        """Whether it is one workload, no more and no less."""
        return len(self.backends) == 1 and self.backends[0].whole


Legs = tuple[tuple[Target, float], ...]


class GroupRouting(Mapping[str, Routing]):
    """Of one instance of a group. As a mapping, it says how calls reach each workload's own target."""

    def __init__(self, own: Mapping[str, Target], named: Mapping[tuple[str, str], Target]) -> None:
        """`named` has the Services that dependencies name, by callee and name."""
        self.own, self._named = own, named

    @classmethod
    def of(cls, routing: Mapping[str, Routing]) -> "GroupRouting":
        if isinstance(routing, GroupRouting):
            return routing
        return cls({name: Target((Backend(name),), each) for name, each in routing.items()}, {})

    def __getitem__(self, workload: str) -> Routing:
        return "SameZone" if self.own[workload].routed else self.own[workload].routing

    def __iter__(self) -> Iterator[str]:
        return iter(self.own)

    def __len__(self) -> int:
        return len(self.own)

    @property
    def targets(self) -> list[Target]:
        return list(dict.fromkeys((*self.own.values(), *self._named.values())))

    @property
    def unrouted(self) -> list[Service]:
        """Those that lack only their namespace's label for netsched to route them."""
        return [each.service for each in self.targets if each.service and each.routable and not each.routed]

    @property
    def roles(self) -> dict[str, list[Pod]]:
        """By Service, the pods that it selects by their role."""
        found = {
            t.name: [pod for each in t.backends if each.by_role for pod in each.pods] for t in self.targets
        }
        return {name: pods for name, pods in found.items() if pods}

    def node_local(self, group: Group) -> frozenset[str]:
        """The workloads whose Service drops a call from a node that has none of their replicas."""
        return frozenset(
            each.callee
            for each in group.dependencies
            for target, _ in self.legs(each)
            if each.caller != each.callee and target.routing == "SameNode"
            if target.service and target.service.decided_by == "internalTrafficPolicy"
        )

    def missing(self, group: Group) -> list[tuple[str, str]]:
        """Each callee and Service that a dependency names, where that Service leads to none of its pods."""
        named = {(each.callee, name) for each in group.dependencies for name, _ in each.services}
        return sorted(named - self._named.keys())

    def legs(self, dependency: Dependency) -> Legs:
        """Each target of a dependency's calls, with its share of them."""
        callee = dependency.callee
        own = self.own.get(callee)
        # Peers find each other without the Service, and so do callers of one that is not known.
        if not own or dependency.services or (dependency.caller == callee and not own.is_plain):
            own = Target((Backend(callee),), own.routing if own else "Any")
        named = ((self._named.get((callee, name), own), share) for name, share in dependency.services)
        return tuple(named) or ((own, 1.0),)

    def settled(self, moving: Collection[Key] = ()) -> Self:
        """For other placements than the present one: every replica is ready, and a role stays where it is.

        If a pod with a role is `moving`, any replica may have it next.
        """

        def settle(each: Backend) -> Backend:
            stays = not each.workload or (each.by_role and not any(pod.key in moving for pod in each.pods))
            return each if stays else each._replace(whole=True, by_role=False)

        return self._with({t: replace(t, backends=tuple(map(settle, t.backends))) for t in self.targets})

    def with_routes(self) -> Self:
        """As it would be with the label."""
        return self._with({each: replace(each, routed=each.routable) for each in self.targets})

    def by_zone(self, targets: Collection[Target]) -> Self:
        """With Kubernetes' same-zone routing for those of these that have none."""
        return self._with(
            {each: replace(each, routing="SameZone") for each in targets if each.routing == "Any"}
        )

    def without(self, targets: Collection[Target]) -> Self:
        """With no routing for these."""
        return self._with({each: replace(each, routing="Any", routed=False) for each in targets})

    def _with(self, new: Mapping[Target, Target]) -> Self:
        own = {name: new.get(each, each) for name, each in self.own.items()}
        return type(self)(own, {key: new.get(each, each) for key, each in self._named.items()})


def routing_of(cluster: "Cluster", group: Group, namespace: str) -> GroupRouting:
    finder = _Finder(cluster, group, namespace)
    own = {name: (name, finder.assumed(name)) for name in group.workloads}
    named: dict[tuple[str, str], tuple[str, Service | None]] = {
        (each.callee, service.name): (each.callee, service)
        for each in group.dependencies
        for service in (finder.services[each.callee] if each.services else ())
        if service.name in dict(each.services)
    }
    calls: dict[object, list[Dependency]] = defaultdict(list)
    for each in group.dependencies:
        ways = [named.get((each.callee, name)) for name, _ in each.services] or [own[each.callee]]
        for way in filter(None, ways):
            calls[finder.key(*way)].append(each)
    ways_to = {finder.key(*way): way for way in (*own.values(), *named.values())}
    targets = {key: finder.target(*way, calls[key]) for key, way in ways_to.items()}
    return GroupRouting(
        {name: targets[finder.key(*way)] for name, way in own.items()},
        {pair: targets[finder.key(*way)] for pair, way in named.items()},
    )


class _Finder:
    def __init__(self, cluster: "Cluster", group: Group, namespace: str) -> None:
        self._cluster, self._group, self._namespace = cluster, group, namespace
        self.services = {n: cluster.services(group, each, namespace) for n, each in group.workloads.items()}
        self._behind: dict[Key, list[str]] = defaultdict(list)
        self._replicas: dict[str, list[Pod]] = {}
        for name, workload in group.workloads.items():
            for service in self.services[name]:
                self._behind[service.namespace, service.name].append(name)
            if self.services[name]:
                pods = cluster.replicas(group, workload, namespace) + cluster.foreign(group, workload)
                self._replicas[name] = [pod for pod in pods if pod.node]

    def key(self, workload: str, service: Service | None) -> object:
        """A mesh shares a Service's calls among its workloads by weights of its own."""
        alone = service is None or self._group.workloads[workload].routing
        return service and (service.namespace, service.name), workload if alone else ""

    def assumed(self, workload: str) -> Service | None:
        """For callers that name none. Of a database's primary and its standbys, neither is a safe guess."""
        services = [each for each in self.services[workload] if not each.headless] or self.services[workload]
        if len(services) == 1 and self._cluster.service_index.get((services[0].namespace, workload)) is None:
            return services[0]
        usual = [each for each in services if each.name == workload or not self._by_role(each, workload)]
        narrowest_first = sorted(usual, key=lambda each: len(self._behind[each.namespace, each.name]))
        return deciding(narrowest_first, workload)

    def target(self, workload: str, service: Service | None, calls: Sequence[Dependency]) -> Target:
        stated = self._group.workloads[workload].routing
        if service is None:
            callers = self._group.callers_known(workload, among=calls)
            return Target((Backend(workload),), stated or "Any", callers=callers)
        names = [workload] if stated else self._behind[service.namespace, service.name]
        pods, hints = self._endpoints(service)
        backends = []
        for name in names:
            its = tuple(pod for pod in self._replicas[name] if pods.pop(pod.key, None))
            by_role = bool(its) and self._by_role(service, name)
            backends.append(
                Backend(name, its, len(its) == len(self._replicas[name]) and not by_role, by_role)
            )
        if pods and not stated:
            backends.append(Backend("", tuple(pods.values()), whole=False))
        callers = self._group.callers_known(*names, among=calls)
        # No group holds callers outside the cluster. The flows that routes follow do.
        known = callers == "measured" or (callers == "stated" and not service.exposed)
        callers = "unknown" if service.exposed else callers
        routable = known and not (stated or unroutable(self._cluster, service))
        labelled = is_routed(self._cluster.namespaces.get(service.namespace, {}))
        routing = stated or service.routing
        return Target(tuple(backends), routing, service, callers, routable, routable and labelled, hints)

    def _endpoints(self, service: Service) -> tuple[dict[Key, Pod], dict[str, tuple[str, ...]]]:
        """The ready ones, and their hints. While none is ready, those that will be."""
        cluster, namespace = self._cluster, service.namespace
        unknown = {*cluster.unknown, *(kind for kind, (home, _) in cluster.unreadable if home == namespace)}
        current = None if "EndpointSlice" in unknown else cluster.slices.endpoints(namespace, service.name)
        ready = [each for each in current or () if each.ready]
        listed = filter(None, (cluster.pods.get((namespace, each.pod)) for each in ready))
        if not (pods := [pod for pod in listed if pod.node and pod.is_replica]) and service.selector:
            selected = cluster.index.select(selector_of(service), namespace)
            pods = [pod for pod in selected if pod.node and pod.is_replica]
            pods = [pod for pod in pods if pod.ready or service.publishes_unready] or pods
        hints = {each.pod: each.for_zones for each in ready if each.for_zones}
        return {pod.key: pod for pod in sorted(pods, key=lambda pod: pod.key)}, hints

    def _by_role(self, service: Service, name: str) -> bool:
        """Whether it takes only some replicas, by something that no template gives them."""
        pods = self._replicas[name]
        if not service.selector:
            listed = {
                each.pod for each in self._cluster.slices.endpoints(service.namespace, service.name) or ()
            }
            return any(pod.name not in listed for pod in pods)
        if all(service.takes(pod.labels) for pod in pods):
            return False
        owners = self._cluster.owners_of(self._group, self._group.workloads[name], self._namespace)
        return not any(service.takes(owner.template.labels) for owner in owners)
