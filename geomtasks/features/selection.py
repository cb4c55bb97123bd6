"""Which of many candidate keypoints to keep: the strong ones, from all over the image and from outside its mask."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

CELLS = 256
"""The image is cut into about this many squares."""
CROWDING = 0.4
"""A keypoint's priority falls with this power of its rank in its square. At 0, strength alone would decide."""
ROUNDING = 0.01
"""Pixels that a position may move when it is scaled to full size as a float32."""


def priorities(
    xy: NDArray[np.float32], strength: NDArray[np.float32], size: tuple[int, int], wanted: int
) -> NDArray[np.float32]:
    """Strength, discounted where stronger keypoints crowd, so that dim and plain parts keep some. size is (w, h)."""
    side = max((size[0] * size[1] / CELLS) ** 0.5, max(size) / CELLS)
    column, row = (xy.T / side).astype(np.uint16)
    cell = row * np.uint16(size[0] / side + 1) + column
    order = np.argsort(-strength)
    order = order[np.argsort(cell[order], kind="stable")]
    counts = np.bincount(cell)
    rank = np.empty(len(order), np.float32)
    rank[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    return strength * (rank + wanted / CELLS / 2) ** -CROWDING


def highest(priority: NDArray[np.float32], wanted: int) -> NDArray[np.int64]:
    """Indices of the `wanted` highest, rising."""
    return np.sort(np.argpartition(-priority, wanted)[:wanted]) if wanted < len(priority) else np.arange(len(priority))


def unmasked(xy: NDArray[np.float32], size: tuple[int, int], masks: Sequence[NDArray[np.bool_]]) -> NDArray[np.int64]:
    """Indices of the points that lie on True in every mask. Each spans the whole image, at any resolution."""
    allowed = np.ones(len(xy), bool)
    for mask in masks:
        extent = np.array(mask.shape[::-1])
        # Both sides of a point that lies within rounding of a pixel's edge.
        for nudge in itertools.product((-ROUNDING, ROUNDING), repeat=2):
            column, row = ((xy + 0.5 + nudge) * (extent / size)).astype(np.int64).clip(0, extent - 1).T
            allowed &= mask[row, column]
    return np.flatnonzero(allowed)
