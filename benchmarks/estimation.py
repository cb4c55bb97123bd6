"""`geomtasks.estimate` at its defaults beside each peer at its best threshold, on the same matches. One core.

python -m benchmarks.estimation [posed planar tentatives affine sizes landmarks barrel]
"""

import itertools
import json
import sys
import time
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

import cv2
import numpy as np

import geomtasks
from benchmarks import scores
from benchmarks.data import DATA
from benchmarks.estimators import opencv, ours, peers
from geomtasks.features import two_view
from geomtasks.features.image_pair import estimate_from_features
from tests.geometry import synthetic

OVERLAPPING = 15
"""Two `posed` photos overlap when this many of their matches are within a pixel of the true F."""
TURN = 20
"""The estimators take turns, on this many problems each, so that a busy machine slows all alike."""
BARREL = 0.08
OUTER = 0.6
"""The outer part of the frame lies beyond this share of the way to a corner."""


@cache
def features(path):
    return geomtasks.extract(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))


def matched(path0, path1):
    f0, f1 = features(path0), features(path1)
    i, j = geomtasks.match(f0, f1, ratio=0.9).indices.T
    return f0.xy[i].astype(float), f1.xy[j].astype(float)


def compare(title, model, problems, thresholds, summarise, *, best=max, is_sorted=True, rivals=None):
    """`problems` are (xy0, xy1, error), where error takes a matrix and a mask."""
    entries = {("geomtasks", None): partial(ours, model)}
    entries |= {(name, t): f for name, f in (rivals or peers(model, is_sorted)).items() for t in thresholds}
    ours(model, *problems[0][:2], None)
    errors, seconds = defaultdict(list), defaultdict(float)
    for start, (entry, function) in itertools.product(range(0, len(problems), TURN), entries.items()):
        turn, started = problems[start : start + TURN], time.process_time()
        results = [function(xy0, xy1, entry[1]) for xy0, xy1, _ in turn]
        seconds[entry] += time.process_time() - started
        errors[entry] += [error(*found) for (_, _, error), found in zip(turn, results, strict=True)]
    print(f"\n| {model}, {len(problems)} problems | threshold | {title} | ms | ms at its quickest |\n{'|---' * 5}|")
    for name, group in itertools.groupby(entries, lambda entry: entry[0]):
        own = list(group)
        entry = best(own, key=lambda entry: summarise(errors[entry]))
        times = " | ".join(f"{1000 * s / len(problems):.3g}" for s in (seconds[entry], min(map(seconds.get, own))))
        print(f"| {name} | {entry[1] or 'default'} | {summarise(errors[entry]):.3g} | {times} |", flush=True)


def check_error(model, check0, check1, matrix, _):
    """Mean pixels, and at most 100, so that a failure counts as a large error and not an infinite one."""
    if matrix is None:
        return 100.0
    if model == "fundamental":
        return np.fmin(scores.sampson(matrix, check0, check1).mean(), 100)
    return np.fmin(np.linalg.norm(scores.project(matrix, check0) - check1, axis=1).mean(), 100)


def posed():
    def error(xy0, xy1, cameras, F, inliers):
        return 180 if F is None else scores.pose_error(F, xy0[inliers], xy1[inliers], *cameras)

    problems = []
    for scene in sorted((DATA / "posed").iterdir()):
        for (a, camera0), (b, camera1) in itertools.combinations(scores.read_cameras(scene).items(), 2):
            xy0, xy1 = matched(scene / "images" / a, scene / "images" / b)
            if (scores.sampson(scores.true_fundamental(camera0, camera1), xy0, xy1) < 1).sum() >= OVERLAPPING:
                problems.append((xy0, xy1, partial(error, xy0, xy1, (camera0, camera1))))
    compare("pose AUC", "fundamental", problems, (0.4, 0.75, 1.5), scores.pose_auc)


def planar():
    problems = []
    for sequence in sorted((DATA / "planar").iterdir()):
        first = sequence / "images" / "1.jpg"
        for name, H in scores.read_homographies(sequence).items():
            error = partial(lambda H, size, found, _: scores.corner_error(found, H, size), H, features(first).size)
            problems.append((*matched(first, first.with_name(name)), error))
    compare("corner AUC", "homography", problems, (1, 2, 3, 5, 8), scores.corner_auc)


