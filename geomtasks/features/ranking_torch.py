"""The signatures of largest dot product with each query, in blocks, on any torch device."""

import numpy as np
import torch
from numpy.typing import NDArray

from geomtasks.devices import batch_size, in_batches
from geomtasks.features.keypoints import INDEX_SPAN
from geomtasks.features.nearest_torch import exact_product

BLOCK = 16_384
"""Signatures scored at a time."""
BYTES_PER_SCORE = 32
"""A score, its rank, and the copies that choosing the best makes."""


def best_ranks(queries: NDArray[np.int8], signatures: NDArray[np.int8], k: int, device: str) -> NDArray[np.int64]:
    """(Q, k) ranks in no order."""

    def lift(values: NDArray[np.int8]) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(values), device=device).bfloat16()[None]

    def rank_batch(batch: slice) -> NDArray[np.int64]:
        rows = lift(queries[batch])
        best = torch.empty((rows.shape[1], 0), dtype=torch.int64, device=device)
        for first in range(0, len(signatures), BLOCK):
            scores = exact_product(rows, lift(signatures[first : first + BLOCK]))[0].long()
            index = torch.arange(first, first + scores.shape[1], device=device)
            best = torch.cat([best, torch.add(INDEX_SPAN - 1 - index, scores, alpha=INDEX_SPAN)], 1)
            best = best.topk(min(k, best.shape[1]), sorted=False).values
        return best.cpu().numpy()

    size = batch_size(device, BYTES_PER_SCORE * (BLOCK + k))
    return np.concatenate(list(in_batches(rank_batch, len(queries), size)))
