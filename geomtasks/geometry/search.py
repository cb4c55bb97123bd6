"""The kernel behind `estimate`: normalise, run RANSAC, look past a dominant plane, polish, and test against chance."""

import math

import numpy as np
from numpy.typing import NDArray

from geomtasks.geometry.algebra import NO_MODEL, product, rank_two, transposed
from geomtasks.geometry.compiled import kernel, stage, step
from geomtasks.geometry.models import FUNDAMENTAL, RIGID, SAMPLE_SIZES, Floats, Matrix, Points, Table
from geomtasks.geometry.ransac import WIDEST_GAP, Budget, ransac
from geomtasks.geometry.refine import improve, new_scratch
from geomtasks.geometry.residuals import score, squared_errors
from geomtasks.geometry.sampling import Indices
from geomtasks.geometry.support import beyond_chance, first_occurrences, keep_closest, usable

MOST_SEARCHED = 4096
"""RANSAC sees this many matches at most: the first half of them, and the rest evenly spaced. The polish sees all."""
PLANE_WIDTH = 2.5
"""In thresholds: matches this near to a homography are on its plane."""
PLANE_ITERATIONS = 64
"""Enough to find a plane that holds half of F's inliers."""
PARALLAX_ITERATIONS = 1000
NOISE_WIDTHS = (4.0, 4.0, 4.0, 4.0, 4.0, 6.0)
"""The polish's threshold in mean residuals. For Gaussian noise it is 4.7σ, where Tukey's loss is 95% efficient."""
NARROWEST, WIDEST = 0.05, 6.0
"""Limits, in starting thresholds, of the threshold that follows the noise."""
INLIER_SHARE = 0.7
"""Of the polish's threshold, within which a match is an inlier: about 3.3σ."""


@step
def _frame(xy: Points, kept: Indices) -> tuple[float, float, float]:
    """The centroid of the kept points, and their root-mean-square distance from it along one axis."""
    x = y = squares = 0.0
    for i in kept:
        x, y = x + xy[i, 0], y + xy[i, 1]
    x, y = x / len(kept), y / len(kept)
    for i in kept:
        squares += (xy[i, 0] - x) * (xy[i, 0] - x) + (xy[i, 1] - y) * (xy[i, 1] - y)
    return x, y, math.sqrt(squares / (2 * len(kept))) if squares > 0 else 1.0


@stage
def _columns(table: Table, chosen: Indices) -> Table:
    result = np.empty((5, len(chosen)))
    for row in range(5):
        for i in range(len(chosen)):
            result[row, i] = table[row, chosen[i]]
    return result


@stage
def _where(errors: Floats, low: float, high: float) -> Indices:
    """The matches whose error is from `low` up to `high`."""
    found, count = np.empty(len(errors), np.int64), 0
    for i in range(len(errors)):
        found[count] = i
        count += low * low <= errors[i] < high * high
    return found[:count]


@step
def _mean_residual(errors: Floats, threshold: float, spent: int) -> float:
    """Of the matches within the threshold, allowing for the `spent` that the model could fit exactly."""
    total = count = 0.0
    for i in range(len(errors)):
        inside = errors[i] < threshold * threshold
        total += math.sqrt(errors[i]) if inside else 0.0
        count += inside
    return total / max(count - spent, 0.5)


