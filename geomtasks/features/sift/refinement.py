"""Place an extremum of the difference of Gaussians to a fraction of a pixel and of a layer, and rate it."""

import math

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.sift.vectors import filled, lanes, load
from geomtasks.features.vector_code import step

LAYERS = 3
"""Scales searched in each octave."""
REACH = 2
"""Pixels on each side of an extremum that are read."""
FIELDS = 4
"""x, y, layer and strength."""
EDGE_RATIO = 10
"""The most that one principal curvature may exceed the other. Along an edge, a position is ill defined."""
MOST_LAYERS, MOST_PIXELS, MOST_CORRECTION = 0.7, 1.2, 0.6
"""How far from its samples each fit is believed."""
DRIFT_PENALTY = 10
"""A blob whose centre moves with the scale also moves with the viewpoint, so it is rated lower."""

type Taps = tuple[float, float, float, float, float]


@step
def refine(
    dog: NDArray[np.float32],
    rows: NDArray[np.int64],
    layer: int,
    x: int,
    y: int,
    found: NDArray[np.float32],
    count: int,
) -> bool:
    """Write found[count], unless the extremum is unstable. rows[layer, REACH + dy] is where a row of `dog` starts."""
    value, gx, gy, xx, yy, xy = _derivatives(dog, rows, layer, x)
    if (xx + yy) ** 2 * EDGE_RATIO >= (EDGE_RATIO + 1) ** 2 * (xx * yy - xy * xy):
        return False
    up, middle = lanes(load(dog, rows[layer, REACH - 1] + x - 1)), lanes(load(dog, rows[layer, REACH] + x - 1))
    if (value == up[0]) | (value == up[1]) | (value == up[2]) | (value == middle[0]):
        return False  # Of equal neighbours, the first stands for all.

    # The peak of the quadratic in x, y and layer. As the layer changes, the peak in x and y moves by the drift.
    below, above = _derivatives(dog, rows, layer - 1, x), _derivatives(dog, rows, layer + 1, x)
    gs, xs, ys = (above[0] - below[0]) / 2, (above[1] - below[1]) / 2, (above[2] - below[2]) / 2
    dx, dy = _newton_step(gx, gy, xx, yy, xy)
    drift_x, drift_y = _newton_step(xs, ys, xx, yy, xy)
    ds = -(gs + xs * dx + ys * dy) / (above[0] + below[0] - 2 * value + xs * drift_x + ys * drift_y)
    ds = min(max(ds, -MOST_LAYERS), MOST_LAYERS)
    dx, dy = dx + ds * drift_x, dy + ds * drift_y
    if not (abs(dx) < MOST_PIXELS and abs(dy) < MOST_PIXELS):
        return False

    peak = abs(value + (gx * dx + gy * dy + gs * ds) / 2)
    variance = (1 + (layer - 1) / LAYERS) ** 2 * 1.6  # Near enough 2^(2 layer / LAYERS), the layer's σ².
    strength = peak / math.sqrt(1 + DRIFT_PENALTY * (drift_x**2 + drift_y**2) / variance)
    ex, ey = _correction(dog, rows, layer, x, dx, dy, ds)
    if abs(ex) < MOST_CORRECTION and abs(ey) < MOST_CORRECTION:
        dx, dy = dx + ex, dy + ey
    found[count, 0], found[count, 1], found[count, 2], found[count, 3] = x + dx, y + dy, layer + ds, strength
    return True


@step
def _derivatives(dog: NDArray[np.float32], rows: NDArray[np.int64], layer: int, x: int) -> tuple[float, ...]:
    """The value, its gradient and its Hessian, by central differences."""
    up, middle = lanes(load(dog, rows[layer, REACH - 1] + x - 1)), lanes(load(dog, rows[layer, REACH] + x - 1))
    down = lanes(load(dog, rows[layer, REACH + 1] + x - 1))
    xx, yy = middle[0] + middle[2] - 2 * middle[1], up[1] + down[1] - 2 * middle[1]
    xy = (down[2] - down[0] - up[2] + up[0]) / 4
    return middle[1], (middle[2] - middle[0]) / 2, (down[1] - up[1]) / 2, xx, yy, xy


@step
def _newton_step(gx: float, gy: float, xx: float, yy: float, xy: float) -> tuple[float, float]:
    inverse = 1 / (xx * yy - xy * xy)
    return (xy * gy - yy * gx) * inverse, (xy * gx - xx * gy) * inverse


@step
def _correction(
    dog: NDArray[np.float32], rows: NDArray[np.int64], layer: int, x: int, dx: float, dy: float, ds: float
) -> tuple[float, float]:
    """A Newton step on the quartic through 5×5 samples. At these small scales, a quadratic leans towards the pixels."""
    value_y, slope_y, bend_y = _quartic(dy)
    values = slopes = bends = filled(0)
    for i in range(2 * REACH + 1):
        row = (1 - ds * ds) * load(dog, rows[layer, i] + x - REACH)
        row += ds * (ds - 1) / 2 * load(dog, rows[layer - 1, i] + x - REACH)
        row += ds * (ds + 1) / 2 * load(dog, rows[layer + 1, i] + x - REACH)
        values, slopes, bends = values + value_y[i] * row, slopes + slope_y[i] * row, bends + bend_y[i] * row
    value_x, slope_x, bend_x = _quartic(dx)
    value, slope, bend = lanes(values), lanes(slopes), lanes(bends)
    gx, gy = _dot(slope_x, value), _dot(value_x, slope)
    return _newton_step(gx, gy, _dot(bend_x, value), _dot(value_x, bend), _dot(slope_x, slope))


@step
def _quartic(t: float) -> tuple[Taps, Taps, Taps]:
    """Weights of the samples at −2 … 2 that give their quartic's value, first and second derivative at t."""
    t2, t3, t4 = t * t * (1 / 2), t * t * t * (1 / 6), t * t * t * t * (1 / 24)
    return _taps(1.0, t, t2, t3, t4), _taps(0.0, 1.0, t, t2, t3), _taps(0.0, 0.0, 1.0, t, t2)


@step
def _taps(d0: float, d1: float, d2: float, d3: float, d4: float) -> Taps:
    """The five-point stencils of the value and of four derivatives at 0, summed with these weights."""
    odd1, odd2 = 2 / 3 * d1 - d3, d3 / 2 - 1 / 12 * d1
    even1, even2 = 4 / 3 * d2 - 4 * d4, d4 - 1 / 12 * d2
    return even2 - odd2, even1 - odd1, d0 - 2.5 * d2 + 6 * d4, even1 + odd1, even2 + odd2


@step
def _dot(taps: Taps, x: tuple[float, ...]) -> float:
    return (taps[0] * x[0] + taps[1] * x[1]) + taps[2] * x[2] + (taps[3] * x[3] + taps[4] * x[4])
