"""Reading a store's images and pairs."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from geomtasks.errors import InputError
from geomtasks.features.keypoints import Features
from geomtasks.io.location import Location
from geomtasks.io.store import current
from geomtasks.io.store import match_tables as tables
from geomtasks.io.store.listing import name_key
from geomtasks.io.store.log import Version, open_version
from geomtasks.io.store.pair import Pair, PairMatches
from geomtasks.io.store.rows import Rows
from geomtasks.io.store.status import status

if TYPE_CHECKING:
    import pandas as pd

STREAMED_IMAGES = 64
STREAMED_PAIRS = 1024
"""How many of each are held at a time while streaming: some tens of megabytes."""


def open(store: str | os.PathLike[str]) -> Store:
    """Open a store, a path or an s3:// URL, for reading. It shows the store as it is now, whatever is written later."""
    return Store(open_version(Location.parse(store)))


class Store:
    """One version of a store. Points are (x, y) in pixels of the full-size, upright image."""

    def __init__(self, version: Version) -> None:
        self.version = version
        self._image = lru_cache(maxsize=4096)(self._find_image)
        self._keypoints = lru_cache(maxsize=512)(self._read_keypoints)

    def __repr__(self) -> str:
        return f"Store({self.version.root.url!r}, version={self.version.number})"

    @property
    def source(self) -> Location | None:
        """Where the last match run read its images."""
        url = self.version.records.get(tables.SOURCE)
        return Location(url) if url else None

    @property
    def settings(self) -> dict[str, Any]:
        """The match job's stored settings."""
        return dict(self.version.records.get(tables.SETTINGS, {}))

    def status(self) -> dict[str, Any]:
        """What is done, pending and skipped, as `geomtasks status --json` prints it."""
        return status(self.version)

    def images(self) -> pd.DataFrame:
        """The decoded images, by name: name, width, height, keypoints (a count), and what EXIF says of each."""
        rows = self._images.take(np.argsort(self._images["name"]))
        return _frame(
            name=rows["name"],
            width=rows["width"],
            height=rows["height"],
            keypoints=rows["keypoints"][:, 1],
            **rows.select(tables.METADATA_COLUMNS).columns,
        )

    def pairs(self, *, contradicted: bool = False) -> pd.DataFrame:
        """The verified pairs, by name: image0, image1, kind, and the counts of inliers and raw matches.

        With `contradicted`, the pairs that were set aside because third images contradict them.
        """
        rows = self._tried.take(self._tried["contradicted" if contradicted else "verified"])
        at0, at1 = self._images.positions(rows["image0"]), self._images.positions(rows["image1"])
        rank = np.argsort(np.argsort(self._images["name"]))
        order = np.lexsort((rank[at1], rank[at0]))
        names = self._images["name"].astype(object)
        return _frame(
            image0=names[at0[order]],
            image1=names[at1[order]],
            kind=np.array(tables.KINDS)[rows["kind"][order]],
            inliers=rows["inliers"][order, 1],
            matches=rows["matches"][order, 1],
        )

    def features(self, name: str) -> Features:
        """One image's keypoints and descriptors."""
        image = self._image(name)
        if image is None:
            raise InputError(f"{name} has no features: it was skipped, or is pending")
        return tables.read_features(self.version.root, image, self.settings["features"])[0]

    def pair(self, image0: str, image1: str) -> Pair | None:
        """The pair's geometry and inliers, from `image0` to `image1`, or None if it is not verified."""
        first, second = self._image(image0), self._image(image1)
        if first is None or second is None:
            return None
        wanted = tables.pair_identities(first, second)
        key = int(wanted["key"][0])
        selected = self.version.find(tables.SELECTION, key)
        row = self.version.find(tables.PAIRS, key) if selected and selected["round"][0] else None
        if row is None or not row["kind"][0] or row["features"][0] != wanted["features"][0]:
            return None
        if (verdict := self.version.find(tables.VERDICTS, key)) and verdict["contradicted"][0]:
            return None
        in_order = row["image0"][0] == first["key"][0]
        name0, name1 = (image0, image1) if in_order else (image1, image0)
        (result,) = self._read_pairs(row.assign(verified=row["kind"] > 0), [name0], [name1])
        pair = result.located(self._keypoints(name0), self._keypoints(name1))
        return pair if in_order else pair.swapped()

    def iter_features(self) -> Iterator[tuple[str, Features]]:
        """Each decoded image's name and features, by name, with bounded memory."""
        for rows in self._image_runs():
            features = tables.read_features(self.version.root, rows, self.settings["features"])
            yield from zip(rows["name"].tolist(), features, strict=True)

    def iter_keypoints(self) -> Iterator[tuple[str, np.ndarray]]:
        """As `iter_features`, but only the (N, 4) x, y, scale and angle, which are a ninth of the bytes."""
        for rows in self._image_runs():
            yield from zip(rows["name"].tolist(), tables.KEYPOINTS.read(self.version.root, rows), strict=True)

    def iter_matches(self) -> Iterator[PairMatches]:
        """Each tried pair, verified or not, in the order that is quickest to read, with bounded memory."""
        for _, results in self._pair_runs(self._tried):
            yield from results

    def iter_pairs(self, names: Iterable[tuple[str, str]] | None = None) -> Iterator[Pair]:
        """Each verified pair, or those among `names`, in the order that is quickest to read, with bounded memory.

        For many pairs this takes far fewer requests than `pair`. Image 0 is the one whose name sorts first.
        """
        wanted = self._tried["verified"]
        if names is not None:
            ids = dict(zip(self._images["name"].tolist(), self._images["key"].tolist(), strict=True))
            ends = np.array([(ids.get(a, 0), ids.get(b, 0)) for a, b in names], np.int64).reshape(-1, 2)
            wanted = wanted & np.isin(self._tried["key"], tables.pair_keys(*ends.T))
        for rows, results in self._pair_runs(self._tried.take(wanted)):
            images = self._images.take(self._images.positions(np.union1d(rows["image0"], rows["image1"])))
            xy = dict(zip(images["name"].tolist(), tables.KEYPOINTS.read(self.version.root, images), strict=True))
            yield from (result.located(xy[result.image0], xy[result.image1]) for result in results)

    @cached_property
    def _images(self) -> Rows:
        return current.decoded_images(self.version)

    @cached_property
    def _tried(self) -> Rows:
        return current.judged_pairs(self.version, self._images, current.selected_pairs(self.version, self._images))

    def _image_runs(self) -> Iterator[Rows]:
        images = self._images.take(np.argsort(self._images["name"]))
        for start in range(0, len(images), STREAMED_IMAGES):
            yield images.take(slice(start, start + STREAMED_IMAGES))

    def _pair_runs(self, pairs: Rows) -> Iterator[tuple[Rows, Iterator[PairMatches]]]:
        order = np.lexsort((pairs["matches"][:, 0], pairs["segment"]))
        for start in range(0, len(order), STREAMED_PAIRS):
            rows = pairs.take(order[start : start + STREAMED_PAIRS])
            names0, names1 = (self._images["name"][self._images.positions(rows[c])] for c in ("image0", "image1"))
            yield rows, self._read_pairs(rows, names0.tolist(), names1.tolist())

    def _find_image(self, name: str) -> Rows | None:
        """The image's row of FEATURES, or None if it is removed, skipped or pending."""
        listed = self.version.find(tables.IMAGES, name_key(name))
        if listed is None:
            raise InputError(f"there is no image named {name} in {self.version.root}")
        row = self.version.find(tables.FEATURES, int(listed["id"][0])) if listed["present"][0] else None
        return row if row and not row["skipped"][0] else None

    def _read_keypoints(self, name: str) -> np.ndarray:
        image = self._image(name)
        assert image is not None
        return tables.KEYPOINTS.read(self.version.root, image)[0]

    def _read_pairs(self, rows: Rows, names0: list[str], names1: list[str]) -> Iterator[PairMatches]:
        root = self.version.root
        matches, inliers, models = root.map(lambda field: field.read(root, rows), tables.PAIR_FIELDS)
        for k, kind in enumerate((rows["kind"] * rows["verified"]).tolist()):
            F, H = tables.unpack_models(models[k]) if kind else (None, None)
            indices = matches[k].astype(np.int32), inliers[k][: None if kind else 0].astype(np.int32)
            yield PairMatches(names0[k], names1[k], tables.KINDS[kind], F, H, *indices)


def _frame(**columns: np.ndarray) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(
        {name: pd.Series(v.astype(object), dtype=str) if v.dtype.kind in "TO" else v for name, v in columns.items()}
    )
