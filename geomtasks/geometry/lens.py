"""Refine F or H on weighted matches, alone or together with each image's radial distortion.

A lens here is one number k: a point x, measured from the image's centre, lies at x / √(1 − 2 k |x|²) once
straightened. Barrel distortion has k > 0. Straightening by k and then by k′ equals straightening by k + k′, so −k
undoes it, and the derivative by k needs only the straightened point u: it is u |u|².
"""

import math

import numpy as np

from geomtasks.geometry.algebra import nine
from geomtasks.geometry.compiled import kernel
from geomtasks.geometry.models import Floats, Matrix, Points, Table
from geomtasks.geometry.refine import improve, new_scratch
from geomtasks.geometry.residuals import score, squared_errors

STRONGEST = 0.35
"""The largest k |x|² that is undone. It moves a point by 80% of its radius."""


def straightened(xy: Points, k: float) -> Points:
    """(N, 2) points, measured from the image's centre, without the distortion `k`."""
    return xy / np.sqrt(1 - 2 * np.minimum(k * (xy * xy).sum(1, keepdims=True), STRONGEST)) if k else xy


@kernel
def refine(
    kind: int, start: Matrix, matches: Table, lenses: Floats, thresholds: Floats, free: bool
) -> tuple[Matrix, Floats, Floats, float]:
    """One step at each threshold in turn, from a matrix that holds between points straightened by the two `lenses`.

    Returns the matrix, the lenses (changed if `free`), each match's weighted squared error, and the score at the
    last threshold. With no thresholds it only measures.
    """
    n = matches.shape[1]
    table, errors, scratch, found = np.empty((6, n)), np.empty(n), new_scratch(), np.empty(2)
    model = nine(start.ravel())
    found[0], found[1] = lenses[0], lenses[1]
    for turn in range(len(thresholds) + 1):
        if free or turn == 0:
            for i in range(n):
                stretch = 0.0
                for image in range(2):
                    x, y = matches[2 * image, i], matches[2 * image + 1, i]
                    growth = 1 / (1 - 2 * min(found[image] * (x * x + y * y), STRONGEST))
                    table[2 * image, i], table[2 * image + 1, i] = x * math.sqrt(growth), y * math.sqrt(growth)
                    stretch += growth * growth / 2
                table[4, i] = matches[4, i] / stretch  # Errors count as they were in the photos.
                table[5, i] = matches[5, i]
        squared_errors(kind, model, table, errors)
        if turn < len(thresholds):
            model = improve(kind, model, table, errors, thresholds[turn], scratch, free)
            if free:
                found[0], found[1] = found[0] + scratch[2][9], found[1] + scratch[2][10]
    matrix = np.empty((3, 3))
    for i in range(9):
        matrix[i // 3, i % 3] = model[i]
    return matrix, found, errors, score(table, errors, thresholds[-1]) if len(thresholds) else 0.0
