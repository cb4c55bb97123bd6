"""From nearest neighbours to matches: the ratio test and the mutual check, for numpy arrays and torch tensors alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomtasks.errors import InputError
from geomtasks.features.keypoints import ORB_BYTES, SIFT_BYTES, Matches

FAR = 1 << 23
"""More than any squared distance between two descriptors of 128 bytes."""


@dataclass(frozen=True)
class Nearest[Array]:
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
    def of(cls, ratio: float, descriptors: Iterable[NDArray[np.uint8]]) -> RatioTest:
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

    def ranked(self, survivors: Any, count: int, xp: ModuleType = np) -> Matches:
        """The survivors of pairs that lie end to end with `count` keypoints each, in the host's memory.

        Each pair's come best first, and equal ratios keep the order of image 0's keypoints.
        """
        shares = xp.asarray(xp.asarray(survivors[2], dtype=xp.float64) / survivors[3], dtype=xp.float32)
        order = xp.argsort(survivors[0] // count << 32 | shares.view(xp.int32), stable=True)  # Bits sort as floats do.
        indices = xp.asarray(survivors[:2].T[order] % count, dtype=xp.int32)
        indices, shares = (np.ascontiguousarray(xp.asarray(part, device="cpu")) for part in (indices, shares[order]))
        return Matches(indices, np.sqrt(shares) if self.power == 2 else shares)  # Torch would round roots otherwise.


def no_matches() -> Matches:
    return Matches(np.empty((0, 2), np.int32), np.empty(0, np.float32))


def matchable(descriptors: NDArray[np.uint8]) -> bool:
    """Whether there is a second nearest neighbour to test a ratio against."""
    return len(descriptors) >= 2
