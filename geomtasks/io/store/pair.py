"""A pair of images as it is read from the store."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PairMatches:
    """The result of trying a pair."""

    image0: str
    image1: str
    kind: str | None
    """`general`, `planar` when a homography explains the pair, or None when it was not verified."""
    F: NDArray[np.float64] | None
    """x1ᵀ F x0 = 0, with rank 2 and unit norm. None for a pair with no parallax."""
    H: NDArray[np.float64] | None
    """x1 ~ H x0. For a general pair this is its dominant plane, if it has one."""
    matches: NDArray[np.int32]
    """(M, 2) keypoint indices of the raw matches, best first."""
    inliers: NDArray[np.int32]
    """(K, 2) keypoint indices of the verified matches. Guided matching adds some that are not raw matches."""

    def located(self, keypoints0: np.ndarray, keypoints1: np.ndarray) -> Pair:
        """With the inliers' positions, from each image's (N, 4) keypoints."""
        xy0, xy1 = (
            keypoints.take(i, axis=0)[:, :2].copy()
            for keypoints, i in zip((keypoints0, keypoints1), self.inliers.T, strict=True)
        )
        return Pair(**vars(self), xy0=xy0, xy1=xy1)


@dataclass(frozen=True)
class Pair(PairMatches):
    """A verified pair, with the positions of its inliers."""

    xy0: NDArray[np.float32]
    """(K, 2) pixels of image 0."""
    xy1: NDArray[np.float32]

    def swapped(self) -> Pair:
        """The same pair, from image 1 to image 0."""
        return Pair(
            self.image1,
            self.image0,
            self.kind,
            None if self.F is None else self.F.T.copy(),
            None if self.H is None else np.linalg.inv(self.H).astype(np.float64),
            self.matches[:, ::-1].copy(),
            self.inliers[:, ::-1].copy(),
            self.xy1,
            self.xy0,
        )
