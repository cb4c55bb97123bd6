"""How far matches lie from a model, and the score that ranks models."""

from geomtasks.geometry.algebra import times, transposed
from geomtasks.geometry.compiled import step
from geomtasks.geometry.models import FUNDAMENTAL, HOMOGRAPHY, Floats, Nine, Table


@step
def sampson_squared(F: Nine, x0: float, y0: float, x1: float, y1: float) -> float:
    a1, b1, c1 = times(F, x0, y0, 1.0)
    a0, b0, _ = times(transposed(F), x1, y1, 1.0)
    r = a1 * x1 + b1 * y1 + c1
    return r * r / (a0 * a0 + b0 * b0 + a1 * a1 + b1 * b1)


@step
def transfer_squared(H: Nine, x0: float, y0: float, x1: float, y1: float) -> float:
    x, y, w = times(H, x0, y0, 1.0)
    dx, dy = x - w * x1, y - w * y1
    return (dx * dx + dy * dy) / (w * w)


@step
def squared_errors(kind: int, model: Nine, table: Table, errors: Floats) -> None:
    """Fill `errors` with each match's weighted squared Sampson distance from F, or transfer error in image 1."""
    n = table.shape[1]
    if kind == FUNDAMENTAL:
        for i in range(n):
            errors[i] = table[4, i] * sampson_squared(model, table[0, i], table[1, i], table[2, i], table[3, i])
    elif kind == HOMOGRAPHY:
        for i in range(n):
            errors[i] = table[4, i] * transfer_squared(model, table[0, i], table[1, i], table[2, i], table[3, i])
    else:
        for i in range(n):
            x, y, _ = times(model, table[0, i], table[1, i], 1.0)
            dx, dy = x - table[2, i], y - table[3, i]
            errors[i] = table[4, i] * (dx * dx + dy * dy)


@step
def closeness(error: float, threshold: float) -> float:
    """1 for a squared error of zero, falling to 0 at the threshold."""
    value = 1 - error / (threshold * threshold)
    return value if value > 0 else 0.0


@step
def score(table: Table, errors: Floats, threshold: float) -> float:
    """The inliers' worth, of which a closer one gives more: the complement of Tukey's biweight loss."""
    total = 0.0
    for i in range(len(errors)):
        c = closeness(errors[i], threshold)
        total += c * c * c * table[5, i]
    return total


@step
def count_within(errors: Floats, threshold: float) -> int:
    count = 0
    for i in range(len(errors)):
        count += errors[i] < threshold * threshold
    return count
