"""How far each match keeps its neighbours from one image to the other.

A true match does. A random one does not, and neither does one that slipped to the next window of a facade, which lies
on its epipolar line for many a wrong F.
"""

import math

import numpy as np

from geomtasks.geometry.compiled import stage
from geomtasks.geometry.models import Floats, Table
from geomtasks.geometry.sampling import Indices

WITNESSES = 512
"""Evenly spaced matches among which neighbours are sought."""
NEAR = 10.0
"""Nearness halves at a squared distance of this over the count of witnesses, within which lie about three."""
GRADES = 64


@stage
def kept_neighbours(table: Table) -> Floats:
    """From 0 to 1: the cosine between a match's nearness to the others in image 0, and the same in image 1."""
    n = table.shape[1]
    count = min(n, WITNESSES)
    padded = (count + 63) & ~63  # Whole vectors, with the rest far away.
    others, shares = np.empty((4, padded), np.float32), np.empty(n)
    for row in range(4):
        for j in range(padded):
            others[row, j] = table[row, j * n // count] if j < count else 1e6
    zero, near = np.float32(0), np.float32(NEAR / count)
    for i in range(n):
        x0, y0, x1, y1 = (
            np.float32(table[0, i]),
            np.float32(table[1, i]),
            np.float32(table[2, i]),
            np.float32(table[3, i]),
        )
        both = first = second = zero
        for j in range(padded):
            dx0, dy0, dx1, dy1 = others[0, j] - x0, others[1, j] - y0, others[2, j] - x1, others[3, j] - y1
            d0, d1 = dx0 * dx0 + dy0 * dy0, dx1 * dx1 + dy1 * dy1
            inverse = np.float32(1) / ((d0 + near) * (d1 + near)) if d0 + d1 > zero else zero
            a, b = (d1 + near) * inverse, (d0 + near) * inverse
            both, first, second = both + inverse, first + a * a, second + b * b
        shares[i] = both / math.sqrt(first * second) if first * second > 0 else 0.0
    return shares


@stage
def best_first(shares: Floats, order: Indices) -> None:
    """Fill `order` with the matches by falling share, stably."""
    starts = np.empty(GRADES + 2, np.int64)
    for grade in range(GRADES + 2):
        starts[grade] = 0
    for share in shares:
        starts[GRADES + 1 - int(share * GRADES)] += 1
    for grade in range(GRADES):
        starts[grade + 1] += starts[grade]
    for i in range(len(shares)):
        grade = GRADES - int(shares[i] * GRADES)
        order[starts[grade]] = i
        starts[grade] += 1
