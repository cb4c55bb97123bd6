"""OpenCV's ORB, with its positions put right and a threshold that suits dim pictures too."""

from collections.abc import Sequence
from operator import attrgetter

import cv2
import numpy as np
from numpy.typing import NDArray

from geomtasks.features.keypoints import ORB_BYTES, Features, no_features
from geomtasks.features.selection import highest, unmasked

THRESHOLDS = (20, 5)
"""Grey levels by which a corner differs from its ring. The second is tried when the first finds too few."""
ENOUGH = 0.5
"""Of the wanted keypoints."""
LEVEL_RATIO = 1.2
BORDER = 31
"""OpenCV finds no keypoint this near a side."""


def detect(grey: NDArray[np.uint8], wanted: int, masks: Sequence[NDArray[np.bool_]]) -> Features:
    """Features in no order, in the pixels of `grey`."""
    size = grey.shape[1], grey.shape[0]
    if min(size) <= 2 * BORDER:
        return no_features(size, ORB_BYTES)
    resized = [cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) for mask in masks]
    allowed = 255 * np.min(resized, axis=0) if masks else None
    for threshold in THRESHOLDS:
        orb = cv2.ORB.create(wanted, LEVEL_RATIO, edgeThreshold=BORDER, fastThreshold=threshold)
        points, descriptors = orb.detectAndCompute(grey, allowed)
        if len(points) >= ENOUGH * wanted:
            break
    if not points:
        return no_features(size, ORB_BYTES)

    diameter, degrees, strength = (
        np.fromiter(map(attrgetter(field), points), np.float32, len(points)) for field in ("size", "angle", "response")
    )
    # OpenCV multiplies a level's pixel by the level's nominal zoom, though its levels are centred and rounded in size.
    zoom = diameter[:, None] / orb.getPatchSize()
    xy = ((cv2.KeyPoint.convert(points) / zoom + 0.5) * size / np.rint(size / zoom) - 0.5).astype(np.float32)
    kept = unmasked(xy, size, masks)
    kept = kept[highest(strength[kept], wanted)]
    return Features(
        xy[kept], diameter[kept] / np.float32(2), np.radians(degrees[kept]), descriptors[kept].astype(np.uint8), size
    )


def warm_up() -> None:
    detect(np.zeros((2 * BORDER + 1, 2 * BORDER + 1), np.uint8), 1, [])
