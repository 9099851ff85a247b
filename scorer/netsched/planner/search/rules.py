"""The rules that a layout should keep, in ranked tiers: no amount of a lower one buys a higher one."""

from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import Annotated, NamedTuple

import numpy as np

from netsched.arrays import Bools, Floats, Ints
from netsched.planner.demand.batches import Demand
from netsched.planner.fit import AntiAffinity, Constraint, Fit
from netsched.planner.fleet import Fleet
from netsched.planner.limits import LimitRule
from netsched.planner.objective.costs import Calls, Counts
from netsched.planner.search.availability import EveryZone, ZoneCap, ZoneSpan
from netsched.planner.search.local_calls import BesideCallee, BesideCallers


class Tier(IntEnum):
    """The most important first. Below them all come `maxLoad`, the objective, and what breaks its ties."""

    # What the scheduler would refuse, and a node from which a caller's calls would be dropped.
    FIT = 0
    UNPLACED = auto()
    UNREACHABLE = auto()
    # The pods' own preferred anti-affinity and spread.
    PREFERRED = auto()
    # Callers that wait on their node for a replica of a node-local Service.
    CALLERS = auto()
    LIMITS = auto()
    ZONES = auto()
    SICK = auto()
    # Replicas that get no calls. That takes the traffic model, so `Layouts` adds it.
    IDLE = auto()
    NODES = auto()
    # The nodes that a rebalance has chosen.
    TARGETS = auto()
    EVERY_ZONE = auto()


_OWN_TIERS: dict[type[Constraint], Tier] = {
    BesideCallee: Tier.FIT,
    BesideCallers: Tier.CALLERS,
    ZoneCap: Tier.ZONES,
    ZoneSpan: Tier.ZONES,
    AntiAffinity: Tier.NODES,
    EveryZone: Tier.EVERY_ZONE,
}


class Rule(NamedTuple):
    """A constraint over the shortlist."""

    tier: Tier
    constraint: Constraint
    in_domain: Annotated[Floats, "node domain"]

    def tally(self, counts: Counts) -> Annotated[Floats, "layout domain"]:
        planned = counts.take(self.constraint.members, axis=1).sum(axis=1)
        return np.asarray(self.constraint.placed + planned @ self.in_domain)


