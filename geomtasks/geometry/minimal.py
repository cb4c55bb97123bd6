"""Models from the fewest matches that fix them. A degenerate sample gives NO_MODEL."""

from geomtasks.geometry.algebra import (
    NO_MODEL,
    cofactors,
    cross,
    cubic_roots,
    dot,
    mix,
    nine,
    product,
    times,
    transposed,
)
from geomtasks.geometry.compiled import step
from geomtasks.geometry.models import AFFINE, HOMOGRAPHY, TRANSLATION, Floats, Nine, Table


@step
def _area(sample: Table, row: int, i: int, j: int, k: int, gap: float) -> float:
    """Twice the signed area of a triangle in the image whose x is `row`; 0 if it is thinner than `gap`."""
    ax, ay = sample[row, j] - sample[row, i], sample[row + 1, j] - sample[row + 1, i]
    bx, by = sample[row, k] - sample[row, i], sample[row + 1, k] - sample[row + 1, i]
    area = ax * by - ay * bx
    return area if area * area > gap * gap * (ax * ax + ay * ay + bx * bx + by * by) / 2 else 0.0


@step
def is_spread(kind: int, sample: Table, gap: float) -> bool:
    """Whether a transform's sample lies `gap` apart in both images, off one line, and without folding the plane."""
    if kind == TRANSLATION:
        return True
    if kind < AFFINE:
        for row in range(0, 4, 2):
            dx, dy = sample[row, 1] - sample[row, 0], sample[row + 1, 1] - sample[row + 1, 0]
            if dx * dx + dy * dy <= gap * gap:
                return False
        return True
    side = 1.0
    for i in range(4 if kind == HOMOGRAPHY else 1):
        j, k = (i + 1) & 3, (i + 2) & 3
        turn = _area(sample, 0, i, j, k, gap) * _area(sample, 2, i, j, k, gap)
        if turn == 0 or (i > 0 and turn * side < 0):
            return False
        side = turn
    return True


@step
def _from_basis(x: Floats, y: Floats) -> Nine:
    """The homography that takes the three axes and (1, 1, 1) to four points."""
    a, b, c = times(cofactors((x[0], y[0], 1.0, x[1], y[1], 1.0, x[2], y[2], 1.0)), x[3], y[3], 1.0)
    return a * x[0], b * x[1], c * x[2], a * y[0], b * y[1], c * y[2], a, b, c


@step
def four_point(sample: Table) -> Nine:
    return product(_from_basis(sample[2], sample[3]), transposed(cofactors(_from_basis(sample[0], sample[1]))))


@step
def seven_point(sample: Table, rows: Floats) -> tuple[Nine, Nine, Nine]:
    """Up to three F through seven matches. `rows` is (9, 9) scratch."""
    for i in range(7):
        x0, y0, x1, y1 = sample[0, i], sample[1, i], sample[2, i], sample[3, i]
        _put(rows, i, (x1 * x0, x1 * y0, x1, y1 * x0, y1 * y0, y1, x0, y0, 1.0))
    # Gauss–Jordan elimination leaves the pencil x A + B of matrices that fit all seven.
    for column in range(7):
        pivot, largest = column, 0.0
        for i in range(column, 7):
            if abs(rows[i, column]) > largest:
                pivot, largest = i, abs(rows[i, column])
        row = nine(rows[pivot])
        row = mix(1 / (rows[pivot, column] if largest > 1e-14 else 1e-14), row, 0.0, row)
        _put(rows, pivot, nine(rows[column]))
        for i in range(7):
            _put(rows, i, mix(1.0, nine(rows[i]), -rows[i, column], row))
        _put(rows, column, row)
    A = (rows[0, 7], rows[1, 7], rows[2, 7], rows[3, 7], rows[4, 7], rows[5, 7], rows[6, 7], -1.0, 0.0)
    B = (rows[0, 8], rows[1, 8], rows[2, 8], rows[3, 8], rows[4, 8], rows[5, 8], rows[6, 8], 0.0, -1.0)
    minors_A, minors_B = cofactors(A), cofactors(B)
    det_A, det_B = dot(A, minors_A) / 3, dot(B, minors_B) / 3
    if abs(det_A) < abs(det_B):  # Dividing by the larger keeps the roots finite, as for a rectified pair.
        A, B, minors_A, minors_B, det_A, det_B = B, A, minors_B, minors_A, det_B, det_A
    if det_A == 0:
        return A, B, NO_MODEL
    x, y, z = cubic_roots(dot(B, minors_A) / det_A, dot(A, minors_B) / det_A, det_B / det_A)
    return mix(x, A, 1.0, B), mix(y, A, 1.0, B), mix(z, A, 1.0, B)


@step
def _put(rows: Floats, i: int, values: Nine) -> None:
    for j in range(9):
        rows[i, j] = values[j]


@step
def in_front(F: Nine, sample: Table, size: int) -> bool:
    """The oriented epipolar constraint: real points lie on matching halves of their epipolar lines."""
    c = cofactors(F)  # Each column is a multiple of the epipole in image 1.
    epipole = (c[0], c[3], c[6])
    for other in ((c[1], c[4], c[7]), (c[2], c[5], c[8])):
        if abs(other[0]) + abs(other[1]) + abs(other[2]) > abs(epipole[0]) + abs(epipole[1]) + abs(epipole[2]):
            epipole = other
    positive = 0
    for i in range(size):
        a, b, _ = cross(epipole, (sample[2, i], sample[3, i], 1.0))
        p, q, _ = times(F, sample[0, i], sample[1, i], 1.0)
        positive += a * p + b * q > 0
    return positive == 0 or positive == size


@step
def plane_and_parallax(H: Nine, sample: Table) -> Nine:
    """F from a plane's H and two matches off it, whose parallax points at the epipole."""
    line0 = cross(times(H, sample[0, 0], sample[1, 0], 1.0), (sample[2, 0], sample[3, 0], 1.0))
    line1 = cross(times(H, sample[0, 1], sample[1, 1], 1.0), (sample[2, 1], sample[3, 1], 1.0))
    x, y, w = cross(line0, line1)
    return product((0.0, -w, y, w, 0.0, -x, -y, x, 0.0), H)
