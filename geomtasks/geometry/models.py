"""The six models, and the shapes that geometry passes around."""

import math
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomtasks.errors import InputError

type Floats = NDArray[np.floating]
type Points = NDArray[np.floating]
"""(N, 2) pixels (x, y). The origin is the centre of the first pixel."""
type Matrix = NDArray[np.floating]
type Table = NDArray[np.float64]
"""(6, N) matches as kernels hold them: x0, y0, x1, y1, the factor of its squared error, and its worth as an inlier."""
type Nine = tuple[float, ...]
"""A 3×3 matrix by rows. Kernels keep a tuple in registers."""

Model = Literal["translation", "rigid", "similarity", "affine", "homography", "fundamental"]
MODELS: tuple[Model, ...] = get_args(Model)
TRANSLATION, RIGID, SIMILARITY, AFFINE, HOMOGRAPHY, FUNDAMENTAL = range(6)
"""A model's `kind` in kernels."""
SAMPLE_SIZES = (1, 2, 2, 3, 4, 7)
"""The fewest matches that fix each kind."""


def kind_of(model: str) -> int:
    if model not in MODELS:
        raise InputError(f"model must be one of {', '.join(MODELS)}, not {model!r}")
    return MODELS.index(model)


def as_points(values: ArrayLike, name: str, columns: int = 2) -> Points:
    """`values` as a finite (N, columns) array. OpenCV's (N, 1, columns) is accepted too."""
    try:
        points = np.asarray(values, np.float64, "C")
    except TypeError, ValueError:
        raise InputError(f"{name} must be an (N, {columns}) array of numbers") from None
    if points.shape != (0,) and points.shape[1:] not in ((columns,), (1, columns)):
        raise InputError(f"{name} must have shape (N, {columns}), not {points.shape}")
    points = points.reshape(-1, columns)
    if not math.isfinite(np.vdot(points, points)) and not np.isfinite(points).all():
        raise InputError(f"{name} holds NaN or infinity, first in row {np.argmin(np.isfinite(points).all(axis=1))}")
    return points if points.flags.writeable else points.copy()  # A read-only array would compile kernels again.


def as_matches(xy0: ArrayLike, xy1: ArrayLike) -> tuple[Points, Points]:
    """Two finite (N, 2) arrays of one length."""
    points0, points1 = as_points(xy0, "xy0"), as_points(xy1, "xy1")
    if len(points0) != len(points1):
        raise InputError(f"xy0 has {len(points0)} points and xy1 has {len(points1)}: they must be of one length")
    return points0, points1


def as_matrix(values: ArrayLike, name: str, shape: tuple[int, int] = (3, 3)) -> Matrix:
    matrix = np.array(values, np.float64)
    if matrix.shape != shape or not np.isfinite(matrix).all():
        raise InputError(f"{name} must be a finite {shape[0]}×{shape[1]} matrix")
    return matrix


def standard_scale(kind: int, matrix: Matrix) -> Matrix:
    """A transform with 1 in its last entry. F, and an H whose last entry is zero, have unit norm."""
    if kind < HOMOGRAPHY:
        return matrix
    flat = matrix.ravel()
    if kind == HOMOGRAPHY and abs(flat[8]) > 1e-9 * (abs(flat[6]) + abs(flat[7])):
        return matrix / flat[8]
    return matrix / np.sqrt(flat @ flat)
