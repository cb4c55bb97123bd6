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
        runs = {ours: [], stitcher: []}
        for _ in range(1 + REPEATS):
            for run, results in runs.items():
                start = time.process_time()
                used, pixels = run(folder)
                results.append((1000 * (time.process_time() - start), used, pixels.size / 3e6))
        medians = {run: np.median(results[1:], axis=0) for run, results in runs.items()}
        for run, (milliseconds, _, megapixels) in medians.items():
            used = sorted({used for _, used, _ in runs[run]})
            print(f"{folder.name:8} {run.__name__:9} {milliseconds:6.0f} ms  {megapixels:.2f} MP  photos used: {used}")
        print(f"{folder.name:8} {medians[stitcher][0] / medians[ours][0]:.1f}× as fast")


if __name__ == "__main__":
    main()