class Rules:
    """A node's *rank* is one number for all that a replica would break there, with a digit for each tier."""

    def __init__(
        self,
        demand: Demand,
        fit: Fit,
        own: Sequence[Sequence[Constraint]],
        calls: Calls,
        fleet: Fleet,
        nodes: Annotated[Ints, "node"],
    ) -> None:
        self._replicas = np.array([batch.count for batch in demand.batches])
        self.of_batch = _over_shortlist(fit.constraints, own, nodes)
        self._beside_callee = [
            (batch, rule)
            for batch, rules in enumerate(self.of_batch)
            for rule in rules
            if isinstance(rule.constraint, BesideCallee)
        ]
        self.sick: Annotated[Bools, "node"] = fleet.last_resort[nodes]
        limited = any(each.limits for each in calls.dependencies)
        self._limits = LimitRule(calls, fleet, nodes) if limited else None
        self._fixed: dict[Tier, Annotated[Bools, "batch node"]] = {
            Tier.FIT: ~np.array([allowed[nodes] for allowed in fit.allowed]),
            Tier.UNREACHABLE: np.tile(fleet.snapshot.unreachable[nodes], (len(demand.batches), 1)),
            Tier.SICK: np.tile(self.sick, (len(demand.batches), 1)),
            Tier.TARGETS: np.array(
                [
                    np.isin(nodes, fleet.indexes(b.targets), invert=True) & bool(b.targets)
                    for b in demand.batches
                ]
            ),
        }

        # A tier's digit is as wide as the most that one replica can break in it.
        most = np.ones(len(Tier))
        most[Tier.LIMITS] += limited * calls.replicas.sum()
        most[Tier.IDLE] += self._replicas.sum()
        for rules in self.of_batch:
            its = np.bincount([r.tier for r in rules], [r.constraint.placed.max() for r in rules], len(Tier))
            most = np.maximum(
                most, its + np.bincount([r.tier for r in rules], minlength=len(Tier)) * self._replicas.sum()
            )
        self.digit: Annotated[Floats, "tier"] = np.append(np.cumprod(most[:0:-1] + 1)[::-1], 1)
        self._fixed_rank = np.sum([self.digit[tier] * broken for tier, broken in self._fixed.items()], axis=0)
        self._digits = [[self.digit[r.tier] * (r.constraint.domain >= 0) for r in rs] for rs in self.of_batch]

    def outside_rank(self, counts: Counts, batch: int) -> Annotated[Floats, "layout node"]:
        """The part of a node's rank that the batch's rules between domains leave out."""
        rank: Floats = self._fixed_rank[None, batch]
        return rank + self.digit[Tier.LIMITS] * self._limits.marginal(counts, batch) if self._limits else rank

    def rank(
        self, batch: int, outside: Floats, tallies: Sequence[Floats], present: bool = False
    ) -> Annotated[Floats, "layout node"]:
        """Of one more replica or, if it is `present`, of one that the tallies count already."""
        for rule, digit, tally in zip(self.of_batch[batch], self._digits[batch], tallies, strict=True):
            violations = rule.constraint.violations(tally, present and batch in rule.constraint.members)
            outside = outside + digit * violations.take(rule.constraint.domain, axis=1)
        return outside

    def cut_off(self, counts: Counts) -> Iterator[tuple[int, Annotated[Floats, "layout node"]]]:
        """Each batch that has replicas on a node without their node-local callee, and those replicas."""
        for batch, rule in self._beside_callee:
            lacking = rule.constraint.violations(rule.tally(counts)).take(rule.constraint.domain, axis=1)
            if (replicas := counts[:, batch] * lacking).any():
                yield batch, replicas

    def broken(self, counts: Counts) -> Annotated[Floats, "tier layout"]:
        """All but overfull nodes and idle replicas, which the layouts know."""
        broken = np.zeros((len(Tier), len(counts)))
        broken[Tier.UNPLACED] = self._replicas.sum() - counts.sum(axis=(1, 2))
        for tier, fixed in self._fixed.items():
            broken[tier] += np.tensordot(counts, fixed, 2)
        for batch, rules in enumerate(self.of_batch):
            for rule in rules:
                violations = rule.constraint.violations(rule.tally(counts), batch in rule.constraint.members)
                broken[rule.tier] += (violations * (counts[:, batch] @ rule.in_domain)).sum(axis=1)
            if self._limits:
                broken[Tier.LIMITS] += (self._limits.marginal(counts, batch) * counts[:, batch]).sum(axis=1)
        return broken


def _over_shortlist(
    users: Sequence[Sequence[Constraint]], own: Sequence[Sequence[Constraint]], nodes: Ints
) -> list[list[Rule]]:
    rules: dict[int, Rule] = {}
    matrices: dict[bytes, Floats] = {}

    def rule(constraint: Constraint, tier: Tier) -> Rule:
        if id(constraint) not in rules:
            near = constraint.within(nodes)
            if (key := near.domain.tobytes()) not in matrices:
                matrices[key] = 1.0 * (near.domain[:, None] == np.arange(len(near.placed)))
            rules[id(constraint)] = Rule(tier, near, matrices[key])
        return rules[id(constraint)]

    tiered = (
        [rule(each, Tier.FIT if each.required else Tier.PREFERRED) for each in its_users]
        + [rule(each, _OWN_TIERS[type(each)]) for each in its_own]
        for its_users, its_own in zip(users, own, strict=True)
    )
    return [[each for each in its if each.in_domain.size] for its in tiered]
