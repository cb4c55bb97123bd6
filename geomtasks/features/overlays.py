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
STAMP_SHARE = 0.4
"""Of the matches around them. With less, they may be just the place where a moving scene stands still."""
TEXT_LINE = (0.6, 0.06)
"""The shares of the width and height within which a line of text lies."""
MOVED_EXTENT = 0.15
"""Matches that moved or zoomed are an overlay when the box around them has under this share of those cells."""


def on_overlay(keypoints0: Keypoints, keypoints1: Keypoints, pairs: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Which of these (M, 2) matches lie on something that was printed over both photos."""
    matched0, matched1 = keypoints0[pairs[:, 0]], keypoints1[pairs[:, 1]]
    xy0, xy1 = matched0[:, :2], matched1[:, :2]
    covered = np.zeros(len(pairs), bool)
    fixed = in_place(matched0, matched1)
    if fixed.sum() >= LEAST_MATCHES:
        if len(np.unique(_cells(xy0[fixed]))) >= FIXED_COVERAGE * _shared_cells(keypoints0[:, :2], keypoints1[:, :2]):
            return covered
        near = _beside(xy0, fixed) & _beside(xy1, fixed)
        covered = near if fixed.sum() >= STAMP_SHARE * near.sum() else fixed

    # Photos of different sizes carry their overlays at different places and scales, each of them its own.
    upright = np.cos(matched1[:, 3] - matched0[:, 3]) > 0.95
    while (left := np.flatnonzero(upright & ~covered)).size >= max(LEAST_MATCHES, (~covered).sum() / 2):
        fit = estimate("similarity", xy0[left], xy1[left], threshold=TOLERANCE, max_iterations=64)
        if fit is None or abs(fit.matrix[1, 0]) > UPRIGHT * fit.matrix[0, 0] or 3 * fit.inliers.sum() < len(left):
            break
        moved = keypoints0[:, :2] * fit.matrix[0, 0] + fit.matrix[:2, 2]
        members = left[fit.inliers]
        low, high = np.quantile(xy1[members], [0.05, 0.95], axis=0)
        if np.prod((high - low) / CELL + 1) >= MOVED_EXTENT * _shared_cells(moved, keypoints1[:, :2]):
            break
        covered |= _beside(xy0, members) & _beside(xy1, members)
    if len(left) >= LEAST_MATCHES and _in_one_line_of_text(xy0[left], xy1[left], keypoints0):
        covered[left] = True
    return covered


def _in_one_line_of_text(xy0: NDArray[np.float64], xy1: NDArray[np.float64], keypoints0: Keypoints) -> bool:
    """Stamps of different dates match digit to like digit, by no one motion."""
    both = np.sort(np.concatenate([xy0, xy1]), axis=0)
    extent = both[-1 - len(both) // 10] - both[len(both) // 10]
    return bool((extent < np.multiply(TEXT_LINE, [np.ptp(keypoints0[:, 0]), np.ptp(keypoints0[:, 1])])).all())


def in_place(matched0: Keypoints, matched1: Keypoints) -> NDArray[np.bool_]:
    """Which matches, whose keypoints these are, did not move."""
    return np.hypot(matched1[:, 0] - matched0[:, 0], matched1[:, 1] - matched0[:, 1]) < TOLERANCE


def _cells(xy: NDArray[np.float64]) -> NDArray[np.int64]:
    column, row = np.floor(xy / CELL).astype(np.int64).T
    return column + (row << 20)


def _shared_cells(xy0: NDArray[np.float64], xy1: NDArray[np.float64]) -> int:
    return len(set(_cells(xy0).tolist()).intersection(_cells(xy1).tolist()))


def _beside(xy: NDArray[np.float64], members: NDArray) -> NDArray[np.bool_]:
    """Which points are within two cells of a member, as are a stamp's digits that differ between the photos."""
    cells, steps = _cells(xy), np.arange(-2, 3)
    return np.isin(cells, np.unique(cells[members])[:, None, None] + steps + (steps[:, None] << 20))
