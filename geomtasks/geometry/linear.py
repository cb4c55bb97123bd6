"""The direct linear transform and the 8-point algorithm. They run as plain numpy, and inside the textbook RANSAC."""

import numpy as np
from numba.extending import register_jitable

from geomtasks.geometry.models import Floats, Matrix, Points

UNDETERMINED = 1e-9
"""A singular value under this share of the largest is zero."""


@register_jitable
def conditioned(points: Floats, distance: float) -> tuple[Floats, Matrix]:
    """Homogeneous points centred on the origin at this mean distance, and the matrix that took them there.

    A distance of 0 leaves them where they are.
    """
    n, d = points.shape
    T, lifted = np.eye(d + 1), np.ones((n, d + 1))
    squares = np.zeros(n)
    for k in range(d):
        T[k, d] = -points[:, k].mean() if distance else 0.0
        squares += (points[:, k] + T[k, d]) ** 2
    spread = np.sqrt(squares).mean()
    scale = distance / spread if distance and spread else 1.0
    for k in range(d):
        T[k, k], T[k, d] = scale, scale * T[k, d]
        lifted[:, k] = scale * points[:, k] + T[k, d]
    return lifted, T


@register_jitable
def null_vector(rows: Floats) -> Floats:
    """The unit vector that `rows` sends nearest to zero."""
    return np.linalg.svd(rows, rows.shape[0] < rows.shape[1])[2][-1].copy()


def fix_a_vector(rows: Floats) -> bool:
    """Whether `null_vector` has only one answer."""
    return bool(np.linalg.matrix_rank(rows, rtol=UNDETERMINED) >= rows.shape[1] - 1)


def flatness(points: Floats) -> float:
    """The points' least spread over their greatest: 0 for 2-D points on a line, or 3-D points on a plane."""
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return float(spreads[-1] / spreads[0]) if spreads[0] else 0.0


def direct_linear_transform(source: Floats, target: Points) -> Matrix | None:
    """The 3×3 or 3×4 matrix M with target ~ M source, for (N, 2) or (N, 3) source points, after normalising both.

    None if the points do not fix it.
    """
    x, T0 = conditioned(source, np.sqrt(source.shape[1]))
    y, T1 = conditioned(target, np.sqrt(2))
    rows = np.block([[x, 0 * x, -y[:, :1] * x], [0 * x, x, -y[:, 1:2] * x]])
    if not fix_a_vector(rows):
        return None
    return np.linalg.solve(T1, null_vector(rows).reshape(3, -1) @ T0)


@register_jitable
def epipolar_rows(xy0: Points, xy1: Points, distance: float) -> tuple[Floats, Matrix, Matrix]:
    """The (N, 9) coefficients of F in x1ᵀ F x0 once the points are `conditioned`, and each image's conditioning."""
    x0, T0 = conditioned(xy0, distance)
    x1, T1 = conditioned(xy1, distance)
    return (x1.reshape(-1, 3, 1) * x0.reshape(-1, 1, 3)).reshape(-1, 9), T0, T1


@register_jitable
def linear_fundamental(xy0: Points, xy1: Points, distance: float) -> Matrix:
    """F of rank 2 from eight or more matches, normalised to this mean distance."""
    rows, T0, T1 = epipolar_rows(xy0, xy1, distance)
    F = null_vector(rows).reshape(3, 3)
    epipole = null_vector(F).reshape(3, 1)
    return T1.T @ (F - F @ epipole @ epipole.T) @ T0
