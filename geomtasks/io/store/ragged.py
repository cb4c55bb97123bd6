"""Ragged data: each item's rows lie end to end in one flat array, and its table row says where."""

import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomtasks.errors import DamagedStoreError, StorageError
from geomtasks.io.location import Location
from geomtasks.io.store.rows import Rows, Table
from geomtasks.io.store.segments import Segment

SPAN = np.dtype((np.int64, 3))
"""A table column that locates an item in the array of the same name: first row, count of rows, CRC-32."""
BRIDGED_BYTES = 1 << 16
"""A gap this small between two wanted items is cheaper to read than to skip with another request."""


@dataclass(frozen=True)
class Field:
    """One flat array of a table's segments."""

    table: str
    name: str
    dtype: Any
    width: int

    @property
    def row_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * self.width

    def read(self, root: Location, rows: Rows) -> list[np.ndarray]:
        """Each row's (count, width) array, checked against its checksum, in few requests."""
        first, count, checksum = rows[self.name].T.tolist()
        segments = rows["segment"].tolist()
        items = [np.empty((0, self.width), self.dtype)] * len(rows)

        runs: list[list[int]] = []
        for k in sorted((k for k in range(len(rows)) if count[k]), key=lambda k: (segments[k], first[k])):
            last = runs[-1][-1] if runs else k
            gap = (first[k] - first[last] - count[last]) * self.row_bytes
            if runs and segments[last] == segments[k] and gap <= BRIDGED_BYTES:
                runs[-1].append(k)
            else:
                runs.append([k])

        def read_run(run: list[int]) -> None:
            segment = Segment(root, self.table, segments[run[0]])
            chunk = segment.location / f"{self.name}/c.0.0"
            start, data = first[run[0]], memoryview(b"")
            try:
                with suppress(FileNotFoundError):
                    end = first[run[-1]] + count[run[-1]]
                    data = memoryview(chunk.read(start * self.row_bytes, end * self.row_bytes))
            except StorageError:
                if segment.is_intact():  # S3 refuses a range past the end of a file that was cut short.
                    raise
            for k in run:
                item = data[(first[k] - start) * self.row_bytes :][: count[k] * self.row_bytes]
                if zlib.crc32(item) != checksum[k]:
                    raise DamagedStoreError(str(chunk))
                items[k] = np.frombuffer(item, self.dtype).reshape(-1, self.width).copy()

        root.map(read_run, runs)
        return items


def write_items(root: Location, table: Table, fields: Sequence[Field], items: Sequence[Mapping[str, Any]]) -> Rows:
    """Write the items' arrays as one segment, and return the rows to commit. An item has a value for each column."""
    if not items:
        return table.rows()
    arrays, offsets, spans = {}, {}, {}
    for field in fields:
        pieces = [
            np.ascontiguousarray(item.get(field.name, ()), field.dtype).reshape(-1, field.width) for item in items
        ]
        arrays[field.name] = np.concatenate(pieces)
        offsets[field.name] = np.cumsum([0, *map(len, pieces)]).tolist()
        starts = zip(offsets[field.name], pieces, strict=False)
        spans[field.name] = [(start, len(piece), zlib.crc32(piece.data)) for start, piece in starts]
    segment = Segment.write(root, table.name, arrays, {"keys": [item["key"] for item in items], "offsets": offsets})
    return table.rows(
        {**item, "segment": segment.id, **{name: span[k] for name, span in spans.items()}}
        for k, item in enumerate(items)
    )
