"""What a fundamental matrix says about two images. F satisfies x1ᵀ F x0 = 0 throughout."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomtasks.errors import InputError
from geomtasks.geometry.linear import epipolar_rows, fix_a_vector, linear_fundamental
from geomtasks.geometry.models import FUNDAMENTAL, Floats, Matrix, as_matches, as_matrix, as_points, standard_scale


@dataclass(frozen=True)
class Pose:
    """Camera 1 from camera 0: a point X in camera 0's frame is at R X + t in camera 1's."""

    R: Matrix
    t: Floats
    """(3,) of unit length, because two photos do not show scale."""
    in_front: NDArray[np.bool_]
    """(N,) the matches that lie in front of both cameras."""


def eight_point(xy0: ArrayLike, xy1: ArrayLike) -> Matrix | None:
    """F of rank 2 and unit norm by the normalised 8-point algorithm on all matches, or None if they do not fix it."""
    xy0, xy1 = as_matches(xy0, xy1)
    if len(xy0) < 8 or not fix_a_vector(epipolar_rows(xy0, xy1, 1.0)[0]):
        return None
    return standard_scale(FUNDAMENTAL, linear_fundamental(xy0, xy1, np.sqrt(2)))


def sampson_distance(F: ArrayLike, xy0: ArrayLike, xy1: ArrayLike) -> Floats:
    """First-order distance of each match from F's epipolar geometry, in pixels. xy0 and xy1 are (N, 2)."""
    F, (xy0, xy1) = as_matrix(F, "F"), as_matches(xy0, xy1)
    lines1, lines0 = xy0 @ F[:, :2].T + F[:, 2], xy1 @ F[:2] + F[2]
    gradient = np.sqrt((lines1[:, :2] ** 2 + lines0[:, :2] ** 2).sum(axis=1))
    return np.abs((lines1[:, :2] * xy1).sum(axis=1) + lines1[:, 2]) / np.maximum(gradient, np.finfo(float).tiny)


def epipoles(F: ArrayLike) -> tuple[Floats, Floats]:
    """The epipole of image 0 and of image 1, as unit vectors (x, y, w) with w ≥ 0. At infinity, w is 0."""
    left, _, right = np.linalg.svd(as_matrix(F, "F"))
    return right[2] * np.copysign(1, right[2, 2]), left[:, 2] * np.copysign(1, left[2, 2])


def epipolar_lines(F: ArrayLike, xy0: ArrayLike) -> Floats:
    """The (N, 3) lines of image 1 on which these points' matches lie. For lines in image 0, pass F.T and xy1.

    A line (a, b, c) is scaled so that a x + b y + c is the signed distance from it in pixels.
    """
    F = as_matrix(F, "F")
    lines = as_points(xy0, "xy0") @ F[:, :2].T + F[:, 2]
    return lines / np.hypot(lines[:, :1], lines[:, 1:2])


def relative_pose(F: ArrayLike, K0: ArrayLike, K1: ArrayLike, xy0: ArrayLike, xy1: ArrayLike) -> Pose | None:
    """Of the four poses that F and the intrinsics allow, the one with most of the inliers xy0, xy1 in front."""
    K0, K1, (xy0, xy1) = as_matrix(K0, "K0"), as_matrix(K1, "K1"), as_matches(xy0, xy1)
    if not (np.linalg.det(K0) and np.linalg.det(K1)):
        raise InputError("K0 and K1 must be invertible")
    rays0, rays1 = (np.c_[xy, np.ones(len(xy))] @ np.linalg.inv(K).T for xy, K in ((xy0, K0), (xy1, K1)))
    (R,), (t,), (in_front,) = poses_in_front((K1.T @ as_matrix(F, "F") @ K0)[None], rays0[None], rays1[None])
    return Pose(R, t, in_front) if in_front.any() else None


def poses_in_front(E: Floats, rays0: Floats, rays1: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """The fields of `Pose` for P pairs at once, from their (P, 3, 3) essential matrices and (P, N, 3) rays."""
    U, _, Vt = np.linalg.svd(E)
    U, Vt = (matrix * np.linalg.det(matrix)[:, None, None] for matrix in (U, Vt))
    quarter_turn = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    R, t = np.array([U @ quarter_turn @ Vt, U @ quarter_turn.T @ Vt]), U[:, :, 2]
    turned = rays0 @ R.mT
    # depth1 ray1 = depth0 turned + t. Crossing it with either ray leaves the other depth's sign.
    depth0, depth1 = (np.vecdot(np.cross(rays, t[:, None]), np.cross(turned, rays1)) for rays in (rays1, turned))
    in_front = np.concatenate([(depth0 > 0) & (depth1 > 0), (depth0 < 0) & (depth1 < 0)])
    best, each = in_front.sum(axis=2).argmax(axis=0), np.arange(len(E))
    return R[best % 2, each], np.where(best[:, None] < 2, t, -t), in_front[best, each]
