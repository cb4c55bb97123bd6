"""The matcher and the retrieval kernels beside their peers, on one thread, in CPU time.

OMP_NUM_THREADS=1 python -m benchmarks.matcher
"""

import itertools
from functools import partial

import cv2
import numpy as np
import torch
from kornia.feature import match_smnn

import geomtasks
from benchmarks.data import DATA
from benchmarks.features import greys, take_turns
from geomtasks import Features
from geomtasks.features.retrieval import overlaps, shortlist, signature

Pair = tuple[Features, Features]


def opencv(pair: Pair) -> object:
    """Its brute force in one direction only, with no ratio test."""
    a, b = (features.descriptors for features in pair)
    if a.shape[1] == 32:
        return cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(a, b, k=2)
    return cv2.BFMatcher(cv2.NORM_L2).knnMatch(a.astype(np.float32), b.astype(np.float32), k=2)


def kornia(pair: Pair) -> object:
    return match_smnn(*(torch.from_numpy(features.descriptors).float() for features in pair), 0.8)


def numpy_shortlist(signatures: np.ndarray, queries: np.ndarray) -> np.ndarray:
    blocks = np.array_split(queries.astype(np.float32), len(queries) // 256)
    return np.concatenate([np.argpartition(-(block @ signatures.T), 50)[:, :50] for block in blocks])


def main() -> None:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    photos = greys(DATA / "posed" / "fountain-P11" / "images")[::2]
    for kind, count in (("sift", 4096), ("sift", 512), ("orb", 4096)):
        found = [geomtasks.extract(photo, features=kind, max_features=count) for photo in photos]
        rivals = {"geomtasks": lambda pair: geomtasks.match(*pair), "OpenCV": opencv}
        rivals |= {"kornia": kornia} if kind == "sift" else {}
        take_turns(f"{kind}, {count} × {count}", itertools.combinations(found, 2), rivals)

    found = [geomtasks.extract(photo) for photo in photos]
    take_turns("one signature", found * 10, {"geomtasks": signature})
    coarse = [features.descriptors[:256] for features in found]
    take_turns("60 coarse overlaps", coarse, {"geomtasks": partial(overlaps, others=coarse * 10)})
    signatures = np.random.default_rng(0).integers(-53, 54, (100_000, 512), np.int8)
    rivals = {
        "geomtasks": lambda queries: shortlist(queries, signatures, 50),
        "numpy": partial(numpy_shortlist, signatures.astype(np.float32)),
    }
    take_turns("the best 50 of 100,000 signatures, for 1,024 queries", [signatures[:1024]], rivals)


if __name__ == "__main__":
    main()
