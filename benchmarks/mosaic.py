"""`geomtasks.mosaic` beside OpenCV's Stitcher, from files to pixels, on one thread of a warm process.

python -m benchmarks.mosaic [FOLDER ...]
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

import geomtasks
from benchmarks.data import DATA

REPEATS = 7


def ours(folder: Path) -> tuple[int, np.ndarray]:
    result = geomtasks.mosaic(folder)
    return len(result.used), result.pixels


def stitcher(folder: Path) -> tuple[int, np.ndarray]:
    stitcher = cv2.Stitcher.create()
    status, pixels = stitcher.stitch([cv2.imread(str(path)) for path in sorted(folder.iterdir())])
    return (len(stitcher.component()), pixels) if status == cv2.Stitcher_OK else (0, np.empty((0, 0)))


def main() -> None:
    cv2.setNumThreads(1)
    for folder in map(Path, sys.argv[1:] or sorted((DATA / "panoramas").iterdir())):
        results, times = {run: run(folder) for run in (ours, stitcher)}, {ours: [], stitcher: []}
        for _ in range(REPEATS):
            for run, taken in times.items():
                start = time.process_time()
                run(folder)
                taken.append(time.process_time() - start)
        for run, (used, pixels) in results.items():
            size = f"{pixels.shape[1]} × {pixels.shape[0]}"
            print(f"{folder.name:8} {run.__name__:9} {1000 * np.median(times[run]):6.0f} ms  {used} photos  {size}")
        print(f"{folder.name:8} {np.median(times[stitcher]) / np.median(times[ours]):.1f}× as fast")


if __name__ == "__main__":
    main()
