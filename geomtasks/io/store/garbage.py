"""Giving back the space of files that no commit names any more.

A file is deleted only after it has been seen unreferenced for a week, so a reader that holds an older version, or an
orphaned task, is never disturbed.
"""

import time

import numpy as np

from geomtasks.io.location import UNFINISHED
from geomtasks.io.store.groups import LOG, SEGMENT_FOLDERS
from geomtasks.io.store.log import Version
from geomtasks.io.store.repair import referenced_segments
from geomtasks.io.store.rows import TEXT, Table
from geomtasks.io.store.writer import Writer
from geomtasks.seeds import derive

GRACE_SECONDS = 7 * 86_400
INTERVAL_SECONDS = 86_400
"""Listing the store's folders takes requests, so it is done once a day at most."""
COLLECTED = "garbage_collected"
GARBAGE = Table("garbage", {"path": TEXT, "since": np.float64})


def collect_garbage(writer: Writer) -> None:
    """Note the unreferenced files, and delete those that were noted a week ago."""
    now, last = time.time(), writer.version.records.get(COLLECTED)
    if last is None:
        writer.commit(records={COLLECTED: now})
    if last is None or now - last < INTERVAL_SECONDS:
        return
    writer.claim()  # Only the writer knows that no other run is about to commit what it finds.
    noted = {row["path"]: row["since"] for row in writer.version.read(GARBAGE).dicts()}
    since = {path: noted.get(path, now) for path in _unreferenced(writer.version)}
    expired = {path for path, when in since.items() if now - when >= GRACE_SECONDS}
    writer.root.map(lambda path: (writer.root / path).remove(), expired)
    rows = GARBAGE.rows({"key": derive(path), "path": path, "since": since[path]} for path in since.keys() - expired)
    writer.commit({GARBAGE.name: rows}, {COLLECTED: now}, clear=[GARBAGE.name])


def _unreferenced(version: Version) -> list[str]:
    live = {segment.path for segment in referenced_segments(version)}
    live |= {part.segment.path for parts in version.index.values() for part in parts}
    found = []
    for folder in (LOG, *SEGMENT_FOLDERS):
        for name in (version.root / folder).children():
            if name.startswith(UNFINISHED):
                found.append(f"{folder}/{name}")
            elif folder == LOG:
                found += [f"{folder}/{name}"] if name.isdecimal() and int(name) < version.snapshot else []
            elif _is_segment_name(name) and f"{folder}/{name}" not in live:
                found.append(f"{folder}/{name}")
    return found


def _is_segment_name(name: str) -> bool:
    """Whatever else a user has put here is not ours to delete."""
    return len(name) == 16 and set(name) <= set("0123456789abcdef")
