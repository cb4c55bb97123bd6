"""Which images are likely to overlap: a signature for each, a shortlist by signature, and a closer look at it."""

import hashlib
from collections.abc import Sequence
from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from geomtasks.errors import InputError
from geomtasks.features.keypoints import INDEX_SPAN, ORB_BYTES, SIGNATURE_BYTES, Features
from geomtasks.features.mutual import RatioTest, matchable
from geomtasks.features.nearest import nearest
from geomtasks.features.packing import Descriptors
from geomtasks.features.ranking import best_ranks

SIGNATURE_LENGTH = 700
"""Every signature has this length, so dot products order as cosines do. A byte then holds four standard deviations."""
COARSE_RATIO = 0.8


def signature(features: Features) -> NDArray[np.int8]:
    """(512,) VLAD of the descriptors, normalised by word and then whole. All zeros if there are no keypoints."""
    if not len(features):
        return np.zeros(SIGNATURE_BYTES, np.int8)
    centres = _centres("orb" if features.descriptors.shape[1] == ORB_BYTES else "sift")
    sums, counts = sums_by_word(features.descriptors, centres)
    residuals = _unit(sums - counts[:, None] * centres)
    order, signs = _projection(residuals.size)
    projected = (residuals.ravel()[order] * signs).reshape(-1, SIGNATURE_BYTES).sum(axis=0)
    return np.rint(SIGNATURE_LENGTH * _unit(projected)).clip(-127, 127).astype(np.int8)


def shortlist(
    queries: NDArray[np.int8], signatures: NDArray[np.int8], k: int, device: str = "cpu"
) -> NDArray[np.int64]:
    """(Q, min(k, N)) indices of the signatures most like each query, best first, and the same on every device.

    A query that is among the signatures finds itself. Of equal scores, the lower index comes first.
    """
    if any(side.dtype != np.int8 or side.shape[1:] != (SIGNATURE_BYTES,) for side in (queries, signatures)):
        raise InputError(f"queries and signatures must be int8, of shape (N, {SIGNATURE_BYTES})")
    k = min(k, len(signatures))
    if k < 1 or not len(queries):
        return np.empty((len(queries), max(k, 0)), np.int64)
    if device == "cpu":
        return indices_of(best_ranks(queries, signatures, k))
    from geomtasks.features import ranking_torch

    return indices_of(ranking_torch.best_ranks(queries, signatures, k, device))


def overlaps(coarse: NDArray[np.uint8], others: Sequence[NDArray[np.uint8]]) -> NDArray[np.int32]:
    """How many matches one image's coarse descriptors have with each of the others'."""
    mine = Descriptors(coarse)
    test = RatioTest.of(COARSE_RATIO, [coarse, *others])
    counts = [
        test.survivors(nearest(Descriptors(other), mine)).shape[1] if matchable(coarse) and matchable(other) else 0
        for other in others
    ]
    return np.array(counts, np.int32)


def indices_of(ranks: NDArray[np.int64]) -> NDArray[np.int64]:
    return INDEX_SPAN - 1 - np.sort(ranks, axis=1)[:, ::-1] % INDEX_SPAN


def as_vectors(descriptors: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Descriptors as points that can be averaged: each bit of ORB becomes 0 or 255."""
    return np.unpackbits(descriptors, axis=1) * np.uint8(255) if descriptors.shape[1] == ORB_BYTES else descriptors


def sums_by_word(
    descriptors: NDArray[np.uint8], centres: NDArray[np.uint8]
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The sum and the count of the vectors nearest to each centre. Sums stay below 2²⁴, so they are exact."""
    words = np.packbits(centres > 127, axis=1) if descriptors.shape[1] == ORB_BYTES else centres
    word = nearest(Descriptors(descriptors), Descriptors(words)).index0
    members = np.zeros((len(centres), len(word)), np.float32)
    members[word, np.arange(len(word))] = 1
    return members @ as_vectors(descriptors).astype(np.float32), np.bincount(word, minlength=len(centres))


@cache
def _centres(kind: str) -> NDArray[np.uint8]:
    """The shipped words. Stored signatures depend on them, so they never change."""
    with resources.files(__package__).joinpath(f"{kind}_words.npy").open("rb") as file:
        return np.load(file)


@cache
def _projection(size: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """A fixed shuffle and signs. Summing the shuffled, signed values in groups keeps dot products, on average.

    They come from a hash and not from numpy's generators, whose streams may change between releases.
    """
    draws = np.frombuffer(hashlib.shake_128(b"geomtasks signature").digest(4 * size), "<u4")
    return np.argsort(draws, kind="stable"), 1.0 - 2.0 * (draws & 1)


def _unit(vectors: NDArray[np.floating]) -> NDArray[np.float64]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