@kernel
def search(
    kind: int, xy0: Points, xy1: Points, threshold: float, adapt: bool, confidence: float, most: int, seed: int
) -> tuple[bool, Matrix, Floats, NDArray[np.bool_], float, int]:
    """Whether a model was found; its matrix, residuals and inliers; the final threshold; and the iterations."""
    n, size = len(xy0), SAMPLE_SIZES[kind]
    matrix, residuals, inliers = np.empty((3, 3)), np.empty(n), np.empty(n, np.bool_)
    firsts0, firsts1 = first_occurrences(xy0, threshold), first_occurrences(xy1, threshold)
    kept = usable(firsts0, firsts1)
    if len(kept) < size:
        return False, matrix, residuals, inliers, threshold, 0

    x0, y0, scale0 = _frame(xy0, kept)
    x1, y1, scale1 = _frame(xy1, kept)
    if kind <= RIGID or kind == FUNDAMENTAL:  # Lengths, and the Sampson distance, need one unit in both images.
        scale0 = scale1 = math.sqrt(scale0 * scale1)
    everything = np.empty((5, n))
    for i in range(n):
        everything[0, i], everything[1, i] = (xy0[i, 0] - x0) / scale0, (xy0[i, 1] - y0) / scale0
        everything[2, i], everything[3, i] = (xy1[i, 0] - x1) / scale1, (xy1[i, 1] - y1) / scale1
        everything[4, i] = 1.0
    table = everything if len(kept) == n else _columns(everything, kept)
    threshold /= scale1

    count, half = min(len(kept), MOST_SEARCHED), MOST_SEARCHED // 2
    spaced = np.empty(count, np.int64)
    for i in range(count):
        spaced[i] = i if i < half else half + (i - half) * (len(kept) - half) // (count - half)
    searched = table if count == len(kept) else _columns(table, spaced)
    state = np.empty(1, np.uint64)
    state[0] = seed
    budget = Budget(threshold, confidence, most)
    model, iterations = ransac(kind, searched, searched, NO_MODEL, NO_MODEL, budget, state, None)

    if kind == FUNDAMENTAL:  # Any F through a plane fits all of it, so the few matches off it must be searched apart.
        errors = np.empty(count)
        squared_errors(kind, model, searched, errors)
        fitted = _columns(searched, _where(errors, 0.0, threshold))
        if fitted.shape[1] > size:
            on_plane = Budget(PLANE_WIDTH * threshold, confidence, PLANE_ITERATIONS)
            plane, _ = ransac(kind - 1, fitted, fitted, NO_MODEL, NO_MODEL, on_plane, state, None)
            squared_errors(kind - 1, plane, searched, errors)
            off = _where(errors, on_plane.threshold, np.inf)
            if len(off) >= 2 and count - len(off) > fitted.shape[1] // 2:
                budget = Budget(threshold, confidence, min(most, PARALLAX_ITERATIONS))
                model, _ = ransac(kind, searched, _columns(searched, off), plane, model, budget, state, None)

    errors, scratch, width, reached = np.empty(len(kept)), new_scratch(), threshold, 0.0
    squared_errors(kind, model, table, errors)
    for _ in range(20):
        if adapt:
            wanted = NOISE_WIDTHS[kind] * _mean_residual(errors, width, size)
            width = min(max(wanted, NARROWEST * threshold), WIDEST * threshold)
        before, earlier = score(errors, width), reached
        polished = improve(kind, model, table, errors, width, scratch, np.bool_(False))
        squared_errors(kind, polished, table, errors)
        reached = score(errors, width)
        if not reached >= before:
            break
        model = polished
        if abs(reached - earlier) < 1e-3 * reached:
            break
    threshold = max(threshold, INLIER_SHARE * width)

    firsts, places = np.empty((2, len(kept)), np.int64), np.empty((2, n), np.int64)
    for i in range(len(kept) - 1, -1, -1):
        places[0, firsts0[kept[i]]] = places[1, firsts1[kept[i]]] = i
    for i in range(len(kept)):
        firsts[0, i], firsts[1, i] = places[0, firsts0[kept[i]]], places[1, firsts1[kept[i]]]
    if n == size and kind != FUNDAMENTAL:  # Nothing was selected, so chance had no part.
        found = model[0] == model[0]
    else:
        found = len(kept) > size and beyond_chance(kind, model, table, firsts, threshold, min(threshold, WIDEST_GAP))

    squared_errors(kind, model, everything, residuals)
    for i in range(n):
        inliers[i] = residuals[i] < threshold * threshold
        residuals[i] = math.sqrt(residuals[i]) * scale1
    keep_closest(firsts0, residuals, inliers, everything)
    keep_closest(firsts1, residuals, inliers, everything)

    into0 = (1 / scale0, 0.0, -x0 / scale0, 0.0, 1 / scale0, -y0 / scale0, 0.0, 0.0, 1.0)
    if kind == FUNDAMENTAL:
        into1 = (1 / scale1, 0.0, -x1 / scale1, 0.0, 1 / scale1, -y1 / scale1, 0.0, 0.0, 1.0)
        model = product(transposed(into1), product(rank_two(model), into0))
    else:
        model = product((scale1, 0.0, x1, 0.0, scale1, y1, 0.0, 0.0, 1.0), product(model, into0))
    for i in range(9):
        matrix[i // 3, i % 3] = model[i]
    return found, matrix, residuals, inliers, threshold * scale1, iterations
