"""Segments: groups of arrays, written once under a fresh name, with a checksum for every file."""

import secrets
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import geomtasks
from geomtasks.errors import DamagedStoreError
from geomtasks.io.location import Location
from geomtasks.io.store.groups import METADATA, read_sealed, seal

CRC32C_BYTES = 4
"""At the end of each chunk, for plain Zarr to check."""


@dataclass(frozen=True)
class _Layout:
    """What an array's own `zarr.json` says, repeated in its segment's."""

    dtype: str
    shape: list[int]
    chunk_rows: int
    compressed: bool

    @classmethod
    def of(cls, array: np.ndarray, page_rows: int | None) -> _Layout:
        dtype = "T" if array.dtype.kind == "T" else array.dtype.newbyteorder("<").str
        return cls(dtype, list(array.shape), max(1, min(page_rows or len(array), len(array))), bool(page_rows))

    def chunks(self) -> range:
        return range(-(-self.shape[0] // self.chunk_rows))

    def file(self, chunk: int) -> str:
        return f"c.{chunk}{'.0' * (len(self.shape) - 1)}"

    def decode(self, chunk: int, file: bytes) -> np.ndarray:
        from numcodecs import VLenUTF8, Zstd

        data = memoryview(file)[:-CRC32C_BYTES]
        data = Zstd().decode(data) if self.compressed else data
        values = VLenUTF8().decode(data).astype("T") if self.dtype == "T" else np.frombuffer(data, self.dtype)
        return values.reshape(self.chunk_rows, *self.shape[1:])[: self.shape[0] - chunk * self.chunk_rows]


@dataclass(frozen=True)
class Segment:
    """The group `folder/<id in hex>` of the store at `root`. It counts only once a commit names it."""

    root: Location
    folder: str
    id: int

    @classmethod
    def write(
        cls,
        root: Location,
        folder: str,
        arrays: Mapping[str, np.ndarray],
        attributes: Mapping[str, Any] | None = None,
        page_rows: int | None = None,
    ) -> Segment:
        """Write a new segment to stable storage.

        With `page_rows` the arrays are columns of one table, in compressed chunks of that many rows. Without, each is
        one plain chunk, so that any run of its rows is a run of bytes.
        """
        import zarr
        import zarr.codecs

        built: dict[str, Any] = {}  # Built in memory, a segment takes far fewer requests than written in place.
        layouts = {name: _Layout.of(array, page_rows) for name, array in arrays.items()}
        for name, array in arrays.items():
            files_of_array: dict[str, Any] = {}
            zarr.create_array(
                zarr.storage.MemoryStore(files_of_array),
                data=array,
                chunks=(layouts[name].chunk_rows, *array.shape[1:]),
                compressors=[*([zarr.codecs.ZstdCodec(level=1)] if page_rows else []), zarr.codecs.Crc32cCodec()],
                chunk_key_encoding={"name": "default", "separator": "."},
                dimension_names=["row" if page_rows else f"{name}_0", *(f"{name}_{d}" for d in range(1, array.ndim))],
                config={"write_empty_chunks": True},
            )
            built |= {f"{name}/{key}": buffer.to_bytes() for key, buffer in files_of_array.items()}
        checksums = {name: zlib.crc32(data) for name, data in sorted(built.items())}
        own = {
            "geomtasks": geomtasks.__version__,
            "arrays": {k: vars(v) for k, v in layouts.items()},
            "files": checksums,
        }
        built[METADATA] = seal({**(attributes or {}), **own})
        segment = cls(root, folder, secrets.randbits(63))
        segment.location.write_folder(built)
        return segment

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.id:016x}"

    @property
    def location(self) -> Location:
        return self.root / self.path

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return read_sealed(self.location)

    def read(self, *names: str, page: int | None = None) -> dict[str, np.ndarray]:
        """The named arrays, whole or one page of each. Raises DamagedStoreError rather than return a fill value.

        Decoding the chunks directly takes half the requests that `zarr` would, and a tenth of the time.
        """
        layouts = {name: _Layout(**self.attributes["arrays"][name]) for name in names}
        wanted = [(name, k) for name in names for k in layouts[name].chunks() if page in (None, k)]
        files = self.root.map(self._read_file, [f"{name}/{layouts[name].file(k)}" for name, k in wanted])
        parts = {name: [np.empty((0, *layout.shape[1:]), layout.dtype)] for name, layout in layouts.items()}
        for (name, k), data in zip(wanted, files, strict=True):
            parts[name].append(layouts[name].decode(k, data))
        return {name: np.concatenate(arrays) for name, arrays in parts.items()}

    def is_intact(self) -> bool:
        """Whether every file is there, with its checksum."""
        try:
            self.root.map(lambda file: len(self._read_file(file)), self.attributes["files"])
        except DamagedStoreError:
            return False
        return True

    def _read_file(self, name: str) -> bytes:
        with suppress(FileNotFoundError):
            data = (self.location / name).read()
            if zlib.crc32(data) == self.attributes["files"][name]:
                return data
        raise DamagedStoreError(str(self.location / name))
