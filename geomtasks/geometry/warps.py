"""Warps that bend straight lines. Calling one takes points of image 0 to image 1, and `warp` moves pixels alike."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from geomtasks.errors import InputError
from geomtasks.geometry.linear import UNDETERMINED
from geomtasks.geometry.models import Floats, Points, as_matches, as_points
from geomtasks.geometry.resample import Image, Size, invert, warp_smoothly

RADII = 4096
"""A distortion's inverse starts from a table of this many radii."""


@dataclass(frozen=True, eq=False)
class Polynomial:
    """xy1 = terms((xy0 − origin) / unit) @ coefficients.

    The terms rise by degree, with the pure powers last in each: 1, x, y, xy, x², y², x²y, xy², x³, y³, and so on.
    """

    coefficients: Floats
    """(terms, 2)."""
    origin: tuple[float, float] = (0.0, 0.0)
    unit: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "coefficients", as_points(self.coefficients, "coefficients"))
        if self.order < 1 or len(self.coefficients) != _term_count(self.order):
            raise InputError("coefficients must have a row for each term: 3, 6, 10, 15 and so on")

    @property
    def order(self) -> int:
        return int(np.sqrt(2 * len(self.coefficients))) - 1

    @classmethod
    def fit(cls, xy0: ArrayLike, xy1: ArrayLike, order: int = 2) -> Polynomial | None:
        """Least squares on all matches, or None if they do not fix every term."""
        xy0, xy1 = as_matches(xy0, xy1)
        if order < 1:
            raise InputError(f"order must be at least 1, not {order}")
        if len(xy0) < _term_count(order):
            return None
        origin, unit = xy0.mean(axis=0), float(np.ptp(xy0, axis=0).max() / 2) or 1.0
        coefficients = _solve(_terms((xy0 - origin) / unit, order), xy1)
        return None if coefficients is None else cls(coefficients, tuple(origin.tolist()), unit)

    def __call__(self, xy: ArrayLike) -> Points:
        return self._forward(as_points(xy, "xy"))

    def inverse(self, xy: ArrayLike) -> Points:
        """The points of image 0 that go to these, or NaN where none is found."""
        xy = as_points(xy, "xy")
        start = (xy - self.coefficients[0]) @ np.linalg.pinv(self.coefficients[1:3]) * self.unit + self.origin
        return invert(self._forward, xy, start)

    def warp(self, image: Image, size: Size | None = None) -> Image:
        """Image 0 as seen in image 1's frame of (width, height) `size`: bilinear, and zero outside it."""
        return warp_smoothly(image, size, self.inverse)

    def _forward(self, xy: Points) -> Points:
        return _terms((xy - self.origin) / self.unit, self.order) @ self.coefficients


@dataclass(frozen=True, eq=False)
class RadialDistortion:
    """xy1 = centre + (xy0 − centre) (1 + k₁ r² + k₂ r⁴ + …), where r = |xy0 − centre| / unit. Barrel has k₁ < 0.

    With the focal length as `unit`, these are OpenCV's and COLMAP's radial coefficients.
    """

    k: tuple[float, ...]
    centre: tuple[float, float]
    unit: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", tuple(np.ravel(self.k).astype(float).tolist()))
        if np.shape(self.centre) != (2,) or not np.isfinite([*self.k, *self.centre, self.unit]).all() or self.unit <= 0:
            raise InputError("k and the centre (x, y) must be finite, and unit positive")

    @classmethod
    def fit(
        cls, xy0: ArrayLike, xy1: ArrayLike, centre: tuple[float, float], unit: float, terms: int = 2
    ) -> RadialDistortion | None:
        """Least squares from straight points xy0 to distorted ones xy1, or None if they do not fix every term."""
        xy0, xy1 = as_matches(xy0, xy1)
        if terms < 1:
            raise InputError(f"terms must be at least 1, not {terms}")
        offsets = xy0 - cls((), centre, unit).centre
        powers = ((offsets / unit) ** 2).sum(axis=1)[:, None, None] ** np.arange(1, terms + 1)
        k = _solve((offsets[:, :, None] * powers).reshape(-1, terms), (xy1 - xy0).ravel())
        return None if k is None else cls(tuple(k), centre, unit)

    def __call__(self, xy: ArrayLike) -> Points:
        offsets = as_points(xy, "xy") - self.centre
        return self.centre + offsets * self._gain(np.hypot(*offsets.T) / self.unit)[:, None]

    def inverse(self, xy: ArrayLike) -> Points:
        """The straight points that distort to these. NaN beyond the radius at which the distortion folds back."""
        offsets = as_points(xy, "xy") - self.centre
        wanted = np.hypot(*offsets.T) / self.unit
        radii = np.linspace(0, 4 * wanted.max(initial=1), RADII)
        radii = radii[np.logical_and.accumulate(self._slope(radii) > 0)]
        r = np.interp(wanted, radii * self._gain(radii), radii, right=np.nan)
        for _ in range(2):
            r -= (r * self._gain(r) - wanted) / self._slope(r)
        return self.centre + offsets / self._gain(r)[:, None]

    def warp(self, image: Image, size: Size | None = None) -> Image:
        """Distort a straight image: bilinear, and zero outside it."""
        return warp_smoothly(image, size, self.inverse)

    def unwarp(self, image: Image, size: Size | None = None) -> Image:
        """Straighten a distorted image."""
        return warp_smoothly(image, size, self)

    def _gain(self, r: Floats) -> Floats:
        return polyval(r * r, (1, *self.k))

    def _slope(self, r: Floats) -> Floats:
        """Of the distorted radius by the straight one."""
        return polyval(r * r, [(2 * n + 1) * k for n, k in enumerate((1, *self.k))])


def _term_count(order: int) -> int:
    return (order + 1) * (order + 2) // 2


def _terms(xy: Points, order: int) -> Floats:
    x, y = [np.ones(len(xy))], [np.ones(len(xy))]
    terms = [x[0]]
    for degree in range(1, order + 1):
        x.append(x[-1] * xy[:, 0])
        y.append(y[-1] * xy[:, 1])
        terms += [*(x[degree - n] * y[n] for n in range(1, degree)), x[degree], y[degree]]
    return np.array(terms).T


def _solve(design: Floats, values: Floats) -> Floats | None:
    solution, _, rank, _ = np.linalg.lstsq(design, values, rcond=UNDETERMINED)
    return solution if rank == design.shape[1] else None
