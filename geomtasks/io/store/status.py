"""What is done, pending and skipped in a store."""

from collections.abc import Mapping
from typing import Any

from geomtasks.io.store import lease
from geomtasks.io.store.learning_status import learning_status, learning_text
from geomtasks.io.store.log import Version
from geomtasks.io.store.match_status import match_status, match_text

LAST_RUN = "last_run/"
"""Followed by a job's name: the record of its latest run that did any work."""


def status(version: Version) -> dict[str, Any]:
    """The state of every job in the store, as JSON values."""
    writer = lease.live_writer(version)
    runs = {name.removeprefix(LAST_RUN): run for name, run in version.records.items() if name.startswith(LAST_RUN)}
    matched, learned = match_status(version), learning_status(version)
    if not matched["settings"]:
        matched |= {"images": learned["photos"], "skipped": learned["photos_skipped"]}
    return {
        "store": version.root.url,
        **matched,
        **learned,
        "last_runs": runs,
        "writer": lease.describe(writer) if writer else None,
    }


def status_text(state: Mapping[str, Any]) -> str:
    lines = [f"store: {state['store']}", match_text(state) if state["settings"] else "", learning_text(state)]
    lines += [f"last {job}: {run['started']}, {run['seconds']:,.1f} s" for job, run in state["last_runs"].items()]
    if state["writer"]:
        lines.append(f"being written by: {state['writer']}")
    return "\n".join(filter(None, lines))
