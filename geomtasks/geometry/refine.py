"""One step of robust least squares for any model: Gauss–Newton on the geometric error, with Tukey's weights."""

import math

import numpy as np

from geomtasks.geometry.affine import fit_affine
from geomtasks.geometry.algebra import cofactors, dot, mix, nine, rank_two, solve_positive, times, transposed, unit
from geomtasks.geometry.compiled import stage, step
from geomtasks.geometry.models import FUNDAMENTAL, HOMOGRAPHY, Floats, Nine, Table
from geomtasks.geometry.residuals import closeness

BLOCK = 256
"""Matches linearised at a time, so that their rows stay in the first-level cache."""
# A block is one flat array of rows, because fixed offsets let the compiler vectorise without checks for overlap.
# Rows 0 to 8 are derivatives by the matrix, and 9 and 10 by each image's radial distortion (see lens.py).
RESIDUAL, X0, Y0, X1, Y1, WEIGHT = (row * BLOCK for row in range(11, 17))
STIFFNESS = 1e3
"""How much more it costs F to leave rank 2 than to move in any other direction."""
DAMPING = 1e-11
"""Keeps the equations solvable where a plane leaves F free."""

type Scratch = tuple[Floats, Floats, Floats]


@stage
def new_scratch() -> Scratch:
    """A block, the normal equations, and their right side."""
    return np.empty(17 * BLOCK), np.empty((11, 11)), np.empty(11)


@step
def _linearise_fundamental(F: Nine, block: Floats, n: int) -> None:
    for i in range(n):
        x0, y0, x1, y1 = block[X0 + i], block[Y0 + i], block[X1 + i], block[Y1 + i]
        a1, b1, c1 = times(F, x0, y0, 1.0)
        a0, b0, _ = times(transposed(F), x1, y1, 1.0)
        r = a1 * x1 + b1 * y1 + c1
        inverse = 1 / (a0 * a0 + b0 * b0 + a1 * a1 + b1 * b1)
        w = math.sqrt(block[WEIGHT + i] * inverse)
        # The Sampson distance's derivative is the algebraic one, taken at the nearest match that fits exactly.
        x0, y0, x1, y1 = x0 - r * inverse * a0, y0 - r * inverse * b0, x1 - r * inverse * a1, y1 - r * inverse * b1
        row = (x1 * x0, x1 * y0, x1, y1 * x0, y1 * y0, y1, x0, y0, 1.0)
        for k in range(9):
            block[k * BLOCK + i] = w * row[k]
        block[9 * BLOCK + i] = w * (a0 * x0 + b0 * y0) * (x0 * x0 + y0 * y0)
        block[10 * BLOCK + i] = w * (a1 * x1 + b1 * y1) * (x1 * x1 + y1 * y1)
        block[RESIDUAL + i] = w * r


@step
def _linearise_homography(H: Nine, block: Floats, n: int, p: float, q: float) -> None:
    """The transfer error along the unit vector (p, q)."""
    for i in range(n):
        x0, y0 = block[X0 + i], block[Y0 + i]
        x, y, z = times(H, x0, y0, 1.0)
        x, y = x / z, y / z
        root = math.sqrt(block[WEIGHT + i])
        along = p * x + q * y
        a, b, c = p * root / z, q * root / z, -along * root / z
        row = (a * x0, a * y0, a, b * x0, b * y0, b, c * x0, c * y0, c)
        for k in range(9):
            block[k * BLOCK + i] = row[k]
        block[9 * BLOCK + i] = -(a * H[2] + b * H[5] + c * H[8]) * (x0 * x0 + y0 * y0)
        block[10 * BLOCK + i] = -root * along * (x * x + y * y)
        block[RESIDUAL + i] = root * (along - p * block[X1 + i] - q * block[Y1 + i])


@step
def _accumulate(scratch: Scratch, n: int, unknowns: int) -> None:
    """Add a block's JᵀJ and −Jᵀr, three columns at a time."""
    block, normal, right = scratch
    padded = (n + 31) & ~31  # Whole vectors, so that no sum ends in a scalar loop.
    for row in range(12):
        for i in range(n, padded):
            block[row * BLOCK + i] = 0.0
    for j in range(unknowns):
        total = 0.0
        for i in range(padded):
            total += block[np.uint64(j * BLOCK + i)] * block[RESIDUAL + i]
        right[j] -= total
        for k in range(0, j + 1, 3):
            a = b = c = 0.0
            for i in range(padded):
                value = block[np.uint64(j * BLOCK + i)]
                a += value * block[np.uint64(k * BLOCK + i)]
                b += value * block[np.uint64((k + 1) * BLOCK + i)]
                c += value * block[np.uint64((k + 2) * BLOCK + i)]
            normal[j, k] += a
            normal[j, k + 1] += b
            if k < 9:
                normal[j, k + 2] += c


@step
def improve(
    kind: int, model: Nine, table: Table, errors: Floats, threshold: float, scratch: Scratch, lens: bool
) -> Nine:
    """A model nearer to the matches whose squared `errors` are within the threshold. `errors` is overwritten.

    With `lens`, the step for each image's distortion is left in scratch[2][9:].
    """
    count = len(errors)
    for i in range(count):
        c = closeness(errors[i], threshold)
        errors[i] = c * c * table[4, i] * table[5, i]
    if kind < HOMOGRAPHY:
        return fit_affine(kind, table, errors)

    block, normal, right = scratch
    unknowns = 11 if lens else 9
    for j in range(11):
        right[j] = 0.0
        for k in range(11):
            normal[j, k] = 0.0
    model = unit(model)
    at = np.uint64(0)
    while at < count:
        filled = np.uint64(0)
        while at < count and filled < BLOCK:
            for row in range(4):
                block[np.uint64(X0 + row * BLOCK) + filled] = table[row, at]
            block[np.uint64(WEIGHT) + filled] = errors[at]
            filled += np.uint64(errors[at] > 0)
            at += np.uint64(1)
        n = np.int64(filled)
        for axis in range(1 if kind == FUNDAMENTAL else 2):
            if kind == FUNDAMENTAL:
                _linearise_fundamental(model, block, n)
            else:
                _linearise_homography(model, block, n, 1.0 - axis, 1.0 * axis)
            _accumulate(scratch, n, unknowns)

    # Penalties keep the step from changing the matrix's scale, or F's determinant.
    trace = 0.0
    for j in range(9):
        trace += normal[j, j]
    gradient = cofactors(model)
    stiffness = STIFFNESS * trace / dot(gradient, gradient) if kind == FUNDAMENTAL else 0.0
    for j in range(9):
        for k in range(j + 1):
            normal[j, k] += trace * model[j] * model[k] + stiffness * gradient[j] * gradient[k]
    for j in range(unknowns):
        normal[j, j] += DAMPING * trace
    solve_positive(normal, right, unknowns)
    model = mix(1.0, model, 1.0, nine(right))
    return rank_two(model) if kind == FUNDAMENTAL else model
