"""Dense deformation fields."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geomtasks.errors import InputError
from geomtasks.geometry.linear import flatness
from geomtasks.geometry.models import Points, as_matches, as_points
from geomtasks.geometry.resample import NODES, STRIP_PIXELS, Image, Size, between_nodes, checked, grid, invert, remap
from geomtasks.geometry.transforms import FLAT

MOST_MATCHES = 10_000
"""A spline's equations take the square of this in memory: 800 MB."""


@dataclass(frozen=True, eq=False)
class DeformationField:
    """Pixel p of image 1 shows image 0 at p + offsets[p]. Calling the field takes points of image 0 to image 1."""

    offsets: NDArray[np.float32]
    """(height, width, 2) of (dx, dy). Between pixels it is bilinear, and beyond them it keeps the edge's value."""

    def __post_init__(self) -> None:
        offsets = np.ascontiguousarray(self.offsets, np.float32)
        if offsets.ndim != 3 or offsets.shape[2] != 2 or not offsets.size or not np.isfinite(offsets).all():
            raise InputError("offsets must be a finite (height, width, 2) array")
        object.__setattr__(self, "offsets", offsets)

    @classmethod
    def fit(cls, xy0: ArrayLike, xy1: ArrayLike, size: Size, smoothing: float = 0.0) -> DeformationField | None:
        """The thin-plate spline through the matches, over image 1's (width, height); None if they lie on one line.

        With `smoothing` above 0 it bends less, and only passes near them.
        """
        from scipy.interpolate import RBFInterpolator

        xy0, xy1 = as_matches(xy0, xy1)
        if len(xy1) > MOST_MATCHES or min(size) < 1:
            raise InputError(f"a field is fitted to at most {MOST_MATCHES:,} matches, over a positive size")
        places, group, counts = np.unique(xy1, axis=0, return_inverse=True, return_counts=True)
        if len(places) < 3 or flatness(places) < FLAT:
            return None
        means = np.column_stack([np.bincount(group, offsets) / counts for offsets in (xy0 - xy1).T])
        spline = RBFInterpolator(places, means, smoothing=smoothing)
        spacing = max(1, max(size) // (2 * NODES))
        nodes = grid(size, spacing)
        values = spline(nodes.reshape(-1, 2)).astype(np.float32).reshape(nodes.shape)
        return cls(between_nodes(values, spacing, size[0], 0, size[1]))

    def __call__(self, xy: ArrayLike) -> Points:
        """NaN for a point that no pixel shows."""
        xy = as_points(xy, "xy")
        return invert(self._source, xy, 2 * xy - self._source(xy))

    def inverse(self, xy: ArrayLike) -> Points:
        """The points of image 0 that these points of image 1 show."""
        return self._source(as_points(xy, "xy"))

    def warp(self, image: Image) -> Image:
        """Image 0 as seen in image 1's frame, which has the field's size: bilinear, and zero outside it."""
        image, (width, height) = checked(image, (self.offsets.shape[1], self.offsets.shape[0]))
        rows = max(1, STRIP_PIXELS // width)
        # A pair of floats is one complex number, which numpy adds without a loop of two.
        pixels = (np.arange(width) + 1j * np.arange(rows)[:, None]).astype(np.complex64)
        offsets = self.offsets.view(np.complex64)[..., 0]

        def sources(top: int, bottom: int) -> NDArray[np.float32]:
            places = offsets[top:bottom] + pixels[: bottom - top]
            places += 1j * top
            return places[..., None].view(np.float32)

        return remap(image, (width, height), rows, sources)

    def _source(self, xy: Points) -> Points:
        from scipy.ndimage import map_coordinates

        at = np.nan_to_num(xy.T[::-1])
        moves = [map_coordinates(self.offsets[..., k], at, np.float64, order=1, mode="nearest") for k in (0, 1)]
        return xy + np.column_stack(moves)
