"""The commit log. Each numbered entry holds the store's records, names its index, and adds a few rows."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from geomtasks.errors import DamagedStoreError, InputError
from geomtasks.io.location import Location
from geomtasks.io.store.groups import LOG, METADATA, is_store, read_sealed
from geomtasks.io.store.index import Part
from geomtasks.io.store.rows import Rows, Table

HEARTBEAT = "writer"


@dataclass(frozen=True, eq=False)
class Version:
    """The store as of one commit. It never changes, whatever is committed later."""

    root: Location
    number: int = 0
    """The latest log entry, or 0 before the first."""
    records: Mapping[str, Any] = field(default_factory=dict)
    """Small JSON values by name, such as each job's settings."""
    index: Mapping[str, tuple[Part, ...]] = field(default_factory=dict)
    snapshot: int = 0
    """The entry that the index is complete up to."""
    tail: tuple[Mapping[str, Rows], ...] = ()
    """The rows of each entry since, by table."""
    writer: Mapping[str, Any] | None = None
    """Who wrote the latest entry, and when."""

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and self._identity == other._identity

    @property
    def _identity(self) -> tuple[Location, int, str | None]:
        return self.root, self.number, self.writer["id"] if self.writer else None

    def read(self, table: Table, *columns: str) -> Rows:
        """A whole table, sorted by key: all its columns, or the key and those named."""
        names = list(dict.fromkeys(["key", *(columns or table.columns)]))
        parts = self.root.map(lambda part: part.read(names), self.index.get(table.name, ()))
        return Rows.merge([table.rows().select(names), *parts, *self.changes(table.name)])

    def find(self, table: Table, key: int) -> Rows | None:
        """The one row with this key, without reading the whole table."""
        for rows in reversed(self.changes(table.name)):
            if len(at := np.flatnonzero(rows["key"] == key)):
                return rows.take(at[-1:])
        return next(filter(None, (part.find(key) for part in reversed(self.index.get(table.name, ())))), None)

    def without(self, names: Collection[str]) -> Version:
        """This version less the named tables and records."""

        def kept[T](values: Mapping[str, T]) -> dict[str, T]:
            return {name: value for name, value in values.items() if name not in names}

        return replace(self, records=kept(self.records), index=kept(self.index), tail=tuple(map(kept, self.tail)))

    def changes(self, table: str) -> list[Rows]:
        """The table's rows in the log's tail, oldest first."""
        return [rows[table] for rows in self.tail if table in rows]


def entry_location(root: Location, number: int) -> Location:
    return root / LOG / f"{number:010d}"


def read_heartbeat(root: Location) -> dict[str, Any]:
    """What the latest writer last said of itself, or nothing: the store is whole without it."""
    with suppress(DamagedStoreError):
        return read_sealed(root / HEARTBEAT)
    return {}


def open_version(root: Location) -> Version:
    """The latest version of a store that must exist."""
    if not is_store(root):
        raise InputError(f"there is no store at {root}")
    return latest_version(root)


def latest_version(root: Location, *, salvage: bool = False) -> Version:
    """Load the latest entry and the tail before it. With `salvage`, pass over damaged entries."""

    def read(number: int) -> dict[str, Any] | None:
        try:
            return read_sealed(entry_location(root, number))
        except DamagedStoreError:
            if salvage:
                return None
            raise

    latest = _latest_number(root, trust_heartbeat=not salvage)
    head = next(filter(None, map(read, range(latest, 0, -1))), None)
    if head is None:
        return Version(root, latest)
    entries = [*root.map(read, range(head["snapshot"] + 1, head["number"])), head]
    return Version(
        root,
        latest,
        head["records"],
        {table: tuple(Part(root, p["segment"], p["rows"]) for p in parts) for table, parts in head["index"].items()},
        head["snapshot"],
        tuple({table: Rows.from_json(rows) for table, rows in e["rows"].items()} for e in entries if e and e["rows"]),
        head["writer"],
    )


def entry(version: Version, rows: Mapping[str, Rows]) -> dict[str, Any]:
    """The attributes of the log entry that makes `version` by adding `rows`."""
    return {
        "number": version.number,
        "writer": version.writer,
        "records": version.records,
        "index": {
            table: [{"segment": part.id, "rows": part.length} for part in parts]
            for table, parts in version.index.items()
        },
        "snapshot": version.snapshot,
        "rows": {table: added.to_json() for table, added in rows.items()},
    }


def _latest_number(root: Location, trust_heartbeat: bool) -> int:
    """A writer that finished says where the log ends, which saves listing it, and shows up a lost last entry."""
    heartbeat = read_heartbeat(root)
    known = heartbeat.get("number", 0)
    if trust_heartbeat and heartbeat.get("finished"):
        try:
            (entry_location(root, known + 1) / METADATA).read()
        except FileNotFoundError:
            return known
    return max([known, *(int(name) for name in (root / LOG).children() if name.isdecimal())])
