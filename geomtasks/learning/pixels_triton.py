"""Cutting both patches of each triplet on a GPU, in one Triton kernel that reads and writes bytes."""

import triton
import triton.language as tl
from torch import Tensor

PIXELS = 1024
"""Of a patch, for each program."""


def cut(photos: Tensor, places: Tensor, H: Tensor, size: int) -> Tensor:
    """As `Pixels.cut`. `places` is (N, 3): each triplet's photo, and its origin's x and y. H is float32."""
    pairs = photos.new_empty(len(H), 2, size, size)
    _cut[len(H), triton.cdiv(size * size, PIXELS)](photos, places, H, pairs, *photos.shape[1:], size, PIXELS)
    return pairs


@triton.jit
def _cut(photos, places, H, pairs, height, width, SIZE: tl.constexpr, PIXELS: tl.constexpr):  # type: ignore[no-untyped-def]
    triplet = tl.program_id(0).to(tl.int64)
    place, h, pair = places + 3 * triplet, H + 9 * triplet, pairs + 2 * SIZE * SIZE * triplet
    photo, left, top = photos + tl.load(place) * height * width, tl.load(place + 1), tl.load(place + 2)
    pixel = tl.program_id(1) * PIXELS + tl.arange(0, PIXELS)
    x, y, inside = pixel % SIZE, pixel // SIZE, pixel < SIZE * SIZE
    tl.store(pair + pixel, tl.load(photo + top * width + left + (y * width + x), inside), inside)

    depth = _times(h + 6, x, y)
    u = tl.minimum(tl.maximum(left + _times(h, x, y) / depth, 0), width - 1)
    v = tl.minimum(tl.maximum(top + _times(h + 3, x, y) / depth, 0), height - 1)
    column, row = tl.minimum(u.to(tl.int32), width - 2), tl.minimum(v.to(tl.int32), height - 2)
    corner = photo + (row * width + column)
    above, below = _between(corner, u - column), _between(corner + width, u - column)
    tl.store(pair + SIZE * SIZE + pixel, (above + (below - above) * (v - row) + 0.5).to(tl.uint8), inside)


@triton.jit
def _times(row, x, y):  # type: ignore[no-untyped-def]
    return tl.load(row) * x + tl.load(row + 1) * y + tl.load(row + 2)


@triton.jit
def _between(left, share):  # type: ignore[no-untyped-def]
    value = tl.load(left).to(tl.float32)
    return value + (tl.load(left + 1).to(tl.float32) - value) * share
