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
GLANCE = 128
"""Evenly spaced points that are enough to tell where all of them lie."""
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
    while 1 << bits < 8 * n:
        bits += 1
    extent = 0.0
    for i in range(0, n, n // GLANCE + 1):
        extent = max(extent, abs(xy[i, 0] - xy[0, 0]), abs(xy[i, 1] - xy[0, 1]))
    density = max(1 / threshold, CELLS_PER_POINT * math.sqrt(n) / extent) if extent > 0 else 1.0
    slots, keys, firsts = np.empty(1 << bits, np.int32), np.empty(n, np.uint64), np.empty(n, np.uint64)
    for slot in range(1 << bits):
        slots[slot] = -1
    flat = xy.reshape(2 * n)
    for i in range(n):
        cell = np.int64(np.floor(flat[2 * i] * density)) + (np.int64(np.floor(flat[2 * i + 1] * density)) << 32)
        keys[i] = np.uint64(cell) * np.uint64(0x9E3779B97F4A7C15)
    for i in range(n):
        slot = keys[i] >> np.uint64(64 - bits)
        while slots[slot] >= 0 and keys[np.uint64(slots[slot])] != keys[i]:
            slot = (slot + np.uint64(1)) & np.uint64((1 << bits) - 1)
        firsts[i] = slots[slot] = i if slots[slot] < 0 else slots[slot]
    return firsts


@stage
def usable(firsts0: Indices, firsts1: Indices) -> tuple[Indices, bool]:
    """The matches that repeat no earlier one and are among the first few of both their points; and if any were not."""
    n, count, crowded = len(firsts0), 0, False
    partners, kept = np.empty((2, n), np.uint8), np.empty(n, np.uint64)
    for i in range(n):
        a, b = firsts0[i], firsts1[i]
        partners[0, i] = partners[1, i] = 0
        if (np.int64(a) != i and firsts1[a] == b) or (np.int64(b) != i and firsts0[b] == a):
            continue
        if partners[0, a] < MOST_PARTNERS and partners[1, b] < MOST_PARTNERS:
            partners[0, a] += 1
            partners[1, b] += 1
            kept[count] = i
            count += 1
        else:
            crowded = True
    return kept[:count], crowded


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
            if off > GLANCE:
                break
        if 2 * (off - 2) < count and off <= GLANCE and reach > 0:
            fewest = min(fewest, off)
    return fewest


@step
def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@stage
def beyond_chance(
    kind: int, model: Nine, table: Table, kept: Indices, firsts: tuple[Indices, Indices], threshold: float, gap: float
) -> bool:
    """Whether random matches would rarely support any model this well, at the threshold or at a tighter one.

    `table` holds the `kept` matches, and `firsts` are each image's `first_occurrences` among all of them.
    """
    n, size = table.shape[1], SAMPLE_SIZES[kind]
    errors, members = np.empty(n), np.empty(n, np.uint64)
    squared_errors(kind, model, table, errors)
    # Clustered points, or a model that collapses them, make chance inliers commoner than the frame's area suggests.
    mismatches, mismatch_errors = np.empty((5, min(MISMATCHES, n * (n - 1)))), np.empty(min(MISMATCHES, n * (n - 1)))
    for start in range(0, len(mismatch_errors), n):
        shift = (n // 2 + start // n - 1) % (n - 1) + 1
        for row in range(5):
            source, target, offset = table[row], mismatches[row, start:], shift if 2 <= row < 4 else 0
            for i in range(min(n, len(target))):
                target[i] = source[np.uint64(i + offset - (n if i + offset >= n else 0))]
    squared_errors(kind, model, mismatches, mismatch_errors)
    models = min(_log_choose(float(n), float(size)), math.log(MOST_MODELS))

    seen = np.empty((2, len(firsts[0])), np.bool_)
    for _ in range(12):
        count = 0
        for i in range(seen.shape[1]):
            seen[0, i] = seen[1, i] = False
        for i in range(n):
            a, b = firsts[0][kept[i]], firsts[1][kept[i]]
            counts = (errors[i] < threshold * threshold) & ~(seen[0, a] | seen[1, b])
            seen[0, a] |= counts
            seen[1, b] |= counts
            members[count] = i
            count += counts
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
