"""The photos of a mosaic and the homographies between them, in units that do not depend on a photo's size."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from geomtasks.io.collection import ImageFile
from geomtasks.io.images import Picture, decode

type Size = tuple[int, int]

LINK_POINTS = 64
"""Matches kept for each link. More cost time and do not move the result."""


@dataclass(frozen=True)
class Photo:
    """Its units have the origin at its centre, and its longer side is 1."""

    file: ImageFile
    size: Size
    """Full-size (width, height)."""
    kept: Picture | None = None
    """The photo in colour, where it was decoded anyway."""

    def outline(self, steps: int = 1) -> np.ndarray:
        """(4 steps, 3) homogeneous points round its edge, in units."""
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) * self.size / (2 * max(self.size))
        along = np.arange(4 * steps) / steps
        return np.column_stack([*(np.interp(along, range(5), axis) for axis in corners.T), np.ones(4 * steps)])

    def picture(self, max_size: int) -> Picture:
        """In colour, with at most `max_size` pixels on a side."""
        if self.kept is None or max(self.kept.pixels.shape[:2]) < min(max_size, max(self.size)):
            return decode(self.file.fetch()[0], max_size, colour=True)
        pixels: Any = self.kept.pixels
        opaque = self.kept.opaque
        scale = max_size / max(pixels.shape[:2])
        if scale >= 1:
            return self.kept
        size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
        while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:  # OpenCV is quick at halving.
            pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
        opaque = None if opaque is None else cv2.resize(opaque.view(np.uint8), size) > 0
        return replace(self.kept, pixels=np.asarray(cv2.resize(pixels, size)), opaque=opaque)


@dataclass(frozen=True)
class Link:
    """Photos `first` and `second` overlap, and x1 ~ H x0 in their units."""

    first: int
    second: int
    H: np.ndarray
    """With determinant 1, which gives the points that both photos see a positive third coordinate."""
    xy0: np.ndarray
    xy1: np.ndarray
    """(K, 2) some of H's inliers."""
    support: int
    """How many inliers there were."""

    @staticmethod
    def from_pixels(
        i: int, j: int, sizes: tuple[Size, Size], H: np.ndarray, xy0: np.ndarray, xy1: np.ndarray
    ) -> Link | None:
        """None if H mirrors the photo, as no change of view can."""
        N0, N1 = (np.array([[1, 0, (1 - w) / 2], [0, 1, (1 - h) / 2], [0, 0, max(w, h)]]) / max(w, h) for w, h in sizes)
        H = N1 @ H @ np.linalg.inv(N0)
        H /= np.cbrt(np.linalg.det(H))
        some = np.argsort(xy0[:, 0])[np.linspace(0, len(xy0) - 1, min(len(xy0), LINK_POINTS)).astype(int)]
        units0, units1 = xy0[some] * N0[0, 0] + N0[:2, 2], xy1[some] * N1[0, 0] + N1[:2, 2]
        return Link(i, j, H, units0, units1, len(xy0)) if np.all(units0 @ H[2, :2] + H[2, 2] > 0) else None


def graph(count: int, links: list[Link]) -> sparse.csr_array:
    """The photos' graph, in which a link with more support is shorter."""
    ends = [link.first for link in links], [link.second for link in links]
    return sparse.csr_array(([1 / link.support for link in links], ends), shape=(count, count))


def largest_group(count: int, links: list[Link]) -> tuple[list[int], list[Link]]:
    """The photos of the largest connected group, and its links, renumbered to index that list."""
    _, labels = csgraph.connected_components(graph(count, links), directed=False)
    members = np.flatnonzero(labels == np.bincount(labels).argmax()).tolist()
    at = {old: new for new, old in enumerate(members)}
    return members, [replace(link, first=at[link.first], second=at[link.second]) for link in links if link.first in at]


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """On as many threads as OpenCV is set to use."""
    with ThreadPoolExecutor(cv2.getNumThreads()) as pool:
        return list(pool.map(function, items))
