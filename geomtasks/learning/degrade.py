"""A camera's faults, in the order that light meets them: motion blur, lighting, an occluder, and sensor noise."""

from functools import cache
from statistics import NormalDist

import numpy as np

from geomtasks.learning.corners import PATCH, Array
from geomtasks.learning.pixels import Pixels
from geomtasks.learning.recipe import Recipe
from geomtasks.learning.streams import random_bits, substreams, uniform

NOISE_ROWS = 1024
"""Each row of a patch's noise is the sum of two of this many fixed rows. That is quick, and alike on every device."""


def degrade(pairs: Array, streams: np.ndarray, recipe: Recipe, pixels: Pixels) -> Array:
    """(N, 2, 128, 128) uint8 pairs with each patch degraded on its own."""
    streams = substreams(streams[:, None], np.array([1, 2])).ravel()
    patches = pixels.floats(pairs).reshape(-1, PATCH, PATCH)
    if recipe.blur:
        patches = pixels.blur(patches, _motion_kernels(streams, recipe.blur))
    if recipe.gain or recipe.bias:
        gain, bias = pixels.put(2 * uniform(streams, "lighting", 2).astype(np.float32).T[..., None, None] - 1)
        patches *= 1 + recipe.gain * gain
        patches += recipe.bias * bias
    if recipe.occlusion:
        _occlude(patches, streams, recipe.occlusion, pixels)
    if recipe.noise:
        table = pixels.put(_noise_rows()) * (recipe.noise / 2**0.5)
        bits = np.ascontiguousarray(random_bits(streams, "noise", PATCH // 2)).view(np.uint16)
        rows = pixels.put((bits % NOISE_ROWS).astype(np.int32))
        patches += table[rows[:, :PATCH]]
        patches += table[rows[:, PATCH:]]
    return pixels.bytes(patches).reshape(pairs.shape)


def _motion_kernels(streams: np.ndarray, longest: float) -> np.ndarray:
    """A centred line of random length and direction for each stream, so that blur moves nothing."""
    length, turn = uniform(streams, "blur", 2).T
    radius = int(np.ceil(longest / 2))
    along = np.linspace(-0.5, 0.5, 4 * radius + 1)[:, None] * (length * longest)
    taps = np.arange(-radius, radius + 1, dtype=np.float32)[:, None, None]
    x, y = (np.maximum(0, 1 - abs(np.float32(along * f(np.pi * turn)) - taps)) for f in (np.cos, np.sin))
    return np.einsum("ysn,xsn->nyx", y, x / len(along)).copy()


def _occlude(patches: Array, streams: np.ndarray, side: int, pixels: Pixels) -> None:
    """Cover a square of each patch: half of them with one grey, and half with another part of the patch, turned."""
    draws = uniform(streams, "occlusion", 6)
    starts = (draws[:, :4].T * (PATCH - side + 1)).astype(np.int64)
    x, y, from_x, from_y = pixels.put(starts[..., None] + np.arange(side))
    flat = draws[:, 4] < 0.5
    texture, grey = pixels.put(np.array([~flat, flat * 255 * draws[:, 5]], np.float32)[..., None, None])
    each = pixels.put(np.arange(len(streams))[:, None, None])
    patches[each, y[:, :, None], x[:, None]] = grey + texture * patches[each, from_y[:, None], from_x[:, :, None]]


@cache
def _noise_rows() -> np.ndarray:
    draws = uniform(np.arange(NOISE_ROWS), "noise table", PATCH)
    return np.vectorize(NormalDist().inv_cdf)(draws).astype(np.float32)
