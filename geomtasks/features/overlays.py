"""Watermarks and date stamps. They match between any two photos that carry them, and say nothing about the scene.

An overlay is upright, keeps its shape, and is nearly all that matches where it says that the photos overlap. The last
sets it apart from two copies of one photo, or a camera that stood still.
"""

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.coherence import Keypoints
from geomtasks.geometry.estimate import estimate

CELL = 32.0
"""Pixels on a side of the cells in which coverage is counted."""
TOLERANCE = 1.0
"""Pixels that an overlay's keypoints move when the picture behind them changes."""
LEAST_MATCHES = 4
UPRIGHT = 0.005
"""Radians by which a fitted overlay may seem to turn."""
FIXED_COVERAGE = 0.3
"""Matches that stay in place are an overlay when they are in under this share of the cells that have keypoints."""
MOVED_EXTENT = 0.15
"""Matches that moved or zoomed are an overlay when the box around them has under this share of those cells."""


def on_overlay(keypoints0: Keypoints, keypoints1: Keypoints, pairs: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Which of these (M, 2) matches lie on something that was printed over both photos."""
    matched0, matched1 = keypoints0[pairs[:, 0]], keypoints1[pairs[:, 1]]
    xy0, xy1 = matched0[:, :2], matched1[:, :2]
    covered = np.zeros(len(pairs), bool)
    fixed = np.hypot(*(xy1 - xy0).T) < TOLERANCE
    if fixed.sum() >= LEAST_MATCHES:
        shared = np.intersect1d(_cells(keypoints0[:, :2]), _cells(keypoints1[:, :2]))
        if len(np.unique(_cells(xy0[fixed]))) >= FIXED_COVERAGE * len(shared):
            return covered
        covered = _beside(xy0, fixed) & _beside(xy1, fixed)

    # Photos of different sizes carry their overlays at different places and scales, each of them its own.
    upright = np.cos(matched1[:, 3] - matched0[:, 3]) > 0.95
    while (left := np.flatnonzero(upright & ~covered)).size >= max(LEAST_MATCHES, (~covered).sum() / 2):
        fit = estimate("similarity", xy0[left], xy1[left], threshold=TOLERANCE, max_iterations=64)
        if fit is None or abs(fit.matrix[1, 0]) > UPRIGHT * fit.matrix[0, 0] or 3 * fit.inliers.sum() < len(left):
            break
        moved = keypoints0[:, :2] * fit.matrix[0, 0] + fit.matrix[:2, 2]
        shared = np.intersect1d(_cells(moved), _cells(keypoints1[:, :2]))
        members = left[fit.inliers]
        low, high = np.quantile(xy1[members], [0.05, 0.95], axis=0)
        if np.prod((high - low) / CELL + 1) >= MOVED_EXTENT * len(shared):
            break
        covered |= _beside(xy0, members) & _beside(xy1, members)
    return covered


def _cells(xy: NDArray[np.float64]) -> NDArray[np.int64]:
    column, row = np.floor(xy / CELL).astype(np.int64).T
    return column + (row << 20)


def _beside(xy: NDArray[np.float64], members: NDArray) -> NDArray[np.bool_]:
    """Which points are within two cells of a member, as are a stamp's digits that differ between the photos."""
    cells, steps = _cells(xy), np.arange(-2, 3)
    return np.isin(cells, np.unique(cells[members])[:, None, None] + steps + (steps[:, None] << 20))
