"""Committing to a store."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from geomtasks.errors import DamagedStoreError, StoreBusyError
from geomtasks.io.location import Location
from geomtasks.io.store import index, lease, log
from geomtasks.io.store.groups import METADATA, is_store, seal, write_groups
from geomtasks.io.store.log import Version
from geomtasks.io.store.rows import Rows

TAIL_ENTRIES = 64
TAIL_ROWS = 50_000
"""Past either, the tail moves into the index, so a reader never has much of the log to load."""


class Writer:
    """The one writer of a store, as a context manager. Nothing is created or changed before its first commit."""

    def __init__(self, root: Location, job: str) -> None:
        self.root = root
        self.salvaged = False
        """Whether part of the log could not be read, so that the store needs repair."""
        try:
            self.version = log.latest_version(root) if is_store(root) else Version(root)
        except DamagedStoreError:
            self.version, self.salvaged = log.latest_version(root, salvage=True), True
        if other := lease.live_writer(self.version):
            raise self._busy(other)
        self._identity = lease.identity(job)
        self._heartbeat: lease.Heartbeat | None = None

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._heartbeat:
            self._heartbeat.stop()

    @property
    def has_committed(self) -> bool:
        return self._heartbeat is not None

    def claim(self) -> None:
        """Create the store if need be, and shut other writers out. Call this before a task writes to it."""
        if not self.has_committed:
            self.commit()

    def commit(
        self,
        rows: Mapping[str, Rows] | None = None,
        records: Mapping[str, Any] | None = None,
        *,
        clear: Collection[str] = (),
        snapshot: bool = False,
    ) -> None:
        """In one atomic step: drop the tables and records named in `clear`, add or replace `rows`, and set `records`.

        Every segment that they name must be written already.
        """
        old = self.version.without(clear)
        if old.number == 0:
            write_groups(self.root)
        added = {table: new for table, new in (rows or {}).items() if len(new)}
        number = old.number + 1
        parts, tail = dict(old.index), [*old.tail, *([added] if added else [])]
        long = number - old.snapshot > TAIL_ENTRIES or sum(len(new) for e in tail for new in e.values()) > TAIL_ROWS
        if snapshot := snapshot or long or bool(clear):
            tables = sorted({table for entry in tail for table in entry})
            merged = self.root.map(
                lambda table: index.append(self.root, parts.get(table, ()), [e[table] for e in tail if table in e]),
                tables,
            )
            parts |= zip(tables, merged, strict=True)
            tail, added = [], {}
        version = Version(
            self.root,
            number,
            {**old.records, **(records or {})},
            parts,
            number if snapshot else old.snapshot,
            tuple(tail),
            {**self._identity, "time": time.time()},
        )
        if not log.entry_location(self.root, number).create_folder(METADATA, seal(log.entry(version, added))):
            raise self._busy(log.latest_version(self.root).writer or self._identity)
        self.version = version
        if not self._heartbeat:
            self._heartbeat = lease.Heartbeat(self.root, self._identity["id"], lambda: self.version.number)

    def _busy(self, other: Mapping[str, Any]) -> StoreBusyError:
        return StoreBusyError(f"another run is writing to {self.root}: {lease.describe(other)}")
