"""The agreement of three images. Two walls that look alike verify as a pair, and only a third image exposes it.

Going round a triangle of true pairs turns the camera back to where it began. Rotations come from a guessed focal
length, so they are rough, but a pair that joins the wrong walls is out by a right angle or two.
"""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

FOCAL = 1.2
"""The guess, in longer sides of the image."""
TOLERANCE = math.radians(60)
"""A triangle closes when its rotations leave less than this."""
MOST_TRIANGLES = 16
SAMPLED = 64
"""Inliers that are enough to fix a rotation."""
MISFIT = 0.2
"""A pair with no F is taken as a turn if that leaves under this share of its inliers' spread."""

Size = tuple[int, int]


def rough_rotation(F: np.ndarray | None, xy0: np.ndarray, xy1: np.ndarray, size0: Size, size1: Size) -> np.ndarray:
    """The (3, 3) rotation from camera 0 to camera 1 of a verified pair, from its F and its inliers.

    NaN for a plane that is seen from two sides and has no F: it does not tell.
    """
    from geomtasks.geometry.epipolar import relative_pose

    xy0, xy1 = (xy[:: len(xy) // SAMPLED + 1] for xy in (xy0, xy1))
    K0, K1 = (
        np.array([[FOCAL * max(w, h), 0, w / 2], [0, FOCAL * max(w, h), h / 2], [0, 0, 1]]) for w, h in (size0, size1)
    )
    if F is not None and (pose := relative_pose(F, K0, K1, xy0, xy1)):
        return pose.R
    rays0, rays1 = (np.c_[xy, np.ones(len(xy))] @ np.linalg.inv(K).T for xy, K in ((xy0, K0), (xy1, K1)))
    U, _, Vt = np.linalg.svd(rays1.T @ rays0)
    rotation = U * [1, 1, np.linalg.det(U @ Vt)] @ Vt
    turned = rays0 @ rotation.T
    misfit = (turned / turned[:, 2:] - rays1).std(axis=0).sum()
    return rotation if misfit < MISFIT * rays1.std(axis=0).sum() else np.full((3, 3), np.nan)


def contradicted(pairs: NDArray[np.integer], rotations: np.ndarray, inliers: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which of (P, 2) pairs of image numbers close none of the triangles that they make with stronger, trusted pairs.

    A pair is trusted when it closes most of its triangles, or is the first to join two groups of images. One with no
    triangle is never contradicted, so the pair that closes a long loop stays. Ties in `inliers` go by the given order.
    """
    turns: defaultdict[int, dict[int, np.ndarray]] = defaultdict(dict)  # turns[a][c] takes camera a to camera c.
    groups: dict[int, int] = {}
    verdicts, ends = np.zeros(len(pairs), bool), pairs.tolist()
    order = np.argsort(-inliers.astype(np.int64), kind="stable")
    for k in order[np.isfinite(rotations[order, 0, 0])].tolist():
        (a, b), rotation = ends[k], rotations[k]
        thirds = sorted(turns[a].keys() & turns[b].keys())[:MOST_TRIANGLES]
        if thirds:
            # The trace of a rotation by θ is 1 + 2 cos θ.
            traces = (np.array([turns[b][c] for c in thirds]) @ rotation * [turns[a][c] for c in thirds]).sum((1, 2))
            closed = int((traces > 1 + 2 * math.cos(TOLERANCE)).sum())
            verdicts[k], trusted = closed == 0, 2 * closed >= len(thirds)
        else:
            group_a, group_b = _group(groups, a), _group(groups, b)
            groups[group_a], trusted = group_b, group_a != group_b
        if trusted:
            turns[a][b], turns[b][a] = rotation, rotation.T
    return verdicts


def _group(groups: dict[int, int], image: int) -> int:
    """Union–find, halving each path that it follows."""
    while (parent := groups.setdefault(image, image)) != image:
        groups[image] = groups[parent]
        image = groups[image]
    return image
