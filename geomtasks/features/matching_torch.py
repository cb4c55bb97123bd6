"""Match many pairs in batches, on a GPU or any other torch device."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from geomtasks.devices import batch_size, in_batches
from geomtasks.features.keypoints import Features, Matches
from geomtasks.features.mutual import RatioTest, matchable, no_matches
from geomtasks.features.nearest_torch import bytes_per_pair, nearest, upload


def match_pairs(
    features: Sequence[Features], pairs: ArrayLike, *, ratio: float = 0.8, device: str = "cuda"
) -> list[Matches]:
    """Exactly what `match` returns for each of the (P, 2) pairs of indices into `features`.

    Pairs that share images should be next to each other, since a batch uploads each of its images once.
    """
    images = [found.descriptors for found in features]
    test = RatioTest.of(ratio, images)
    pairs = np.asarray(pairs, np.int64).reshape(-1, 2)
    (wanted,) = np.nonzero(np.array([matchable(image) for image in images], bool)[pairs].all(axis=1))

    def match_batch(batch: slice) -> list[Matches]:
        return _match_batch(images, pairs[wanted[batch]], test, device)

    size = batch_size(device, bytes_per_pair(max(map(len, images), default=0), device))
    found = (matches for batch in in_batches(match_batch, len(wanted), size) for matches in batch)
    by_pair = dict(zip(wanted.tolist(), found, strict=True))
    return [by_pair[p] if p in by_pair else no_matches() for p in range(len(pairs))]


def _match_batch(
    images: Sequence[NDArray[np.uint8]], pairs: NDArray[np.int64], test: RatioTest, device: str
) -> list[Matches]:
    used, places = np.unique(pairs, return_inverse=True)
    vectors, norms = upload([images[i] for i in used], device)
    survivors = test.survivors(nearest(vectors, norms, torch.from_numpy(places.reshape(-1, 2)).to(device)), torch)
    count = vectors.shape[1]
    edges = torch.searchsorted(survivors[0], count * torch.arange(len(pairs) + 1, device=device)).tolist()
    found = test.ranked(survivors, count, torch)
    return [Matches(found.indices[start:end], found.ratios[start:end]) for start, end in pairwise(edges)]
