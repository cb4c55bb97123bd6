"""Matches with known geometry, in a 1,000 × 800 frame."""

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.scores import Camera, project, true_fundamental

FRAME = np.array([1000, 800])
K = np.array([[900.0, 0, 499.5], [0, 900, 399.5], [0, 0, 1]])
CAMERAS = (
    Camera(K, np.eye(3), np.zeros(3)),
    Camera(K, Rotation.from_rotvec([0.03, 0.15, 0.05]).as_matrix(), np.array([-1.2, 0.2, 0.3])),
)
F = true_fundamental(*CAMERAS)
TRANSFORMS = {
    "translation": np.array([[1, 0, 31.5], [0, 1, -12.25], [0, 0, 1]]),
    "rigid": np.array([[0.8, -0.6, 250], [0.6, 0.8, -120], [0, 0, 1]]),
    "similarity": np.array([[1.1, 0.3, -40], [-0.3, 1.1, 90], [0, 0, 1]]),
    "affine": np.array([[1.2, 0.25, -40], [-0.1, 0.85, 60], [0, 0, 1]]),
    "homography": np.array([[1.1, 0.1, -30], [-0.05, 0.95, 40], [2e-4, -1e-4, 1]]),
}
MODELS = [*TRANSFORMS, "fundamental"]


def points(random, count):
    return random.random((count, 2)) * FRAME


def seen_by_both(xy0, depths):
    """Where the second camera sees the points at these depths from the first."""
    xyz = np.c_[xy0, np.ones(len(xy0))] @ np.linalg.inv(K).T * depths[:, None]
    x1 = (xyz @ CAMERAS[1].R.T + CAMERAS[1].t) @ K.T
    return x1[:, :2] / x1[:, 2:]


def exact(model, random, count):
    xy0 = points(random, count)
    if model == "fundamental":
        return xy0, seen_by_both(xy0, random.uniform(4, 12, count))
    return xy0, project(TRANSFORMS[model], xy0)


def noisy(model, random, inliers, outliers, noise=0.5):
    """Shuffled matches, and which of them are true."""
    xy0, xy1 = exact(model, random, inliers)
    xy0 = np.r_[xy0, points(random, outliers)]
    xy1 = np.r_[xy1 + random.normal(0, noise, xy1.shape), points(random, outliers)]
    order = random.permutation(len(xy0))
    return xy0[order], xy1[order], order < inliers
