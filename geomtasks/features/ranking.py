"""The signatures of largest dot product with each query, on the CPU, with no matrix of scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.keypoints import INDEX_SPAN
from geomtasks.features.packing import SIGN, pad, panels
from geomtasks.features.products import PORTABLE, VNNI, Product, available
from geomtasks.features.tiles import store_tile
from geomtasks.features.vector_code import aligned, kernel, step

BLOCK = 512
"""Signatures that stay in the second-level cache while the queries stream past."""


def best_ranks(
    queries: NDArray[np.int8], signatures: NDArray[np.int8], k: int, product: Product | None = None
) -> NDArray[np.int64]:
    """(Q, k) ranks in no order. Each query's scores may all be off by one constant."""
    product = product or (VNNI if available(VNNI) else PORTABLE)
    columns = panels(np.ascontiguousarray(queries, product.element), product)
    heaps = np.full((len(columns), product.columns, k), np.iinfo(np.int64).min)
    floors = np.full(heaps.shape[:2], np.iinfo(np.int32).min, np.int32)
    scores = aligned((product.rows, product.columns), np.int32)
    for first in range(0, len(signatures), BLOCK):
        block = signatures[first : first + BLOCK]
        rows = block.view(np.uint8) ^ SIGN if product is VNNI else block.astype(np.int16)
        words = pad(np.ascontiguousarray(rows).view(np.uint32), product.rows)
        _offer(words, len(block), first, columns, scores, floors, heaps)
    return heaps.reshape(-1, k)[: len(queries)]


@kernel
def _offer(
    rows: NDArray[np.uint32],
    count: int,
    first: int,
    columns: NDArray[Any],
    scores: NDArray[np.int32],
    floors: NDArray[np.int32],
    heaps: NDArray[np.int64],
) -> None:
    """Offer `count` signatures to each query's heap. `floors` holds the score at the root of each heap."""
    height, width = scores.shape
    for p in range(len(columns)):
        for top in range(0, count, height):
            store_tile(rows[top], columns[p], scores)
            for r in range(min(height, count - top)):
                any_better = False
                for c in range(width):
                    any_better |= scores[r, c] > floors[p, c]
                for c in range(width if any_better else 0):
                    if scores[r, c] > floors[p, c]:
                        _replace_least(heaps[p, c], scores[r, c] * INDEX_SPAN + INDEX_SPAN - 1 - (first + top + r))
                        floors[p, c] = heaps[p, c, 0] // INDEX_SPAN


@step
def _replace_least(heap: NDArray[np.int64], rank: int) -> None:
    hole, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= rank:
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = rank
