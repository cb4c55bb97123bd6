"""Everything that runs on a GPU, by the clock. It needs no evaluation data for matching and retrieval.

python -m benchmarks.gpu
"""

import itertools

import numpy as np
import torch

import geomtasks
from benchmarks import networks, triplets
from benchmarks.triplets import rate_of
from geomtasks.features.matching_torch import match_pairs
from geomtasks.features.retrieval import shortlist


def matching(device: str, images: int = 64) -> None:
    """Ours from descriptors on the host to matches there. kornia's descriptors are on the device already."""
    from kornia.feature import match_smnn
    from skimage.data import gravel

    ground = np.block([[np.rot90(gravel(), row + column) for column in range(3)] for row in range(2)])
    features = [geomtasks.extract(ground[3 * shift :, 5 * shift :]) for shift in range(images)]
    pairs = list(itertools.combinations(range(images), 2))
    ours = rate_of(lambda: match_pairs(features, pairs, device=device), len(pairs), device)
    tensors, few = [torch.tensor(f.descriptors, device=device).float() for f in features], pairs[:100]
    theirs = rate_of(lambda: [match_smnn(tensors[a], tensors[b], 0.8) for a, b in few], len(few), device)
    count = min(map(len, features))
    print(f"matching {count} × {count}: {ours:,.0f} pairs a second; kornia {theirs:,.0f} ({ours / theirs:.1f}×)")


def retrieval(device: str, count: int = 100_000) -> None:
    signatures = np.random.default_rng(0).integers(-53, 54, (count, 512), np.int8)
    rate = rate_of(lambda: shortlist(signatures, signatures, 50, device), count, device)
    print(f"the best 50 of {count:,} signatures: {rate:,.0f} queries a second")


if __name__ == "__main__":
    if torch.cuda.is_available():
        print(torch.cuda.get_device_name())
        matching("cuda")
        retrieval("cuda")
        triplets.in_memory("cuda")
        networks.gpu()
    else:
        print("skipped: there is no GPU")
