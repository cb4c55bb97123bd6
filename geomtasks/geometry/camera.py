"""Camera calibration from points that are known both in an image and in space."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from geomtasks.errors import InputError
from geomtasks.geometry.linear import direct_linear_transform, flatness
from geomtasks.geometry.models import Floats, Matrix, Points, as_points

LEAST_POINTS = 6
FLAT = 1e-3
"""Points whose depth is under this share of their extent are coplanar, to the digits that people measure."""


@dataclass(frozen=True)
class Calibration:
    """x ~ matrix X, where matrix = K [R | t]."""

    matrix: Matrix
    """(3, 4)."""
    centre: Floats
    """(3,) the camera's position, −Rᵀ t."""
    K: Matrix
    """Upper triangular, with positive focal lengths and 1 in its last entry."""
    R: Matrix
    """A rotation. If the axes of the points or of the image are mirrored, the points have negative depth under it."""
    t: Floats
    residuals: Floats
    """(N,) each point's reprojection distance."""

    @property
    def residual(self) -> float:
        """The sum of the reprojection distances."""
        return float(self.residuals.sum())

    def project(self, xyz: ArrayLike) -> Points:
        """Where (N, 3) points appear in the image."""
        return _project(self.matrix, as_points(xyz, "xyz", 3))


def calibrate(xy: ArrayLike, xyz: ArrayLike) -> Calibration:
    """The camera that shows the (N, 3) points xyz at the (N, 2) points xy, by the normalised DLT."""
    xy, xyz = as_points(xy, "xy"), as_points(xyz, "xyz", 3)
    _require_determined(xy, xyz)
    matrix = direct_linear_transform(xyz, xy)
    if matrix is None or np.linalg.matrix_rank(matrix[:, :3]) < 3:
        raise InputError("these points fix no camera with a centre: many fit them, or only one at infinity")
    matrix *= np.sign(np.linalg.det(matrix[:, :3])) / np.linalg.norm(matrix[2, :3])
    # An RQ decomposition, as the QR decomposition of the inverse.
    Q, inverse_K = np.linalg.qr(np.linalg.inv(matrix[:, :3]))
    R = (Q * np.sign(np.diag(inverse_K))).T
    centre = -np.linalg.solve(matrix[:, :3], matrix[:, 3])
    residuals = np.linalg.norm(_project(matrix, xyz) - xy, axis=1)
    return Calibration(matrix, centre, np.triu(matrix[:, :3] @ R.T), R, -R @ centre, residuals)


def _project(matrix: Matrix, xyz: Floats) -> Points:
    lifted = xyz @ matrix[:, :3].T + matrix[:, 3]
    return lifted[:, :2] / lifted[:, 2:]


def _require_determined(xy: Points, xyz: Floats) -> None:
    if len(xy) != len(xyz):
        raise InputError(f"xy has {len(xy)} points and xyz has {len(xyz)}: they must be of one length")
    distinct = np.unique(xyz, axis=0)
    if len(distinct) < LEAST_POINTS:
        raise InputError(f"calibration needs at least {LEAST_POINTS} different points, and there are {len(distinct)}")
    if flatness(distinct) < FLAT:
        raise InputError("the 3D points are coplanar: calibration needs at least two points off their plane")
    # Only the point with the most leverage can be alone off a plane.
    leverage = (np.linalg.qr(distinct - distinct.mean(axis=0))[0] ** 2).sum(axis=1)
    if flatness(np.delete(distinct, leverage.argmax(), axis=0)) < FLAT:
        raise InputError("all 3D points but one are coplanar: calibration needs at least two points off their plane")
    if flatness(xy) < FLAT:
        raise InputError("the 2D points lie on one line, which no camera makes of these 3D points")
