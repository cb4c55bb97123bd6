"""From nearest neighbours to matches: the ratio test and the mutual check, for numpy arrays and torch tensors alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from types import ModuleType
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from geomtasks.errors import InputError
from geomtasks.features.keypoints import ORB_BYTES, SIFT_BYTES, Matches

FAR = 1 << 23
"""More than any squared distance between two descriptors of 128 bytes."""

Array = TypeVar("Array")


@dataclass(frozen=True)
class Nearest(Generic[Array]):
    """For each keypoint of image 0 its nearest in image 1, and for those of both images the two least distances."""

    index0: Array
    best0: Array
    second0: Array
    best1: Array
    second1: Array


@dataclass(frozen=True)
class RatioTest:
    """The ratio test, in both directions and in whole numbers, so that every device decides alike."""

    ratio: Fraction
    power: int
    """2 where the distances are squared, and 1 for Hamming distances."""

    @classmethod
    def of(cls, ratio: float, descriptors: Iterable[NDArray[np.uint8]]) -> "RatioTest":
        """The test for these sets of descriptors, which must be of one kind."""
        if not 0 < ratio <= 1:
            raise InputError(f"ratio must be above 0 and at most 1, not {ratio}")
        kinds = {(values.dtype == np.uint8, *values.shape[1:]) for values in descriptors}
        if not kinds <= {(True, SIFT_BYTES), (True, ORB_BYTES)}:
            raise InputError("descriptors must be uint8, and (N, 128) for SIFT or (N, 32) for ORB")
        if len(kinds) > 1:
            raise InputError("SIFT features cannot be matched with ORB features")
        return cls(Fraction(round(ratio * 10_000), 10_000), 1 if (True, ORB_BYTES) in kinds else 2)

    def survivors(self, found: Nearest[Any], xp: ModuleType = np) -> Any:
        """(4, M) keypoint 0, keypoint 1, least and second distance of each match. `xp` is numpy or torch.

        A distance that is the least of its row and its column, and below the second of both, is a mutual match.
        """
        limit = self.ratio**self.power
        best = xp.asarray(found.best0, dtype=xp.int64)
        second = xp.asarray(xp.minimum(found.second0, found.second1[found.index0]), dtype=xp.int64)
        distinct = best * limit.denominator < second * limit.numerator
        (kept,) = xp.where(distinct & (best == found.best1[found.index0]))
        return xp.stack([kept, found.index0[kept], best[kept], second[kept]])

    def matches(self, survivors: NDArray[np.int64]) -> Matches:
        """One pair's survivors, best first. Equal ratios keep the order of image 0's keypoints."""
        ratios = (survivors[2] / survivors[3]).astype(np.float32) ** np.float32(1 / self.power)
        # The bits of a positive float sort as it does, and one sort of whole numbers is far quicker than an argsort.
        order = np.sort(ratios.view(np.int32).astype(np.int64) << 32 | np.arange(len(ratios))) & 0xFFFFFFFF
        return Matches(np.ascontiguousarray(survivors[:2, order].T, np.int32), ratios[order])


def no_matches() -> Matches:
    return Matches(np.empty((0, 2), np.int32), np.empty(0, np.float32))


def matchable(descriptors: NDArray[np.uint8]) -> bool:
    """Whether there is a second nearest neighbour to test a ratio against."""
    return len(descriptors) >= 2
