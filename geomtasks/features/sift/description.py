"""RootSIFT descriptors: 4×4 cells of 8 directions, in the order that Lowe, OpenCV and COLMAP use."""

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.keypoints import SIFT_BYTES
from geomtasks.features.sift.patches import grids, new_patch, sample_gradients, vote
from geomtasks.features.sift.scale_space import ScaleSpace
from geomtasks.features.sift.vectors import LANES, filled, floor, load, sqrt, store
from geomtasks.features.vector_code import aligned, kernel, step

CELLS, DIRECTIONS = 4, 8
CELL = 3.5
"""A cell's side in units of the keypoint's σ. Lowe's 3 sees too little about our finest keypoints."""
SIDE, SPAN, WINDOW = 16, 4.8, 2.0
"""Squares along the grid; and the grid's side and the Gaussian window, in cells."""
CAP = 0.2
"""The most that one bin holds of a unit descriptor, so that no single strong edge rules it."""

_POSITIONS = (np.arange(SIDE)[:, None] - (SIDE - 1) / 2) * SPAN / SIDE
_SHARES = np.maximum(0, 1 - abs(_POSITIONS - (np.arange(CELLS) - (CELLS - 1) / 2)))
_WEIGHTS = (_SHARES * np.exp(-0.5 * (_POSITIONS / WINDOW) ** 2)).astype(np.float32)
"""(SIDE, CELLS) what each row or column of squares gives to each row or column of cells."""


def descriptors(space: ScaleSpace, chosen: NDArray[np.int64], angle: NDArray[np.float32]) -> NDArray[np.uint8]:
    """(N, 128) of length 512. The values are even, which doubles the speed of matching on AVX2 and loses no match."""
    planes, frames = grids(space, chosen, CELL * SPAN / SIDE, angle)
    found = np.empty((len(planes), SIFT_BYTES, LANES), np.uint8)
    _describe(space.pixels, planes, frames, _WEIGHTS, new_patch(SIDE), aligned((SIFT_BYTES, LANES), np.float32), found)
    return found.transpose(0, 2, 1).reshape(-1, SIFT_BYTES)[: len(chosen)]


@kernel
def _describe(
    pixels: NDArray[np.uint16],
    planes: NDArray[np.int32],
    frames: NDArray[np.float32],
    weights: NDArray[np.float32],
    patch: NDArray[np.float32],
    bins: NDArray[np.float32],
    found: NDArray[np.uint8],
) -> None:
    across = DIRECTIONS * LANES
    for group in range(len(planes)):
        sample_gradients(pixels, planes[group], frames[group], patch)
        for start in range(0, bins.size, LANES):
            store(bins, start, filled(0))
        for i in range(len(weights)):
            for direction in range(DIRECTIONS):
                in0 = in1 = in2 = in3 = filled(0)
                for j in range(SIDE):
                    share = vote(patch, i, j, -direction % DIRECTIONS, DIRECTIONS)  # The bins run anticlockwise.
                    in0, in1 = in0 + weights[j, 0] * share, in1 + weights[j, 1] * share
                    in2, in3 = in2 + weights[j, 2] * share, in3 + weights[j, 3] * share
                for row in range(CELLS):
                    for column, total in enumerate((in0, in1, in2, in3)):
                        start = (row * CELLS + column) * across + direction * LANES
                        store(bins, start, load(bins, start) + weights[i, row] * total)
        _normalise(bins, found[group])


@step
def _normalise(bins: NDArray[np.float32], found: NDArray[np.uint8]) -> None:
    """Cap the bins, scale them to a sum of 1, and take square roots."""
    squares, total = filled(0), filled(1e-20)
    for start in range(0, bins.size, LANES):
        squares += load(bins, start) * load(bins, start)
    cap = CAP * sqrt(squares)
    for start in range(0, bins.size, LANES):
        total += min(load(bins, start), cap)
    scale = 256**2 / total
    for start in range(0, bins.size, LANES):
        store(found, start, 2 * min(floor(sqrt(scale * min(load(bins, start), cap)) + 0.5), 127))
