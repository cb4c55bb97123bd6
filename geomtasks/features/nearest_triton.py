"""The two nearest neighbours on a GPU, in one Triton kernel: 8-bit products on tensor cores, and no distance matrix."""

import triton
import triton.language as tl
from torch import Tensor

from geomtasks.features.mutual import FAR

ROWS, COLUMNS, WARPS = 64, 32, 4
"""The tile of distances that one program holds in its registers, and the warps that share it."""


def least_two(vectors: Tensor, norms: Tensor, pairs: Tensor) -> tuple[Tensor, ...]:
    """As `nearest_torch.least_two`."""
    count, width = vectors.shape[1:]
    found = norms.new_empty(3, len(pairs), 2, count)
    _search[(2 * len(pairs) * count // ROWS,)](
        vectors, norms, pairs, *found, count, 2 * FAR, width, ROWS, COLUMNS, num_warps=WARPS
    )
    return (*found[:, :, 0], *found[1:, :, 1])


@triton.jit
def _search(  # type: ignore[no-untyped-def]
    vectors,
    norms,
    pairs,
    indices,
    bests,
    seconds,
    count,
    BEYOND: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Some rows of one image of a pair, against all of the other. Each lane of columns keeps its own best two."""
    start = tl.program_id(0).to(tl.int64) * ROWS
    side, lanes, along = start // count, tl.arange(0, COLUMNS), tl.arange(0, WIDTH)
    rows = tl.load(pairs + side) * count + start % count + tl.arange(0, ROWS)
    other = tl.load(pairs + (side ^ 1)) * count
    mine = tl.load(vectors + rows[:, None] * WIDTH + along)

    best = tl.full((ROWS, COLUMNS), BEYOND, tl.int32)
    second, best_first = best, tl.zeros_like(best)
    for first in range(0, count, COLUMNS):
        theirs = tl.load(vectors + (other + first) * WIDTH + (lanes[:, None] * WIDTH + along))
        distance = tl.load(norms + other + first + lanes) - 2 * tl.dot(mine, theirs.T, out_dtype=tl.int32)
        second = tl.minimum(second, tl.maximum(best, distance))
        best_first = tl.where(distance < best, first, best_first)
        best = tl.minimum(best, distance)

    least = tl.min(best, 1)
    index = tl.min(tl.where(best == least[:, None], best_first + lanes, BEYOND), 1)
    runner_up = tl.min(tl.where(best_first + lanes == index[:, None], second, best), 1)
    own, out = tl.load(norms + rows), start + tl.arange(0, ROWS)
    tl.store(indices + out, index)
    tl.store(bests + out, own + least)
    tl.store(seconds + out, own + runner_up)
