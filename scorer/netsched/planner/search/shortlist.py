"""Choosing the few nodes worth searching, so that planning costs about the same on any cluster.

The shortlist is the neighbourhoods of a few *seeds*: nodes of the staying replicas, then well-connected nodes
that lie far from each other. Around each seed it takes what the batches' own rules call for.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from netsched.arrays import Bools, Floats, Ints
from netsched.planner.demand.batches import Demand
from netsched.planner.fit import Constraint, Fit
from netsched.planner.fleet import Fleet
from netsched.planner.objective.costs import Calls
from netsched.planner.objective.prices import Objective
from netsched.planner.search.local_calls import BesideCallers
from netsched.planner.search.problem import TIE

# Up to this many usable nodes are all searched. Of more, seeds are added until about as many are chosen.
EVERY_NODE_UP_TO = 64
MOST_NODES = 384
MOST_SEEDS = 4
# For each node that the replicas need, this many are chosen, so that the search has a choice.
SPARE = 1.5

Mask = Annotated[Bools, "fleet"]


class Shortlist(NamedTuple):
    # Indexes into the fleet: the nodes in rising order, the seeds with the most promising first.
    nodes: Ints
    seeds: Ints
    # What a call from each seed costs. No rows where every node is searched.
    distances: Annotated[Floats, "seed fleet"]


class _Pool(NamedTuple):
    """Batches that may go to the same nodes, and so compete for them."""

    usable: Mask
    batches: list[int]


def shortlist(
    demand: Demand,
    fit: Fit,
    availability: Sequence[Sequence[Constraint]],
    objective: Objective,
    calls: Calls,
    fleet: Fleet,
    ties: Annotated[Floats, "fleet"],
) -> Shortlist:
    pools = _pools(fit, fleet)
    anywhere = np.any([pool.usable for pool in pools], axis=0)
    promise = ties - fleet.view.merit
    if anywhere.sum() <= EVERY_NODE_UP_TO:
        nodes = np.flatnonzero(anywhere)
        return Shortlist(nodes, nodes[np.argsort(promise[nodes], kind="stable")], np.zeros((0, len(ties))))

    # Of what holds the group in place: its staying replicas, its endpoints, and a batch with few nodes.
    anchored = np.zeros(len(ties), dtype=bool)
    anchored[calls.anchors] = True
    for endpoint in calls.endpoints.values():
        anchored[np.argmin(objective.endpoint(endpoint, fleet.nodes.hosts)[0] + ties)] = True
    narrowest = min((pool.usable for pool in pools), key=np.count_nonzero)
    if 0 < 2 * narrowest.sum() < anywhere.sum():
        anchored[np.argmin(np.where(narrowest, promise, np.inf))] = True

    chosen: dict[int, None] = {}
    seeds, distances = [], []
    for distance in _distances(objective, calls, fleet, anywhere, anchored, promise):
        order = np.argsort(distance + ties)
        lists = list(_around(demand, fit, availability, fleet, pools, order))
        # From each list in turn, so that cutting at `MOST_NODES` leaves every zone its share.
        turn = np.concatenate([np.arange(len(nodes)) for nodes in lists])
        chosen.update(dict.fromkeys(np.concatenate(lists)[np.argsort(turn, kind="stable")].tolist()))
        seeds.append(order[anywhere[order]][0])
        distances.append(distance)
        if len(seeds) > 1 and len(chosen) >= EVERY_NODE_UP_TO:
            break
    return Shortlist(np.union1d(seeds, list(chosen)[:MOST_NODES]), np.array(seeds), np.array(distances))


def _pools(fit: Fit, fleet: Fleet) -> list[_Pool]:
    by_mask: dict[bytes, _Pool] = {}
    by_pod: dict[tuple[object, ...], _Pool] = {}
    for batch, requests in enumerate(fit.requests):
        key = id(fit.allowed[batch]), requests.tobytes()
        if key not in by_pod:
            usable = fit.allowed[batch] & (fit.free[requests > 0] >= requests[requests > 0, None]).all(axis=0)
            reachable = usable & ~fleet.snapshot.unreachable
            usable = reachable if reachable.any() else usable
            by_pod[key] = by_mask.setdefault(usable.tobytes(), _Pool(usable, []))
        by_pod[key].batches.append(batch)
    return list(by_mask.values())


def _distances(
    objective: Objective, calls: Calls, fleet: Fleet, anywhere: Mask, anchored: Mask, promise: Floats
) -> Iterator[Annotated[Floats, "fleet"]]:
    """From one seed after another. The anchors have the first half of the turns."""
    weights = objective.weights(calls.dependencies).sum(axis=(0, 1))
    uncovered = anywhere | anchored
    for turn in range(MOST_SEEDS):
        choices = (
            uncovered & anchored if 2 * turn < MOST_SEEDS and (uncovered & anchored).any() else uncovered
        )
        if not choices.any():
            return
        seed = np.argmin(np.where(choices, promise, np.inf), keepdims=True)
        distance = weights @ objective.links(seed, fleet.nodes.hosts)[:, 0]
        distance[seed] = np.inf
        distance[seed] = distance.min()
        yield distance
        uncovered &= distance > distance[seed] + MOST_SEEDS * TIE


def _around(
    demand: Demand,
    fit: Fit,
    availability: Sequence[Sequence[Constraint]],
    fleet: Fleet,
    pools: Sequence[_Pool],
    order: Annotated[Ints, "fleet"],
) -> Iterator[Ints]:
    """The nodes to search near one seed, given all nodes by their nearness to it."""
    replicas = np.array([batch.count for batch in demand.batches])
    # Partners would rather not share a node, and three nodes for each replica are enough for most graphs.
    elbow_room = int(min(SPARE * replicas.sum() + 1, 3 * (replicas.max() + MOST_SEEDS)))
    for pool in pools:
        nearest = order[pool.usable[order]]
        holding = _holding(fit, nearest[: MOST_NODES // 2], pool.batches, replicas[pool.batches])
        yield nearest[: max(holding, min(elbow_room, MOST_NODES // 2 // len(pools)))]
        done: set[tuple[object, ...]] = set()
        for batch in pool.batches:
            constraints = [*fit.constraints[batch], *availability[batch]]
            preference = fleet.nodes.preference(demand.batches[batch].sample)
            situation = (
                replicas[batch],
                id(preference),
                *((each.key, each.placed.any() and id(each)) for each in constraints),
            )
            if situation not in done:
                done.add(situation)
                yield from _for_rules(
                    constraints, preference, fleet.last_resort, nearest, int(replicas[batch])
                )


def _holding(fit: Fit, nearest: Ints, batches: list[int], replicas: Annotated[Ints, "batch"]) -> int:
    """How many of the nearest nodes hold these batches with room to spare."""
    requests, free = fit.requests[batches], np.maximum(fit.free[:, nearest], 0)
    short = (free.cumsum(axis=1) < SPARE * (replicas @ requests)[:, None]).any(axis=0)
    # In whole replicas too, of each size and all above it, since what is left over on a node holds none.
    for size in {each.tobytes(): each for each in requests}.values():
        whole = (free[size > 0] // size[size > 0, None]).min(axis=0)
        short |= whole.cumsum() < SPARE * replicas[(requests >= size).all(axis=1)].sum()
    return int(short.sum()) + 1


def _for_rules(
    constraints: Sequence[Constraint],
    preference: Annotated[Floats, "fleet"],
    sick: Mask,
    nearest: Ints,
    replicas: int,
) -> Iterator[Ints]:
    """The nearest nodes that keep a batch's rules as things stand: in all, and in each of enough domains."""
    refused, broken = np.zeros((2, len(nearest)))
    for each in constraints:
        if each.placed.any():
            tally = refused if each.required or isinstance(each, BesideCallers) else broken
            tally += np.append(each.violations(each.placed), 0)[each.domain[nearest]]
    keeping = nearest[np.lexsort((broken, sick[nearest], refused))]
    yield keeping[: replicas + 1]
    if preference.any():
        yield keeping[np.argsort(-preference[keeping], kind="stable")[: replicas + 1]]
    for each in constraints:
        # Where each node is a domain of its own, the nodes above are enough.
        if len(each.placed) < len(each.domain):
            domain = each.domain[keeping]
            firsts = np.sort(np.unique(domain, return_index=True)[1])[: replicas + 2]
            for rank, first in enumerate(firsts.tolist()):
                # However evenly a rule spreads them, the nth nearest domain gets at most an nth.
                yield keeping[domain == domain[first]][: -(-replicas // (rank + 1)) + 1]
