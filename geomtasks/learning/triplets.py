"""Cutting triplets from photos: patch A, patch B, and the offsets of B's corners in A."""

from collections.abc import Iterator

import cv2
import numpy as np

from geomtasks.learning.corners import PATCH, Array, is_convex, offsets_to_homography
from geomtasks.learning.degrade import degrade
from geomtasks.learning.pixels import OpenCVPixels, Pixels
from geomtasks.learning.recipe import Recipe
from geomtasks.learning.streams import substreams, uniform

CACHED_TRIPLETS = 256
"""As many as stay in a processor's cache while they are made: as bytes, or an eighth as many as floats."""
BYTES_PER_PIXEL = 96
"""Torch's memory at the peak of making a triplet, for each pixel of the square that is cut."""


def resize(grey: np.ndarray, width: int, height: int) -> np.ndarray:
    """A grey image at this size, whatever its own shape, without aliasing."""
    shrinks = grey.shape[0] >= height and grey.shape[1] >= width
    if not shrinks:  # OpenCV averages areas only if both sides shrink.
        larger = max(width, grey.shape[1]), max(height, grey.shape[0])
        grey = cv2.resize(grey, larger, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)


def make_triplets(
    photos: Array, which: np.ndarray, streams: np.ndarray, recipe: Recipe, pixels: Pixels | None = None
) -> tuple[Array, np.ndarray]:
    """One triplet from each of `photos[which]`, decided by its stream alone.

    `photos` is (P, height, width) uint8, as `pixels.put` returns it. The results are patches (N, 2, 128, 128) uint8 in
    the same place, and offsets (N, 4, 2) float32. With H from the offsets, B(p) = A(H p).
    """
    pixels = pixels or OpenCVPixels()
    room = np.array([recipe.width, recipe.height]) - recipe.patch - 2 * recipe.margin + 1
    origins = recipe.margin + (uniform(streams, "origin", 2) * room).astype(np.int64)
    offsets = _draw_offsets(streams, recipe.reach)
    H = offsets_to_homography(offsets)
    if recipe.patch == PATCH:
        pairs = pixels.cut(photos, which, origins, H, PATCH)
    else:
        scale, shift = recipe.scale, (recipe.scale - 1) / 2
        enlarge = np.array([[scale, 0, shift], [0, scale, shift], [0, 0, 1]])
        pairs = pixels.cut(photos, which, origins, enlarge @ H @ np.linalg.inv(enlarge), recipe.patch)
        weights = pixels.put(_area_weights(recipe.patch))
        pairs = pixels.bytes(weights @ pixels.floats(pairs) @ weights.T)
    if recipe.degrades:
        chosen = np.flatnonzero(uniform(streams, "clean", 1)[:, 0] >= recipe.clean_share)
        if len(chosen):
            at = pixels.put(chosen)
            pairs[at] = degrade(pairs[at], streams[chosen], recipe, pixels)
    return pairs, np.ascontiguousarray(offsets)


def make_in_batches(
    photos: np.ndarray, which: np.ndarray, streams: np.ndarray, recipe: Recipe, device: str | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`make_triplets` a batch at a time, from and to the host's memory: by OpenCV, or by torch on a `device`."""
    pixels = pixels_on(device)
    placed = pixels.put(photos)

    def make(batch: slice) -> tuple[np.ndarray, np.ndarray]:
        patches, offsets = make_triplets(placed, which[batch], streams[batch], recipe, pixels)
        return pixels.get(patches), offsets

    if device is None:
        size = CACHED_TRIPLETS // (8 if recipe.degrades or recipe.patch != PATCH else 1)
        return (make(slice(start, start + size)) for start in range(0, len(which), size))
    from geomtasks.devices import batch_size, in_batches

    return in_batches(make, len(which), batch_size(device, BYTES_PER_PIXEL * max(recipe.patch, PATCH) ** 2))


def pixels_on(device: str | None) -> Pixels:
    if device is None:
        return OpenCVPixels()
    from geomtasks.learning.pixels_torch import TorchPixels  # Importing torch takes seconds.

    return TorchPixels(device)


def _draw_offsets(streams: np.ndarray, reach: float) -> np.ndarray:
    """Uniform in ±reach. Past a quarter of the patch, a draw can fold it over, and is then drawn again."""
    offsets = (reach * (2 * uniform(streams, "offsets", 8) - 1)).reshape(-1, 4, 2).astype(np.float32)
    if (folded := ~is_convex(offsets)).any():
        offsets[folded] = _draw_offsets(substreams(streams[folded], 3), reach)
    return offsets


def _area_weights(size: int) -> np.ndarray:
    """The (128, size) matrix that scales a row to 128 pixels: by area when it shrinks, and linearly when it grows."""
    centres, half = (np.arange(PATCH)[:, None] + 0.5) * size / PATCH, max(size / PATCH, 1) / 2
    edges = np.arange(size)
    overlap = (np.minimum(centres + half, edges + 1) - np.maximum(centres - half, edges)).clip(0)
    return (overlap / overlap.sum(1, keepdims=True)).astype(np.float32)
