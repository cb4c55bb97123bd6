"""Which matches count as support for a model, and whether that support could be chance."""

import math

import numpy as np
from numpy.typing import NDArray

from geomtasks.geometry.compiled import stage, step
from geomtasks.geometry.models import AFFINE, FUNDAMENTAL, SAMPLE_SIZES, Floats, Nine, Points, Table
from geomtasks.geometry.residuals import count_within, squared_errors
from geomtasks.geometry.sampling import Indices

MOST_PARTNERS = 3
"""A point's first few matches are searched. More only let a model collapse onto it."""
CELLS_PER_POINT = 8.0
"""Along each axis, at least. Cells are also never wider than the threshold."""
FALSE_ALARMS = 1e-3
"""A model is kept when random matches would give one as good less often than this."""
MOST_MODELS = 1e10
"""About how many independent models a search tries in effect, local optimisation included."""
MISMATCHES = 1024
"""Wrongly paired points on which a model's rate of chance inliers is measured."""


@stage
def first_occurrences(xy: Points, threshold: float) -> Indices:
    """For each point, the index of the first that is the same: in its cell, of a grid that few others would share."""
    n, bits = len(xy), 4
    while 1 << bits < 4 * n:
        bits += 1
    extent = 0.0
    for i in range(n):
        extent = max(extent, abs(xy[i, 0] - xy[0, 0]), abs(xy[i, 1] - xy[0, 1]))
    density = max(1 / threshold, CELLS_PER_POINT * math.sqrt(n) / extent) if extent > 0 else 1.0
    slots, keys, firsts = np.empty(1 << bits, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    for slot in range(1 << bits):
        slots[slot] = -1
    for i in range(n):
        keys[i] = math.floor(xy[i, 0] * density) + (math.floor(xy[i, 1] * density) << 32)
        slot = np.int64((np.uint64(keys[i]) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits))
        while slots[slot] >= 0 and keys[slots[slot]] != keys[i]:
            slot = (slot + 1) & ((1 << bits) - 1)
        if slots[slot] < 0:
            slots[slot] = i
        firsts[i] = slots[slot]
    return firsts


@stage
def usable(firsts0: Indices, firsts1: Indices) -> Indices:
    """The matches that repeat no earlier one, and are among the first few of both their points."""
    n, count = len(firsts0), 0
    partners, kept = np.empty((2, n), np.int64), np.empty(n, np.int64)
    for i in range(n):
        a, b = firsts0[i], firsts1[i]
        partners[0, i] = partners[1, i] = 0
        repeated = (a != i and firsts1[a] == b) or (b != i and firsts0[b] == a)
        if not repeated and partners[0, a] < MOST_PARTNERS and partners[1, b] < MOST_PARTNERS:
            partners[0, a] += 1
            partners[1, b] += 1
            kept[count] = i
            count += 1
    return kept[:count]


@step
def keep_closest(firsts: Indices, errors: Floats, inliers: NDArray[np.bool_], scratch: Floats) -> None:
    """Of the many matches that share a point, only the closest and its copies stay inliers. `scratch` is (2, N)."""
    for i in range(len(errors)):
        scratch[0, i], scratch[1, i] = 0.0, np.inf
        scratch[0, firsts[i]] += 1
        scratch[1, firsts[i]] = min(scratch[1, firsts[i]], errors[i])
    for i in range(len(errors)):
        inliers[i] &= (scratch[0, firsts[i]] <= MOST_PARTNERS) | (errors[i] <= scratch[1, firsts[i]])


@step
def _off_one_line(table: Table, members: Indices, gap: float) -> int:
    """How many members are left, in either image, when a line through most of them counts as two."""
    count = fewest = len(members)
    for trial in range(6):
        row, start = 2 * (trial & 1), (trial >> 1) * count // 7
        a, b = members[start], members[start + count // 2]
        dx, dy = table[row, b] - table[row, a], table[row + 1, b] - table[row + 1, a]
        reach, off = gap * math.sqrt(dx * dx + dy * dy), 2
        for i in members:
            off += abs(dx * (table[row + 1, i] - table[row + 1, a]) - dy * (table[row, i] - table[row, a])) > reach
        if 2 * (off - 2) < count and reach > 0:
            fewest = min(fewest, off)
    return fewest


@step
def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@stage
def beyond_chance(kind: int, model: Nine, table: Table, firsts: Indices, threshold: float, gap: float) -> bool:
    """Whether random matches would rarely support any model this well, at the threshold or at a tighter one.

    `firsts` is (2, N): for each match and image, the first match with the same point.
    """
    n, size = table.shape[1], SAMPLE_SIZES[kind]
    errors, members = np.empty(n), np.empty(n, np.int64)
    squared_errors(kind, model, table, errors)
    # Clustered points, or a model that collapses them, make chance inliers commoner than the frame's area suggests.
    mismatches, mismatch_errors = np.empty((5, min(MISMATCHES, n * (n - 1)))), np.empty(min(MISMATCHES, n * (n - 1)))
    i, shift = 0, n // 2
    for k in range(len(mismatch_errors)):
        j = i + shift - (n if i + shift >= n else 0)
        for row in range(5):
            mismatches[row, k] = table[row, j if 2 <= row < 4 else i]
        i += 1
        if i == n:
            i, shift = 0, shift % (n - 1) + 1
    squared_errors(kind, model, mismatches, mismatch_errors)
    models = min(_log_choose(float(n), float(size)), math.log(MOST_MODELS))

    seen = np.empty((2, n), np.int64)
    for _ in range(12):
        count = 0
        for i in range(n):
            seen[0, i] = seen[1, i] = 0
        for i in range(n):
            if errors[i] < threshold * threshold and seen[0, firsts[0, i]] + seen[1, firsts[1, i]] == 0:
                seen[0, firsts[0, i]] = seen[1, firsts[1, i]] = 1
                members[count] = i
                count += 1
        if count <= size:
            return False
        extra = (_off_one_line(table, members[:count], gap) if kind >= AFFINE else count) - size
        if extra < (1 if count == n else 2):
            return False
        # Normalised points fill about a square of side 3.5, which a band or a disc cuts.
        by_area = threshold if kind == FUNDAMENTAL else threshold * threshold / 4
        rate = max(by_area, (count_within(mismatch_errors, threshold) - 1) / len(mismatch_errors))
        if extra > rate * (n - size):
            first_term = _log_choose(float(n - size), float(extra)) + extra * math.log(rate)
            first_term += (n - size - extra) * math.log1p(-rate)
            tail = first_term - math.log1p(-rate * (n - size - extra) / ((extra + 1) * (1 - rate)))
            if models + tail < math.log(FALSE_ALARMS):
                return True
        threshold /= 2
    return False
