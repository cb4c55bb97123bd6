"""A homography as the offsets of a patch's four corners, and the error between two such.

Every function takes numpy arrays or torch tensors, and returns the same kind. This module does not import torch.
"""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

type Array = Any
"""A numpy array or a torch tensor."""

PATCH = 128
"""Pixels on a side of the patches that are stored, and that every network takes."""


def corners(size: int = PATCH) -> np.ndarray:
    """The (4, 2) centres of a square patch's corner pixels as (x, y), clockwise from the top left."""
    return (size - 1.0) * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def offsets_to_homography(offsets: Array, size: int = PATCH) -> Array:
    """The (..., 3, 3) H that maps each corner to corner + offset, from (..., 4, 2) offsets.

    For a triplet, B(p) = A(H p): H takes points of patch B to patch A.
    """
    offsets = _floating(offsets, "offsets", (4, 2))
    xp, side = _library(offsets), size - 1
    quad = offsets + constant(corners(size), offsets)
    p0, p1, p2, p3 = (quad[..., k, :] for k in range(4))
    skew, area = p0 - p1 + p2 - p3, _cross(p1 - p2, p3 - p2)
    g, h = _cross(skew, p3 - p2) / area, _cross(p1 - p2, skew) / area
    along_x = xp.concatenate([p1 - p0 + g * p1, g], -1) / side
    along_y = xp.concatenate([p3 - p0 + h * p3, h], -1) / side
    return xp.stack([along_x, along_y, xp.concatenate([p0, xp.ones_like(g)], -1)], -1)


def homography_to_offsets(H: Array, size: int = PATCH) -> Array:
    """The (..., 4, 2) offsets (dx, dy) by which a (..., 3, 3) H moves the corners."""
    H = _floating(H, "H", (3, 3))
    square = constant(corners(size), H)
    moved = square @ H[..., :2].mT + H[..., None, :, 2]
    return moved[..., :2] / moved[..., 2:] - square


def is_convex(offsets: Array, size: int = PATCH) -> Array:
    """Whether the moved corners still make a convex, unmirrored shape, as any real view of the patch does."""
    quad = offsets + constant(corners(size), offsets)
    edges = _library(quad).roll(quad, -1, -2) - quad
    return (_cross(edges, _library(quad).roll(edges, -1, -2))[..., 0] > 0).all(-1)


def corner_error(predicted: Array, true: Array) -> Array:
    """Each pair's mean distance between predicted and true corners, in pixels. Its mean over a set is the MACE."""
    return (((predicted - true) ** 2).sum(-1) ** 0.5).mean(-1)


def constant(values: Array, like: Array) -> Array:
    """A few numbers in the type and place of `like`, not to be changed. A GPU would stall on a copy at each use."""
    if _library(like) is np:
        return np.asarray(values, like.dtype)
    return _placed(np.asarray(values, np.float64).tobytes(), np.shape(values), like.dtype, like.device)


def _cross(a: Array, b: Array) -> Array:
    return a[..., :1] * b[..., 1:] - a[..., 1:] * b[..., :1]


def _library(array: Array) -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(array, torch.Tensor) else np


@lru_cache(256)
def _placed(data: bytes, shape: tuple[int, ...], dtype: Any, device: Any) -> Array:
    torch = sys.modules["torch"]
    with torch.inference_mode(False):  # It may be used in training later.
        return torch.tensor(np.frombuffer(data).reshape(shape), dtype=dtype, device=device)


def _floating(array: Array, name: str, shape: tuple[int, int]) -> Array:
    array = np.asarray(array, np.float64) if _library(array) is np else array * 1.0
    if tuple(array.shape[-2:]) != shape:
        raise ValueError(f"{name} must have shape (..., {shape[0]}, {shape[1]}), not {tuple(array.shape)}")
    return array
