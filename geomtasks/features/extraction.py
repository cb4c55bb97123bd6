"""From an image to its features: the working size, the mask and the coordinates, for either kind of feature."""

import cv2
import numpy as np
from numpy.typing import NDArray

from geomtasks.errors import InputError
from geomtasks.features.keypoints import Features
from geomtasks.settings import DEFAULT_MAX_SIZE


def extract(
    image: NDArray[np.uint8],
    *,
    features: str = "sift",
    max_features: int = 4096,
    max_size: int = DEFAULT_MAX_SIZE,
    mask: NDArray[np.bool_] | None = None,
    size: tuple[int, int] | None = None,
) -> Features:
    """Up to `max_features` keypoints of a grey, RGB or RGBA image, largest scale first."""
    if image.dtype != np.uint8:
        raise InputError("image must be uint8")
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    size = size or (grey.shape[1], grey.shape[0])
    if max(grey.shape) > max_size:
        shape = [max(1, round(side * max_size / max(grey.shape))) for side in grey.shape]
        grey = cv2.resize(grey, shape[::-1], interpolation=cv2.INTER_AREA)
    allowed = None if mask is None else cv2.resize(mask.astype(np.uint8), grey.shape[::-1])
    detector = (
        cv2.SIFT.create(max_features, contrastThreshold=0.01, enable_precise_upscale=True)
        if features == "sift"
        else cv2.ORB.create(max_features)
    )
    points, values = detector.detectAndCompute(grey, allowed) if min(grey.shape) > 8 else ((), None)
    if values is None:
        values = np.empty((0, 128 if features == "sift" else 32), np.uint8)
    elif features == "sift":
        values = 2 * np.minimum(np.rint(256 * np.sqrt(values / values.sum(1, keepdims=True))), 127)
    table = np.array([(*p.pt, p.size / 2, np.radians(p.angle)) for p in points], np.float32).reshape(-1, 4)
    order = np.argsort(-table[:, 2], kind="stable")[:max_features]
    table, pixel = table[order], np.array(size, np.float32) / np.array(grey.shape[::-1], np.float32)
    return Features(
        (table[:, :2] + 0.5) * pixel - 0.5,
        table[:, 2] * pixel.max(),
        table[:, 3].copy(),
        values[order].astype(np.uint8),
        size,
        float(pixel.max()),
    )


def warm_up(features: str = "sift") -> None:
    """Compile every kernel of this kind of feature, or load it from numba's cache."""
    extract(np.zeros((64, 64), np.uint8), features=features)
