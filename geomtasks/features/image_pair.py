"""Any one model from two images' features."""

from geomtasks.features.keypoints import Features
from geomtasks.features.matching import match
from geomtasks.features.two_view import RATIO, verify
from geomtasks.geometry.estimate import Fit, estimate
from geomtasks.geometry.models import Model, Points


def estimate_from_features(
    model: Model, f0: Features, f1: Features, *, threshold: float | None, seed: int
) -> tuple[Fit | None, Points, Points]:
    """The model of the matches that `verify` finds, guided ones included, and those matches in full-size pixels."""
    matches = match(f0, f1, ratio=RATIO)
    view = verify(f0, f1, matches, seed=seed)
    i, j = (matches.indices if view is None else view.inliers).T
    xy0, xy1 = f0.xy[i].astype(float), f1.xy[j].astype(float)
    if view is None:
        return None, xy0, xy1
    return estimate(model, xy0, xy1, threshold=threshold, seed=seed, pixel=max(f0.pixel, f1.pixel)), xy0, xy1
