"""F or H of one pair of photos, with their lenses, as it is fitted to matches and grown by guided matching."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geomtasks.features.coherence import Keypoints
from geomtasks.features.guided import Pairs, guided_matches
from geomtasks.features.keypoints import ORB_BYTES, Features
from geomtasks.geometry.lens import refine, straightened
from geomtasks.geometry.models import FUNDAMENTAL, Floats, Matrix, Table, standard_scale

UNIT = 1000.0
"""Working pixels to the unit in which models are refined, so that coordinates are near 1."""
SIFT_VARIANCE, ORB_VARIANCE = (0.85, 0.3), (1.0, 1.0)
"""Of a match's position, in square working pixels: a fixed part, and a part for its scales over their images' mean."""
LOOSE = (500, 200, 60, 30, 30)
"""Working pixels, for a fit to all inliers in spite of their distortion."""
NO_LENSES = np.zeros(2)
_TO_UNITS = np.array([1 / UNIT, 1 / UNIT, 1])


@dataclass(frozen=True)
class View:
    """An image's features, in the frame where thresholds are set: working pixels from the image's centre."""

    features: Features

    def keypoints_at(self, indices: np.ndarray | slice) -> Keypoints:
        f = self.features
        keypoints = np.empty((len(angles := f.angle[indices]), 4))
        keypoints[:, 0] = f.xy[indices, 0] - np.float64(f.size[0] - 1) / 2
        keypoints[:, 1] = f.xy[indices, 1] - np.float64(f.size[1] - 1) / 2
        keypoints[:, 2] = f.scale[indices]
        keypoints[:, :3] /= f.pixel
        keypoints[:, 3] = angles
        return keypoints

    @cached_property
    def keypoints(self) -> Keypoints:
        return self.keypoints_at(slice(None))

    @cached_property
    def mean_scale(self) -> float:
        return float(self.keypoints[:, 2].mean())

    @property
    def corner(self) -> float:
        """Its distance from the centre, in units."""
        return float(np.hypot(*self.features.size)) / (2 * self.features.pixel * UNIT)

    def straight_keypoints(self, k: float) -> Keypoints:
        return (
            np.hstack([straightened(self.keypoints[:, :2], k / UNIT**2), self.keypoints[:, 2:]])
            if k
            else self.keypoints
        )

    @property
    def to_units(self) -> Matrix:
        """From full-size pixels."""
        (width, height), unit = self.features.size, self.features.pixel * UNIT
        return np.array([[1, 0, (1 - width) / 2], [0, 1, (1 - height) / 2], [0, 0, unit]]) / unit


def match_table(view0: View, view1: View, pairs: Pairs) -> Table:
    keypoints0, keypoints1 = view0.keypoints.take(pairs[:, 0], axis=0), view1.keypoints.take(pairs[:, 1], axis=0)
    table = np.ones((6, len(pairs)))
    table[:2], table[2:4] = keypoints0.T[:2] / UNIT, keypoints1.T[:2] / UNIT
    fixed, scaled = ORB_VARIANCE if view0.features.descriptors.shape[1] == ORB_BYTES else SIFT_VARIANCE
    table[4] = 1 / (fixed + scaled / (view0.mean_scale * view1.mean_scale) * keypoints0[:, 2] * keypoints1[:, 2])
    return table


@dataclass(frozen=True)
class PairModel:
    """A matrix that holds between points in units, once `lenses` have straightened them."""

    kind: int
    matrix: Matrix
    lenses: Floats
    residuals: Floats
    """Of the matches that it was last refined on: working pixels, less for keypoints that are placed less precisely."""
    score: float

    @classmethod
    def start(cls, kind: int, matrix: Matrix) -> PairModel:
        """From a matrix between `View.keypoints`."""
        left = 1 / _TO_UNITS if kind == FUNDAMENTAL else _TO_UNITS
        return cls(kind, left[:, None] * matrix / _TO_UNITS, NO_LENSES, np.empty(0), 0.0)

    def refined(self, table: Table, *thresholds: float, lenses: bool = False) -> PairModel:
        """After a step at each threshold, in working pixels. With none, this only measures the residuals."""
        matrix, found, errors, score = refine(
            self.kind, self.matrix, table, self.lenses, np.array(thresholds, np.float64) / UNIT, lenses
        )
        return PairModel(self.kind, matrix, found, np.sqrt(errors) * UNIT, score)

    def guided(self, view0: View, view1: View, known: Pairs, threshold: float) -> Pairs:
        """Further matches within the threshold."""
        left = _TO_UNITS if self.kind == FUNDAMENTAL else 1 / _TO_UNITS
        keypoints = view0.straight_keypoints(self.lenses[0]), view1.straight_keypoints(self.lenses[1])
        descriptors = (np.require(view.features.descriptors, np.uint8, ["C", "W"]) for view in (view0, view1))
        return guided_matches(
            self.kind, left[:, None] * self.matrix * _TO_UNITS, threshold, known, *keypoints, *descriptors
        )

    def as_photographed(self, inliers: Table) -> PairModel:
        """Without lenses: the matrix that fits the inliers best where they lie."""
        return replace(self, lenses=NO_LENSES).refined(inliers, *LOOSE) if self.lenses.any() else self

    def in_pixels(self, view0: View, view1: View) -> Matrix:
        """The matrix between full-size pixels. It must have no lenses."""
        left = view1.to_units.T if self.kind == FUNDAMENTAL else np.linalg.inv(view1.to_units)
        return standard_scale(self.kind, left @ self.matrix @ view0.to_units)
