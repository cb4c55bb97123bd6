"""The Gaussian pyramid and the extrema of its differences, in one pass down each octave.

Every blur level trails the one before it by its kernel's radius, and keeps only the rows that are still needed, so the
pass works in the processor's cache. Only the levels that patches are sampled from are written out, at 16 bits.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.sift.extrema import BORDER, find_in_row
from geomtasks.features.sift.refinement import FIELDS, LAYERS, REACH
from geomtasks.features.sift.vectors import LANES, load, store
from geomtasks.features.vector_code import aligned, kernel, step

SIGMA = 1.0
"""Blur of an octave's first level. It is below Lowe's 1.6, which finds his finest scales without doubling the image."""
LEVELS = LAYERS + 3
RADIUS_IN_SIGMAS = 3.6
"""A shorter kernel loses enough of its variance to shift the extrema in scale."""
MARGIN = LANES
"""Room for a mirrored border beside a row, and above and below the image. No kernel's radius is larger."""
STRIDE = 4 * LANES
"""Pixels blurred at a time: four independent sums keep the multiply units busy."""
SMALLEST_OCTAVE = LANES


@dataclass(frozen=True)
class ScaleSpace:
    pixels: NDArray[np.uint16]
    """Each octave's (LAYERS, height, width) Gaussian levels, end to end."""
    layout: NDArray[np.int32]
    """(octaves, 3) start in `pixels`, width and height. Pixel x of an octave is pixel 2x of the one before."""
    extrema: NDArray[np.float32]
    """(N, FIELDS) x, y, layer with its fraction, and strength, in their octave's pixels."""
    octave: NDArray[np.int64]
    """(N,) of each extremum."""


def sigma_of(layer: NDArray[np.float32]) -> NDArray[np.float32]:
    """In the pixels of the layer's own octave."""
    return np.multiply(SIGMA, np.exp2(layer / LAYERS), dtype=np.float32)


