"""One writer at a time: its heartbeat, and whether another may take over.

The lease is a courtesy. Safety comes from the log: of two writers, only one can create the next entry.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import psutil

import geomtasks
from geomtasks.errors import StorageError
from geomtasks.io.location import Location
from geomtasks.io.store.groups import METADATA, seal
from geomtasks.io.store.log import HEARTBEAT, Version, read_heartbeat

BEAT_SECONDS = 5
SILENCE_SECONDS = 30
"""A writer that has been silent this long is taken for dead."""


def identity(job: str) -> dict[str, Any]:
    """How a new writer in this process signs its commits."""
    return {
        "id": uuid.uuid4().hex,
        "job": job,
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "geomtasks": geomtasks.__version__,
    }


def describe(writer: Mapping[str, Any]) -> str:
    return f"{writer['job']}, process {writer['pid']} on {writer['host']}"


def live_writer(version: Version) -> Mapping[str, Any] | None:
    """The writer of this version, if it is still at work."""
    writer = version.writer
    if writer is None:
        return None
    heartbeat = read_heartbeat(version.root)
    if heartbeat.get("id") != writer["id"]:
        heartbeat = {}
    silence = time.time() - max(writer["time"], heartbeat.get("time", 0))
    dead = writer["host"] == socket.gethostname() and not _is_running(writer["pid"])
    return None if heartbeat.get("finished") or dead or silence > SILENCE_SECONDS else writer


class Heartbeat:
    """Shows, from a thread, that a writer lives, and where its log ends."""

    def __init__(self, root: Location, writer_id: str, number: Callable[[], int]) -> None:
        self._root, self._id, self._number = root, writer_id, number
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="geomtasks-heartbeat", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        self._beat(finished=True)

    def _run(self) -> None:
        self._beat(finished=False)
        while not self._stopped.wait(BEAT_SECONDS):
            self._beat(finished=False)

    def _beat(self, finished: bool) -> None:
        with suppress(StorageError):  # A missed beat loses nothing, and the next commit reports the outage.
            if read_heartbeat(self._root).get("number", 0) <= self._number():  # Otherwise another has taken over.
                state = {"id": self._id, "time": time.time(), "number": self._number(), "finished": finished}
                (self._root / HEARTBEAT / METADATA).write(seal(state))


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
