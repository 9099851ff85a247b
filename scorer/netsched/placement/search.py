"""Simulated annealing of many layouts side by side, for a fixed amount of work.

A step lifts one batch and puts it down where its worth plus noise is greatest. Early on a node may be
overfilled at a price, which lets replicas trade places on a full cluster; the price rises until none is.
"""

from collections.abc import Callable
from operator import itemgetter

import numpy as np

from netsched.model.snapshot import Array
from netsched.placement.layouts import Layouts
from netsched.placement.problem import Problem
from netsched.placement.spread import HARD_PENALTY

# Noise and price at the start and the end, in units of link quality.
HEAT = (0.05, 0.002)
PRICE = (0.02, 1.0)
# Among equally good nodes, replicas that do not talk to each other take different ones.
HEAPING_COST = 0.001
MOST_CHAINS = 32
# A few batches freeze at once in whatever layout they start, so they get many more and wilder chains.
FEW_BATCHES = 6
MOST_SWEEPS = 36
# The points of the schedule at which the worse half of the layouts gives way to the better.
CULLS = (0.45, 0.7, 0.9)
# Overfilling by the least amount must cost more than leaving a replica out.
_NO_OVERFILL = HARD_PENALTY * 1e9


def search(problem: Problem, seed: int, effort: float, out_of_time: Callable[[], bool]) -> Layouts:
    """The best layout found. The same problem, seed and effort give the same one."""
    random = np.random.default_rng(seed)
    chains, sweeps = _budget(problem, effort)
    layouts = Layouts(problem, chains)
    batches, size = problem.alone.shape
    if batches > 1:
        _start_around_seeds(layouts)
    # Drawing noise costs more than the step that uses it, so steps take slices of one pool.
    noise = random.gumbel(size=chains * size + 4096)
    offsets = iter(random.integers(4096, size=sweeps * batches).tolist())
    heat_of_chain = np.geomspace(0.3, 20 if batches <= FEW_BATCHES else 1, chains)[
        random.permutation(chains), None
    ]
    typical = float(problem.stake @ problem.counts / problem.counts.sum())
    scale = np.sqrt(problem.stake * typical)
    record = (-np.inf, layouts.nodes[0])
    # Judging the layouts costs half a sweep and settling them a whole one, so a short search does each once.
    short = 0 < sweeps <= len(CULLS)
    culls = {int(share * sweeps) for share in (CULLS[-1:] if short else CULLS)}
    for sweep, (heat, price) in enumerate(np.geomspace([HEAT[0], PRICE[0]], [HEAT[1], PRICE[1]], sweeps)):
        if out_of_time():
            break
        if sweep in culls and batches > FEW_BATCHES:
            layouts.keep(np.argsort(-layouts.worth(price * typical), kind="stable")[np.arange(chains) // 2])
        for batch in random.permutation(batches).tolist():
            at = next(offsets)
            shake = noise[at : at + chains * size].reshape(chains, size) * (
                heat_of_chain * (heat * scale[batch])
            )
            layouts.redo(batch, shake, price * typical)
        if batches <= FEW_BATCHES:
            record = max(record, _leader(layouts), key=itemgetter(0))
    # The least important replicas give way first.
    settle(layouts, np.argsort(problem.stake, kind="stable"))
    if batches > 1 and not (short and batches > FEW_BATCHES):
        settle(layouts, np.argsort(-problem.stake, kind="stable"))
    settled = _leader(layouts)
    # Settling places a batch's replicas greedily, one by one, and so can undo a lucky find.
    _, nodes = record if record[0] > settled[0] + 2 * HEAPING_COST else settled
    best = Layouts(problem, 1)
    for batch, slots in enumerate(best.slots):
        best.put(batch, nodes[None, slots])
    return best


def _leader(layouts: Layouts) -> tuple[float, Array]:
    worth = layouts.worth()
    return float(worth.max()), layouts.nodes[worth.argmax()].copy()


def settle(layouts: Layouts, batches: Array) -> None:
    """Put each of these batches in its best place that really has room."""
    problem = layouts.problem
    for batch in batches.tolist():
        heaping = 0.0 if problem.packing else HEAPING_COST * problem.stake[batch]
        layouts.redo(batch, -heaping * layouts.company(batch), _NO_OVERFILL)


def _budget(problem: Problem, effort: float) -> tuple[int, int]:
    """Chains and sweeps. Numpy's cost per call makes chains nearly free until the arrays grow."""
    batches, nodes = problem.alone.shape
    coupled = problem.coupled
    if not effort or not nodes > 1 or (batches == 1 and not coupled.any()):
        return 1, 0
    simple = np.array(Layouts(problem, 1).simple)
    calls = np.where(simple, np.minimum(problem.counts, 2), problem.counts).sum()
    width = nodes * problem.links.shape[1] * (coupled.sum() + problem.counts.sum()) / batches
    chains = int(
        np.clip(effort * 100_000 / width, 4, effort * MOST_CHAINS * (8 if batches <= FEW_BATCHES else 1))
    )
    most = min(MOST_SWEEPS, 4 + 4 * batches) * effort
    least = min(6, 12 * effort)
    return chains, int(np.clip(effort * min(300 + 25 * problem.counts.sum(), 2400) / calls, least, most))


def _start_around_seeds(layouts: Layouts) -> None:
    """Until a batch is first put down, each chain imagines it around a different good node."""
    problem = layouts.problem
    if not problem.seeds.size:
        return
    seeds = np.resize(problem.seeds, len(layouts.nodes))
    around = problem.links[seeds]
    layouts.field[:] = around[:, None] * problem.counts[:, None, None]
