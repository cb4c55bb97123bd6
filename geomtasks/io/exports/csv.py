"""Images, pairs and matches as CSV."""

import csv
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from geomtasks.io.exports.output import Exported, new_files, open_matched, unfinished
from geomtasks.io.location import Location
from geomtasks.io.store.reader import Store

FILES = ("images.csv", "pairs.csv", "matches.csv")
MATRIX_COLUMNS = [f"{matrix}{row}{column}" for matrix in "FH" for row in range(3) for column in range(3)]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
"""A spreadsheet runs a cell that starts with one of these. The apostrophe is here so that escaping can be undone."""


def export_csv(
    store: Store | str | os.PathLike[str], out: str | os.PathLike[str], *, overwrite: bool = False
) -> Exported:
    """Write `FILES` into the folder `out`."""
    store, images = open_matched(store)
    targets = [Location.parse(out) / name for name in FILES]
    verified = 0
    with new_files(*targets, overwrite=overwrite) as (image_path, pair_path, match_path):
        texts = {column: images[column].map(as_text) for column in ("name", "camera")}
        images.assign(**texts).to_csv(image_path, index=False, lineterminator="\r\n")
        lines = _MatchLines(max(images["width"].max(), images["height"].max(), images["keypoints"].max()))
        with pair_path.open("wb") as pairs, match_path.open("wb") as matches, _spilled(store, match_path.parent) as xy:
            pairs.write(_row("image0", "image1", "kind", "inliers", "matches", *MATRIX_COLUMNS))
            matches.write(_row("image0", "image1", "keypoint0", "keypoint1", "x0", "y0", "x1", "y1"))
            for pair in store.iter_matches():
                if pair.kind:
                    verified += 1
                    names = as_text(pair.image0), as_text(pair.image1)
                    F, H = ([""] * 9 if matrix is None else matrix.ravel().tolist() for matrix in (pair.F, pair.H))
                    pairs.write(_row(*names, pair.kind, len(pair.inliers), len(pair.matches), *F, *H))
                    i, j = pair.inliers.T
                    points = np.hstack([xy(pair.image0).take(i, axis=0), xy(pair.image1).take(j, axis=0)])
                    matches.write(lines.format(_row(*names).removesuffix(b"\r\n"), pair.inliers, points))
    return Exported([target.url for target in targets], len(images), verified, unfinished(store))


def as_text(cell: str) -> str:
    """The cell, with an apostrophe in front if a spreadsheet would take it for a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell


def _row(*cells: object) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()


@contextmanager
def _spilled(store: Store, folder: Path) -> Iterator[Callable[[str], np.ndarray]]:
    """Any image's (N, 2) keypoints by name, from a scratch file: one pass over the store, and none of it in memory."""
    with tempfile.TemporaryFile(dir=folder) as file:
        spans = {name: (file.tell(), file.write(points[:, :2].tobytes())) for name, points in store.iter_keypoints()}

        @lru_cache(maxsize=256)
        def read(name: str) -> np.ndarray:
            file.seek(spans[name][0])
            return np.frombuffer(file.read(spans[name][1]), np.float32).reshape(-1, 2)

        yield read


class _MatchLines:
    """Formats matches by looking their digits up, as there are millions. Shorter pieces are padded with NUL."""

    def __init__(self, largest: int) -> None:
        width = len(f",{largest + 1}")
        self._whole = np.array([b",%d" % number for number in range(largest + 2)] + [b",-0"], f"S{width}")
        self._fraction = np.array([b".%03d" % number for number in range(1000)])
        coordinate = [("whole", self._whole.dtype), ("fraction", self._fraction.dtype)]
        self._line = np.dtype([("indices", self._whole.dtype, 2), ("points", coordinate, 4), ("end", "S2")])

    def format(self, prefix: bytes, indices: np.ndarray, points: np.ndarray) -> bytes:
        """A line for each row of `indices`, (K, 2), and `points`, (K, 4), which are all above -1."""
        whole, fraction = np.divmod(np.rint(np.abs(points, dtype=float) * 1000).astype(np.int64), 1000)
        lines = np.empty(len(indices), self._line)
        lines["indices"] = self._whole[indices]
        lines["points"]["whole"] = self._whole[np.where(points < 0, -1, whole)]
        lines["points"]["fraction"] = self._fraction[fraction]
        lines["end"] = b"\r\n"
        return (prefix + lines.tobytes().translate(None, b"\0").replace(b"\n", b"\n" + prefix))[: -len(prefix)]
