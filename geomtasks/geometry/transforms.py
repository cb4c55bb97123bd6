"""Translation, rigid, similarity, affine and projective transforms of points and images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from geomtasks.errors import InputError
from geomtasks.geometry import models
from geomtasks.geometry.affine import fit_affine
from geomtasks.geometry.compiled import kernel
from geomtasks.geometry.linear import direct_linear_transform, flatness
from geomtasks.geometry.models import Matrix, Model, Points, as_matches, as_matrix, as_points, kind_of, standard_scale
from geomtasks.geometry.resample import Image, Size, checked

FLAT = 1e-7
"""Points whose width is under this share of their length lie on one line."""


@dataclass(frozen=True, eq=False)
class Transform:
    """x1 ~ matrix x0. Call it on (N, 2) points. `b @ a` applies a and then b."""

    matrix: Matrix
    model: Model = "homography"

    def __post_init__(self) -> None:
        kind, matrix = _transform_kind(self.model), as_matrix(self.matrix, "matrix")
        if np.linalg.slogdet(matrix).sign == 0:
            raise InputError("matrix is singular, so it is not a transform")
        if not _is_of_kind(kind, matrix):
            raise InputError(f"matrix is not a {self.model} transform")
        object.__setattr__(self, "matrix", standard_scale(kind, matrix))

    @classmethod
    def fit(cls, model: Model, xy0: ArrayLike, xy1: ArrayLike) -> Transform | None:
        """Least squares on all matches, or None if they do not fix the model. With outliers, use `estimate`.

        A homography is fitted by the normalised direct linear transform. Rigid and similarity never mirror.
        """
        kind, (xy0, xy1) = _transform_kind(model), as_matches(xy0, xy1)
        if min(len(np.unique(xy, axis=0)) for xy in (xy0, xy1)) < models.SAMPLE_SIZES[kind]:
            return None
        if kind >= models.AFFINE and min(flatness(xy0), flatness(xy1)) < FLAT:
            return None
        if kind == models.HOMOGRAPHY:
            matrix = direct_linear_transform(xy0, xy1)
        else:
            matrix = np.reshape(_least_squares(kind, np.vstack([xy0.T, xy1.T]).copy(), np.ones(len(xy0))), (3, 3))
        if matrix is None or not np.isfinite(matrix).all() or np.linalg.slogdet(matrix).sign == 0:
            return None
        result = cls(matrix, model)
        with np.errstate(all="ignore"):
            mapped = result(xy0)
        return result if np.isfinite(mapped).all() and (kind < models.AFFINE or flatness(mapped) >= FLAT) else None

    def __call__(self, xy: ArrayLike) -> Points:
        lifted = as_points(xy, "xy") @ self.matrix[:, :2].T + self.matrix[:, 2]
        return lifted[:, :2] / lifted[:, 2:]

    def __matmul__(self, first: Transform) -> Transform:
        if not isinstance(first, Transform):
            return NotImplemented
        return Transform(self.matrix @ first.matrix, max(self.model, first.model, key=kind_of))

    def inverse(self) -> Transform:
        return Transform(np.linalg.inv(self.matrix), self.model)

    def warp(self, image: Image, size: Size | None = None) -> Image:
        """Image 0 as seen in image 1's frame of (width, height) `size`: bilinear, and zero outside it."""
        import cv2

        image, size = checked(image, size)
        if self.model == "homography":
            result = cv2.warpPerspective(image, self.matrix, size)
        else:
            result = cv2.warpAffine(image, self.matrix[:2], size)
        return result.reshape(size[1], size[0], *image.shape[2:])


@kernel
def _least_squares(kind: int, table: models.Table, weights: models.Floats) -> models.Nine:
    return fit_affine(kind, table, weights)


def _transform_kind(model: str) -> int:
    if kind_of(model) == models.FUNDAMENTAL:
        raise InputError("a fundamental matrix is not a transform: it takes a point to a line")
    return kind_of(model)


def _is_of_kind(kind: int, matrix: Matrix) -> bool:
    """To the digits that people type."""
    (a, b, _), (c, d, _), last = matrix
    conditions = [
        [a - 1, c],
        [np.hypot(a, c) - 1],
        np.array([a - d, b + c]) / np.abs(matrix[:2, :2]).max(initial=1e-300),
    ]
    is_affine = np.allclose(last, [0, 0, 1], rtol=0, atol=1e-12)
    return kind == models.HOMOGRAPHY or (is_affine and all(np.allclose(c, 0, atol=1e-3) for c in conditions[kind:]))
