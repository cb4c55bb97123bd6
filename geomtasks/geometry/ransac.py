"""The one RANSAC loop. It works on normalised matches, and every model and the textbook version share it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomtasks.geometry.affine import fit_affine
from geomtasks.geometry.algebra import NO_MODEL
from geomtasks.geometry.compiled import stage, step
from geomtasks.geometry.minimal import four_point, in_front, is_spread, plane_and_parallax, seven_point
from geomtasks.geometry.models import FUNDAMENTAL, HOMOGRAPHY, SAMPLE_SIZES, Floats, Nine, Table
from geomtasks.geometry.neighbours import best_first, kept_neighbours
from geomtasks.geometry.refine import Scratch, improve, new_scratch
from geomtasks.geometry.residuals import count_within, score, squared_errors
from geomtasks.geometry.sampling import draw, iterations_for, pool_count, thinned
from geomtasks.geometry.textbook_sample import Textbook, textbook_model

# Tuples here have a value for each kind.
LEAST_ITERATIONS = (4, 8, 8, 12, 40, 100)
"""The formula assumes that any sample of inliers finds the model. With noise, and more so for F, only some do."""
PATIENCE, LONG_SEARCH = 32, 400
"""A transform's matches are sorted by neighbours if, after the former, it still needs the latter many iterations."""
ROUND = (4, 8, 8, 12, 16, 10)
"""Samples in the first round."""
PROMISING = (1.1, 1.1, 1.1, 1.1, 0.85, 0.7)
"""A round's best sample is optimised when it scores this share of the best yet. H and F have many local optima."""
WIDTHS = (3.0, 1.8, 1.1, 1.0)
"""In thresholds, for the steps of local optimisation."""
JUDGES = (256, 256, 256, 256, 512, 1024)
"""Samples are compared on at most this many matches."""
WIDEST_GAP = 0.02
"""A sample's points must be a threshold apart, but never more than this share of the spread of all points."""


class Budget(NamedTuple):
    threshold: float
    confidence: float
    iterations: int


@step
def optimise(
    kind: int, model: Nine, table: Table, threshold: float, rival: float, errors: Floats, scratch: Scratch
) -> tuple[Nine, float]:
    """Local optimisation: refit under a shrinking threshold, and give up once the model cannot beat `rival`."""
    reached = 0.0
    squared_errors(kind, model, table, errors)
    for turn in range(12 if kind >= HOMOGRAPHY else 2):
        width = threshold * WIDTHS[min(turn, len(WIDTHS) - 1)]
        model = improve(kind, model, table, errors, width, scratch, np.bool_(False))
        squared_errors(kind, model, table, errors)
        before, reached = reached, score(table, errors, threshold)
        if turn >= 2 and reached + 3 * (reached - before) < max(rival, reached * 1.002):
            break
    return model, reached


@stage
def ransac(
    kind: int,
    table: Table,
    candidates: Table,
    plane: Nine,
    best: Nine,
    budget: Budget,
    state: NDArray[np.uint64],
    textbook: Textbook | None,
) -> tuple[Nine, int]:
    """The best of `best` and the models through samples of `candidates`, and the iterations that it took.

    Samples are compared on the candidates, and optimised models on the whole `table`.
    Unless `plane` is NO_MODEL, F comes from that homography and two matches. `textbook` turns off the pools,
    the smooth score, local optimisation and early stopping, and brings its own solver.
    """
    threshold, n = budget.threshold, candidates.shape[1]
    parallax = plane[0] == plane[0]
    size = 2 if parallax else SAMPLE_SIZES[kind]
    pools, least = pool_count(n, size), LEAST_ITERATIONS[HOMOGRAPHY if parallax else kind]
    if textbook is not None:
        size, pools, least = textbook.sample_size, 1, budget.iterations
    errors, scratch, rows = np.empty(table.shape[1]), new_scratch(), np.empty((7, 9))
    judges = thinned(candidates, JUDGES[kind])
    candidate_errors, judge_errors = errors[:n], errors[: judges.shape[1]]
    chosen, sample, orders = np.empty(size, np.uint64), np.empty((5, size)), np.empty((2, n), np.uint64)
    for i in range(n):
        orders[0, i] = orders[1, i] = i
    if kind == FUNDAMENTAL:
        best_first(candidates[5], orders[1])
    for i in range(size):
        sample[4, i] = 1.0

    squared_errors(kind, best, table, errors)
    best_score, best_sample_score = score(table, errors, threshold), 0.0
    needed = np.inf
    waiting, waiting_score = NO_MODEL, 0.0
    iteration = optimised = 0
    while iteration < budget.iterations and (iteration < needed or iteration < least):
        if iteration == PATIENCE and needed > LONG_SEARCH and kind != FUNDAMENTAL:
            best_first(kept_neighbours(candidates), orders[1])
        draw(state, candidates, orders[iteration & 1], n >> (iteration >> 1) % pools, chosen, sample)
        iteration += 1

        if textbook is not None:
            model = textbook_model(table, sample, threshold, errors, textbook)
            if count_within(errors, threshold) > best_score:
                best, best_score = model, float(count_within(errors, threshold))
            continue

        models = (NO_MODEL, NO_MODEL, NO_MODEL)
        if parallax:
            models = (plane_and_parallax(plane, sample), NO_MODEL, NO_MODEL)
        elif kind == FUNDAMENTAL:
            models = seven_point(sample, rows)
        elif is_spread(kind, sample, min(threshold, WIDEST_GAP)):
            model = four_point(sample) if kind == HOMOGRAPHY else fit_affine(kind, sample, sample[4])
            models = (model, NO_MODEL, NO_MODEL)
        for model in models:
            if model[0] == model[0] and (kind != FUNDAMENTAL or in_front(model, sample, size)):
                squared_errors(kind, model, judges, judge_errors)
                sample_score = score(judges, judge_errors, 2 * threshold)
                if sample_score > waiting_score:
                    waiting, waiting_score = model, sample_score

        # The best sample of each round is optimised. Rounds lengthen, so optimising takes a falling share of the time.
        if iteration - optimised >= ROUND[kind] + iteration // 16 or iteration == budget.iterations:
            if waiting_score > PROMISING[kind] * best_sample_score:
                best_sample_score = max(best_sample_score, waiting_score)
                model, reached = optimise(kind, waiting, table, threshold, best_score, errors, scratch)
                if not reached >= waiting_score:  # Too few matches, or exact ones, can defeat the refit.
                    squared_errors(kind, waiting, table, errors)
                    if not reached >= score(table, errors, threshold):
                        model, reached = waiting, score(table, errors, threshold)
                if reached > best_score or needed == np.inf:
                    if reached > best_score:
                        best, best_score = model, reached
                    squared_errors(kind, best, candidates, candidate_errors)
                    needed = iterations_for(candidate_errors, threshold, orders, pools, size, budget.confidence)
            optimised, waiting_score = iteration, 0.0
    return best, iteration