def scale_space(image: NDArray[np.uint16], threshold: float) -> ScaleSpace:
    """The levels of an image with no side under SMALLEST_OCTAVE, and the extrema that reach `threshold`."""
    shapes = [image.shape]
    while (min(shapes[-1]) + 1) // 2 >= SMALLEST_OCTAVE:
        shapes.append(tuple((side + 1) // 2 for side in shapes[-1]))
    starts = np.cumsum([0] + [LAYERS * height * width for height, width in shapes])
    pixels = np.empty(starts[-1] + LANES, np.uint16)
    found: list[NDArray[np.float32]] = []
    for start, (height, width) in zip(starts, shapes, strict=False):
        levels = pixels[start : start + LAYERS * height * width].reshape(LAYERS, height, width)
        found.append(_octave(image, *_kernels(SIGMA if found else 0.0), threshold, levels))
        image = np.ascontiguousarray(levels[-1, ::2, ::2])
    layout = np.column_stack([starts[:-1], np.array(shapes)[:, ::-1]]).astype(np.int32)
    return ScaleSpace(pixels, layout, np.concatenate(found), np.repeat(range(len(found)), list(map(len, found))))


@cache
def _kernels(blur: float) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """(LEVELS, MARGIN + 1) weights by distance, that make each level from the one before, and their radii.

    `blur` is the σ that the octave's image has already.
    """
    steps = np.sqrt(np.diff(np.square([blur, *(SIGMA * 2 ** (np.arange(LEVELS) / LAYERS))])))
    radii = np.rint(RADIUS_IN_SIGMAS * steps).astype(np.int64)
    distance = np.arange(MARGIN + 1)
    weights = np.exp(-0.5 * (distance / np.maximum(steps, 1e-3)[:, None]) ** 2) * (distance <= radii[:, None])
    return (weights / (2 * weights.sum(axis=1, keepdims=True) - 1)).astype(np.float32), radii


def _octave(
    image: NDArray[np.uint16],
    weights: NDArray[np.float32],
    radii: NDArray[np.int64],
    threshold: float,
    levels: NDArray[np.uint16],
) -> NDArray[np.float32]:
    """Fill `levels`, and return the octave's extrema."""
    height, width = image.shape
    # The planes are the image, its blur levels and their differences. Each is a ring of rows in one buffer.
    lags = np.cumsum([0, *radii])
    rings = np.maximum(2 * np.append(radii, 0) + 1, np.append(0, lags[-1] - lags[1:] + 1))
    rings = np.append(rings, [2 * REACH + 1] * (LEVELS - 1))
    pitch = -(-width // STRIDE) * STRIDE + 3 * MARGIN
    row = np.pad(np.arange(height), MARGIN, mode="reflect")
    rows = MARGIN + pitch * (1 + (np.cumsum(rings) - rings)[:, None] + row % rings[:, None])
    buffer = aligned((pitch * (1 + int(rings.sum())),), np.float32)
    buffer.fill(0)
    found = np.empty((height * width // 8, FIELDS), np.float32)
    return found[: _sweep(image, weights, radii, lags, rows, buffer, np.float32(threshold), levels, found)]


@kernel
def _sweep(
    image: NDArray[np.uint16],
    weights: NDArray[np.float32],
    radii: NDArray[np.int64],
    lags: NDArray[np.int64],
    rows: NDArray[np.int64],
    buffer: NDArray[np.float32],
    threshold: np.float32,
    levels: NDArray[np.uint16],
    found: NDArray[np.float32],
) -> int:
    """Row y of a plane starts at buffer[rows[plane, MARGIN + y]]. Returns how many extrema were put in `found`."""
    height, width = image.shape
    count = 0
    for front in range(height + lags[LEVELS]):
        if front < height:
            start = rows[0, MARGIN + front]
            for left in range(0, width, LANES):
                x = min(left, width - LANES)
                store(buffer, start + x, load(image, front * width + x))

        for level in range(LEVELS):
            y = front - lags[level + 1]
            if 0 <= y < height:
                start = rows[level + 1, MARGIN + y]
                _blur_row(buffer, rows[level], MARGIN + y, start, width, weights[level], radii[level])
                for left in range(0, width if 1 <= level <= LAYERS else 0, LANES):
                    x = min(left, width - LANES)
                    store(levels, ((level - 1) * height + y) * width + x, load(buffer, start + x) + 0.5)

        y = front - lags[LEVELS]
        for level in range(1, LEVELS if y >= 0 else 0):
            lower, upper, start = rows[level, MARGIN + y], rows[level + 1, MARGIN + y], rows[LEVELS + level, MARGIN + y]
            for x in range(0, width, LANES):
                store(buffer, start + x, load(buffer, upper + x) - load(buffer, lower + x))

        if BORDER <= y - REACH < height - BORDER:
            around = rows[LEVELS + 1 :, MARGIN + y - 2 * REACH :]
            count = find_in_row(buffer, around, y - REACH, width, threshold, found, count)
    return count


@step
def _blur_row(
    buffer: NDArray[np.float32],
    source: NDArray[np.int64],
    y: int,
    target: int,
    width: int,
    weights: NDArray[np.float32],
    radius: int,
) -> None:
    """Blur down the columns into the buffer's first row, mirror its ends, and blur along it into `target`."""
    for down in (True, False):
        for x in range(0, width, STRIDE):
            centre, weight = x + (source[y] if down else MARGIN), weights[0]
            sum0, sum1 = weight * load(buffer, centre), weight * load(buffer, centre + LANES)
            sum2, sum3 = weight * load(buffer, centre + 2 * LANES), weight * load(buffer, centre + 3 * LANES)
            for distance in range(1, radius + 1):
                a = x + (source[np.uint64(y - distance)] if down else MARGIN - distance)
                b = x + (source[np.uint64(y + distance)] if down else MARGIN + distance)
                weight = weights[distance]
                sum0 += weight * (load(buffer, a) + load(buffer, b))
                sum1 += weight * (load(buffer, a + LANES) + load(buffer, b + LANES))
                sum2 += weight * (load(buffer, a + 2 * LANES) + load(buffer, b + 2 * LANES))
                sum3 += weight * (load(buffer, a + 3 * LANES) + load(buffer, b + 3 * LANES))
            start = x + (MARGIN if down else target)
            store(buffer, start, sum0)
            store(buffer, start + LANES, sum1)
            store(buffer, start + 2 * LANES, sum2)
            store(buffer, start + 3 * LANES, sum3)
        for distance in range(1, radius + 1 if down else 0):
            buffer[MARGIN - distance] = buffer[MARGIN + distance]
            buffer[MARGIN + width - 1 + distance] = buffer[MARGIN + width - 1 - distance]
