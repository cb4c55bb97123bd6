"""What a user would write without geomtasks. Each is timed as a whole process, and so imports only what it needs.

python -m benchmarks.interfaces.baselines NAME ARGUMENT...
"""

import multiprocessing
import os
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np

CORES = len(os.sched_getaffinity(0))


def _spread(function, items):
    with multiprocessing.get_context("fork").Pool(CORES, cv2.setNumThreads, [1]) as pool:
        return pool.starmap(function, items)


def _extract(kind, path):
    """With thresholds low enough to find the 4,096 keypoints that geomtasks finds."""
    detector = cv2.ORB.create(4096, fastThreshold=5) if kind == "orb" else cv2.SIFT.create(4096, 3, 0.01)
    points, descriptors = detector.detectAndCompute(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), None)
    return cv2.KeyPoint.convert(points), descriptors


def _verify(features0, features1):
    (xy0, descriptors0), (xy1, descriptors1) = features0, features1
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING if descriptors0.shape[1] == 32 else cv2.NORM_L2)
    nearest = matcher.knnMatch(descriptors0, descriptors1, 2)
    i, j = np.array([(a.queryIdx, a.trainIdx) for a, b in nearest if a.distance < 0.8 * b.distance]).T
    F, inliers = cv2.findFundamentalMat(xy0[i], xy1[j], cv2.USAC_MAGSAC, 1)
    return F, cv2.findHomography(xy0[i], xy1[j], cv2.USAC_MAGSAC, 3)[0], inliers


def match(images, kind, neighbours):
    """OpenCV's features, brute force in one direction, and MAGSAC. It stores nothing."""
    features = _spread(partial(_extract, kind), zip(sorted(Path(images).iterdir())))
    steps = range(1, int(neighbours) + 1)
    _spread(_verify, [pair for step in steps for pair in zip(features, features[step:], strict=False)])


def estimate_images(path0, path1):
    print(_verify(_extract("sift", path0), _extract("sift", path1))[0])


def estimate_points(path0, path1):
    print(cv2.findFundamentalMat(np.loadtxt(path0), np.loadtxt(path1), cv2.USAC_MAGSAC, 1)[0])


def mosaic(images, out):
    cv2.imwrite(out, cv2.Stitcher.create().stitch([cv2.imread(str(p)) for p in sorted(Path(images).iterdir())])[1])


def triplets(images, count, out):
    from benchmarks.triplets import usual_loop

    Path(out).mkdir(exist_ok=True)
    paths = sorted(Path(images).iterdir())
    _spread(usual_loop, [(paths, range(k, int(count), CORES), out) for k in range(CORES)])


def train(store, steps):
    """The same network and optimiser on one batch in memory, on every core, with no validation or checkpoint."""
    import torch

    from geomtasks.io.store.triplets import Triplets
    from geomtasks.learning.networks import place, shipped_network
    from geomtasks.learning.schedules import FINE_TUNING
    from geomtasks.learning.training import Trainer

    trainer = Trainer(place(shipped_network(), torch.device("cpu")), FINE_TUNING, 0)
    batch = [torch.from_numpy(array) for array in Triplets.open(store).read(np.arange(FINE_TUNING.batch))]
    for step in range(int(steps)):
        trainer.step(step, *batch)


def _predict(paths):
    from benchmarks.estimators import opencv_offsets

    return opencv_offsets(np.array([np.load(path)["patches"] for path in paths]), "sift", 32)


def evaluate(folder, count):
    """OpenCV's SIFT and MAGSAC on the usual loop's files."""
    _spread(_predict, [([f"{folder}/{k}.npz" for k in range(first, int(count), CORES)],) for first in range(CORES)])


def dataset(folder, count):
    """A shuffled epoch of the usual loop's files."""
    import torch

    def load(numbers):
        return torch.utils.data.default_collate([dict(np.load(f"{folder}/{k}.npz")) for k in numbers])

    for _ in torch.utils.data.DataLoader(range(int(count)), 64, shuffle=True, collate_fn=load):
        pass


def _colmap_pairs(path):
    """Each verified pair's ids, keypoint indices and positions, from COLMAP's database."""
    import pycolmap

    with pycolmap.Database.open(path) as database:
        xy = {image.image_id: database.read_keypoints(image.image_id)[:, :2] for image in database.read_all_images()}
        for id, geometry in zip(*database.read_two_view_geometries(), strict=True):
            (a, b), (i, j) = pycolmap.pair_id_to_image_pair(id), geometry.inlier_matches.T
            yield a, b, i, j, xy[a][i], xy[b][j]


def read(database):
    for _ in _colmap_pairs(database):
        pass


def export_csv(database, out):
    import pandas as pd

    columns = ((np.full(len(i), a), np.full(len(i), b), i, *rest) for a, b, i, *rest in _colmap_pairs(database))
    table = pd.DataFrame(np.concatenate([np.column_stack(some) for some in columns]))
    table.astype(dict.fromkeys(range(4), int)).round(3).to_csv(out)


def export_colmap(database, out):
    """pycolmap copies the keypoints, matches and geometries of one database to another."""
    import pycolmap

    opened = pycolmap.Database.open
    with opened(database) as old, opened(":memory:") as empty, opened(out) as new:
        pycolmap.Database.merge(old, empty, new)


def export_hloc(database, out):
    """h5py writes arrays of the same sizes, as hloc does."""
    import h5py

    with h5py.File(out, "w") as file:
        for a, b, i, j, _, _ in _colmap_pairs(database):
            for image in {str(a), str(b)} - set(file):
                file[f"{image}/keypoints"] = np.zeros((4096, 2), np.float32)
                file[f"{image}/descriptors"] = np.ones((4096, 128), np.float32).T.astype(np.float16)
            partners = np.full(4096, -1, np.int16)
            partners[i] = j
            file[f"pairs/{a}/{b}/matches0"], file[f"pairs/{a}/{b}/scores"] = partners, np.float16(partners >= 0)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
