"""The textbook RANSAC for F, to study beside `estimate`. It is the same loop with its improvements turned off."""

import math

import numpy as np
from numpy.typing import ArrayLike

from geomtasks.errors import InputError
from geomtasks.geometry.algebra import NO_MODEL
from geomtasks.geometry.compiled import kernel
from geomtasks.geometry.epipolar import sampson_distance
from geomtasks.geometry.estimate import Fit, check_threshold
from geomtasks.geometry.models import FUNDAMENTAL, Nine, Table, as_matches, standard_scale
from geomtasks.geometry.ransac import Budget, ransac
from geomtasks.geometry.textbook_sample import Textbook


def estimate_textbook(
    xy0: ArrayLike,
    xy1: ArrayLike,
    *,
    iterations: int = 1200,
    threshold: float = 1.0,
    sample_size: int = 8,
    normalisation: float = math.sqrt(2),
    seed: int = 0,
) -> Fit | None:
    """The F with the most inliers, of `iterations` uniform samples that are each fitted and then refitted.

    `normalisation` is the mean distance from their centroid to which points are scaled; 0 leaves them in pixels.
    There is no test against chance: the result is None only when no sample had an inlier, or none could be drawn.
    """
    xy0, xy1 = as_matches(xy0, xy1)
    check_threshold(threshold)
    if sample_size < 8 or iterations < 1 or not 0 <= normalisation < math.inf:
        raise InputError("sample_size must be at least 8, iterations at least 1, and normalisation at least 0")
    if len(xy0) < sample_size:
        return None
    table = np.vstack([xy0.T, xy1.T, np.ones((2, len(xy0)))]).copy()
    state = np.array([seed % 2**63], np.uint64)
    budget, textbook = Budget(float(threshold), 0.5, int(iterations)), Textbook(int(sample_size), float(normalisation))
    F = np.reshape(_search(table, budget, state, textbook), (3, 3))
    if not np.isfinite(F).all():
        return None
    residuals = sampson_distance(F, xy0, xy1)
    return Fit("fundamental", standard_scale(FUNDAMENTAL, F), residuals < threshold, residuals, threshold, iterations)


@kernel
def _search(table: Table, budget: Budget, state: np.ndarray, textbook: Textbook) -> Nine:
    return ransac(np.int64(FUNDAMENTAL), table, table, NO_MODEL, NO_MODEL, budget, state, textbook)[0]
