"""Our SIFT beside OpenCV's, on one thread, in CPU time. The two take turns on each image.

python -m benchmarks.features posed|planar|survey|small|turn|large|orb
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import geomtasks
from benchmarks import scores
from benchmarks.data import DATA
from benchmarks.process import measure
from geomtasks import Features
from geomtasks.io.images import read_image
from geomtasks.settings import DEFAULT_MAX_SIZE

COUNT = 4096
VERIFIED = 15


def opencv_sift(grey: np.ndarray) -> Features:
    """At its best: a low contrast threshold, the unbiased enlargement, and RootSIFT."""
    sift = cv2.SIFT.create(COUNT, contrastThreshold=0.01, enable_precise_upscale=True)
    points, values = sift.detectAndCompute(grey, None)
    x, y, size, degrees = np.array([(*p.pt, p.size, p.angle) for p in points], np.float32).T
    root = np.rint(512 * np.sqrt(values / values.sum(axis=1, keepdims=True))).clip(0, 255).astype(np.uint8)
    return Features(np.column_stack([x, y]), size / 2, np.radians(degrees), root, grey.shape[::-1])


SIFTS = {"geomtasks": geomtasks.extract, "OpenCV": opencv_sift}


def take_turns(title: str, inputs: Iterable, rivals: dict[str, Callable]) -> dict[str, list]:
    """Each rival's result for each input. Prints its mean time, and that over the first rival's."""
    inputs = list(inputs)
    results, seconds = {name: [] for name in rivals}, dict.fromkeys(rivals, 0.0)
    for function in rivals.values():
        function(inputs[0])
    for item, (name, function) in itertools.product(inputs, rivals.items()):
        started = time.process_time()
        results[name].append(function(item))
        seconds[name] += time.process_time() - started
    first = next(iter(seconds.values()))
    print(f"{title}:", ", ".join(f"{n} {1000 * s / len(inputs):.3g} ms ({s / first:.3g}×)" for n, s in seconds.items()))
    return results


def greys(folder: Path) -> list[np.ndarray]:
    return [read_image(path).pixels for path in sorted(folder.glob("*.jpg"))]


def matched(f0: Features, f1: Features) -> tuple[np.ndarray, np.ndarray]:
    i, j = geomtasks.match(f0, f1).indices.T
    return f0.xy[i], f1.xy[j]


def geometric_mean(counts: Iterable[int]) -> float:
    return float(np.expm1(np.mean(np.log1p(list(counts)))))


def posed() -> None:
    """True matches lie within 1 px of the true epipolar geometry. The AUC is over three seeds."""
    totals = {name: ([], []) for name in SIFTS}
    for scene in sorted((DATA / "posed").iterdir()):
        cameras = [camera for _, camera in sorted(scores.read_cameras(scene).items())]
        for name, found in take_turns(scene.name, greys(scene / "images"), SIFTS).items():
            true, errors = [], []
            for (f0, camera0), (f1, camera1) in itertools.combinations(zip(found, cameras, strict=True), 2):
                xy0, xy1 = matched(f0, f1)
                true.append((scores.sampson(scores.true_fundamental(camera0, camera1), xy0, xy1) < 1).sum())
                for seed in range(3):
                    fit = geomtasks.estimate("fundamental", xy0, xy1, seed=seed)
                    ends = (xy0[fit.inliers], xy1[fit.inliers]) if fit else ((), ())
                    errors.append(scores.pose_error(fit and fit.matrix, *ends, camera0, camera1))
            print(f"  {name}: {geometric_mean(true):.1f} true matches, pose AUC {scores.pose_auc(errors):.1f}")
            totals[name][0].extend(true)
            totals[name][1].extend(errors)
    for name, (true, errors) in totals.items():
        print(f"all, {name}: {geometric_mean(true):.1f} true matches, pose AUC {scores.pose_auc(errors):.1f}")


def homographies(title: str, pairs: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> None:
    """Each pair is two images and the true H between them."""
    for name, found in take_turns(title, (image for pair in pairs for image in pair[:2]), SIFTS).items():
        verified, errors = 0, []
        for f0, f1, (_, _, H) in zip(found[::2], found[1::2], pairs, strict=True):
            fit = geomtasks.estimate("homography", *matched(f0, f1))
            verified += bool(fit and fit.inliers.sum() >= VERIFIED)
            errors.append(scores.corner_error(fit and fit.matrix, H, f0.size))
        print(f"  {name}: {verified} of {len(pairs)} verified, corner AUC {scores.corner_auc(errors):.1f}")


def planar() -> None:
    pairs = [
        (*(read_image(sequence / "images" / file).pixels for file in ("1.jpg", name)), H)
        for sequence in sorted((DATA / "planar").iterdir())
        for name, H in scores.read_homographies(sequence).items()
    ]
    homographies("planar", pairs)


def small() -> None:
    """Each test photo and a warp of it, with corners moved by up to 70 px, both halved to 320×240 and given noise."""
    random, pairs = np.random.default_rng(1), []
    corners, double = (
        np.float32([[0, 0], [319, 0], [319, 239], [0, 239]]),
        np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]),
    )
    for photo in greys(DATA / "photos" / "test"):
        H = cv2.getPerspectiveTransform(corners, corners + random.uniform(-70, 70, (4, 2)).astype(np.float32))
        views = photo, cv2.warpPerspective(photo, double @ H @ np.linalg.inv(double), (640, 480))
        halves = (cv2.resize(view, (320, 240), interpolation=cv2.INTER_AREA) for view in views)
        pairs.append((*(random.normal(half, 3).clip(0, 255).astype(np.uint8) for half in halves), H))
    homographies("320×240", pairs)


def survey() -> None:
    """Each photo with its 20 nearest by GPS."""
    pictures = [read_image(path) for path in sorted((DATA / "survey" / "seneca").glob("*.jpg"))]
    north, east = np.radians([(picture.metadata.latitude, picture.metadata.longitude) for picture in pictures]).T
    places = north + 1j * east * np.cos(north[0])
    near = np.argsort(abs(places - places[:, None]), axis=1)[:, 1:21]
    pairs = {(min(a, b), max(a, b)) for a, others in enumerate(near) for b in others}
    for name, found in take_turns("seneca", (picture.pixels for picture in pictures), SIFTS).items():
        fits = (geomtasks.estimate("fundamental", *matched(found[a], found[b])) for a, b in pairs)
        inliers = np.array([fit.inliers.sum() for fit in fits if fit])
        print(
            f"  {name}: {(inliers >= VERIFIED).sum()} of {len(pairs)} verified, {(inliers >= 30).sum()} with 30;"
            f" fewest keypoints {min(map(len, found))}"
        )


def turn() -> None:
    photos = greys(DATA / "posed" / "entry-P10" / "images") + greys(DATA / "photos" / "test")[:10]
    for kind in ("sift", "orb"):
        biases = []
        for photo in photos:
            xy0, xy1 = matched(*(geomtasks.extract(view, features=kind) for view in (photo, photo[::-1, ::-1])))
            error = xy0 + xy1 + 1 - photo.shape[::-1]
            biases.append(abs(error[abs(error).max(axis=1) < 2].mean(axis=0)).max())
        print(f"{kind}: the largest bias of {len(photos)} photos is {max(biases):.4f} px")


def ours_from_file(path: Path) -> Features:
    picture = read_image(path, DEFAULT_MAX_SIZE)
    return geomtasks.extract(picture.pixels, size=picture.size)


def opencv_from_file(flag: int, path: Path) -> Features:
    grey = cv2.imread(str(path), flag)
    zoom = DEFAULT_MAX_SIZE / max(grey.shape)
    return opencv_sift(cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA))


def large() -> None:
    """Sixteen photos side by side, so that the file has a real photo's detail in every pixel."""
    tiles = [cv2.imread(str(path)) for path in sorted((DATA / "posed" / "castle-P19" / "images").iterdir())]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.jpg"
        cv2.imwrite(str(path), np.vstack([np.hstack(tiles[i : i + 4]) for i in range(0, 16, 4)])[:4000, :6000])
        rivals = {
            "geomtasks": ours_from_file,
            "OpenCV": partial(opencv_from_file, cv2.IMREAD_GRAYSCALE),
            "OpenCV, decoding at half size": partial(opencv_from_file, cv2.IMREAD_REDUCED_GRAYSCALE_2),
        }
        take_turns(f"a 24-megapixel JPEG of {path.stat().st_size / 1e6:.1f} MB", [path] * 5, rivals)
        script = f"import time, benchmarks.features as b; b.ours_from_file({str(path)!r}); time.sleep(1)"
        print(f"  peak memory of the whole process: {measure(sys.executable, '-c', script).driver_mb:.0f} MB")


def orb() -> None:
    def opencv(grey: np.ndarray) -> tuple:
        points, descriptors = cv2.ORB.create(COUNT).detectAndCompute(grey, None)
        return cv2.KeyPoint.convert(points), descriptors

    rivals = {"geomtasks": partial(geomtasks.extract, features="orb"), "OpenCV": opencv}
    take_turns("ORB, 1536×1024", greys(DATA / "posed" / "castle-P19" / "images"), rivals)
    take_turns("ORB, 640×480", greys(DATA / "photos" / "test"), rivals)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (posed, planar, survey, small, turn, large, orb)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    cv2.setNumThreads(1)
    for chosen in parser.parse_args().parts:
        parts[chosen]()
