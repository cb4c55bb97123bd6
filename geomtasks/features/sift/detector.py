"""SIFT from end to end: find extrema, choose among them, and only then orient and describe."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.keypoints import SIFT_BYTES, Features, no_features
from geomtasks.features.selection import highest, priorities, unmasked
from geomtasks.features.sift.description import descriptors
from geomtasks.features.sift.orientation import orientations
from geomtasks.features.sift.scale_space import SMALLEST_OCTAVE, scale_space, sigma_of

GREY = 128
"""One grey level in the 16-bit images of the scale space."""
CONTRAST, LEAST_SPREAD = 0.004, 5
"""An extremum must reach this share of the image's standard deviation, taken as no less than so many grey levels."""
ENOUGH_PIXELS, LEAST_ZOOM, MOST_ZOOM = 800_000, 1.1, 2.0
"""A smaller image is enlarged towards this area, since its finest detail is then needed to fill the count."""
PIXELS_PER_KEYPOINT = 40
"""At least. Denser keypoints are mostly noise, and would make a thumbnail as costly to match and store as a photo."""
FINENESS = 0.35
"""Strength is divided by this power of σ, since fine keypoints are placed more precisely."""
SECOND_PEAK = 0.8
"""A second direction with this share of the first one's votes gives a second keypoint."""


def detect(grey: NDArray[np.uint8], wanted: int, masks: Sequence[NDArray[np.bool_]]) -> Features:
    """Features in no order, in the pixels of the image that was searched, which is `grey` or an enlargement of it."""
    wanted = min(wanted, math.ceil(grey.size / PIXELS_PER_KEYPOINT))
    return _search(_enlarged(np.multiply(grey, GREY, dtype=np.uint16, order="C")), wanted, masks)


def _search(image: NDArray[np.uint16], wanted: int, masks: Sequence[NDArray[np.bool_]]) -> Features:
    size = image.shape[1], image.shape[0]
    if min(size) < SMALLEST_OCTAVE:
        return no_features(size, SIFT_BYTES)
    space = scale_space(image, CONTRAST * max(float(image[::7, ::7].std(dtype=np.float32)), LEAST_SPREAD * GREY))
    pixel = np.exp2(space.octave, dtype=np.float32)
    xy, sigma = space.extrema[:, :2] * pixel[:, None], sigma_of(space.extrema[:, 2]) * pixel
    allowed = unmasked(xy, size, masks)
    priority = priorities(xy.take(allowed, axis=0), (space.extrema[:, 3] * sigma**-FINENESS)[allowed], size, wanted)
    best = highest(priority, wanted)

    first, second, share = orientations(space, allowed[best])
    (twins,) = np.nonzero(share > SECOND_PEAK)
    kept = highest(np.append(priority[best], priority[best[twins]] * share[twins] ** 2), wanted)
    chosen, angle = allowed[np.append(best, best[twins])[kept]], np.append(first, second[twins])[kept] % math.tau
    order = np.argsort(chosen, kind="stable")  # Neighbours in the image then follow each other, and share the cache.
    chosen, angle = chosen[order], angle[order]
    return Features(xy[chosen], sigma[chosen], angle, descriptors(space, chosen, angle), size)


def warm_up() -> None:
    _search(np.zeros((SMALLEST_OCTAVE, SMALLEST_OCTAVE), np.uint16), 1, [])


def _enlarged(image: NDArray[np.uint16]) -> NDArray[np.uint16]:
    zoom = min(math.sqrt(ENOUGH_PIXELS / image.size), MOST_ZOOM)
    if zoom < LEAST_ZOOM:
        return image
    import cv2

    return np.asarray(cv2.resize(image, (round(zoom * image.shape[1]), round(zoom * image.shape[0]))), np.uint16)
