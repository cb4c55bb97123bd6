"""Our estimator and its peers behind one call: (xy0, xy1, threshold) to a matrix and a mask of inliers."""

from functools import partial
from importlib.util import find_spec

import cv2
import numpy as np

import geomtasks
from geomtasks.learning.corners import homography_to_offsets

CONFIDENCE, ITERATIONS = 0.999, 10_000
"""Our defaults, given to OpenCV too. The other peers keep their own."""
USAC = ("USAC_PROSAC", "USAC_FAST", "USAC_MAGSAC", "USAC_ACCURATE")


def ours(model, xy0, xy1, threshold):
    fit = geomtasks.estimate(model, xy0, xy1, threshold=threshold)
    return (None, None) if fit is None else (fit.matrix, fit.inliers)


def opencv(model, method, xy0, xy1, threshold):
    if model == "fundamental":
        matrix, mask = cv2.findFundamentalMat(xy0, xy1, method, threshold, CONFIDENCE, ITERATIONS)
    elif model == "homography":
        matrix, mask = cv2.findHomography(xy0, xy1, method, threshold, maxIters=ITERATIONS, confidence=CONFIDENCE)
    else:
        find = cv2.estimateAffine2D if model == "affine" else cv2.estimateAffinePartial2D
        matrix, mask = find(xy0, xy1, None, method, threshold, ITERATIONS, CONFIDENCE)
        matrix = None if matrix is None else np.vstack([matrix, [0, 0, 1]])
    return (None, None) if matrix is None else (matrix[:3], mask.ravel() > 0)


def opencv_offsets(patches: np.ndarray, features: str, reach: float) -> np.ndarray:
    """SIFT with the ratio test and MAGSAC, or the paper's baseline: ORB's best 25 matches and RANSAC."""
    offsets = np.zeros((len(patches), 4, 2))
    detector = cv2.ORB.create() if features == "orb" else cv2.SIFT.create(0, 3, 0.01, enable_precise_upscale=True)
    for k, pair in enumerate(patches):
        (a, of_a), (b, of_b) = (detector.detectAndCompute(patch, None) for patch in pair)
        if min(len(a), len(b)) < 4:
            continue
        if features == "orb":
            matches = sorted(cv2.BFMatcher(cv2.NORM_HAMMING, True).match(of_b, of_a), key=lambda m: m.distance)[:25]
        else:
            matches = [m for m, n in cv2.BFMatcher().knnMatch(of_b, of_a, 2) if m.distance < 0.8 * n.distance]
        if len(matches) >= 4:
            xy = np.float32([(b[m.queryIdx].pt, a[m.trainIdx].pt) for m in matches])
            H = cv2.findHomography(xy[:, 0], xy[:, 1], cv2.RANSAC if features == "orb" else cv2.USAC_MAGSAC, 3)[0]
            if H is not None:
                offsets[k] = homography_to_offsets(H, pair.shape[1]).clip(-reach, reach)
    return offsets


def poselib(model, is_sorted, xy0, xy1, threshold):
    import poselib

    options = {"max_epipolar_error": threshold, "max_reproj_error": threshold, "progressive_sampling": is_sorted}
    matrix, facts = getattr(poselib, f"estimate_{model}")(xy0, xy1, options, {})
    return matrix, np.array(facts["inliers"], bool)


def superansac(model, is_sorted, xy0, xy1, threshold):
    import pysuperansac

    settings = pysuperansac.RANSACSettings()
    settings.inlier_threshold = threshold
    settings.sampler = pysuperansac.SamplerType.PROSAC if is_sorted else pysuperansac.SamplerType.Uniform
    find = pysuperansac.estimateFundamentalMatrix if model == "fundamental" else pysuperansac.estimateHomography
    matches = np.hstack([xy0, xy1])
    matrix, inliers, _, _ = find(matches, list(matches.max(axis=0) + 1), config=settings)
    return (matrix, np.isin(np.arange(len(xy0)), inliers)) if len(inliers) else (None, None)


def peers(model, is_sorted):
    """Each peer that is installed and has this model, by name."""
    if model in ("similarity", "affine"):
        return {"OpenCV RANSAC": partial(opencv, model, cv2.RANSAC)}
    methods = (*USAC, "RHO", "RANSAC") if model == "homography" else USAC
    found = {f"OpenCV {method}": partial(opencv, model, getattr(cv2, method)) for method in methods}
    for name, module, function in (("PoseLib", "poselib", poselib), ("SupeRANSAC", "pysuperansac", superansac)):
        if find_spec(module):
            found[name] = partial(function, model, is_sorted)
    return found
