"""A store's status, in words."""

from collections.abc import Mapping
from typing import Any

from geomtasks.jobs.match.text import match_text


def status_text(state: Mapping[str, Any]) -> str:
    lines = [f"store: {state['store']}"]
    if state["settings"]:
        lines.append(match_text(state))
    lines += [f"last {job}: {run['started']}, {run['seconds']:,.1f} s" for job, run in state["last_runs"].items()]
    if state["writer"]:
        lines.append(f"being written by: {state['writer']}")
    return "\n".join(lines)
