"""Making triplets.

python -m benchmarks.triplets [--count N] [--workers N]    the whole command, beside the usual loop
python -m benchmarks.triplets --in-memory [cpu|cuda]       cutting alone, beside kornia's warp
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from benchmarks.data import DATA
from benchmarks.process import GEOMTASKS, measure
from geomtasks.learning.corners import corners
from geomtasks.learning.recipe import Recipe
from geomtasks.learning.triplets import make_triplets, pixels_on

PHOTOS = DATA / "photos/train"
LOOP_SHARE = 10
"""The usual loop makes this much fewer, since its rate is steady."""
FAULTS = {"blur": 5, "gain": 0.3, "bias": 20, "occlusion": 32, "noise": 8}


def usual_loop(paths: list[Path], numbers: range, folder: str) -> None:
    """For each triplet: decode, warp the whole photo, crop, and save."""
    cv2.setNumThreads(1)
    random = np.random.default_rng(numbers.start)
    for k in numbers:
        photo = cv2.resize(cv2.imread(str(paths[k % len(paths)]), cv2.IMREAD_GRAYSCALE), (320, 240))
        x, y = random.integers(32, [161, 81])
        square, offsets = np.float32(corners() + np.array([x, y])), np.float32(random.uniform(-32, 32, (4, 2)))
        warped = cv2.warpPerspective(photo, cv2.getPerspectiveTransform(square + offsets, square), (320, 240))
        patches = np.stack([image[y : y + 128, x : x + 128] for image in (photo, warped)])
        np.savez(f"{folder}/{k}.npz", patches=patches, offsets=offsets)


def whole_command(count: int, workers: int) -> None:
    paths, few = sorted(PHOTOS.rglob("*.jpg")), count // LOOP_SHARE
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("fork").Pool(workers) as pool:
        started = time.perf_counter()
        pool.starmap(usual_loop, [(paths, range(k, few, workers), folder) for k in range(workers)])
        unsynced = few / (time.perf_counter() - started)
        os.sync()
        synced = few / (time.perf_counter() - started)
    os.sync()
    with tempfile.TemporaryDirectory() as folder:
        ours = measure(GEOMTASKS, "triplets", PHOTOS, folder, "--count", count, "--workers", workers, "--json")
        size = sum(path.stat().st_size for path in Path(folder).rglob("*"))
    rate = ours.summary["triplets"] / ours.seconds
    print(f"usual loop, {workers} processes: {unsynced:,.0f} a second, or {synced:,.0f} until they are on the disk")
    print(
        f"geomtasks, {workers} workers: {rate:,.0f} a second, which is {rate / unsynced:.1f}× or {rate / synced:.1f}×"
    )
    print(
        f"  {ours.seconds:.1f} s, {ours.cpu_seconds:.1f} CPU-s, {size / 1e9:.2f} GB, {ours.worker_mb:.0f} MB a worker"
    )
    print(f"  stages: {ours.summary['stages']}")


def rate_of(work: Callable[[], object], items: int, device: str) -> float:
    """Items a second at the best of a few calls, after one to warm up: by CPU time on a CPU, or by the clock."""
    import torch

    clock, times = time.process_time if device == "cpu" else time.perf_counter, []
    for _ in range(6):
        started = clock()
        work()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(clock() - started)
    return items / min(times[1:])


def in_memory(device: str) -> None:
    """From decoded photos to patches, all in the device's memory."""
    import kornia.geometry.transform as kornia
    import torch

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    count, random = 32 if device == "cpu" else 4096, np.random.default_rng(0)
    photos = np.stack([cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(PHOTOS.rglob("*.jpg"))[:256]])
    which, streams, placed = random.integers(0, 256, count), np.arange(count), torch.tensor(photos, device=device)
    square = torch.tensor(corners(), dtype=torch.float32, device=device).expand(count, 4, 2)

    def with_kornia() -> torch.Tensor:
        """Patch B alone, and only the patch: its best case."""
        moved = square + 56 + (64 * torch.rand(count, 4, 2, device=device) - 32)
        H = kornia.get_perspective_transform(moved, square)
        return kornia.warp_perspective(placed[which, None].float(), H, (128, 128)).round().byte()

    work = {"kornia": with_kornia}
    for name, recipe in (("clean", Recipe()), ("degraded", Recipe(**FAULTS))):
        work[f"torch, {name}"] = lambda r=recipe: make_triplets(placed, which, streams, r, pixels_on(device))
        if device == "cpu":
            work[f"OpenCV, {name}"] = lambda r=recipe: make_triplets(photos, which, streams, r)
    rates = {name: rate_of(function, count, device) for name, function in work.items()}
    for name, rate in rates.items():
        print(f"triplets on {device}, {name}: {rate:,.0f} a second, {rate / rates['kornia']:.1f}× kornia")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=200_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--in-memory", nargs="?", const="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()
    if arguments.in_memory:
        in_memory(arguments.in_memory)
    else:
        whole_command(arguments.count, arguments.workers)
