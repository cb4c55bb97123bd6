"""Place the photos: on a plane if they fit one, and otherwise round a camera that turns."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csgraph

from geomtasks.errors import InputError
from geomtasks.views.mosaic.adjust import HOMOGRAPHIES, ROTATIONS, SCALES, Adjustment
from geomtasks.views.mosaic.links import Link, Photo, graph

PLANE_ANGLE = np.radians(60)
"""Past this angle from its centre, a plane stretches the view over four times."""
CYLINDER_ANGLE = np.radians(55)
"""Past this above or below the horizon, a cylinder stretches it over three times."""
TURNING_ERROR = 0.02
"""The median error, in photo sides, under which a turning camera explains the matches. It allows for a hand's sway."""
STIFFNESS = 0.05
"""How firmly a homography is held to its camera's rotation while it takes up that sway."""
FOCALS = np.geomspace(0.2, 20, 100)
"""The focal lengths to start from, in photo sides."""


def align(photos: list[Photo], links: list[Link], projection: str) -> tuple[np.ndarray, str]:
    """Each photo's placement, (N, 3, 3), from its units to rays with z ahead and y down; and the projection."""
    adjustment = Adjustment(links)
    outlines = np.array([photo.outline(2) for photo in photos])
    planar = None
    if projection in ("auto", "plane"):
        planar = _face_on(adjustment.refine(_chained(len(photos), links, lambda H: H), HOMOGRAPHIES))
        depths = (outlines @ planar.swapaxes(1, 2))[..., 2]
        if projection == "plane" or depths.min() > np.cos(PLANE_ANGLE) * depths.max():
            return planar, "plane"

    turning = adjustment.refine(_turning(len(photos), links), ROTATIONS)
    if adjustment.median_error(turning) > TURNING_ERROR:
        if planar is None:
            raise InputError(f"the photos were not taken from one spot, so they do not fit a {projection}")
        return planar, "plane"
    turning = adjustment.step(_level(turning), HOMOGRAPHIES, SCALES[-1], STIFFNESS)
    if planar is None:
        return turning, projection
    rays = _unit(outlines @ turning.swapaxes(1, 2)).reshape(-1, 3)
    if (rays @ _unit(rays.mean(axis=0))).min() > np.cos(PLANE_ANGLE):
        return planar, "plane"
    return turning, "cylinder" if np.abs(rays[:, 1]).max() < np.sin(CYLINDER_ANGLE) else "sphere"


def _chained(count: int, links: list[Link], model: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Placements from the `model` of each link's H, along the strongest links, outwards from a central photo."""
    tree = csgraph.minimum_spanning_tree(graph(count, links))
    centre = csgraph.shortest_path(tree, directed=False, unweighted=True).max(axis=1).argmin()
    order, parents = csgraph.breadth_first_order(tree, centre, directed=False)
    H = {(link.first, link.second): link.H for link in links}
    M = np.tile(np.eye(3), (count, 1, 1))
    for k in order[1:]:
        parent = parents[k]
        M[k] = M[parent] @ model(H[k, parent] if (k, parent) in H else np.linalg.inv(H[parent, k]))
    return M


def _turning(count: int, links: list[Link]) -> np.ndarray:
    """Placements of a turning camera, with the focal length for which K⁻¹ H K is most nearly a rotation."""
    K = np.column_stack([FOCALS, FOCALS, np.ones_like(FOCALS)])
    H = np.array([link.H for link in sorted(links, key=lambda link: -link.support)[:30]])
    singular = np.linalg.svd(H * K[:, None, None, :] / K[:, None, :, None], compute_uv=False)
    k = K[np.log(singular[..., 0] / singular[..., 2]).mean(axis=1).argmin()]

    def rotation(H: np.ndarray) -> np.ndarray:
        U, _, Vt = np.linalg.svd(H * k / k[:, None])
        return U @ Vt

    return _chained(count, links, rotation) / k


def _face_on(M: np.ndarray) -> np.ndarray:
    """The same placements, on the plane where the photos are nearest to their own shapes, and upright."""
    # First the horizon, which every photo's x and y directions should lie on.
    axes = np.linalg.svd(M[:, :, :2].swapaxes(1, 2).reshape(-1, 3), full_matrices=False)[2]
    axes *= np.sign(np.median(M[:, :, 2] @ axes[2]))
    axes[0] *= np.linalg.det(axes)
    M = axes @ M
    # Then the shear, from how the plane's point moves at each photo's centre.
    slopes = (M[:, :2, :2] * M[:, 2:, 2:] - M[:, :2, 2:] * M[:, 2:, :2]) / M[:, 2:, 2:] ** 2
    slopes /= np.sqrt(np.abs(np.linalg.det(slopes)))[:, None, None]
    shear = np.linalg.inv(np.linalg.cholesky(np.mean(slopes @ slopes.swapaxes(1, 2), axis=0)))
    # Last the turn. A survey flies to and fro, so its photos agree on a direction only up to sign.
    (a, b), (c, d) = np.moveaxis(shear @ slopes, 0, -1)
    turns = a + d + 1j * (c - b)
    turn = np.sqrt(np.sum(turns**2))
    angle = np.angle(turn if np.sum(turns / turn).real >= 0 else -turn)
    G = np.eye(3)
    G[:2, :2] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]] @ shear
    return G @ M


def _level(M: np.ndarray) -> np.ndarray:
    """The same placements, with the horizon level, and looking away from the widest gap between photos."""
    right, down, ahead = (_unit(M[:, :, axis]) for axis in range(3))
    # People seldom roll a camera, so gravity is at right angles to every x axis. The y axes settle what is left open.
    y = np.linalg.eigh(right.T @ right - 0.01 * down.T @ down)[1][:, 0]
    y *= 1 if np.sum(down @ y) >= 0 else -1
    x = _unit(right[0] - (right[0] @ y) * y)
    z = np.cross(x, y)
    bearings = np.sort(np.arctan2(ahead @ x, ahead @ z))
    gaps = np.diff(bearings, append=bearings[0] + 2 * np.pi)
    bearing = bearings[gaps.argmax()] + gaps.max() / 2 + np.pi
    z = np.cos(bearing) * z + np.sin(bearing) * x
    return np.array([np.cross(y, z), y, z]) @ M


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
