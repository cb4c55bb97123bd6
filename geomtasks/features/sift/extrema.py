"""Extrema of the difference of Gaussians along one row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.sift.refinement import LAYERS, REACH, refine
from geomtasks.features.sift.vectors import LANES, bits, load, lowest_bit
from geomtasks.features.vector_code import step

BORDER = 5
"""Pixels along each side in which the blur has seen too much of the mirrored image."""


@step
def find_in_row(
    dog: NDArray[np.float32],
    rows: NDArray[np.int64],
    y: int,
    width: int,
    threshold: np.float32,
    found: NDArray[np.float32],
    count: int,
) -> int:
    """Append row y's extrema to `found`, and return its new count. rows[layer, REACH + dy] is where a row starts."""
    for x in range(0, width - BORDER, LANES):
        low0, high0 = _range_around(dog, rows, 0, x)
        low1, high1 = _range_around(dog, rows, 1, x)
        hits = 0
        for layer in range(1, LAYERS + 1):
            low2, high2 = _range_around(dog, rows, layer + 1, x)
            value = load(dog, rows[layer, REACH] + x)
            highest = value >= max(max(high0, high1), max(high2, threshold))
            lowest = value <= min(min(low0, low1), min(low2, -threshold))
            hits |= bits(highest | lowest) << (layer - 1) * LANES
            low0, high0, low1, high1 = low1, high1, low2, high2
        while hits:
            hit = lowest_bit(hits)
            hits &= hits - 1
            column = x + hit % LANES
            if BORDER <= column < width - BORDER and count < len(found):
                count += refine(dog, rows, 1 + hit // LANES, column, y, found, count)
    return count


@step
def _range_around(dog: NDArray[np.float32], rows: NDArray[np.int64], layer: int, x: int) -> tuple[Any, Any]:
    """The least and the greatest of each 3×3 neighbourhood."""
    low = high = load(dog, rows[layer, REACH] + x)
    for row in range(REACH - 1, REACH + 2):
        for dx in range(-1, 2):
            values = load(dog, rows[layer, row] + x + dx)
            low, high = min(low, values), max(high, values)
    return low, high
