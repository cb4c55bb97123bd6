"""Gradients on a square grid about each keypoint. A vector's lanes are 16 keypoints, so the code reads as for one."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.sift.refinement import LAYERS
from geomtasks.features.sift.scale_space import ScaleSpace, sigma_of
from geomtasks.features.sift.vectors import (
    LANES,
    floor,
    gather_neighbours,
    load,
    magnitude,
    sqrt,
    store,
    to_ints,
    where,
)
from geomtasks.features.vector_code import aligned, step

ARCTANGENT = (0.9992150, -0.3211819, 0.1462766, -0.0389929)
"""atan t ≈ t (c₀ + c₁t² + c₂t⁴ + c₃t⁶) on [0, 1], to 0.005°."""
SAMPLES, LENGTHS, TURNS = range(3)


def grids(
    space: ScaleSpace, chosen: NDArray[np.int64], spacing: float, angle: NDArray[np.float32]
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Where the grids of the chosen extrema lie, in groups of LANES. `spacing` is in units of each one's σ.

    Returns (groups, 2, LANES): where the nearest level starts in `space.pixels`, and its width; and
    (groups, 6, LANES): the centre, one step along the grid's x axis, and the level's last x and y.
    """
    count = -(-len(chosen) // LANES) * LANES
    chosen, angle = np.resize(chosen, count), np.resize(angle, count)
    x, y, layer, _ = space.extrema.take(chosen, axis=0).T
    start, width, height = space.layout.take(space.octave[chosen], axis=0).T
    level = np.rint(layer).clip(1, LAYERS).astype(np.int32) - 1
    stride = spacing * sigma_of(layer)

    def grouped(fields: list[NDArray[Any]], dtype: type[np.generic]) -> NDArray[Any]:
        return np.array(fields, dtype).reshape(len(fields), count // LANES, LANES).transpose(1, 0, 2).copy()

    frames = [x, y, stride * np.cos(angle), stride * np.sin(angle), width - 1, height - 1]
    return grouped([start + level * width * height, width], np.int32), grouped(frames, np.float32)


def new_patch(side: int) -> NDArray[np.float32]:
    """Room for the SAMPLES at the corners of side × side squares, and the LENGTHS and TURNS of their gradients."""
    return aligned((3, side + 1, side + 1, LANES), np.float32)


@step
def sample_gradients(
    pixels: NDArray[np.uint16], planes: NDArray[np.int32], frames: NDArray[np.float32], patch: NDArray[np.float32]
) -> None:
    """Fill `patch` for one group of `grids`. Directions are in turns from the grid's x axis, from 0 to 1."""
    corners = patch.shape[1]
    samples, lengths, turns = patch[SAMPLES], patch[LENGTHS], patch[TURNS]
    start, width = load(planes, 0), load(planes, LANES)
    centre_x, centre_y = load(frames, 0), load(frames, LANES)
    step_x, step_y = load(frames, 2 * LANES), load(frames, 3 * LANES)
    last_x, last_y = load(frames, 4 * LANES), load(frames, 5 * LANES)
    for i in range(corners):
        for j in range(corners):
            u, v = j - (corners - 1) / 2, i - (corners - 1) / 2
            x = min(max(centre_x + u * step_x - v * step_y, 0), last_x)
            y = min(max(centre_y + u * step_y + v * step_x, 0), last_y)
            left, top = min(floor(x), last_x - 1), min(floor(y), last_y - 1)
            index = start + to_ints(top) * width + to_ints(left)
            a, b = gather_neighbours(pixels, index)
            c, d = gather_neighbours(pixels, index + width)
            upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
            store(samples, (i * corners + j) * LANES, upper + (y - top) * (lower - upper))

    for i in range(corners - 1):
        for j in range(corners - 1):
            above, below = (i * corners + j) * LANES, ((i + 1) * corners + j) * LANES
            falling = load(samples, below + LANES) - load(samples, above)
            rising = load(samples, above + LANES) - load(samples, below)
            gx, gy = falling + rising, falling - rising
            store(lengths, above, sqrt(gx * gx + gy * gy))
            store(turns, above, _direction(gx, gy))


@step
def vote(patch: NDArray[np.float32], i: int, j: int, direction: int, directions: int) -> Any:
    """The share of one square's gradient that goes to one of `directions` even bins: linear between the nearest two."""
    square = (i * patch.shape[1] + j) * LANES
    apart = magnitude(load(patch[TURNS], square) * directions - direction)
    half = directions / 2
    return max(magnitude(apart - half) - (half - 1), 0) * load(patch[LENGTHS], square)


@step
def _direction(x: Any, y: Any) -> Any:
    """atan2(y, x) in turns, from 0 to 1."""
    across, up = magnitude(x), magnitude(y)
    t = min(across, up) / max(max(across, up), 1e-20)
    c0, c1, c2, c3 = ARCTANGENT
    turn = t * (c0 + t * t * (c1 + t * t * (c2 + t * t * c3))) * (0.5 / math.pi)
    turn = where(up > across, 0.25 - turn, turn)
    turn = where(x < 0, 0.5 - turn, turn)
    return where(y < 0, 1 - turn, turn)
