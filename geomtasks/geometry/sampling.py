"""Which matches to draw, and when to stop.

Samples come in turn from several pools: all matches, then the better half, quarter and so on. "Better" has two
meanings, which also take turns: earlier in the caller's order, and moving with more of its neighbours.
The second needs no order, and a useless order costs only the turns of its own small pools.
"""

import math

import numpy as np
from numpy.typing import NDArray

from geomtasks.geometry.compiled import stage, step
from geomtasks.geometry.models import Floats, Table

type Indices = NDArray[np.uint64]
"""Unsigned, which spares each use a test for a negative index."""
SMALLEST_POOL = 3
"""In samples. A smaller pool would soon repeat itself."""
TRUSTED_POOLS = 3
"""A wrong model can fit all of a small pool. So for stopping, those under a quarter count as the worst of the rest."""


def draws_needed(chance: float, confidence: float) -> float:
    """Draws until one has succeeded with this confidence, when each succeeds by `chance`. Not rounded."""
    if chance >= 1:
        return 1.0
    return math.log1p(-confidence) / math.log1p(-chance) if chance > 0 else math.inf


_draws_needed = step(draws_needed)


@stage
def columns(table: Table, chosen: Indices) -> Table:
    result = np.empty((6, len(chosen)))
    for row in range(6):
        for i in range(len(chosen)):
            result[row, i] = table[row, chosen[i]]
    return result


@stage
def thinned(table: Table, most: int) -> Table:
    """At most this many matches: half of them the first, and half evenly spaced among the rest."""
    n, half = table.shape[1], most // 2
    if n <= most:
        return table
    chosen, spacing = np.empty(most, np.uint64), (n - half) / half
    for i in range(most):
        chosen[i] = i if i < half else half + int((i - half) * spacing)
    return columns(table, chosen)


@step
def random_below(state: NDArray[np.uint64], n: int) -> int:
    """SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(((z >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32))  # type: ignore[return-value]


@step
def draw(state: NDArray[np.uint64], table: Table, order: Indices, pool: int, chosen: Indices, sample: Table) -> None:
    """Fill `sample` with different matches from order[:pool]."""
    for i in range(len(chosen)):
        repeated = True
        while repeated:
            chosen[i] = order[random_below(state, pool)]
            repeated = False
            for j in range(i):
                repeated |= chosen[j] == chosen[i]
        for row in range(4):
            sample[row, i] = table[row, chosen[i]]


@step
def pool_count(n: int, size: int) -> int:
    pools = 1
    while n >> pools >= SMALLEST_POOL * size + 4:
        pools += 1
    return pools


@step
def iterations_for(
    errors: Floats, threshold: float, orders: Indices, pools: int, size: int, confidence: float
) -> float:
    """The iteration formula, with the chance of a sample of inliers averaged over the pools."""
    chance = 0.0
    for which in range(2):
        inliers, start, least = 0, 0, 1.0
        for level in range(min(pools, TRUSTED_POOLS) - 1, -1, -1):
            end = orders.shape[1] >> level
            for i in orders[which, start:end]:
                inliers += errors[i] < threshold * threshold
            pool_chance = (inliers / end) ** float(size)
            chance, least, start = chance + pool_chance, min(least, pool_chance), end
        chance += least * max(pools - TRUSTED_POOLS, 0)
    return _draws_needed(chance / (2 * pools), confidence)
