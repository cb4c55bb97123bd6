"""Dropping what is damaged from the index, so that the next stages compute it again."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from geomtasks.io.store.groups import write_groups
from geomtasks.io.store.log import Version
from geomtasks.io.store.rows import Rows
from geomtasks.io.store.segments import Segment
from geomtasks.io.store.writer import Writer

INDEX_LOSSES = "index_losses"
"""A record that counts the times that rows were lost. State derived from several tables is rebuilt when it changes."""


def whole_table(version: Version, table: str, columns: list[str] | None = None) -> Rows:
    """A table that holds rows, known by its name alone."""
    tail = [rows.select(columns or rows.columns) for rows in version.changes(table)]
    return Rows.merge([*(part.read(columns) for part in version.index.get(table, ())), *tail])


def tables_with_segments(version: Version) -> list[str]:
    """The tables whose rows point into the segment folder of the same name."""
    indexed = [t for t, parts in version.index.items() if parts and "segment" in parts[0].segment.attributes["columns"]]
    return sorted({*indexed, *(t for entry in version.tail for t, rows in entry.items() if "segment" in rows.columns)})


def referenced_segments(version: Version) -> list[Segment]:
    """Every segment that a row points to."""
    return [
        Segment(version.root, table, id)
        for table in tables_with_segments(version)
        for id in np.unique(whole_table(version, table, ["key", "segment"])["segment"]).tolist()
    ]


def repair_index(writer: Writer) -> bool:
    """Rewrite the groups, and rebuild the index from its readable pages. Returns whether anything was damaged."""
    version = writer.version
    if version.number == 0:
        return False
    write_groups(writer.root)
    broken = [table for table, parts in version.index.items() if not all(part.segment.is_intact() for part in parts)]
    if not broken and not writer.salvaged:
        return False
    pages = tuple({table: page} for table in broken for part in version.index[table] for page in part.salvage())
    intact = {table: parts for table, parts in version.index.items() if table not in broken}
    writer.version = replace(version, index=intact, tail=pages + version.tail)
    writer.commit(records={INDEX_LOSSES: version.records.get(INDEX_LOSSES, 0) + 1}, snapshot=True)
    writer.salvaged = False
    return True


def drop_segments(writer: Writer, damaged: Collection[Segment]) -> None:
    """Forget the rows that point into these segments."""
    kept = {}
    for table in {segment.folder for segment in damaged}:
        rows = whole_table(writer.version, table)
        kept[table] = rows.take(~np.isin(rows["segment"], [segment.id for segment in damaged]))
    if kept:
        writer.commit(kept, clear=kept)
