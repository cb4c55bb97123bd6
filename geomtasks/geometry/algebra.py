"""Small fixed-size algebra for kernels. LAPACK's call overhead alone would exceed these."""

import math

import numpy as np

from geomtasks.geometry.compiled import step
from geomtasks.geometry.models import Floats, Nine

NO_MODEL: Nine = (np.nan,) * 9
"""Fits no match, because every comparison with its errors is false."""


@step
def nine(v: Floats) -> Nine:
    return v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8]


@step
def dot(a: Nine, b: Nine) -> float:
    total = 0.0
    for i in range(9):
        total += a[i] * b[i]
    return total


@step
def mix(s: float, a: Nine, t: float, b: Nine) -> Nine:
    """s a + t b."""
    return (
        s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2],
        s * a[3] + t * b[3], s * a[4] + t * b[4], s * a[5] + t * b[5],
        s * a[6] + t * b[6], s * a[7] + t * b[7], s * a[8] + t * b[8],
    )  # fmt: skip


@step
def unit(a: Nine) -> Nine:
    return mix(1 / math.sqrt(dot(a, a)), a, 0.0, a)


@step
def transposed(a: Nine) -> Nine:
    return a[0], a[3], a[6], a[1], a[4], a[7], a[2], a[5], a[8]


@step
def times(a: Nine, x: float, y: float, w: float) -> tuple[float, float, float]:
    return a[0] * x + a[1] * y + a[2] * w, a[3] * x + a[4] * y + a[5] * w, a[6] * x + a[7] * y + a[8] * w


@step
def product(a: Nine, b: Nine) -> Nine:
    columns = transposed(b)
    return times(columns, a[0], a[1], a[2]) + times(columns, a[3], a[4], a[5]) + times(columns, a[6], a[7], a[8])


@step
def cross(a: Nine, b: Nine) -> tuple[float, float, float]:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@step
def cofactors(a: Nine) -> Nine:
    """The gradient of the determinant, which is dot(a, cofactors(a)) / 3. Transposed, it inverts `a` up to scale."""
    row0, row1, row2 = (a[0], a[1], a[2]), (a[3], a[4], a[5]), (a[6], a[7], a[8])
    return cross(row1, row2) + cross(row2, row0) + cross(row0, row1)


@step
def rank_two(a: Nine) -> Nine:
    """A singular matrix of unit norm near `a`, by Newton steps on the determinant."""
    for _ in range(4):
        gradient = cofactors(a)
        a = mix(1.0, a, -dot(a, gradient) / (3 * dot(gradient, gradient)), gradient)
    return unit(a)


@step
def cubic_roots(a: float, b: float, c: float) -> tuple[float, float, float]:
    """The real roots of x³ + a x² + b x + c, padded with NaN."""
    shift = a / 3
    q = shift * shift - b / 3
    r = shift * (shift * shift - b / 2) + c / 2
    if r * r < q * q * q:
        radius = math.sqrt(q)
        cosine = math.cos(math.acos(r / (q * radius)) / 3)
        sine = math.sqrt(3 * (1 - cosine * cosine))
        return -2 * radius * cosine - shift, radius * (cosine + sine) - shift, radius * (cosine - sine) - shift
    u = -math.copysign((abs(r) + math.sqrt(r * r - q * q * q)) ** (1 / 3), r)
    return u + q / u - shift, np.nan, np.nan


@step
def solve_positive(A: Floats, x: Floats, n: int) -> None:
    """Overwrite x[:n] with A⁻¹ x, for positive definite A given by its lower triangle, which is destroyed."""
    for j in range(n):
        inverse = 1 / A[j, j]
        for i in range(n - 1, j, -1):
            factor = A[i, j] * inverse
            for k in range(j + 1, i + 1):
                A[i, k] -= factor * A[k, j]
            x[i] -= factor * x[j]
    for j in range(n - 1, -1, -1):
        for i in range(j + 1, n):
            x[j] -= A[i, j] * x[i]
        x[j] /= A[j, j]
