"""Robust estimation of one model from matches with outliers."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomtasks.errors import InputError
from geomtasks.geometry.models import Floats, Matrix, Model, as_matches, kind_of, standard_scale
from geomtasks.geometry.sampling import draws_needed
from geomtasks.geometry.search import search
from geomtasks.geometry.transforms import Transform

THRESHOLDS = (3.0, 3.0, 3.0, 3.0, 3.0, 0.8)
"""Pixels at which each kind is searched for, unless the caller says otherwise."""
FEW_MATCHES, FEW_WIDTHS = 30, (3.0, 7.0)
"""So few cannot show their noise. If they fit nothing, they are searched again at these many starting thresholds."""


@dataclass(frozen=True)
class Fit:
    """A model, and how the N matches fit it."""

    model: Model
    matrix: Matrix
    """(3, 3). A transform maps image 0 to image 1. F has x1ᵀ F x0 = 0, rank 2 and unit norm."""
    inliers: NDArray[np.bool_]
    """(N,) the matches within the threshold. Of four or more that share a point, only the closest is an inlier."""
    residuals: Floats
    """(N,) pixels: the Sampson distance from F, or a transform's error in image 1."""
    threshold: float
    iterations: int

    @property
    def transform(self) -> Transform:
        """The matrix as a transform, to compose, invert, and apply to points and images. F is not one."""
        return Transform(self.matrix, self.model)


def estimate(
    model: Model,
    xy0: ArrayLike,
    xy1: ArrayLike,
    *,
    threshold: float | None = None,
    seed: int = 0,
    confidence: float = 0.999,
    max_iterations: int = 10_000,
    pixel: float = 1.0,
) -> Fit | None:
    """The model that most matches support, or None when its support could be chance.

    xy0 and xy1 are (N, 2) pixels, in any order; best first is quicker and surer. `threshold` is the largest residual
    of an inlier. By default it starts at 0.8 px for F and 3 px for a transform, and widens if the matches are noisier.
    `pixel` scales that default, for keypoints that were found in a reduced image or are in other units.
    """
    kind = kind_of(model)
    xy0, xy1 = as_matches(xy0, xy1)
    start = float(THRESHOLDS[kind] * pixel if threshold is None else threshold)
    check_threshold(start)
    if max_iterations < 1:
        raise InputError(f"max_iterations must be at least 1, not {max_iterations}")
    _check_confidence(confidence)
    searches = [(start, threshold is None)]
    if threshold is None and len(xy0) <= FEW_MATCHES:
        searches += [(width * start, False) for width in FEW_WIDTHS]
    for sought, adapt in searches:
        found, matrix, residuals, inliers, reached, iterations = search(
            kind, xy0, xy1, sought, adapt, float(confidence), int(max_iterations), int(seed) % 2**63
        )
        if found:
            return Fit(model, standard_scale(kind, matrix), inliers, residuals, reached, iterations)
    return None


def ransac_iterations(inlier_share: float, sample_size: int, confidence: float = 0.99) -> int:
    """Samples to draw so that one holds only inliers: log(1 − confidence) / log(1 − inlier_shareⁿ), rounded up."""
    _check_confidence(confidence)
    if not 0 < inlier_share <= 1:
        raise InputError(f"inlier_share must be above 0 and at most 1, not {inlier_share}")
    if sample_size < 1:
        raise InputError(f"sample_size must be at least 1, not {sample_size}")
    return math.ceil(draws_needed(inlier_share**sample_size, confidence))


def check_threshold(threshold: float) -> None:
    if not 0 < threshold < math.inf:
        raise InputError(f"threshold must be a positive number of pixels, not {threshold}")


def _check_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise InputError(f"confidence must be between 0 and 1, not {confidence}")
