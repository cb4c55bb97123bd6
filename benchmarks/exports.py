"""Time and peak memory of each export and of the report, as whole processes, on a large store.

    python -m benchmarks.exports [--images 10000] [--keypoints 4096] [COMMAND ...]

The store is made up, at the sizes of a real survey: a grid of photos with GPS, each in 20 pairs of 300 inliers.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

from geomtasks.features.keypoints import Features
from geomtasks.io.collection import ImageFile
from geomtasks.io.images import Metadata
from geomtasks.io.location import Location
from geomtasks.io.store import match_tables as tables
from geomtasks.io.store.listing import hashed_row
from geomtasks.io.store.ragged import Field, write_items
from geomtasks.io.store.rows import Rows, Table
from geomtasks.io.store.writer import Writer

SIZE = (1600, 1200)
STEPS = ((0, 1), (0, 2), (1, -2), (1, -1), (1, 0), (1, 1), (1, 2), (2, -1), (2, 0), (2, 1))
"""Rows and columns from a photo to its later partners."""
COMMANDS = {
    "colmap": ("export", "colmap"),
    "hloc": ("export", "hloc"),
    "csv": ("export", "csv"),
    "report": ("report",),
}


def make_store(folder: Path, count: int, keypoints: int, inliers: int) -> Path:
    """`folder/store`, of `count` images. Each is a link to one photo."""
    random, side = np.random.default_rng(0), int(np.ceil(np.sqrt(count)))
    root, names = Location.parse(folder / "store"), [f"DJI_{k:06}.jpg" for k in range(count)]
    (folder / "images").mkdir(parents=True)
    Image.fromarray(skimage.data.coffee()).resize(SIZE).save(folder / "photo.jpg")
    for name in names:
        (folder / "images" / name).symlink_to(folder / "photo.jpg")
    listed = tables.IMAGES.rows(hashed_row(ImageFile(name, "", ""), name) for name in names)
    ids, descriptors = listed["id"], random.integers(0, 128, (keypoints, 128), np.uint8)

    def image(k: int) -> dict:
        x, y, scale, angle = random.random((4, keypoints), np.float32)
        features = Features(np.column_stack([x * (SIZE[0] - 1), y * (SIZE[1] - 1)]), scale, angle, descriptors, SIZE)
        where = {"latitude": 41 + k // side * 3e-4, "longitude": -83 + k % side * 3e-4, "altitude": 300.0}
        return tables.features_item(int(ids[k]), features, np.zeros(512, np.int8), Metadata(focal=1200.0, **where))

    rows, columns = np.divmod(np.arange(count), side)
    partners = [(rows + down) * side + columns + right for down, right in STEPS]
    inside = [(columns + right >= 0) & (columns + right < side) for _, right in STEPS]
    first, step = np.nonzero((np.array(inside) & (np.array(partners) < count)).T)
    ends = np.column_stack([first, np.array(partners)[step, first]])
    matches = np.column_stack([random.permutation(keypoints), random.permutation(keypoints)])
    models = tables.pack_models(np.array([[0, 0, 0], [0, 0, -1], [0, 1, 0]]) / np.sqrt(2), np.eye(3))

    def pair(row: dict) -> dict:
        some = matches[random.integers(keypoints // 2) :][: round(inliers * random.uniform(0.5, 1.5) * 4 / 3)]
        arrays = {"matches": some, "inliers": some[: len(some) * 3 // 4], "models": models}
        return {**row, "kind": 1, "rotation": np.zeros(9), **arrays}

    def written(table: Table, fields: Sequence[Field], items: Iterator[dict], batch: int) -> Rows:
        batches = iter(lambda: list(islice(items, batch)), [])
        return Rows.merge([write_items(root, table, fields, some) for some in batches])

    with Writer(root, "match") as writer:
        writer.claim()
        features = written(tables.FEATURES, tables.feature_fields("sift"), map(image, range(count)), 2**17 // keypoints)
        images = features.take(features.positions(ids)).assign(name=listed["name"])
        identities = tables.pair_identities(*(images.select(["key", "keypoints"]).take(end) for end in ends.T))
        changes = {
            tables.IMAGES.name: Rows.merge([listed]),
            tables.FEATURES.name: features,
            tables.SELECTION.name: tables.selection_rows(images, ends, 1),
            tables.PAIRS.name: written(
                tables.PAIRS, tables.PAIR_FIELDS, map(pair, identities.dicts()), 2**17 // inliers
            ),
        }
        records = {tables.SETTINGS: {"features": "sift"}, tables.SOURCE: str(folder / "images")}
        writer.commit(changes, records, snapshot=True)
    return folder / "store"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=COMMANDS)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--keypoints", type=int, default=4096)
    arguments = parser.parse_args()
    folder = Path(tempfile.gettempdir()) / f"geomtasks-exports-{arguments.images}-{arguments.keypoints}"
    if not (folder / "made").exists():
        shutil.rmtree(folder, ignore_errors=True)
        make_store(folder, arguments.images, arguments.keypoints, min(300, arguments.keypoints // 4))
        (folder / "made").touch()
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])  # A child starts with its parent's peak memory.
    print(f"The store is kept in {folder}")
    for name in arguments.commands:
        with tempfile.TemporaryDirectory() as out:
            line = [Path(sys.executable).with_name("geomtasks"), *COMMANDS[name], folder / "store", f"{out}/out"]
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL).pid, 0)
            seconds, size = time.perf_counter() - start, sum(p.stat().st_size for p in Path(out).rglob("*"))
        assert status == 0
        cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
        print(f"{name:7} {seconds:5.1f} s  {cpu:5.1f} CPU s  {peak:4.0f} MB peak  {size / 1e6:6.0f} MB written")


if __name__ == "__main__":
    main()
