"""The last refinement of a model, on all matches, at a width that follows their noise."""

import math

import numpy as np

from geomtasks.geometry.compiled import stage, step
from geomtasks.geometry.models import SAMPLE_SIZES, Floats, Nine, Table
from geomtasks.geometry.refine import improve, new_scratch
from geomtasks.geometry.residuals import score, squared_errors

NOISE_WIDTHS = (4.0, 4.0, 4.0, 4.0, 4.0, 6.2)
"""The width in mean residuals. For Gaussian noise that is about 5σ, where Tukey's loss is 96% efficient."""
WIDEST = 10.0
"""In usual widths."""
DOUBT = 16
"""The usual width counts as this many matches, so that a handful cannot move it far."""
STEPS = 20


@stage
def polish(kind: int, model: Nine, table: Table, width: float, usual: float) -> tuple[Nine, float]:
    """The refined model and the last width. With a `usual` width of 0, the width stays as given."""
    errors, scratch, reached = np.empty(table.shape[1]), new_scratch(), 0.0
    squared_errors(kind, model, table, errors)
    for _ in range(STEPS):
        if usual:
            total, count = _residuals_within(errors, width)
            free = max(count - SAMPLE_SIZES[kind], 0.0)  # The model can fit a sample's worth exactly.
            width = min((NOISE_WIDTHS[kind] * total + DOUBT * usual) / (free + DOUBT), WIDEST * usual)
        before, earlier = score(table, errors, width), reached
        polished = improve(kind, model, table, errors, width, scratch, np.bool_(False))
        squared_errors(kind, polished, table, errors)
        reached = score(table, errors, width)
        if not reached >= before:
            break
        model = polished
        if abs(reached - earlier) < 1e-3 * reached:
            break
    return model, width


@step
def _residuals_within(errors: Floats, width: float) -> tuple[float, float]:
    """Their sum and their count."""
    total = count = 0.0
    for i in range(len(errors)):
        inside = errors[i] < width * width
        total += math.sqrt(errors[i]) if inside else 0.0
        count += inside
    return total, count
