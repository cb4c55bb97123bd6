"""Index snapshots: a table on storage is a few sorted parts, of which later ones replace rows of earlier ones."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from geomtasks.errors import DamagedStoreError
from geomtasks.io.location import Location
from geomtasks.io.store.rows import Rows
from geomtasks.io.store.segments import Segment

PAGE_ROWS = 8192
"""Looking up one key reads one page, a few hundred kilobytes."""
GROWTH = 4
"""Each part is at least this many times the next, so a million rows are in at most ten parts, and usually five."""


@dataclass(frozen=True)
class Part:
    """A segment of `index/` with one array for each column, sorted by key."""

    root: Location
    id: int
    length: int

    @cached_property
    def segment(self) -> Segment:
        return Segment(self.root, "index", self.id)

    def read(self, columns: Sequence[str] | None = None, page: int | None = None) -> Rows:
        return Rows(self.segment.read(*(columns or self.segment.attributes["columns"]), page=page))

    def find(self, key: int) -> Rows | None:
        """The row with this key."""
        page = bisect_right(self.segment.attributes["first_keys"], key) - 1
        if page < 0 or not _page(self, page, ("key",)).has(np.array(key)):
            return None
        rows = _page(self, page, None)
        return rows.take(rows.positions(np.array([key])))

    def salvage(self) -> list[Rows]:
        """The pages that can still be read."""
        pages = []
        for page in range(-(-self.length // PAGE_ROWS)):
            with suppress(DamagedStoreError):
                pages.append(self.read(page=page))
        return pages


def append(root: Location, parts: Sequence[Part], changes: Sequence[Rows]) -> tuple[Part, ...]:
    """`parts` with the changes added as a new part, which absorbs the trailing parts that are not much larger."""
    kept, merging = list(parts), list(changes)
    if not sum(map(len, merging)):
        return tuple(kept)
    while kept and kept[-1].length < GROWTH * sum(map(len, merging)):
        merging.insert(0, kept.pop().read())
    rows = Rows.merge(merging)
    attributes = {"columns": list(rows.columns), "first_keys": rows["key"][::PAGE_ROWS].tolist()}
    return (*kept, Part(root, Segment.write(root, "index", rows.columns, attributes, PAGE_ROWS).id, len(rows)))


@lru_cache(maxsize=256)
def _page(part: Part, page: int, columns: tuple[str, ...] | None) -> Rows:
    return part.read(columns, page)
