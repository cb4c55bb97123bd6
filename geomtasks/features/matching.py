"""Match two images' features on the CPU."""

import numpy as np

from geomtasks.features.keypoints import ORB_BYTES, SIFT_BYTES, Features, Matches
from geomtasks.features.mutual import RatioTest, matchable, no_matches
from geomtasks.features.nearest import nearest
from geomtasks.features.packing import Descriptors


def match(f0: Features, f1: Features, *, ratio: float = 0.8) -> Matches:
    """The keypoints that are each other's nearest neighbour, and nearer than `ratio` times the second of either.

    The search is exact, so swapping the images swaps the columns of `indices` and changes no match.
    """
    test = RatioTest.of(ratio, (f0.descriptors, f1.descriptors))
    if not (matchable(f0.descriptors) and matchable(f1.descriptors)):
        return no_matches()
    survivors = test.survivors(nearest(Descriptors(f0.descriptors), Descriptors(f1.descriptors)))
    return test.ranked(survivors, max(len(f0.descriptors), len(f1.descriptors)))


def warm_up(features: str = "sift") -> None:
    """Compile the matcher for "sift" or "orb" descriptors, or load it from numba's cache."""
    descriptors = Descriptors(np.zeros((2, ORB_BYTES if features == "orb" else SIFT_BYTES), np.uint8))
    nearest(descriptors, descriptors)
