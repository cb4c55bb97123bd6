"""The directions in which the gradients about a keypoint mostly point."""

import math

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.sift.patches import grids, new_patch, sample_gradients, vote
from geomtasks.features.sift.scale_space import ScaleSpace
from geomtasks.features.sift.vectors import LANES, filled, load, store, where
from geomtasks.features.vector_code import kernel

SIDE, SPACING, WINDOW = 8, 1.0, 1.5
"""Squares along the grid; and their side and the Gaussian window, in units of the keypoint's σ."""
BINS = 18
SMOOTHING = (0.05, 0.25, 0.4, 0.25, 0.05)
"""Over neighbouring bins. A broad peak repeats better between views than a sharp one."""

_WEIGHTS = np.exp(-0.5 * ((np.arange(SIDE) - (SIDE - 1) / 2) * SPACING / WINDOW) ** 2).astype(np.float32)


def orientations(space: ScaleSpace, chosen: NDArray[np.int64]) -> NDArray[np.float32]:
    """(3, N) the angle of the highest peak, that of the second, and the second's height over the highest's."""
    planes, frames = grids(space, chosen, SPACING, np.zeros(len(chosen), np.float32))
    peaks = np.empty((3, len(planes) * LANES), np.float32)
    _orient(
        space.pixels,
        planes,
        frames,
        np.outer(_WEIGHTS, _WEIGHTS),
        new_patch(SIDE),
        np.empty((2, BINS, LANES), np.float32),
        peaks,
    )
    return peaks[:, : len(chosen)]


@kernel
def _orient(
    pixels: NDArray[np.uint16],
    planes: NDArray[np.int32],
    frames: NDArray[np.float32],
    window: NDArray[np.float32],
    patch: NDArray[np.float32],
    histograms: NDArray[np.float32],
    peaks: NDArray[np.float32],
) -> None:
    votes, smooth = histograms[0], histograms[1]
    for group in range(len(planes)):
        sample_gradients(pixels, planes[group], frames[group], patch)
        for b in range(BINS):
            total = filled(0)
            for i in range(len(window)):
                in_row = filled(0)
                for j in range(SIDE):
                    in_row += window[i, j] * vote(patch, i, j, b, BINS)
                total += in_row
            store(votes, b * LANES, total)

        for b in range(BINS):
            total = filled(0)
            for k in range(len(SMOOTHING)):
                total += SMOOTHING[k] * load(votes, (b + k - len(SMOOTHING) // 2) % BINS * LANES)
            store(smooth, b * LANES, total)

        height0 = height1 = angle0 = angle1 = filled(0)
        for b in range(BINS):
            before, after = load(smooth, (b - 1) % BINS * LANES), load(smooth, (b + 1) % BINS * LANES)
            here = load(smooth, b * LANES)
            height = where((here > before) & (here >= after), here, 0)
            angle = (b + 0.5 * (before - after) / (before + after - 2 * here)) * (math.tau / BINS)
            angle1 = where(height > height0, angle0, where(height > height1, angle, angle1))
            angle0 = where(height > height0, angle, angle0)
            height0, height1 = max(height, height0), max(height1, min(height, height0))
        store(peaks[0], group * LANES, angle0)
        store(peaks[1], group * LANES, angle1)
        store(peaks[2], group * LANES, height1 / max(height0, 1e-20))
