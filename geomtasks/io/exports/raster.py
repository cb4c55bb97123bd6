"""The raster as a file stores it, before EXIF orientation. COLMAP and hloc give their points in it."""

import numpy as np
from numpy.typing import NDArray


def stored_size(width: int, height: int, orientation: int) -> tuple[int, int]:
    """(width, height) of the raster whose upright picture has this size."""
    return (height, width) if orientation > 4 else (width, height)


def stored_from_upright(width: int, height: int, orientation: int, origin: float = 0.0) -> NDArray[np.float64]:
    """The 3×3 map from our points to the stored raster, in which the first pixel's centre is (origin, origin)."""
    T = np.eye(3)
    if orientation in (2, 3, 6, 7):
        T[0] = -1, 0, width - 1
    if orientation in (3, 4, 7, 8):
        T[1] = 0, -1, height - 1
    T[:2, 2] += origin
    return T[[1, 0, 2]] if orientation > 4 else T


def moved_keypoints(T: NDArray[np.float64], keypoints: NDArray[np.float32]) -> NDArray[np.float32]:
    """Rows of x, y, scale and angle, after `stored_from_upright`'s map T."""
    moved = keypoints.copy()
    moved[:, :2] = keypoints[:, :2] @ T[:2, :2].T + T[:2, 2]
    if not np.array_equal(T[:2, :2], np.eye(2)):
        dx, dy = T[:2, :2] @ [np.cos(keypoints[:, 3]), np.sin(keypoints[:, 3])]
        moved[:, 3] = np.arctan2(dy, dx)
    return moved
