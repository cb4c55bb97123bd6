"""Segments: groups of arrays, written once under a fresh name, with a checksum for every file."""

from __future__ import annotations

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
        for name, array in arrays.items():
            files_of_array: dict[str, Any] = {}
            zarr.create_array(
                zarr.storage.MemoryStore(files_of_array),
                data=array,
                chunks=(max(1, min(page_rows or len(array), len(array))), *array.shape[1:]),
                compressors=[*([zarr.codecs.ZstdCodec(level=1)] if page_rows else []), zarr.codecs.Crc32cCodec()],
                chunk_key_encoding={"name": "default", "separator": "."},
                dimension_names=["row" if page_rows else f"{name}_0", *(f"{name}_{d}" for d in range(1, array.ndim))],
                config={"write_empty_chunks": True},
            )
            built |= {f"{name}/{key}": buffer.to_bytes() for key, buffer in files_of_array.items()}
        checksums = {name: zlib.crc32(data) for name, data in sorted(built.items())}
        built[METADATA] = seal({**(attributes or {}), "geomtasks": geomtasks.__version__, "files": checksums})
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
        """The named arrays, whole or one page of each. Raises DamagedStoreError rather than return a fill value."""
        import zarr
        import zarr.buffer
        from zarr.buffer.cpu import Buffer

        wanted = [file for name in names for file in self._files(name, page)]
        data = dict(zip(wanted, self.root.map(self._read_file, wanted), strict=True))
        memory = zarr.storage.MemoryStore({k: Buffer.from_bytes(v) for k, v in data.items()})
        arrays = {name: zarr.open_array(memory, path=name, zarr_format=3, mode="r") for name in names}
        return {name: np.asarray(array[:] if page is None else array.blocks[page]) for name, array in arrays.items()}

    def is_intact(self) -> bool:
        """Whether every file is there, with its checksum."""
        try:
            self.root.map(lambda file: len(self._read_file(file)), self.attributes["files"])
        except DamagedStoreError:
            return False
        return True

    def _files(self, array: str, page: int | None) -> list[str]:
        return [
            file
            for file in self.attributes["files"]
            if file.startswith(f"{array}/") and (page is None or file.split(".")[1] in ("json", str(page)))
        ]

    def _read_file(self, name: str) -> bytes:
        with suppress(FileNotFoundError):
            data = (self.location / name).read()
            if zlib.crc32(data) == self.attributes["files"][name]:
                return data
        raise DamagedStoreError(str(self.location / name))
