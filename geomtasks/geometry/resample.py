"""Moving an image's pixels by any map, and inverting a map that has no inverse in closed form."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from geomtasks.errors import InputError
from geomtasks.geometry.models import Points

type Image = NDArray
"""(height, width) or (height, width, channels)."""
type Size = tuple[int, int]
"""(width, height)."""
type PointMap = Callable[[Points], Points]

PIXEL_TYPES = ("uint8", "uint16", "int16", "float32", "float64")
LONGEST_SIDE = 32_766
"""Pixels; OpenCV's limit for remapping."""
NODES = 192
"""A smooth map is computed at about this many points along the longer side, and interpolated between them."""
STRIP_PIXELS = 1 << 18
"""An image is remapped in strips of about this size, so that their coordinates stay in the cache."""
NEWTON_STEPS = 30
NEWTON_TOLERANCE = 1e-6
"""Pixels."""
NOWHERE = -1e7
"""A source coordinate outside every image."""


def checked(image: Image, size: Size | None) -> tuple[Image, Size]:
    """An image that OpenCV can warp, and the size of the result: by default the image's own."""
    image = np.asarray(image)
    if image.ndim not in (2, 3) or not image.size or image.dtype.name not in PIXEL_TYPES:
        raise InputError(f"image must be (height, width) or (height, width, channels), of {', '.join(PIXEL_TYPES)}")
    width, height = (image.shape[1], image.shape[0]) if size is None else map(int, size)
    if min(width, height) < 1 or max(width, height, *image.shape[:2]) > LONGEST_SIDE:
        raise InputError(f"each side of an image must be from 1 to {LONGEST_SIDE} pixels")
    return image, (width, height)


def remap(image: Image, size: Size, strip_rows: int, sources: Callable[[int, int], NDArray[np.float32]]) -> Image:
    """The bilinear samples of `image` at `sources(top, bottom)`: the (rows, width, 2) points for those output rows."""
    import cv2

    result = np.empty((size[1], size[0], *image.shape[2:]), image.dtype)
    image = np.ascontiguousarray(image)
    for top in range(0, size[1], strip_rows):
        bottom = min(top + strip_rows, size[1])
        cv2.remap(image, sources(top, bottom), None, cv2.INTER_LINEAR, dst=result[top:bottom])
    return result


def grid(size: Size, spacing: int) -> NDArray[np.float64]:
    """The (rows, columns, 2) centres of square blocks that cover an image, with one more block on every side."""
    x, y = ((np.arange(-1, math.ceil(side / spacing) + 1) + 0.5) * spacing - 0.5 for side in size)
    return np.stack(np.meshgrid(x, y), axis=-1)


def between_nodes(values: NDArray[np.float32], spacing: int, width: int, top: int, bottom: int) -> NDArray[np.float32]:
    """Rows of the image of `values`, which are given at the nodes of a `grid`. `top` is a multiple of `spacing`."""
    import cv2

    nodes = values[top // spacing : math.ceil(bottom / spacing) + 2]
    dense = cv2.resize(nodes, (nodes.shape[1] * spacing, nodes.shape[0] * spacing), interpolation=cv2.INTER_LINEAR)
    return np.asarray(dense, np.float32)[spacing : spacing + bottom - top, spacing : spacing + width]


def warp_smoothly(image: Image, size: Size | None, source_of: PointMap) -> Image:
    """The image whose pixel p shows `image` at source_of(p). It is zero where that is outside, or NaN."""
    image, size = checked(image, size)
    spacing = max(1, max(size) // NODES)
    nodes = grid(size, spacing)
    sources = np.nan_to_num(source_of(nodes.reshape(-1, 2)), nan=NOWHERE).clip(NOWHERE, -NOWHERE)
    values = sources.astype(np.float32).reshape(nodes.shape)
    rows = spacing * max(8, STRIP_PIXELS // (spacing * size[0]))
    return remap(image, size, rows, lambda top, bottom: between_nodes(values, spacing, size[0], top, bottom))


def invert(forward: PointMap, targets: Points, start: Points) -> Points:
    """The points that `forward` takes to `targets`, by Newton's method from `start`. NaN where it finds none."""
    points, pending, h = start.copy(), np.arange(len(targets)), 1e-3
    with np.errstate(all="ignore"):
        for _ in range(NEWTON_STEPS):
            current = points.take(pending, axis=0)
            reached = forward(current)
            ex, ey = (targets.take(pending, axis=0) - reached).T
            unsettled = abs(ex) + abs(ey) > NEWTON_TOLERANCE
            if not unsettled.any():
                return points
            (a, c), (b, d) = (((forward(current + move) - reached) / h).T for move in h * np.eye(2))
            moves = np.column_stack([d * ex - b * ey, a * ey - c * ex]) / (a * d - b * c)[:, None]
            points[pending] = current + moves
            pending = pending[unsettled]
    points[pending] = np.nan
    return points
