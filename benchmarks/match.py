"""The whole `geomtasks match` process beside pycolmap's, both at their defaults, on the same cores.

python -m benchmarks.match posed|seneca|selection|workers|memory [--alone]
"""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import geomtasks
from benchmarks import scores
from benchmarks.data import DATA
from benchmarks.process import Measured, match, measure

SENECA = DATA / "survey" / "seneca"
STRONG = 30
"""Inliers of a strong pair."""
REPEATS = 3
COLMAP = "import pycolmap, sys; pycolmap.extract_features(*sys.argv[1:3]); getattr(pycolmap, sys.argv[3])(sys.argv[1])"
WITHOUT_AVX512 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
    "OPENCV_IPP": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
}

Verified = dict[tuple[str, str], tuple[np.ndarray | None, np.ndarray, np.ndarray]]
"""F and the inliers' positions, by the pair's names."""


def ours(
    images: Path, folder: Path, *flags: object, environment: dict[str, str] | None = None
) -> tuple[Measured, Path]:
    """The median of a few fresh runs, which passes over one that compiles."""
    stores = [Path(tempfile.mkdtemp(dir=folder)) for _ in range(REPEATS)]
    runs = sorted((match(images, store, *flags, environment=environment) for store in stores), key=lambda r: r.seconds)
    return runs[REPEATS // 2], stores[0]


def our_pairs(store: Path) -> Verified:
    pairs = geomtasks.open(store).iter_pairs()
    return {(pair.image0, pair.image1): (pair.F, pair.xy0, pair.xy1) for pair in pairs}


def colmap_pairs(database: Path) -> Verified:
    import pycolmap

    found, shift = {}, np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    with pycolmap.Database.open(database) as db:
        images = sorted(db.read_all_images(), key=lambda image: image.name)
        xy = {image.name: db.read_keypoints(image.image_id)[:, :2] - 0.5 for image in images}
        for a, b in itertools.combinations(images, 2):
            if db.exists_two_view_geometry(a.image_id, b.image_id):
                geometry = db.read_two_view_geometry(a.image_id, b.image_id)
                if len(geometry.inlier_matches):
                    i, j = geometry.inlier_matches.T
                    F = None if geometry.F is None else shift.T @ geometry.F @ shift
                    found[a.name, b.name] = (F, xy[a.name][i], xy[b.name][j])
    return found


def scored(verified: Verified) -> str:
    """The scenes share a courtyard, and pairs between them have no ground truth, so those are only counted."""
    errors, true, within = [], 0, 0
    for scene in sorted((DATA / "posed").iterdir()):
        cameras = {f"{scene.name}/images/{name}": camera for name, camera in scores.read_cameras(scene).items()}
        for a, b in itertools.combinations(sorted(cameras), 2):
            F, xy0, xy1 = verified.get((a, b), (None, np.empty((0, 2)), np.empty((0, 2))))
            errors.append(scores.pose_error(F, xy0, xy1, cameras[a], cameras[b]))
            true += scores.is_true_pair(xy0, xy1, cameras[a], cameras[b])
            within += (a, b) in verified
    between = len(verified) - within
    return f"pose AUC {scores.pose_auc(errors):.1f}, {true} true, {within - true} false, {between} between scenes"


def strength(verified: Verified) -> str:
    return f"{len(verified)} verified, {sum(len(xy) >= STRONG for _, xy, _ in verified.values())} strong"


def beside_colmap(images: Path, matcher: str, describe: object, folder: Path, alone: bool) -> Iterator[str]:
    run, store = ours(images, folder)
    tried = run.summary["pairs_tried"]
    yield f"geomtasks: {run.seconds:.2f} s, {tried} tried, {describe(our_pairs(store))}; stages {run.summary['stages']}"
    if alone:
        return
    if "avx512f" in Path("/proc/cpuinfo").read_text():
        environment = {**os.environ, **WITHOUT_AVX512, "NUMBA_CACHE_DIR": str(folder / "kernels")}
        yield f"geomtasks on AVX2: {ours(images, folder, environment=environment)[0].seconds:.2f} s"
    peer = measure(sys.executable, "-c", COLMAP, folder / "colmap.db", images, matcher)
    yield f"pycolmap: {peer.seconds:.2f} s, {describe(colmap_pairs(folder / 'colmap.db'))}"
    yield f"{peer.seconds / run.seconds:.1f}× as fast"


def selection(folder: Path) -> Iterator[str]:
    """What each method finds of exhaustive matching's strong pairs. One store serves all, as a cache."""
    strong = None
    for method in ("exhaustive", "retrieval", "gps", "auto"):
        summary = match(SENECA, folder / "store", "--pairs", method).summary
        pairs = geomtasks.open(folder / "store").pairs().query(f"inliers >= {STRONG}")
        strong = strong or len(pairs)
        tries = summary["pairs_tried"] / summary["images"]
        yield f"{method}: {tries:.1f} pairs tried an image, {len(pairs)} strong, {len(pairs) / strong:.1%}"


def workers(folder: Path) -> Iterator[str]:
    one, two = (ours(SENECA, folder, "--workers", count)[0] for count in (1, 2))
    yield f"one worker {one.seconds:.2f} s, two {two.seconds:.2f} s: {one.seconds / two.seconds:.2f}×"


def memory(folder: Path) -> Iterator[str]:
    """On 24-megapixel photos, made by enlarging those of one scene."""
    (folder / "large").mkdir()
    for path in sorted((DATA / "posed" / "fountain-P11" / "images").iterdir()):
        Image.open(path).resize((6000, 4000)).save(folder / "large" / path.name, quality=92)
    runs = [match(folder / "large", folder / f"store{k}") for k in range(REPEATS)]
    driver, worker = (statistics.median(getattr(run, name) for run in runs) for name in ("driver_mb", "worker_mb"))
    yield f"driver {driver:.0f} MB, largest worker {worker:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["posed", "seneca", "selection", "workers", "memory"])
    parser.add_argument("--alone", action="store_true", help="leave out pycolmap, which takes minutes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = {
            "posed": beside_colmap(DATA / "posed", "match_exhaustive", scored, folder, arguments.alone),
            "seneca": beside_colmap(SENECA, "match_spatial", strength, folder, arguments.alone),
            "selection": selection(folder),
            "workers": workers(folder),
            "memory": memory(folder),
        }
        for line in lines[arguments.what]:
            print(line, flush=True)


if __name__ == "__main__":
    main()
