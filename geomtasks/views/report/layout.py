"""Where to draw each image: in the graph, where distance follows the paths between images, and on the map."""

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from geomtasks.views.report.graph import Graph

PIVOTS = 16
"""Each group is placed by its distances from this many of its images (Brandes and Pich's pivot MDS)."""
SMALL_GROUP = 300
POLISHED_GROUPS = 30
"""Of the largest groups, those that are small are then fitted to all their distances."""
ASPECT = 2.5
EARTH_RADIUS = 6_371_000.0


def graph_positions(graph: Graph) -> np.ndarray:
    """(N, 2). Each group has a square, whose area follows its size, and the squares are packed in rows."""
    members = np.split(np.argsort(graph.group, kind="stable"), np.cumsum(graph.sizes)[:-1])
    distances, positions = _pivot_distances(graph), np.zeros((len(graph.group), 2))
    sides = np.sqrt(graph.sizes) + 0.5
    row_width = np.sqrt(ASPECT * np.sum(sides**2))
    left = top = row_height = 0.0
    for number, (own, side) in enumerate(zip(members, sides.tolist(), strict=True)):
        if left + side > row_width:
            left, top, row_height = 0.0, top + row_height, 0.0
        positions[own] = left + side / 2, top + side / 2
        if len(own) > 1:
            points = _scaled(distances[own])
            if number < POLISHED_GROUPS and len(own) <= SMALL_GROUP:
                points = _polished(points, csgraph.shortest_path(graph.lengths[own][:, own]))
            points -= (points.min(axis=0) + points.max(axis=0)) / 2
            positions[own] += points / np.abs(points).max() * (side - 1) / 2
        left, row_height = left + side, max(row_height, side)
    return positions


def map_positions(images: pd.DataFrame) -> np.ndarray:
    """(N, 2) metres east and south of a typical image, true to scale near it. NaN where there is no GPS."""
    latitude, longitude = np.radians(images[["latitude", "longitude"]].to_numpy().T)
    middle = np.angle(np.nansum(np.exp(1j * longitude)))  # A collection may straddle the date line.
    east = ((longitude - middle + np.pi) % (2 * np.pi) - np.pi) * np.cos(np.nanmedian(latitude))
    return EARTH_RADIUS * np.column_stack([east, np.nanmedian(latitude) - latitude])


def _pivot_distances(graph: Graph) -> np.ndarray:
    """(N, PIVOTS). One search serves every group at once, and each next pivot is the farthest from those before."""
    columns: list[np.ndarray] = []
    nearest = np.full(len(graph.group), np.inf)
    for _ in range(PIVOTS):
        pivots = np.lexsort((nearest, graph.group))[np.cumsum(graph.sizes) - 1]
        columns.append(csgraph.dijkstra(graph.lengths, indices=pivots, min_only=True))
        nearest = np.minimum(nearest, columns[-1])
    return np.column_stack(columns)


def _scaled(distances: np.ndarray) -> np.ndarray:
    squares = distances**2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    U, singular, _ = np.linalg.svd(squares, full_matrices=False)
    return U[:, :2] * np.sqrt(singular[:2])


def _polished(points: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Stress majorisation: each point moves to where its neighbours, the nearest most of all, would have it."""
    weights = 1 / (distances**2 + np.diag(np.full(len(points), np.inf)))
    z = (points + np.random.default_rng(0).normal(0, 0.01, points.shape) * np.ptp(points)) @ [1, 1j]
    z *= distances.max() / np.abs(z - z[:, None]).max()
    for _ in range(60):
        apart = z[:, None] - z
        wanted = z + distances * apart / (np.abs(apart) + 1e-9)
        z = (z + (weights * wanted).sum(axis=1) / weights.sum(axis=1)) / 2
    return np.column_stack([z.real, z.imag])
