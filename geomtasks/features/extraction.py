"""From an image to its features: the working size, the masks and the coordinates, for either kind of feature.

OpenCV is imported where it is used. A job's usual image, grey and already at its working size, never needs it.
"""

from importlib import import_module
from numbers import Integral
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from geomtasks.errors import InputError
from geomtasks.features.keypoints import Features
from geomtasks.settings import DEFAULT_MAX_SIZE

DETECTORS = {"sift": "geomtasks.features.sift.detector", "orb": "geomtasks.features.orb"}
LARGEST_SIZE = 16_384
"""Pixels on a side of the working image. The scale space of a larger one would overflow its 32-bit indices."""
BACKGROUND = 128
"""The grey that shows through transparent parts."""


def extract(
    image: NDArray[np.uint8],
    *,
    features: str = "sift",
    max_features: int = 4096,
    max_size: int = DEFAULT_MAX_SIZE,
    mask: NDArray[np.bool_] | None = None,
    size: tuple[int, int] | None = None,
) -> Features:
    """Up to `max_features` keypoints of a grey, RGB or RGBA uint8 image, largest scale first.

    `features` is "sift" or "orb". An image with a side over `max_size` is reduced for the search. No keypoint lies on
    a transparent pixel, or on False in `mask`, which spans the image at any resolution. If `image` is a reduced copy,
    give the original's (width, height) as `size`. Positions are in the original's pixels.
    """
    detector = _detector(features)
    _check_count("max_features", max_features)
    _check_count("max_size", max_size)
    grey, masks = _grey(np.asarray(image))
    if mask is not None:
        masks.append(np.asarray(mask, bool))
        if masks[-1].ndim != 2 or not masks[-1].size:
            raise InputError(f"mask must be (height, width), not of shape {masks[-1].shape}")
    if size is None:
        size = grey.shape[1], grey.shape[0]
    elif np.shape(size) != (2,) or min(size) < 1:
        raise InputError(f"size must be (width, height) in pixels, not {size}")

    grey = _reduced(grey, max_size)
    if max(grey.shape) > LARGEST_SIZE:
        raise InputError(f"max_size must be at most {LARGEST_SIZE} for an image this large, not {max_size}")
    found = detector.detect(grey, int(max_features), masks)
    zoom, order = np.divide(size, found.size), np.argsort(-found.scale, kind="stable")
    return Features(
        xy=((found.xy[order] + 0.5) * zoom - 0.5).astype(np.float32),
        scale=found.scale[order] * float(zoom.max()),
        angle=found.angle[order],
        descriptors=found.descriptors.take(order, axis=0),
        size=(int(size[0]), int(size[1])),
        pixel=float(max(size) / max(grey.shape)),
    )


def warm_up(features: str = "sift") -> None:
    """Compile every kernel of this kind of feature, or load it from numba's cache."""
    _detector(features).warm_up()


def _detector(features: str) -> ModuleType:
    if features not in DETECTORS:
        raise InputError(f"features must be {' or '.join(map(repr, DETECTORS))}, not {features!r}")
    return import_module(DETECTORS[features])


def _check_count(name: str, value: int) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a whole number above 0, not {value!r}")


def _grey(image: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], list[NDArray[np.bool_]]]:
    """The image's brightness and, if any of it is transparent, the mask of what is not."""
    if image.dtype != np.uint8:
        raise InputError(f"image must be an array of uint8, not of {image.dtype}")
    if not image.size or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"image must be (height, width) or (height, width, 1, 3 or 4), not of shape {image.shape}")
    if image.shape[2:] in ((), (1,)):
        return image.reshape(image.shape[:2]), []
    import cv2

    grey = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)
    if image.shape[2] == 3 or image[..., 3].min() == 255:
        return grey, []
    alpha = image[..., 3].astype(np.uint16)
    return ((grey * alpha + BACKGROUND * (255 - alpha) + 127) // 255).astype(np.uint8), [alpha >= 128]


def _reduced(grey: NDArray[np.uint8], max_size: int) -> NDArray[np.uint8]:
    if max(grey.shape) <= max_size:
        return grey
    import cv2

    height, width = (max(1, round(side * max_size / max(grey.shape))) for side in grey.shape)
    return np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
