"""The kernel behind `estimate`: normalise, run RANSAC, look past a dominant plane, polish, and test against chance."""

import math

import numpy as np
from numpy.typing import NDArray

from geomtasks.geometry.algebra import NO_MODEL, product, rank_two, transposed
from geomtasks.geometry.compiled import kernel, stage, step
from geomtasks.geometry.models import FUNDAMENTAL, HOMOGRAPHY, RIGID, SAMPLE_SIZES, Floats, Matrix, Nine, Points, Table
from geomtasks.geometry.neighbours import kept_neighbours
from geomtasks.geometry.polish import polish
from geomtasks.geometry.ransac import WIDEST_GAP, Budget, ransac
from geomtasks.geometry.residuals import score, squared_errors
from geomtasks.geometry.sampling import Indices, columns, thinned
from geomtasks.geometry.support import GLANCE, beyond_chance, first_occurrences, keep_closest, usable

MOST_SEARCHED = 4096
"""RANSAC sees this many matches at most. The polish sees all."""
LEAST_WORTH, FULL_SHARE = 0.05, 0.8
"""To the search for F, a match is worth the former if it keeps no neighbours, and 1 if it keeps the latter share."""
PLANE_WIDTH = 5.0
"""In thresholds: matches this near to a homography are on its plane."""
PLANE_ITERATIONS, PARALLAX_ITERATIONS = 64, 1000
"""Enough to find a plane that holds half of F's inliers, and then an epipole that holds a tenth of the rest."""
DOMINANT = 0.75
"""A plane with this share of F's inliers must not choose the epipole, for its errors would outvote the rest."""
ON_PLANE = 0.02
"""The factor of squared errors on such a plane."""
INLIER_WIDTH = 0.7
"""The share of the polish's width within which a match is an inlier: about 3.3σ."""
SEARCH_WIDTHS = (1.0, 1.0, 1.0, 1.0, 0.8, 0.5)
"""The share of the polish's width at which to search again, if that is over twice the first threshold."""
FEW, FEW_WIDTH = 40, 2.5
"""An H with fewer inliers, and a minority, may fit just one patch: it is sought again at this many thresholds."""
KEPT_SCORE = 0.9
"""Widening to the noise keeps the score at the first threshold. An H that keeps less than this straddles two planes."""

type Frame = tuple[float, float, float]
"""The x and y that normalising takes to the origin, and the length that it takes to 1."""


