"""What the job around the kernels costs: a task, a segment, a commit and a request. It needs `minio` on PATH.

python -m benchmarks.costs
"""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from geomtasks.io.location import Location
from geomtasks.io.store.match_tables import PAIR_FIELDS, PAIRS
from geomtasks.io.store.ragged import write_items
from geomtasks.io.store.writer import Writer
from geomtasks.jobs.cluster import Cluster
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.run import Run
from geomtasks.settings.base import JobSettings
from tests import servers

BATCH = 400
"""Pairs in a task of a few seconds."""


def report(what: str, count: int, work: Callable[[], object], each: int = 1) -> None:
    started, cpu = time.perf_counter(), time.process_time()
    for _ in range(count):
        work()
    clock, cpu = (1000 * s / count / each for s in (time.perf_counter() - started, time.process_time() - cpu))
    print(f"{what}: {clock:.1f} ms, and {cpu:.1f} ms of this process's CPU")


def storage(name: str, root: Location) -> None:
    random = np.random.default_rng(0)
    arrays = {"matches": np.ones((400, 2)), "inliers": np.ones((300, 2)), "models": np.ones((2, 9))}
    ids = [
        dict(zip(("key", "image0", "image1", "features"), row, strict=True))
        for row in random.integers(1 << 62, size=(BATCH, 4)).tolist()
    ]
    items = [{**row, **arrays, "kind": 1, "rotation": np.ones(9)} for row in ids]
    with Writer(root, "match") as writer:
        writer.claim()
        rows = write_items(root, PAIRS, PAIR_FIELDS, items)
        report(f"{name}: a segment of {BATCH} pairs", 30, lambda: write_items(root, PAIRS, PAIR_FIELDS, items))
        report(
            f"{name}: its commit, with a share of the index",
            130,
            lambda: writer.commit({PAIRS.name: rows.assign(key=random.integers(1 << 62, size=BATCH))}),
        )
        report(f"{name}: a small read", 200, (root / "zarr.json").read)


def main(folder: Path) -> None:
    settings = JobSettings.parse(folder / "tasks")
    with Writer(Location.parse(settings.store), "match") as writer, closing(Cluster(settings, None)) as cluster:
        run = Run(settings, writer, cluster, None)
        run.prepare_workers()
        report("an empty task", 1, lambda: list(run.fan_out(Work("idle", "tasks", 1000, lambda _: int, 1, 1))), 1000)
    storage("disk", Location.parse(folder / "store"))
    os.environ.update(servers.s3_environment(port := servers.free_port()))
    with servers.minio(folder, port):
        storage("MinIO", Location(servers.make_bucket("costs", port) + "/store"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
