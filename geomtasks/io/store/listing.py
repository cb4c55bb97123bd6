"""The store's record of a collection: each image's name, and the hash of its bytes."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from geomtasks.io.collection import ImageFile
from geomtasks.io.store.rows import TEXT, Rows, Table
from geomtasks.seeds import derive

NAMED_SKIPS = 10


def listing_table(name: str) -> Table:
    """A table keyed by name. Each job that reads a collection has its own.

    `id` stands for the name and `content` together, and is 0 until the image is first hashed. `hashed` is false from
    when the stamp changes until the bytes are read again. An image that is not `present` is hidden.
    """
    return Table(name, {"name": TEXT, "stamp": TEXT, "content": TEXT, "id": np.int64, "hashed": bool, "present": bool})


def name_key(name: str) -> int:
    return derive(name)


def hashed_row(file: ImageFile, content: str) -> dict[str, Any]:
    """The row of an image whose bytes were just read."""
    return {
        "key": name_key(file.name),
        "name": file.name,
        "stamp": file.stamp,
        "content": content,
        "id": derive(file.name, content),
        "hashed": True,
        "present": True,
    }


def listing_changes(table: Table, known: Rows, files: Sequence[ImageFile]) -> Rows:
    """The rows that bring `known` up to date with `files`: images that are new, touched, back again or gone."""
    keys = np.array([name_key(file.name) for file in files], np.int64)
    stamps = np.array([file.stamp for file in files], TEXT)
    at = known.positions(keys)
    new = table.rows({**hashed_row(file, ""), "id": 0, "hashed": False} for file in compress(files, at < 0))

    seen, stamps = known.take(at[at >= 0]), stamps[at >= 0]
    touched = seen["stamp"] != stamps
    updated = seen.assign(stamp=stamps, hashed=seen["hashed"] & ~touched, present=True).take(touched | ~seen["present"])
    gone = known.take(known["present"] & ~np.isin(known["key"], keys)).assign(present=False)
    return Rows.merge([new, updated, gone])


def skipped_lines(skipped: Sequence[Mapping[str, str]]) -> list[str]:
    """The first few skipped images and their reasons, as indented lines of text."""
    more = [f"  and {len(skipped) - NAMED_SKIPS:,} more, which --json lists"] if len(skipped) > NAMED_SKIPS else []
    return [*(f"  skipped {image['name']}: {image['reason']}" for image in skipped[:NAMED_SKIPS]), *more]
