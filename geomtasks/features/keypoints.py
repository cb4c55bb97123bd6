"""What extraction and matching return."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SIFT_BYTES, ORB_BYTES = 128, 32
SIGNATURE_BYTES = 512
"""Length of the vector that stands for a whole image in retrieval."""
INDEX_SPAN = 1 << 32
"""In retrieval, a rank is score × this + (this − 1 − index): higher is better, and ties go to the first."""


@dataclass(frozen=True)
class Features:
    """One image's N keypoints, in pixels of the full-size image. The origin is the first pixel's centre."""

    xy: NDArray[np.float32]
    """(N, 2) positions."""
    scale: NDArray[np.float32]
    """(N,) Gaussian σ in pixels, which is half of OpenCV's `size`."""
    angle: NDArray[np.float32]
    """(N,) radians from the x axis towards the y axis."""
    descriptors: NDArray[np.uint8]
    """(N, 128) RootSIFT of length 512, or (N, 32) ORB bits."""
    size: tuple[int, int]
    """(width, height) of the full-size image."""
    pixel: float = 1.0
    """Full-size pixels to one pixel of the image that was worked on. Thresholds scale by it."""

    def __len__(self) -> int:
        return len(self.xy)


@dataclass(frozen=True)
class Matches:
    """M mutual nearest neighbours that passed the ratio test, best first."""

    indices: NDArray[np.int32]
    """(M, 2) keypoint of image 0, keypoint of image 1."""
    ratios: NDArray[np.float32]
    """(M,) distance to the nearest descriptor over that to the second nearest, rising."""

    def __len__(self) -> int:
        return len(self.indices)


def no_features(size: tuple[int, int], descriptor_bytes: int) -> Features:
    none = np.empty(0, np.float32)
    return Features(none.reshape(0, 2), none, none, np.empty((0, descriptor_bytes), np.uint8), size)
