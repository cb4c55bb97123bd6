"""Offsets from keypoints and RANSAC, to compare the networks with."""

import numpy as np

from geomtasks.features.extraction import extract
from geomtasks.features.matching import match
from geomtasks.geometry.estimate import estimate
from geomtasks.learning.corners import PATCH, homography_to_offsets
from geomtasks.learning.triplets import resize

ORB_SIDE = 256
"""ORB ignores a 31-pixel border, which is most of a stored patch, so it gets the size of the paper's test patches."""


def keypoint_offsets(patches: np.ndarray, features: str, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """(N, 4, 2) offsets clipped to ±reach, and which pairs gave no model. Those score as the identity."""
    offsets, failed = np.zeros((len(patches), 4, 2), np.float32), np.ones(len(patches), bool)
    side = ORB_SIDE if features == "orb" else PATCH
    for k, pair in enumerate(patches):
        a, b = (extract(resize(patch, side, side), features=features, size=(PATCH, PATCH)) for patch in pair)
        i, j = match(b, a).indices.T
        if (fit := estimate("homography", b.xy[i], a.xy[j])) is not None:
            offsets[k], failed[k] = homography_to_offsets(fit.matrix).clip(-reach, reach), False
    return offsets, failed


def warm_up(features: str) -> None:
    """Compile what `keypoint_offsets` needs, on a pair that has matches."""
    texture = np.random.default_rng(0).integers(0, 256, (PATCH // 4, PATCH // 4), np.uint8).repeat(4, 0).repeat(4, 1)
    keypoint_offsets(np.array([[texture, texture]]), features, 1)
