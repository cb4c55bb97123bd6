"""The store's triplets: three plain Zarr arrays, and the plan that says what each row is.

The plan is committed before its rows are made. So a row is a pure function of the log, and a task that runs twice
writes the same shard twice.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geomtasks.errors import InputError
from geomtasks.io.location import Location
from geomtasks.io.store.groups import METADATA, group
from geomtasks.io.store.log import Version, open_version
from geomtasks.io.store.photos import SOURCES
from geomtasks.io.store.rows import Rows, Table
from geomtasks.io.store.shards import Indexes, ShardedArray
from geomtasks.learning.corners import PATCH
from geomtasks.learning.recipe import Recipe, training_photos

TRIPLETS = "triplets"
"""The group of the arrays, and the record of their `count`, `recipe`, `seed`, and `damaged` shards."""
CHUNK_ROWS = 8
"""Patches of one photo overlap, so those in one chunk compress by a third. Longer chunks would slow a shuffled read."""
BLOCK_ROWS = 32
"""A megabyte: what is cut from one photo in a row, and what training reads in one request."""
PATCHES = ShardedArray(f"{TRIPLETS}/patches", "uint8", (("patch", 2), ("y", PATCH), ("x", PATCH)), CHUNK_ROWS)
OFFSETS = ShardedArray(f"{TRIPLETS}/offsets", "float32", (("corner", 4), ("dxy", 2)))
PHOTO = ShardedArray(f"{TRIPLETS}/photo", "int64", ())
ARRAYS = (PATCHES, OFFSETS, PHOTO)
PLAN = Table("triplet_plan", {"photo": np.int64, "ordinal": np.int64, "length": np.int64})
"""Runs of rows, keyed by the first: they are a photo's triplets number `ordinal`, `ordinal` + 1, and so on."""


@dataclass(frozen=True)
class Triplets:
    """The triplets of one version of a store."""

    version: Version

    @classmethod
    def open(cls, store: str | os.PathLike[str]) -> Triplets:
        return cls(open_version(Location.parse(store))).required()

    def required(self) -> Triplets:
        if not len(self):
            raise InputError(f"{self.version.root} has no triplets: make them with `geomtasks triplets`")
        return self

    def __len__(self) -> int:
        return self.version.records.get(TRIPLETS, {}).get("count", 0)

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.version.records[TRIPLETS]["recipe"])

    @cached_property
    def runs(self) -> Rows:
        """The part of the plan that has been made."""
        plan = self.version.read(PLAN)
        plan = plan.take(plan["key"] < len(self))
        return plan.assign(length=np.minimum(plan["length"], len(self) - plan["key"]))

    @cached_property
    def photos(self) -> np.ndarray:
        """The sorted keys of the photos that have triplets."""
        return np.unique(self.runs["photo"])

    def rows_from(self, photos: np.ndarray) -> np.ndarray:
        """The sorted rows that were cut from these photos."""
        runs = self.runs.take(np.isin(self.runs["photo"], photos))
        return np.repeat(runs["key"] - runs["length"].cumsum() + runs["length"], runs["length"]) + np.arange(
            runs["length"].sum()
        )

    def split(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys of the photos for training, and of those held out."""
        training = training_photos(self.photos)
        return training, np.setdiff1d(self.photos, training)

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Patches (N, 2, 128, 128) uint8 and offsets (N, 4, 2) float32."""
        rows = np.asarray(rows, np.int64)
        if np.any((rows < 0) | (rows >= len(self))):
            raise IndexError(f"the store has {len(self):,} triplets")
        return read_triplets(self.version.root, rows)

    def photo_names(self, rows: np.ndarray) -> list[str]:
        """The name that each row's photo had when it was first read."""
        sources = self.version.read(SOURCES, "name")
        return [sources["name"][at] if at >= 0 else "" for at in sources.positions(planned(self.runs, rows)[0])]


def planned(plan: Rows, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The photo and the ordinal of each row."""
    run = np.searchsorted(plan["key"], rows, "right") - 1
    return plan["photo"][run], plan["ordinal"][run] + rows - plan["key"][run]


def read_triplets(root: Location, rows: np.ndarray, indexes: Indexes | None = None) -> tuple[np.ndarray, np.ndarray]:
    """`Triplets.read`, for a worker that was told which rows are committed."""
    return PATCHES.read(root, rows, indexes), OFFSETS.read(root, rows, indexes)


def publish(root: Location, count: int) -> None:
    """Give the arrays their committed length, which is all that plain Zarr knows of commits."""

    def update(path: str) -> None:
        file = root / f"{path}/{METADATA}"
        with suppress(FileNotFoundError):
            if file.read() == wanted[path]:
                return
        file.write(wanted[path])

    wanted = {TRIPLETS: group({}), **{array.path: array.metadata(count) for array in ARRAYS}}
    root.map(update, wanted)