@kernel
def search(
    kind: int, xy0: Points, xy1: Points, threshold: float, adapt: bool, confidence: float, most: int, seed: int
) -> tuple[bool, Matrix, Floats, NDArray[np.bool_], float, int]:
    """Whether a model was found; its matrix, residuals and inliers; the final threshold; and the iterations."""
    n, size = len(xy0), SAMPLE_SIZES[kind]
    matrix, residuals, inliers = np.empty((3, 3)), np.empty(n), np.empty(n, np.bool_)
    firsts = first_occurrences(xy0, threshold), first_occurrences(xy1, threshold)
    kept, crowded = usable(firsts[0], firsts[1])
    if len(kept) < size:
        return False, matrix, residuals, inliers, threshold, 0

    frame0, frame1 = _frame(xy0, kept), _frame(xy1, kept)
    if kind <= RIGID or kind == FUNDAMENTAL:  # Lengths, and the Sampson distance, need one unit in both images.
        length = math.sqrt(frame0[2] * frame1[2])
        frame0, frame1 = (frame0[0], frame0[1], length), (frame1[0], frame1[1], length)
    everything, pixels = _normalised(xy0, frame0, xy1, frame1), frame1[2]
    table = everything if len(kept) == n else columns(everything, kept)
    searched = thinned(table, np.int64(MOST_SEARCHED))
    if kind == FUNDAMENTAL:
        searched = _with_worth(searched)

    state = np.empty(1, np.uint64)
    state[0] = seed
    start = threshold / pixels
    model, iterations, width, sought, usual = NO_MODEL, 0, start, start, start
    tight = model
    for _ in range(2):
        budget = Budget(sought, confidence, most - iterations)
        model, drawn = ransac(kind, searched, searched, NO_MODEL, model, budget, state, None)
        iterations += drawn
        tight = model if sought == start else tight
        if kind == FUNDAMENTAL:  # Any F through a plane fits all of it, so the few matches off it are searched apart.
            inside = columns(searched, _between(kind, model, searched, 0.0, sought))
            if inside.shape[1] > size:
                budget = Budget(PLANE_WIDTH * sought, confidence, PLANE_ITERATIONS)
                plane, _ = ransac(kind - 1, inside, inside, NO_MODEL, NO_MODEL, budget, state, None)
                on = _between(kind - 1, plane, searched, 0.0, budget.threshold)
                off = columns(searched, _between(kind - 1, plane, searched, budget.threshold, np.inf))
                if off.shape[1] >= 2 and 2 * len(on) > inside.shape[1]:
                    for i in on:
                        searched[4, i] = ON_PLANE if len(on) > DOMINANT * inside.shape[1] else 1.0
                    budget = Budget(sought, confidence, min(most, PARALLAX_ITERATIONS))
                    model, _ = ransac(kind, searched, off, plane, model, budget, state, None)
                    for i in on:
                        searched[4, i] = 1.0
        model, width = polish(kind, model, table, sought, usual if adapt else 0.0)
        if SEARCH_WIDTHS[kind] * width > 2 * sought:
            sought = SEARCH_WIDTHS[kind] * width
        elif adapt and kind == HOMOGRAPHY and len(_between(kind, model, searched, 0.0, width)) < min(FEW, n // 2 + 1):
            sought = usual = FEW_WIDTH * start
        else:
            break
    if kind == HOMOGRAPHY and width > start and _straddles(model, tight, searched, start):
        model, width = polish(kind, tight, table, start, 0.0)
    limit = max(start, INLIER_WIDTH * width)

    if n == size and kind != FUNDAMENTAL:  # Nothing was selected, so chance had no part.
        found = model[0] == model[0]
    else:
        found = len(kept) > size and beyond_chance(kind, model, table, kept, firsts, limit, min(start, WIDEST_GAP))
    threshold = max(threshold, INLIER_WIDTH * width * pixels)
    squared_errors(kind, model, everything, residuals)
    for i in range(n):
        residuals[i] = math.sqrt(residuals[i]) * pixels
        inliers[i] = residuals[i] < threshold
    if crowded:
        for image in range(2):
            keep_closest(firsts[image], residuals, inliers, everything)
    model = _in_pixels(kind, model, frame0, frame1)
    for i in range(9):
        matrix[i // 3, i % 3] = model[i]
    return found, matrix, residuals, inliers, threshold, iterations


@step
def _frame(xy: Points, kept: Indices) -> Frame:
    """About the centroid of the kept points, and their root-mean-square distance from it along one axis."""
    x = y = squares = 0.0
    some = kept[:: len(kept) // GLANCE + 1]
    for i in some:
        x, y = x + xy[i, 0], y + xy[i, 1]
    x, y = x / len(some), y / len(some)
    for i in some:
        squares += (xy[i, 0] - x) * (xy[i, 0] - x) + (xy[i, 1] - y) * (xy[i, 1] - y)
    return x, y, math.sqrt(squares / (2 * len(some))) if squares > 0 else 1.0


@stage
def _normalised(xy0: Points, frame0: Frame, xy1: Points, frame1: Frame) -> Table:
    n = len(xy0)
    table = np.empty((6, n))
    for row in range(4):
        frame = frame0 if row < 2 else frame1
        values, origin = (xy0 if row < 2 else xy1).reshape(2 * n)[row & 1 :], frame[row & 1]
        for i in range(n):
            table[row, i] = (values[2 * i] - origin) / frame[2]
    for i in range(n):
        table[4, i] = table[5, i] = 1.0
    return table


@step
def _in_pixels(kind: int, model: Nine, frame0: Frame, frame1: Frame) -> Nine:
    (x0, y0, s0), (x1, y1, s1) = frame0, frame1
    left = (s1, 0.0, x1, 0.0, s1, y1, 0.0, 0.0, 1.0)
    if kind == FUNDAMENTAL:
        left, model = transposed((1 / s1, 0.0, -x1 / s1, 0.0, 1 / s1, -y1 / s1, 0.0, 0.0, 1.0)), rank_two(model)
    return product(left, product(model, (1 / s0, 0.0, -x0 / s0, 0.0, 1 / s0, -y0 / s0, 0.0, 0.0, 1.0)))


@stage
def _with_worth(table: Table) -> Table:
    shares, weighted = kept_neighbours(table), np.empty(table.shape)
    for row in range(5):
        for i in range(len(shares)):
            weighted[row, i] = table[row, i]
    for i in range(len(shares)):
        share = min(shares[i] / FULL_SHARE, 1.0)
        weighted[5, i] = LEAST_WORTH + (1 - LEAST_WORTH) * share * share
    return weighted


@stage
def _between(kind: int, model: Nine, table: Table, low: float, high: float) -> Indices:
    """The matches whose error is from `low` up to `high`."""
    errors, found, count = np.empty(table.shape[1]), np.empty(table.shape[1], np.uint64), 0
    squared_errors(kind, model, table, errors)
    for i in range(len(errors)):
        found[count] = i
        count += low * low <= errors[i] < high * high
    return found[:count]


@stage
def _straddles(wide: Nine, tight: Nine, table: Table, threshold: float) -> bool:
    errors, kind = np.empty(table.shape[1]), np.int64(HOMOGRAPHY)
    squared_errors(kind, tight, table, errors)
    before = score(table, errors, threshold)
    luck = SAMPLE_SIZES[kind] + 2 * math.sqrt(before)  # What the search gains by choosing among noisy matches.
    squared_errors(kind, wide, table, errors)
    return score(table, errors, threshold) < KEPT_SCORE * (before - luck)
