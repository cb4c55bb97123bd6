"""Pairs that follow from the images' names and EXIF alone. Each function returns (P, 2) positions among `images`."""

from collections.abc import Sequence

import numpy as np

from geomtasks.errors import InputError
from geomtasks.io.collection import natural_key
from geomtasks.io.store.rows import Rows

EARTH_RADIUS = 6_371_000.0
"""Metres."""


def exhaustive(images: Rows) -> np.ndarray:
    return np.column_stack(np.triu_indices(len(images), 1))


def sequential(images: Rows, neighbours: int) -> np.ndarray:
    """Each image with the next few by name, where `9.jpg` comes before `10.jpg`."""
    names = images["name"].tolist()
    return _following(sorted(range(len(names)), key=lambda k: natural_key(names[k])), neighbours)


def by_capture_time(images: Rows, neighbours: int) -> np.ndarray:
    """Each image that has a time with the next few from the same camera model."""
    shots = [(r["camera"], r["time"], natural_key(r["name"]), k) for k, r in enumerate(images.dicts()) if r["time"]]
    return _following([shot[-1] for shot in sorted(shots)], neighbours)


def by_position(images: Rows, neighbours: int) -> np.ndarray:
    """Each image that has GPS with the nearest few. Altitude is ignored, since it is often missing or poor."""
    located = np.flatnonzero(_has_position(images))
    if len(located) < 2:
        return np.empty((0, 2), np.int64)
    from scipy.spatial import KDTree

    latitude, longitude = np.radians(images["latitude"][located]), np.radians(images["longitude"][located])
    across = np.cos(latitude)
    points = EARTH_RADIUS * np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])
    _, nearest = KDTree(points).query(points, k=min(neighbours + 1, len(points)))
    return np.column_stack([np.repeat(located, nearest.shape[1]), located[nearest.ravel()]])


def gps(images: Rows, neighbours: int) -> np.ndarray:
    """`by_position`. An image that has no GPS gets its neighbours by name instead."""
    located = _has_position(images)
    if len(images) and not located.any():
        raise InputError("--pairs gps: no image has a GPS position in its EXIF")
    by_name = sequential(images, -(-neighbours // 2))
    return np.concatenate([by_position(images, neighbours), by_name[~located[by_name].all(axis=1)]])


def listed(images: Rows, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """The named pairs, less those of skipped images."""
    at = {name: k for k, name in enumerate(images["name"].tolist())}
    return np.array([(at[a], at[b]) for a, b in pairs if a in at and b in at], np.int64).reshape(-1, 2)


def _has_position(images: Rows) -> np.ndarray:
    return np.isfinite(images["latitude"]) & np.isfinite(images["longitude"])


def _following(order: Sequence[int], count: int) -> np.ndarray:
    at = np.array(order, np.int64)
    return np.concatenate([np.column_stack([at[:-step], at[step:]]) for step in range(1, count + 1)])
