"""Refine every photo's homography together, by Levenberg–Marquardt on the error of each match in both its photos.

A photo's placement M, (3, 3), takes a point in its units to a ray of the mosaic, so that link (i, j) predicts
x1 ~ Mⱼ⁻¹ Mᵢ x0. Errors are measured in the photos, so they do not fall if the mosaic shrinks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from geomtasks.views.mosaic.links import LINK_POINTS, Link

SCALES = (0.1, 0.02, 0.005)
"""Errors, in photo sides, past which a match counts for less. The first closes loops; the last drops false links."""
STEPS = 20
CONVERGED = 0.01
"""A step that lowers the cost by less than this share is the last at its scale."""
_ENTRIES = np.eye(9)[:8].reshape(8, 3, 3)
_TURNS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2)
_ZOOM = np.diag([1.0, 1, 0])


@dataclass(frozen=True)
class Freedom:
    """The ways in which placements may change."""

    tangents: Callable[[np.ndarray], np.ndarray]
    """From M, (N, 3, 3), to D, (N, K, 3, 3), such that a small step δ gives M (I + Σ δₖ Dₖ)."""
    moved: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From M and a step, (N, K), to the new M."""


HOMOGRAPHIES = Freedom(
    lambda M: np.broadcast_to(_ENTRIES, (len(M), 8, 3, 3)),
    lambda M, step: M + M @ np.tensordot(step, _ENTRIES, 1),
)
ROTATIONS = Freedom(
    lambda M: np.stack([*(np.linalg.inv(M) @ turn @ M for turn in _TURNS), np.broadcast_to(_ZOOM, M.shape)], axis=1),
    lambda M, step: Rotation.from_rotvec(step[:, :3]).as_matrix() @ M * np.exp(step[:, 3, None, None] * np.diag(_ZOOM)),
)
"""A camera that only turns and zooms: M = R diag(1/f, 1/f, 1)."""


class Adjustment:
    """The links' matches, each way round, padded to arrays of one shape."""

    def __init__(self, links: list[Link]) -> None:
        ends = np.array([(link.first, link.second) for link in links])
        self.ends = np.concatenate([ends, ends[:, ::-1]])
        points = np.ones((2, len(links), LINK_POINTS, 3))
        for k, link in enumerate(links):
            points[:, k, : len(link.xy0), :2] = link.xy0, link.xy1
        self.source, self.target = np.concatenate(points), np.concatenate(points[::-1])[..., :2]
        self.is_real = np.arange(LINK_POINTS) < np.tile([len(link.xy0) for link in links], 2)[:, None]

    def median_error(self, M: np.ndarray) -> float:
        """In photo sides."""
        return float(np.sqrt(np.median(self._predict(M)[2][self.is_real])))

    def refine(self, M: np.ndarray, freedom: Freedom) -> np.ndarray:
        for scale in SCALES:
            cost, damping = self._cost(M, scale), 1e-6
            for _ in range(STEPS):
                moved = self.step(M, freedom, scale, damping)
                change = self._cost(moved, scale) - cost
                if change < 0:
                    M, cost = moved, cost + change
                damping *= 0.1 if change < 0 else 100
                if abs(change) <= CONVERGED * cost or damping > 1e3:
                    break
        return M

    def step(self, M: np.ndarray, freedom: Freedom, scale: float, damping: float) -> np.ndarray:
        """The placements after one damped step on the Cauchy loss."""
        H, rays, squares = self._predict(M)
        depth = np.maximum(rays[..., 2:], 1e-3)
        xy = rays[..., :2] / depth
        root_weight = (self.is_real * (rays[..., 2] > 0) / np.sqrt(1 + squares / scale**2))[..., None]

        # The predicted ray moves by H Dᵢ x when photo i steps, and by −Dⱼ H x when photo j does.
        D = freedom.tangents(M)
        changes = np.concatenate([H[:, None] @ D[self.ends[:, 0]], -D[self.ends[:, 1]] @ H[:, None]], axis=1)
        x = self.source * root_weight / depth
        by_entry = np.zeros((len(H), 2, LINK_POINTS, 10))  # d(xy)/dH, and then the residual.
        for axis in range(2):
            by_entry[:, axis, :, 3 * axis : 3 * axis + 3] = x
            by_entry[:, axis, :, 6:9] = -xy[..., axis, None] * x
        by_entry[..., 9] = ((xy - self.target) * root_weight).swapaxes(1, 2)
        terms = by_entry.reshape(len(H), -1, 10)
        moments, changes = terms.swapaxes(1, 2) @ terms, changes.reshape(len(H), -1, 9)
        blocks, slopes = changes @ moments[:, :9, :9] @ changes.swapaxes(1, 2), changes @ moments[:, :9, 9:]

        count = D.shape[0] * D.shape[1]
        at = np.arange(count).reshape(D.shape[:2])[self.ends].reshape(len(H), -1)
        rows, columns = np.broadcast_arrays(at[:, :, None], at[:, None, :])
        normal = sparse.csc_array((blocks.ravel(), (rows.ravel(), columns.ravel())), shape=(count, count))
        gradient = np.bincount(at.ravel(), slopes.ravel(), count)
        step = spsolve(normal + (damping + 1e-9) * sparse.eye_array(count, format="csc"), -gradient, "MMD_AT_PLUS_A")
        moved = freedom.moved(M, step.reshape(D.shape[:2]))
        return moved / np.cbrt(np.linalg.det(moved))[:, None, None]

    def _predict(self, M: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each link's H, its matches' rays in the target photo, and their squared errors, up to one photo side."""
        H = np.linalg.inv(M)[self.ends[:, 1]] @ M[self.ends[:, 0]]
        rays = self.source @ H.swapaxes(1, 2)
        errors = rays[..., :2] / np.maximum(rays[..., 2:], 1e-3) - self.target
        return H, rays, np.minimum(errors[..., 0] ** 2 + errors[..., 1] ** 2, 1)

    def _cost(self, M: np.ndarray, scale: float) -> float:
        return float(np.log1p(self._predict(M)[2][self.is_real] / scale**2).sum())
