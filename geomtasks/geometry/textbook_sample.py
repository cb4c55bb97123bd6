"""What the textbook RANSAC does with a sample: the 8-point algorithm, then the same on all of its inliers."""

from typing import NamedTuple

import numpy as np

from geomtasks.geometry.algebra import nine
from geomtasks.geometry.compiled import stage
from geomtasks.geometry.linear import linear_fundamental
from geomtasks.geometry.models import FUNDAMENTAL, Floats, Nine, Table
from geomtasks.geometry.residuals import count_within, squared_errors


class Textbook(NamedTuple):
    """The settings that only the textbook RANSAC for F has."""

    sample_size: int = 8
    normalisation: float = 2**0.5
    """The mean distance from their centroid to which points are scaled; 0 leaves them in pixels."""


@stage
def textbook_model(table: Table, sample: Table, threshold: float, errors: Floats, textbook: Textbook) -> Nine:
    """F from a sample, refitted on its inliers. `errors` is left holding its squared errors."""
    for _ in range(2):
        F = nine(linear_fundamental(sample[:2].T, sample[2:4].T, textbook.normalisation).ravel())
        squared_errors(FUNDAMENTAL, F, table, errors)
        if count_within(errors, threshold) <= textbook.sample_size:
            break
        sample = np.ascontiguousarray(table[:, errors < threshold * threshold])
    return F
