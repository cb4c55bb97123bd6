"""Random numbers that are a pure function of a stream's id, so that no triplet depends on the batch it is made in."""

import numpy as np

from geomtasks.seeds import derive


def substreams(streams: np.ndarray | int, numbers: np.ndarray | int) -> np.ndarray:
    """The ids of each stream's numbered children, broadcast together. This is SplitMix64's nth output."""
    state = np.atleast_1d(numbers).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = state + np.atleast_1d(streams).astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> shift
        state *= np.uint64(factor)
    state ^= state >> 31
    return state


def random_bits(streams: np.ndarray, purpose: str, count: int) -> np.ndarray:
    """(N, count) uint64 from N streams. Those of different purposes are independent.

    The streams are adjacent in memory, which gives numpy long loops in all that is computed from them.
    """
    return substreams(substreams(streams, derive(purpose)), np.arange(1, count + 1)[:, None]).T


def uniform(streams: np.ndarray, purpose: str, count: int) -> np.ndarray:
    """(N, count) numbers in [0, 1)."""
    return (random_bits(streams, purpose, count) >> 11).view(np.int64) * 2.0**-53


def triplet_streams(seed: int, photos: np.ndarray, ordinals: np.ndarray) -> np.ndarray:
    """The stream of each triplet: the one with this ordinal, from the photo with this key."""
    return substreams(substreams(derive("triplets", seed), photos), ordinals)
