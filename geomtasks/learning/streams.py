"""Random numbers that are a pure function of a stream's id, so that no triplet depends on the batch it is made in."""

import numpy as np

from geomtasks.seeds import derive


def substreams(streams: np.ndarray | int, numbers: np.ndarray | int) -> np.ndarray:
    """The ids of each stream's numbered children, broadcast together. This is SplitMix64's nth output."""
    state = np.atleast_1d(numbers).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = state + np.atleast_1d(streams).astype(np.uint64)
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> 31)


def uniform(streams: np.ndarray, purpose: str, count: int) -> np.ndarray:
    """(N, count) numbers in [0, 1) from N streams. Those of different purposes are independent."""
    bits = substreams(substreams(streams, derive(purpose))[:, None], np.arange(1, count + 1))
    return (bits >> 11) * 2.0**-53


def triplet_streams(seed: int, photos: np.ndarray, ordinals: np.ndarray) -> np.ndarray:
    """The stream of each triplet: the one with this ordinal, from the photo with this key."""
    return substreams(substreams(derive("triplets", seed), photos), ordinals)
