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

Indices = NDArray[np.int64]
SMALLEST_POOL = 3
"""In samples. A smaller pool would soon repeat itself."""
TRUSTED_POOLS = 3
"""Only the whole, the half and the quarter count towards stopping: a wrong model can fit all of a small pool."""
CROWD = 32
"""Neighbours beyond this many say no more about a match."""


def draws_needed(chance: float, confidence: float) -> float:
    """Draws until one has succeeded with this confidence, when each succeeds by `chance`. Not rounded."""
    if chance >= 1:
        return 1.0
    return math.log1p(-confidence) / math.log1p(-chance) if chance > 0 else math.inf


_draws_needed = step(draws_needed)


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
        inliers = start = 0
        for level in range(min(pools, TRUSTED_POOLS) - 1, -1, -1):
            end = orders.shape[1] >> level
            for i in range(start, end):
                inliers += errors[orders[which, i]] < threshold * threshold
            chance += (inliers / end) ** float(size)
            start = end
    return _draws_needed(chance / (2 * pools), confidence)


@stage
def by_coherence(table: Table, order: Indices) -> None:
    """Sort `order`, stably, so that matches come first when many others share their cell in both images."""
    n = len(order)
    side = int(1.4 * n**0.25) + 1  # Leaves about one random match in four cells.
    cells = np.empty(n, np.int64)
    counts = np.empty(side * side * side * side, np.int64)
    crowds = np.empty(n, np.int64)
    starts = np.empty(CROWD + 2, np.int64)
    for i in range(n):
        crowds[i] = 0
    for shift in (0.0, 0.33, 0.67):
        for cell in range(len(counts)):
            counts[cell] = -1
        for i in range(n):
            cell = 0
            for row in range(4):  # Normalised coordinates span about 4. The few beyond that join the outer cells.
                position = (table[row, order[i]] / 4 + 0.5) * (side - 1) + shift
                cell = cell * side + int(min(max(position, 0.0), side - 1.0))
            cells[i] = cell
            counts[cell] += 1
        for i in range(n):
            crowds[i] = min(crowds[i] + counts[cells[i]], CROWD)
    for rank in range(CROWD + 2):
        starts[rank] = 0
    for i in range(n):
        cells[i] = order[i]
        starts[CROWD - crowds[i] + 1] += 1
    for rank in range(CROWD):
        starts[rank + 1] += starts[rank]
    for i in range(n):
        order[starts[CROWD - crowds[i]]] = cells[i]
        starts[CROWD - crowds[i]] += 1
