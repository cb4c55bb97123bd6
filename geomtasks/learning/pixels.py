"""The few pixel operations that triplets need, on a CPU. `pixels_torch` has the same ones for any torch device."""

from typing import Protocol

import cv2
import numpy as np

from geomtasks.learning.corners import Array


class Pixels(Protocol):
    def put(self, values: np.ndarray) -> Array:
        """`values` where the work is done."""

    def get(self, values: Array) -> np.ndarray:
        """`values` in the host's memory."""

    def floats(self, patches: Array) -> Array:
        """A float32 copy."""

    def bytes(self, patches: Array) -> Array:
        """Rounded and clipped to uint8."""

    def cut(self, photos: Array, which: np.ndarray, origins: np.ndarray, H: np.ndarray, size: int) -> Array:
        """(N, 2, size, size) uint8: photo(origin + p) and photo(origin + H p) of each photo in `which`."""

    def blur(self, patches: Array, kernels: np.ndarray) -> Array:
        """Each of (N, h, w) float patches filtered by its own odd, square kernel, with mirrored borders."""


class OpenCVPixels:
    def put(self, values: np.ndarray) -> np.ndarray:
        return values

    def get(self, values: np.ndarray) -> np.ndarray:
        return values

    def floats(self, patches: np.ndarray) -> np.ndarray:
        return patches.astype(np.float32)

    def bytes(self, patches: np.ndarray) -> np.ndarray:
        return np.rint(patches).clip(0, 255).astype(np.uint8)

    def cut(self, photos: np.ndarray, which: np.ndarray, origins: np.ndarray, H: np.ndarray, size: int) -> np.ndarray:
        to_photo = H.copy()
        to_photo[:, :2] += origins[:, :, None] * H[:, 2:]
        pairs = np.empty((len(which), 2, size, size), np.uint8)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for pair, k, (x, y), matrix in zip(pairs, which.tolist(), origins.tolist(), to_photo, strict=True):
            pair[0] = photos[k, y : y + size, x : x + size]
            cv2.warpPerspective(photos[k], matrix, (size, size), pair[1], flags, cv2.BORDER_REPLICATE)
        return pairs

    def blur(self, patches: np.ndarray, kernels: np.ndarray) -> np.ndarray:
        return np.stack([cv2.filter2D(patch, -1, kernel) for patch, kernel in zip(patches, kernels, strict=True)])
