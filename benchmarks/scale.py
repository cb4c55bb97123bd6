"""The match job on many small images, whose true pairs are known.

python -m benchmarks.scale 10000 100000

Each scene is a photo, as it is, mirrored, negative, or both, which SIFT tells apart. It gives a 4×4 grid of 160×120
views. Views that are neighbours in a row or a column share two thirds of their area, and are the true pairs counted.
"""

import argparse
import itertools
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import geomtasks
from benchmarks.data import DATA
from benchmarks.process import GEOMTASKS, match, measure

GRID, VIEW, STEP = 4, (160, 120), (53, 40)
KEYPOINTS = 128
"""Few, so that the cost of the job around the kernels shows, and 100,000 images fit a small machine."""
FORMS = (lambda photo: photo, ImageOps.mirror, ImageOps.invert, lambda photo: ImageOps.invert(ImageOps.mirror(photo)))


def write_views(folder: Path, count: int) -> set[tuple[str, str]]:
    """Write the views under names that say nothing of their order. Returns the true pairs."""
    photos = sorted((DATA / "photos").rglob("*.jpg"))
    random.Random(0).shuffle(photos)
    names = [f"{number % 100:02d}/{number}.jpg" for number in random.Random(0).sample(range(count), count)]
    for part in range(100):
        (folder / f"{part:02d}").mkdir(parents=True)
    true = set()
    for scene, (form, path) in zip(range(count // GRID**2), itertools.product(FORMS, photos), strict=False):
        photo = form(Image.open(path).convert("L").resize((320, 240)))
        grid = np.array(names[scene * GRID**2 :][: GRID**2]).reshape(GRID, GRID)
        for (row, column), name in np.ndenumerate(grid):
            left, top = column * STEP[0], row * STEP[1]
            photo.crop((left, top, left + VIEW[0], top + VIEW[1])).save(folder / name, quality=90)
        for rows in (grid, grid.T):
            true |= {tuple(sorted(pair)) for row in rows.tolist() for pair in itertools.pairwise(row)}
    return true


def run(folder: Path, count: int) -> None:
    images, store = folder / "images", folder / "store"
    true = write_views(images, count)
    first = match(images, store, "--max-features", KEYPOINTS)
    summary = first.summary
    again, status = match(images, store), measure(GEOMTASKS, "status", store)
    started = time.perf_counter()
    geomtasks.open(store).pair(*min(true))
    lookup = time.perf_counter() - started
    found = true & set(geomtasks.open(store).pairs()[["image0", "image1"]].itertuples(index=False, name=None))

    sample = random.Random(0).sample(sorted(true), min(len(true), 5000))
    (folder / "true.txt").write_text("".join(f"{a} {b}\n" for a, b in sample))
    verifiable = match(images, store, "--pairs", folder / "true.txt").summary["pairs_verified"]
    size = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    print(
        f"{summary['images']:,} images: {first.seconds:.0f} s, {1000 * first.seconds / count:.2f} ms an image "
        f"({1000 * first.cpu_seconds / count:.2f} ms of CPU); stages {summary['stages']}\n"
        f"  driver {first.driver_mb:.0f} MB, worker {first.worker_mb:.0f} MB, store {size / 1e6:.0f} MB\n"
        f"  {summary['pairs_tried'] / count:.1f} pairs tried an image; verified {len(found) / len(true):.1%} of the "
        f"true pairs, and {len(found.intersection(sample)) / verifiable:.1%} of those that verify when listed\n"
        f"  rerun {again.seconds:.1f} s, status {status.seconds:.1f} s, open and read one pair {lookup:.2f} s",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="+")
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as name:
            run(Path(name), count)
