"""Many candidate layouts of one problem at once, so that each numpy call moves them all."""

import numpy as np

from netsched.model.snapshot import Array
from netsched.placement.problem import Problem
from netsched.placement.spread import DEFAULT_PENALTY, HARD_PENALTY, Rule


class Layouts:
    """`nodes[chain, slot]` is where each replica is. A batch's replicas have consecutive slots."""

    def __init__(self, problem: Problem, chains: int) -> None:
        self.problem = problem
        self.nowhere = problem.alone.shape[1] - 1
        ends = np.cumsum(problem.counts).tolist()
        self.slots = [
            slice(end - count, end) for end, count in zip(ends, problem.counts.tolist(), strict=True)
        ]
        self.nodes = np.full((chains, ends[-1]), self.nowhere)
        self.free = np.tile(problem.free, (chains, 1, 1))
        # [chain, batch, channel, node]: the summed links from a node to a batch's replicas.
        self.field = np.zeros((chains, len(ends), *problem.links.shape[1:]), dtype=np.float32)
        self._chain = np.arange(chains)
        self._partners = [np.flatnonzero(row) for row in problem.coupled]
        self._weights = [problem.coupling[at, partners].ravel() for at, partners in enumerate(self._partners)]
        self._selfish = problem.coupled.diagonal().tolist()
        self.simple = [self._is_simple(batch) for batch in range(len(ends))]

    def pull(self, batch: int) -> Array:
        """[chain, node]: what a replica there gains from the others being planned."""
        partners = self.field[:, self._partners[batch]]
        return np.asarray(self._weights[batch] @ partners.reshape(len(self._chain), -1, self.nowhere + 1))

    def put(self, batch: int, nodes: Array) -> None:
        """Move a batch's replicas to [chain, replica] nodes."""
        self._book(batch, 1)
        self.nodes[:, self.slots[batch]] = nodes
        self._book(batch, -1)
        self._radiate(batch)

    def redo(self, batch: int, noise: Array | float, price: Array | float) -> None:
        """Lift a batch and put it down where it is worth most. Overfilling a node costs `price`."""
        problem, slots = self.problem, self.slots[batch]
        self._book(batch, 1)
        self.nodes[:, slots] = self.nowhere
        if self._selfish[batch]:
            self.field[:, batch] = 0
        worth = problem.alone[batch] + self.pull(batch) + noise
        count = slots.stop - slots.start
        picks = (
            self._pick_distinct(batch, worth - price * self.shortfall(batch)) if self.simple[batch] else None
        )
        if picks is not None:
            self.nodes[:, slots] = picks
            self._book(batch, -1)
        else:
            counts = [self.counts(rule) for rule in problem.rules[batch]]
            for remaining in range(count, 0, -1):
                self._pick_one(batch, worth, price, counts, remaining)
        self._radiate(batch)

    def shortfall(self, batch: int) -> Array:
        """[chain, node]: by how much one more replica would not fit."""
        need = self.problem.need[batch][:, None]
        return np.asarray(np.minimum(np.maximum(need - self.free, 0), need).sum(axis=1))

    def counts(self, rule: Rule) -> Array:
        """[chain, domain]: the replicas that a rule counts."""
        counts = np.zeros((len(self._chain), len(rule.base))) + rule.base
        for member in rule.members:
            counts += self.in_domains(rule, member)
        return counts

    def in_domains(self, rule: Rule, batch: int) -> Array:
        """[chain, domain]: one batch's replicas, by a rule's domains."""
        return self._tally(rule.domain[self.nodes[:, self.slots[batch]]], len(rule.base))

    def worth(self, price: Array | float = HARD_PENALTY) -> Array:
        """[chain]: the objective."""
        overfill = np.maximum(-self.free, 0).sum(axis=(1, 2))
        total = -np.ravel(price) * (overfill + (overfill > 0) * (np.ravel(price) >= HARD_PENALTY))
        for batch, slots in enumerate(self.slots):
            here = self.problem.alone[batch] + self.pull(batch) / 2
            total += here[self._chain[:, None], self.nodes[:, slots]].sum(axis=1)
            for rule in self.problem.rules[batch]:
                own = self.in_domains(rule, batch)
                counts = rule.base + own if rule.members == (batch,) else self.counts(rule)
                total -= rule.total(counts, own, batch in rule.members)
        return np.asarray(total)

    def company(self, batch: int) -> Array:
        """[chain, node]: how many replicas of the other batches are there."""
        size = self.nowhere + 1
        return self._tally(self.nodes, size) - self._tally(self.nodes[:, self.slots[batch]], size)

    def keep(self, chains: Array) -> None:
        """Replace the layouts by copies of the given ones."""
        self.nodes, self.free, self.field = self.nodes[chains], self.free[chains], self.field[chains]
        self._chain = np.arange(len(chains))

    def _is_simple(self, batch: int) -> bool:
        """Whether its replicas just take the best distinct nodes, which needs no loop."""
        rules, count = self.problem.rules[batch], self.problem.counts[batch]
        own = all(rule.members == (batch,) and rule.penalty == DEFAULT_PENALTY for rule in rules)
        return bool(own and not self._selfish[batch] and (rules or count == 1) and count <= self.nowhere)

    def _pick_distinct(self, batch: int, worth: Array) -> Array | None:
        rules, count = self.problem.rules[batch], int(self.problem.counts[batch])
        if not rules:
            return np.asarray(worth.argmax(axis=1)[:, None])
        hosts, *zones = rules
        worth = worth - hosts.penalty * hosts.base[hosts.domain]
        picks = np.argsort(-worth, axis=1, kind="stable")[:, :count]
        if (worth[self._chain, picks[:, 0]] - worth[self._chain, picks[:, -1]]).max() >= hosts.penalty:
            return None  # doubling up on a node may be better
        for rule in zones:
            counts = rule.base + self._tally(rule.domain[picks[:, :-1]], len(rule.base))
            if not counts[:, :-1].any(axis=1).all():
                return None
            worth[self._chain[:, None], picks[:, :-1]] -= hosts.penalty
            picks[:, -1] = (worth - rule.marginal(counts, 1)).argmax(axis=1)
        return picks

    def _pick_one(
        self, batch: int, worth: Array, price: Array | float, counts: list[Array], remaining: int
    ) -> None:
        problem = self.problem
        here = worth - price * self.shortfall(batch)
        for rule, count in zip(problem.rules[batch], counts, strict=True):
            here -= rule.marginal(count, remaining)
        picks = here.argmax(axis=1)
        self.nodes[:, self.slots[batch].stop - remaining] = picks
        self.free[self._chain, :, picks] -= problem.need[batch]
        for rule, count in zip(problem.rules[batch], counts, strict=True):
            count[self._chain, rule.domain[picks]] += batch in rule.members
        if self._selfish[batch]:
            worth += problem.coupling[batch, batch] @ problem.links[picks]

    def _book(self, batch: int, sign: int) -> None:
        if not self.free.size:
            return
        need, nodes = sign * self.problem.need[batch], self.nodes[:, self.slots[batch]]
        if nodes.shape[1] == 1:
            self.free[self._chain, :, nodes[:, 0]] += need
        else:
            self.free += need[:, None] * self._tally(nodes, self.nowhere + 1)[:, None]

    def _radiate(self, batch: int) -> None:
        links = self.problem.links[self.nodes[:, self.slots[batch]]]
        self.field[:, batch] = links[:, 0] if links.shape[1] == 1 else links.sum(axis=1)

    def _tally(self, values: Array, size: int) -> Array:
        flat = (values + size * self._chain[:, None]).ravel()
        return np.bincount(flat, minlength=size * len(self._chain)).reshape(-1, size)
