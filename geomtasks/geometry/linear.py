"""The direct linear transform and the 8-point algorithm. They run as plain numpy, and inside the textbook RANSAC."""

import numpy as np
from numba.extending import register_jitable

from geomtasks.geometry.models import Floats, Matrix, Points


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


def direct_linear_transform(source: Floats, target: Points) -> Matrix:
    """The 3×3 or 3×4 matrix M with target ~ M source, for (N, 2) or (N, 3) source points, after normalising both."""
    x, T0 = conditioned(source, np.sqrt(source.shape[1]))
    y, T1 = conditioned(target, np.sqrt(2))
    rows = np.block([[x, 0 * x, -y[:, :1] * x], [0 * x, x, -y[:, 1:2] * x]])
    return np.linalg.solve(T1, null_vector(rows).reshape(3, -1) @ T0)


@register_jitable
def linear_fundamental(xy0: Points, xy1: Points, distance: float) -> Matrix:
    """F of rank 2 from eight or more matches, normalised to this mean distance."""
    x0, T0 = conditioned(xy0, distance)
    x1, T1 = conditioned(xy1, distance)
    rows = np.empty((len(x0), 9))
    for k in range(9):
        rows[:, k] = x1[:, k // 3] * x0[:, k % 3]
    F = null_vector(rows).reshape(3, 3)
    epipole = null_vector(F).reshape(3, 1)
    return T1.T @ (F - F @ epipole @ epipole.T) @ T0
