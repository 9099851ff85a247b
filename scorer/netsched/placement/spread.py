"""Keeping replicas apart: the user's anti-affinity and spread, and netsched's own default.

Every rule is a penalty that dwarfs any gain in nearness, which is at most 3.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from netsched.model.cluster import Cluster
from netsched.model.names import HOST_LABEL
from netsched.model.objects import Pod, Separation
from netsched.model.selector import matches
from netsched.model.snapshot import Array
from netsched.placement.demand import Batch, Demand
from netsched.placement.fleet import Fleet

DEFAULT_PENALTY = 4.0
SOFT_PENALTY = 64.0
HARD_PENALTY = 1e7


@dataclass(frozen=True)
class Rule:
    """One batch's rule over the replicas of the batches in `members`, and pods already in place.

    `domain` numbers each node's host or zone. The last entry of `base`, and of every array of counts, is for
    nodes in no domain, which `domain` gives as -1.
    """

    kind: Literal["apart", "skew", "span"]
    key: str
    domain: Array
    base: Array
    members: tuple[int, ...]
    penalty: float
    max_skew: int = 0

    def within(self, nodes: Array) -> "Rule":
        """For these nodes and then one that stands for nowhere. All other domains fold into one."""
        kept = np.unique(self.domain[nodes])
        kept = kept[kept >= 0]
        domain = np.where(self.domain[nodes] < 0, -1, np.searchsorted(kept, self.domain[nodes]))
        base = np.concatenate([self.base[kept], [self._outside(kept), 0]])
        return replace(self, domain=np.concatenate([domain, [-1]]) % len(base), base=base)

    def _outside(self, kept: Array) -> float:
        if self.kind != "skew":
            return float(self.base[:-1].sum() - self.base[kept].sum())
        others = np.zeros(len(self.base), dtype=bool)
        others[self.domain] = True
        others[kept] = others[-1] = False
        return float(self.base[others].min(initial=1e6))

    def marginal(self, counts: Array, remaining: int) -> Array:
        """[chain, node]: the penalty for one more replica there, with `remaining` still to place."""
        if self.kind == "span":
            cost = counts > 0
            missing = 2 - cost[:, :-1].sum(axis=1, keepdims=True)
            cost[:, -1] = True
            cost &= missing >= remaining
        else:
            cost = counts.copy() if self.kind == "apart" else self._excess(counts + 1, counts)
            cost[:, -1] = 0
        return np.asarray(self.penalty * cost[:, self.domain])

    def total(self, counts: Array, own: Array, counts_own: bool) -> Array:
        """[chain]: the penalty of a whole layout, in which `own` counts the batch's replicas."""
        if self.kind == "span":
            cost = (counts[:, :-1] > 0).sum(axis=1) < 2
        elif self.kind == "apart":
            cost = (own * (counts - counts_own * (own + 1) / 2))[:, :-1].sum(axis=1)
        else:
            # Only the excess that these replicas add: what is already there is not theirs to mend.
            after, before = self._excess(counts, counts), self._excess(counts - own, counts)
            cost = (after * (after + 1) - before * (before + 1))[:, :-1].sum(axis=1) / 2
        return np.asarray(self.penalty * cost)

    def _excess(self, values: Array, counts: Array) -> Array:
        return np.asarray(np.maximum(values - counts[:, :-1].min(axis=1, keepdims=True) - self.max_skew, 0))


def rules_for(demand: Demand, cluster: Cluster, fleet: Fleet) -> list[list[Rule]]:
    """The rules of each batch, over all the fleet's nodes."""
    rules = [list(_defaults(demand, fleet, batch)) for batch in demand.batches]
    for number, batch in enumerate(demand.batches):
        for separation in batch.sample.shape.separations:
            rule = _users_rule(demand, cluster, fleet, batch, separation)
            if rule.domain.max(initial=-1) < 0 or (rule.kind == "skew" and number not in rule.members):
                continue
            rules[number].append(rule)
            # Anti-affinity also keeps the others away from this batch.
            for other in set(rule.members) - {number} if rule.kind == "apart" else ():
                base = _counts(fleet, rule.domain, demand.fixed[batch.workload])
                rules[other].append(replace(rule, base=base, members=(number,)))
    return rules


def _defaults(demand: Demand, fleet: Fleet, batch: Batch) -> Iterator[Rule]:
    members = tuple(at for at, other in enumerate(demand.batches) if other.workload == batch.workload)
    fixed = demand.fixed[batch.workload]
    if demand.group.spread == "None" or len(fixed) + sum(demand.batches[at].count for at in members) < 2:
        return
    hosts, zones = fleet.domains(HOST_LABEL), fleet.domains(fleet.zone_label)
    yield Rule("apart", HOST_LABEL, hosts, _counts(fleet, hosts, fixed), members, DEFAULT_PENALTY)
    if demand.group.spread == "Zones" and zones.max(initial=0) > 0:
        base = _counts(fleet, zones, fixed)
        if np.count_nonzero(base[:-1]) < 2:
            yield Rule("span", fleet.zone_label, zones, base, members, DEFAULT_PENALTY)


def _users_rule(demand: Demand, cluster: Cluster, fleet: Fleet, batch: Batch, separation: Separation) -> Rule:
    namespaces = separation.namespaces or (batch.sample.namespace,)

    def counted(pod: Pod) -> bool:
        return pod.namespace in namespaces and matches(separation.selector, pod.labels)

    pods = [pod for namespace in namespaces for pod in cluster.index.select(separation.selector, namespace)]
    pods = [pod for pod in pods if not pod.terminating and pod.key not in demand.leaving]
    domain = fleet.domains(separation.topology_key)
    if separation.max_skew is not None:
        domain = np.where(fleet.accepts(batch.sample.shape.nodes), domain, -1)
    return Rule(
        "apart" if separation.max_skew is None else "skew",
        separation.topology_key,
        domain,
        _counts(fleet, domain, pods + list(filter(counted, demand.assumed))),
        tuple(at for at, other in enumerate(demand.batches) if counted(other.sample)),
        HARD_PENALTY if separation.hard else SOFT_PENALTY,
        separation.max_skew or 0,
    )


def _counts(fleet: Fleet, domain: Array, pods: list[Pod]) -> Array:
    domains = domain[[fleet.index[pod.node] for pod in pods if pod.node in fleet.index]]
    return np.bincount(domains[domains >= 0], minlength=domain.max(initial=-1) + 2).astype(float)