def tentatives():
    """Each pair in ten random orders, because one run on eight pairs is mostly luck."""
    random = np.random.default_rng(0)
    for model, thresholds in (("fundamental", (0.5, 1, 2, 4)), ("homography", (2, 4, 8, 16))):
        problems = []
        for pair in json.loads((DATA / "tentatives" / f"{model}.json").read_text()).values():
            error = partial(check_error, model, *np.hsplit(np.array(pair["check"]), 2))
            for _ in range(10):
                problems.append((*(xy.copy() for xy in np.hsplit(random.permutation(pair["matches"]), 2)), error))
        compare("mean error, px", model, problems, thresholds, np.mean, best=min, is_sorted=False)


def made_up(model, count, share, repeats, rivals=None):
    random = np.random.default_rng(0)
    error, inliers = partial(check_error, model, *synthetic.exact(model, random, 200)), round(count * share)
    problems = [(*synthetic.noisy(model, random, inliers, count - inliers)[:2], error) for _ in range(repeats)]
    title = f"error, px, of {count:,} matches with {share:.0%} true"
    compare(title, model, problems, (1, 2, 3), np.mean, best=min, is_sorted=False, rivals=rivals)


def affine():
    for model, share in itertools.product(("similarity", "affine"), (0.8, 0.5, 0.2)):
        made_up(model, 1000, share, 100)


def sizes():
    for model, (count, repeats) in itertools.product(
        ("homography", "fundamental"), ((20, 200), (10_000, 10), (100_000, 4))
    ):
        made_up(model, count, 0.7, repeats, {"OpenCV USAC_MAGSAC": partial(opencv, model, cv2.USAC_MAGSAC)})


def landmarks():
    """From the photos: `geomtasks estimate`, and OpenCV's SIFT, ratio test at 0.8 and USAC_MAGSAC at 1 px."""
    print("\n| median Sampson distance of the check points, px | geomtasks | OpenCV |\n|---|---|---|")
    for file in sorted(DATA.glob("landmarks/*/check.txt")):
        paths, check = [file.with_name(f"{k}.jpg") for k in (0, 1)], np.hsplit(np.loadtxt(file), 2)
        fit, _, _ = estimate_from_features("fundamental", *map(features, paths), threshold=None, seed=0)
        (k0, d0), (k1, d1) = (cv2.SIFT.create(8192).detectAndCompute(cv2.imread(str(path), 0), None) for path in paths)
        kept = [a for a, b in cv2.BFMatcher().knnMatch(d0, d1, k=2) if a.distance < 0.8 * b.distance]
        xy0, xy1 = np.array([k0[m.queryIdx].pt for m in kept]), np.array([k1[m.trainIdx].pt for m in kept])
        found = fit.matrix, opencv("fundamental", cv2.USAC_MAGSAC, xy0, xy1, 1)[0]
        print(f"| {file.parent.name} |", *(f"{np.median(scores.sampson(F, *check)):.2f} |" for F in found))


def barrel():
    """Outer inliers of each photo with the next: straight, then with the keypoints or the photos distorted."""
    print(
        "\n| outer inliers | straight | keypoints distorted | photos distorted | their raw matches |\n"
        + "|---" * 5
        + "|"
    )
    for scene in sorted((DATA / "posed").iterdir()):
        paths = sorted((scene / "images").iterdir())
        straight = [features(path) for path in paths]
        centre = (np.array(straight[0].size) - 1) / 2
        lens = geomtasks.RadialDistortion((-BARREL,), tuple(centre), float(np.hypot(*centre)))
        moved = [replace(f, xy=lens(f.xy).astype(np.float32)) for f in straight]
        bent = [geomtasks.extract(lens.warp(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))) for path in paths]
        edge = OUTER * lens.unit
        bent_edge = edge * (1 - BARREL * OUTER**2)
        counts = [outer_counts(straight, centre, edge), *(outer_counts(f, centre, bent_edge) for f in (moved, bent))]
        kept = counts[1][0] / counts[0][0], *(counts[2] / counts[0])
        print(f"| {scene.name} | {counts[0][0]:,} |", *(f"{share:.1%} |" for share in kept))


def outer_counts(images, centre, radius):
    """Of inliers and of raw matches."""
    counts = np.zeros(2, int)
    for f0, f1 in itertools.pairwise(images):
        matches = geomtasks.match(f0, f1, ratio=two_view.RATIO)
        view, outer = two_view.verify(f0, f1, matches, seed=0), np.hypot(*(f0.xy - centre).T) > radius
        counts += outer[view.inliers[:, 0]].sum() if view else 0, outer[matches.indices[:, 0]].sum()
    return counts


PARTS = {part.__name__: part for part in (posed, planar, tentatives, affine, sizes, landmarks, barrel)}

if __name__ == "__main__":
    cv2.setNumThreads(1)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
