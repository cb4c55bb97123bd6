"""The surface that a mosaic is drawn on, and how a photo is warped onto part of it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from geomtasks.io.images import Picture
from geomtasks.views.mosaic.links import Photo

type Box = tuple[int, int, int, int]
"""Left, top, width and height in pixels of a canvas."""
LEAST_DEPTH = 0.15
"""Of a typical photo's. Nearer to the horizon than this, a plane stretches without bound, and is cut off."""
CYLINDER_HEIGHT = 3.0
"""In radii above and below the horizon: 72°."""


@dataclass(frozen=True)
class Canvas:
    """A rectangle of a surface. Its coordinates are x/z and y/z on a plane, and start with the bearing otherwise."""

    projection: str
    corner: np.ndarray
    """The surface's coordinates at the outer corner of the first pixel."""
    extent: np.ndarray
    """Its width and height, in those coordinates."""
    size: tuple[int, int]
    """Its width and height in pixels."""

    @staticmethod
    def around(photos: list[Photo], M: np.ndarray, projection: str, max_size: int) -> Canvas:
        """The canvas that holds every photo, at a typical photo's own resolution unless that exceeds `max_size`."""
        bounds = np.array([_bounds(photo, m, projection) for photo, m in zip(photos, M, strict=True)])
        low, high = bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)
        if projection != "plane" and high[0] - low[0] > 2 * np.pi:
            low[0], high[0] = -np.pi, np.pi
        density = np.median([max(p.size) / _magnification(m, projection) for p, m in zip(photos, M, strict=True)])
        width, height = np.rint((high - low) * min(density, max_size / max(high - low))).clip(1).astype(int).tolist()
        return Canvas(projection, low, high - low, (width, height))

    def scaled(self, factor: float) -> Canvas:
        """The same rectangle, with `factor` times the pixels along each side."""
        return replace(self, size=(max(1, round(self.size[0] * factor)), max(1, round(self.size[1] * factor))))

    def photo_side(self, M: np.ndarray) -> float:
        """How many pixels the photo's longer side takes, at the scale of its centre."""
        return _magnification(M, self.projection) * self.size[0] / self.extent[0]

    def boxes(self, photo: Photo, M: np.ndarray) -> list[Box]:
        """Where the photo lies: at both ends, if it crosses the back of a full circle."""
        bounds, boxes = _bounds(photo, M, self.projection), []
        for shift in (0,) if self.projection == "plane" else (0, -2 * np.pi, 2 * np.pi):
            low, high = ((bounds + np.array([shift, 0]) - self.corner) / self.extent).clip(0, 1) * self.size
            (left, top), (right, bottom) = np.floor(low).astype(int).tolist(), np.ceil(high).astype(int).tolist()
            if (high - low).min() > 0.01:
                boxes.append((left, top, right - left, bottom - top))
        return boxes

    def sources(self, M: np.ndarray, box: Box, to_pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each pixel of the box, the x and y that it shows of the photo, in its units times `to_pixels`."""
        step = self.extent / self.size
        u, v = (self.corner[k] + (box[k] + np.arange(box[k + 2]) + 0.5) * step[k] for k in range(2))
        across = [u, np.ones_like(u)] if self.projection == "plane" else [np.sin(u), np.cos(u)]
        radius, height = (np.cos(v), np.sin(v)) if self.projection == "sphere" else (np.ones_like(v), v)
        # The ray is (radius · across₀, height, radius · across₁), so each coordinate is a product of rank 2.
        A = to_pixels @ np.linalg.inv(M)
        rows = np.column_stack([radius, height]).astype(np.float32)
        x, y, depth = (rows @ np.array([a[::2] @ across, np.full_like(u, a[1])], np.float32) for a in A)
        behind = depth <= 1e-6
        depth[behind], x[behind] = 1, -1e4
        return np.divide(x, depth, out=x), np.divide(y, depth, out=y)

    def warp(
        self, photo: Photo, picture: Picture, M: np.ndarray, box: Box, kernel: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The box's RGB pixels, and a mask that is 255 where the photo covers it."""
        height, width = picture.pixels.shape[:2]
        sx, sy = np.array([width, height]) / photo.size * max(photo.size)
        x, y = self.sources(M, box, np.array([[sx, 0, (width - 1) / 2], [0, sy, (height - 1) / 2], [0, 0, 1]]))
        mask: np.ndarray = cv2.bitwise_and(cv2.inRange(x, -0.5, width - 0.5), cv2.inRange(y, -0.5, height - 0.5))
        if picture.opaque is not None:
            mask *= cv2.remap(picture.opaque.view(np.uint8), x, y, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
        return cv2.remap(picture.pixels, x, y, kernel, None, cv2.BORDER_REPLICATE), mask


def _magnification(M: np.ndarray, projection: str) -> float:
    """The surface's length to one of the photo's units, at its centre."""
    distance = abs(M[2, 2]) if projection == "plane" else np.linalg.norm(M[:, 2])
    return float(np.sqrt(abs(np.linalg.det(M)) / distance**3))


def _bounds(photo: Photo, M: np.ndarray, projection: str) -> np.ndarray:
    """The least and the greatest surface coordinates of the photo, as rows."""
    x, y, z = M @ photo.outline(16).T
    if projection == "plane":
        seen = z >= min(LEAST_DEPTH * abs(M[2, 2]), z.max())
        points = np.column_stack([x / z, y / z])[seen]
    else:
        bearing = np.arctan2(M[0, 2], M[2, 2])
        around = np.unwrap(np.arctan2(x, z))
        slope = y / np.hypot(x, z)
        if np.ptp(around) > 1.5 * np.pi:  # The outline goes round a pole.
            around, slope = np.resize([-np.pi, np.pi], len(x) + 1), np.append(slope, np.copysign(np.inf, M[1, 2]))
        else:
            around -= 2 * np.pi * np.round((around.mean() - bearing) / (2 * np.pi))
        height = np.arctan(slope) if projection == "sphere" else slope.clip(-CYLINDER_HEIGHT, CYLINDER_HEIGHT)
        points = np.column_stack([around, height])
    return np.array([points.min(axis=0), points.max(axis=0)])
