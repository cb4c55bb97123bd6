"""Any one model from two images' features."""

import numpy as np

from geomtasks.features.keypoints import Features
from geomtasks.features.matching import match
from geomtasks.features.two_view import RATIO, verify
from geomtasks.geometry.estimate import Fit, estimate
from geomtasks.geometry.models import Model, Points

NOISY, WIDE = (1.5, 2.5), 3.0
"""Working pixels. If F's threshold adapts into this range the lenses are the likely cause, and a tight F fits only
part of the frame. It is then sought again at WIDE."""


def estimate_from_features(
    model: Model, f0: Features, f1: Features, *, threshold: float | None, seed: int
) -> tuple[Fit | None, Points, Points]:
    """The model, if the images are a verified pair, and the matches in full-size pixels: the verified ones first."""
    matches = match(f0, f1, ratio=RATIO)
    pairs, view = matches.indices, verify(f0, f1, matches, seed=seed)
    if view is None:
        return None, f0.xy[pairs[:, 0]].astype(float), f1.xy[pairs[:, 1]].astype(float)
    pairs = np.concatenate([view.inliers, pairs[~np.isin(pairs[:, 0], view.inliers[:, 0])]])
    xy0, xy1, pixel = f0.xy[pairs[:, 0]].astype(float), f1.xy[pairs[:, 1]].astype(float), max(f0.pixel, f1.pixel)
    fit = estimate(model, xy0, xy1, threshold=threshold, seed=seed, pixel=pixel)
    if fit and model == "fundamental" and threshold is None and NOISY[0] < fit.threshold / pixel < NOISY[1]:
        fit = estimate(model, xy0, xy1, threshold=WIDE * pixel, seed=seed) or fit
    return fit, xy0, xy1
