"""Beier and Neely's morph (1992): pairs of lines pull each pixel with them, the nearer and longer ones most."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomtasks.errors import InputError
from geomtasks.geometry.compiled import kernel
from geomtasks.geometry.models import Floats, as_points
from geomtasks.geometry.resample import STRIP_PIXELS, Image, Size, checked, remap

SHORTEST = 1e-3
"""Pixels. A shorter line has no direction."""
RUN = 512
"""Pixels of a row that are summed at a time, in one array whose parts the compiler can tell apart."""


@dataclass(frozen=True)
class LineWeights:
    """A line's weight at a pixel is (lengthᵖ / (a + distance))ᵇ, with the distance to the segment in pixels."""

    a: float = 1.0
    b: float = 2.0
    p: float = 0.5

    def __post_init__(self) -> None:
        if not (1e-6 <= self.a <= 1e6 and 0 <= self.b <= 4 and 0 <= self.p <= 2):
            raise InputError("line weights need a above 0, b from 0 to 4, and p from 0 to 2")


USUAL_WEIGHTS = LineWeights()


def warp_by_lines(
    image: Image, lines0: ArrayLike, lines1: ArrayLike, size: Size | None = None, weights: LineWeights = USUAL_WEIGHTS
) -> Image:
    """The image with its `lines0` moved onto `lines1`, in a frame of (width, height) `size`.

    Lines are (L, 4) as x and y of P and of Q, or (L, 2, 2). What would come from outside repeats the image's edge.
    """
    return _warp(image, *_as_lines(lines0, lines1), size, weights)


def morph(
    image0: Image, image1: Image, lines0: ArrayLike, lines1: ArrayLike, t: float, weights: LineWeights = USUAL_WEIGHTS
) -> Image:
    """The frame at `t`, from image 0 at 0 to image 1 at 1. Both images are (height, width, …) of one shape."""
    import cv2

    (image0, size), (image1, _) = checked(image0, None), checked(image1, None)
    if image0.shape != image1.shape or image0.dtype != image1.dtype:
        raise InputError(f"image0 and image1 must be of one shape and type, not {image0.shape} and {image1.shape}")
    if not 0 <= t <= 1:
        raise InputError(f"t must be from 0 to 1, not {t}")
    lines0, lines1 = _as_lines(lines0, lines1)
    if t in (0, 1):
        return (image1 if t else image0).copy()
    between = (1 - t) * lines0 + t * lines1
    warped0, warped1 = _warp(image0, lines0, between, size, weights), _warp(image1, lines1, between, size, weights)
    return cv2.addWeighted(warped0, 1 - t, warped1, t, 0, dst=warped0)


def _as_lines(lines0: ArrayLike, lines1: ArrayLike) -> tuple[Floats, Floats]:
    both = []
    for name, given in (("lines0", np.asarray(lines0)), ("lines1", np.asarray(lines1))):
        lines = as_points(given.reshape(-1, 4) if given.shape[1:] == (2, 2) else given, name, 4)
        if (short := np.hypot(*(lines[:, 2:] - lines[:, :2]).T) < SHORTEST).any():
            raise InputError(f"line {short.argmax() + 1} of {name} starts and ends at the same point")
        both.append(lines)
    if not 0 < len(both[0]) == len(both[1]):
        raise InputError(f"lines0 has {len(both[0])} lines and lines1 has {len(both[1])}: give one or more pairs")
    return both[0], both[1]


def _warp(image: Image, source: Floats, destination: Floats, size: Size | None, weights: LineWeights) -> Image:
    image, size = checked(image, size)
    # As complex numbers: X = P + (u + i v / |PQ|) PQ, and its source is P′ + (u + i v / |P′Q′|) P′Q′.
    (P, Q), (P_source, Q_source) = destination.view(complex).T, source.view(complex).T
    seen = abs(Q - P) >= SHORTEST  # A line that turns half-way round vanishes in the middle of a morph.
    P, along, P_source, along_source = P[seen], (Q - P)[seen], P_source[seen], (Q_source - P_source)[seen]
    length = abs(along)
    direction, across_source = along / length, 1j * along_source / abs(along_source)
    # The pull on X is the source less X: so much at P, and so much more for each pixel along and across the line.
    vectors = [P, direction, P_source - P, along_source / length - direction, across_source - 1j * direction]
    strength = (length / length.max(initial=SHORTEST)) ** weights.p
    lines = np.column_stack([np.column_stack(vectors).view(float), length, strength]).astype(np.float32)
    limits = np.float32(image.shape[1] - 1), np.float32(image.shape[0] - 1)

    def sources(top: int, bottom: int) -> NDArray[np.float32]:
        return _sources(lines, np.float32(weights.a), np.float32(weights.b), top, bottom, size[0], *limits)

    return remap(image, size, max(1, STRIP_PIXELS // size[0]), sources)


@kernel
def _sources(
    lines: NDArray[np.float32], a: float, b: float, top: int, bottom: int, width: int, right: float, lowest: float
) -> NDArray[np.float32]:
    """Where each pixel of these rows comes from."""
    zero = np.float32(0)
    sources, sums = np.empty((bottom - top, width, 2), np.float32), np.empty(3 * RUN, np.float32)
    for y in range(top, bottom):
        for left in range(0, width, RUN):
            for i in range(RUN):
                sums[i], sums[RUN + i], sums[2 * RUN + i] = np.float32(1e-30), zero, zero
            count = min(RUN, width - left)
            for line in range(len(lines)):
                px, py, dx, dy, pull_x, pull_y, along_x, along_y, across_x, across_y, length, strength = lines[line]
                x0, y0 = np.float32(left) - px, np.float32(y) - py
                for i in range(count):
                    x = x0 + np.float32(np.int32(i))
                    u, v = x * dx + y0 * dy, y0 * dx - x * dy  # Both in pixels.
                    beyond = max(max(-u, u - length), zero)
                    weight = strength / (a + np.float32(math.sqrt(beyond * beyond + v * v)))
                    weight = weight * weight if b == 2 else weight if b == 1 else weight**b
                    sums[i] += weight
                    sums[RUN + i] += weight * (pull_x + u * along_x + v * across_x)
                    sums[2 * RUN + i] += weight * (pull_y + u * along_y + v * across_y)
            run = sources[y - top, left : left + count].reshape(2 * count)
            for i in range(count):
                run[2 * i] = min(max(np.float32(left + i) + sums[RUN + i] / sums[i], zero), right)
                run[2 * i + 1] = min(max(np.float32(y) + sums[2 * RUN + i] / sums[i], zero), lowest)
    return sources
