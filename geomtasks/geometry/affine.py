"""Weighted least squares for translation, rigid, similarity and affine transforms, in closed form."""

import math

from geomtasks.geometry.compiled import step
from geomtasks.geometry.models import AFFINE, RIGID, TRANSLATION, Floats, Nine, Table


@step
def fit_affine(kind: int, table: Table, weights: Floats) -> Nine:
    """The transform of this kind with the least weighted squared error. Rigid and similarity never mirror."""
    total = mx = my = mu = mv = 0.0
    for i in range(len(weights)):
        w = weights[i]
        total += w
        mx, my, mu, mv = mx + w * table[0, i], my + w * table[1, i], mu + w * table[2, i], mv + w * table[3, i]
    mx, my, mu, mv = mx / total, my / total, mu / total, mv / total
    xx = xy = yy = ux = uy = vx = vy = 0.0
    for i in range(len(weights)):
        x, y, u, v = table[0, i] - mx, table[1, i] - my, table[2, i] - mu, table[3, i] - mv
        wx, wy = weights[i] * x, weights[i] * y
        xx, xy, yy = xx + wx * x, xy + wx * y, yy + wy * y
        ux, uy, vx, vy = ux + u * wx, uy + u * wy, vx + v * wx, vy + v * wy
    if kind == TRANSLATION:
        a, b, c, d = 1.0, 0.0, 0.0, 1.0
    elif kind == AFFINE:
        det = xx * yy - xy * xy
        a, b = (ux * yy - uy * xy) / det, (uy * xx - ux * xy) / det
        c, d = (vx * yy - vy * xy) / det, (vy * xx - vx * xy) / det
    else:
        cosine, sine = ux + vy, vx - uy
        length = math.sqrt(cosine * cosine + sine * sine) if kind == RIGID else xx + yy
        a, b, c, d = cosine / length, -sine / length, sine / length, cosine / length
    return a, b, mu - a * mx - b * my, c, d, mv - c * mx - d * my, 0.0, 0.0, 1.0
