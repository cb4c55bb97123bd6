"""Zarr arrays that grow by rows, and that many workers fill at once, each writing whole shard files.

Going through `zarr` would cost several copies of every shard, and would read a missing one as zeros. So the standard
`sharding_indexed` layout is written and read here: an index with its CRC-32C, then zstd chunks with their checksums.
"""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomtasks.errors import DamagedStoreError, StorageError
from geomtasks.io.location import Location
from geomtasks.io.store.groups import METADATA

SHARD_ROWS = 1024
_ABSENT = 2**64 - 1
"""The index's offset and length of a chunk that is not there."""
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_ZSTD = {"level": -3, "checksum": True}
"""Patches shrink by what they repeat of each other. Coding their bytes too would double the time, and save a tenth."""

type Indexes = dict[str, bytes]
"""The index of each shard that has been read. Keeping one between reads halves the requests."""


@dataclass(frozen=True)
class ShardedArray:
    path: str
    dtype: str
    axes: tuple[tuple[str, int], ...]
    """The name and length of each axis after the first."""
    chunk_rows: int = SHARD_ROWS
    """The least that can be read."""

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(length for _, length in self.axes)

    def metadata(self, rows: int) -> bytes:
        """The array's `zarr.json`, when it has this many rows."""
        sharding = {
            "chunk_shape": [self.chunk_rows, *self.row_shape],
            "codecs": [_LITTLE_ENDIAN, {"name": "zstd", "configuration": _ZSTD}],
            "index_codecs": [_LITTLE_ENDIAN, {"name": "crc32c"}],
            "index_location": "start",
        }
        fields: dict[str, Any] = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [rows, *self.row_shape],
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [SHARD_ROWS, *self.row_shape]}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": 0,
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "dimension_names": ["triplet", *(name for name, _ in self.axes)],
        }
        return json.dumps(fields).encode()

    def file(self, root: Location, shard: int) -> Location:
        return root / f"{self.path}/c.{shard}{'.0' * len(self.axes)}"

    def remove_shards(self, root: Location) -> None:
        folder = root / self.path
        root.map(lambda name: (folder / name).remove(), [name for name in folder.children() if name != METADATA])

    def compress(self, rows: np.ndarray) -> list[bytes]:
        """The chunks of rows that start at a chunk's edge. The last is padded."""
        from numcodecs import Zstd

        rows = np.ascontiguousarray(rows, self.dtype)
        if missing := -len(rows) % self.chunk_rows:
            rows = np.concatenate([rows, np.zeros((missing, *self.row_shape), self.dtype)])
        return [Zstd(**_ZSTD).encode(chunk) for chunk in rows.reshape(-1, self.chunk_rows, *self.row_shape)]

    def pack(self, chunks: list[bytes]) -> bytes:
        """The file of a shard that starts with these chunks."""
        index = np.full((SHARD_ROWS // self.chunk_rows, 2), _ABSENT, "<u8")
        lengths = np.array([len(chunk) for chunk in chunks])
        index[: len(chunks)] = np.column_stack([index.nbytes + 4 + lengths.cumsum() - lengths, lengths])
        return b"".join([index.tobytes(), _crc32c(index.tobytes()), *chunks])

    def read(self, root: Location, rows: np.ndarray, indexes: Indexes | None = None) -> np.ndarray:
        """These committed rows, in the order given. Raises DamagedStoreError rather than return a fill value."""
        known = {} if indexes is None else indexes
        result = np.empty((len(rows), *self.row_shape), self.dtype)
        order = np.argsort(rows, kind="stable")
        chunks = rows[order] // self.chunk_rows
        # One request for each run of neighbouring chunks in a shard.
        breaks = np.flatnonzero((np.diff(chunks) > 1) | (np.diff(rows[order] // SHARD_ROWS) > 0)) + 1

        def fill(places: np.ndarray) -> None:
            first, last = (int(row) // self.chunk_rows for row in rows[places[[0, -1]]])
            result[places] = self._chunks(root, first, last - first + 1, known)[rows[places] - first * self.chunk_rows]

        root.map(fill, np.split(order, breaks) if len(rows) else [])
        return result

    def _chunks(self, root: Location, first: int, count: int, known: Indexes) -> np.ndarray:
        from numcodecs import Zstd

        per_shard = SHARD_ROWS // self.chunk_rows
        file = self.file(root, first // per_shard)
        decoded = np.empty((count, self.chunk_rows * math.prod(self.row_shape)), self.dtype)
        for head in (known.get(file.url), None, None):  # The last shard may be replaced by a longer one at any time.
            with suppress(FileNotFoundError, ValueError, RuntimeError):
                head = known[file.url] = head or _read_range(file, 0, 16 * per_shard + 4)
                index = np.frombuffer(head[:-4], "<u8").reshape(-1, 2)[first % per_shard :][:count].tolist()
                if _crc32c(head[:-4]) != head[-4:] or index[-1][0] == _ABSENT:
                    continue
                start = index[0][0]
                data = memoryview(_read_range(file, start, sum(index[-1])))
                for chunk, (offset, length) in zip(decoded, index, strict=True):
                    Zstd().decode(data[offset - start : offset - start + length], chunk)
                return decoded.reshape(-1, *self.row_shape)
        raise DamagedStoreError(str(file))


def _read_range(file: Location, start: int, end: int) -> bytes:
    """Exactly these bytes. Raises ValueError if the file ends sooner."""
    try:
        data = file.read(start, end)
    except StorageError:  # S3 refuses a range past the end of a file that was cut short.
        data = file.read()[start:end]
    if len(data) < end - start:
        raise ValueError("the file is cut short")
    return data


def _crc32c(data: bytes) -> bytes:
    import google_crc32c

    return google_crc32c.value(data).to_bytes(4, "little")
