"""How far the camera turned between the photos of a pair, roughly: its focal length is only guessed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.keypoints import Features
from geomtasks.features.two_view import TwoView
from geomtasks.geometry.epipolar import poses_in_front
from geomtasks.geometry.models import Floats, Matrix

FOCAL = 1.2
"""The guess, in longer sides of the image."""
SAMPLED = 24
"""Inliers that are enough to choose among an F's four poses."""
MISFIT = 0.2
"""A planar pair is taken as a turn on the spot if that leaves under this share of its inliers' spread."""
ONE = 127
"""A rotation's entries are multiples of 1 / ONE, which is half a degree."""

type Rotations = NDArray[np.int8]
"""(P, 3, 3), times ONE, from camera 0 to camera 1. Zero where a pair does not tell."""


def rough_rotations(verified: Sequence[tuple[Features, Features, TwoView]]) -> Rotations:
    """The rotation of each pair. A plane that is seen from two sides, and has no F, does not tell."""
    E, rays = np.zeros((len(verified), 3, 3)), np.empty((2, len(verified), SAMPLED, 3))
    for k, (f0, f1, view) in enumerate(verified):
        inliers = view.inliers[np.arange(SAMPLED) * len(view.inliers) // SAMPLED]
        K0, K1 = _intrinsics(f0), _intrinsics(f1)
        for side, (features, K) in enumerate(((f0, K0), (f1, K1))):
            rays[side, k, :, :2] = (features.xy[inliers[:, side]] - K[:2, 2]) / K[0, 0]
        if view.F is not None:
            E[k] = K1.T @ view.F @ K0
    rays[..., 2] = 1
    rotations = np.where(E.any(axis=(1, 2), keepdims=True), poses_in_front(E, *rays)[0], _turns(*rays))
    return np.rint(ONE * rotations).astype(np.int8)


def _intrinsics(features: Features) -> Matrix:
    (width, height), focal = features.size, FOCAL * max(features.size)
    return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def _turns(rays0: Floats, rays1: Floats) -> Floats:
    """The rotations that take each pair's (N, 3) rays onto each other, or zero where none does."""
    U, _, Vt = np.linalg.svd(rays1.mT @ rays0)
    U[:, :, 2] *= np.linalg.det(U @ Vt)[:, None]
    turned = rays0 @ (U @ Vt).mT
    misfit = (turned / turned[..., 2:] - rays1).std(axis=1).sum(axis=1)
    return U @ Vt * (misfit < MISFIT * rays1.std(axis=1).sum(axis=1))[:, None, None]
