"""Running one function on several workers at once, joined in a `torch.distributed` process group."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from geomtasks.errors import GeomtasksError
from geomtasks.jobs.cluster import POLL_SECONDS
from geomtasks.jobs.fan_out import CENSUS_SECONDS, DESERTED_SECONDS
from geomtasks.jobs.progress import say
from geomtasks.jobs.run import Run
from geomtasks.jobs.supervisor import GPU, LOOPBACK
from geomtasks.jobs.task import run_task, torch_device

PATIENCE = timedelta(minutes=3)
"""How long a worker waits for the others, at the start and at each step."""
ATTEMPTS = 4
"""Times in a row that a team may lose a member before the run ends."""

_listeners: dict[str, socket.socket] = {}
"""On a team's first worker: its socket, from when the driver learns the port until the task takes it."""


@dataclass(frozen=True)
class Member:
    """What a worker's function is given."""

    device: str
    group: Any
    """The process group, or None for a worker on its own."""
    is_cancelled: Callable[[], bool]


@dataclass(frozen=True)
class _Seat:
    rank: int
    size: int
    team: str
    meeting_point: tuple[str, int] | None
    on_gpu: bool
    threads: int | None


def run_together[R](run: Run[Any], function: Callable[[Member], R], most: int) -> R:
    """The first member's result, from up to `most` workers: those with GPUs, if any. A broken team is formed anew."""
    from distributed import KilledWorker

    for _ in range(ATTEMPTS):
        try:
            return _attempt(run, function, most)
        except (KilledWorker, OSError, RuntimeError) as error:  # Torch raises RuntimeError when a peer has gone.
            cause = str(error).strip().partition("\n")[0]
            say(f"a worker was lost; going on from the last checkpoint ({cause})")
    raise GeomtasksError(f"training failed {ATTEMPTS} times in a row, and its last checkpoint is kept: {cause}")


def _attempt[R](run: Run[Any], function: Callable[[Member], R], most: int) -> R:
    needs, client = run.prepare_workers(), run.cluster.client
    run.cluster.wait_for_gpus()
    deadline = time.monotonic() + max(DESERTED_SECONDS, run.settings.wait_for_workers)
    while kind := run.cluster.lacking(workers := run.cluster.workers()):
        if time.monotonic() > deadline:
            raise GeomtasksError(f"the cluster no longer has a {kind}; the same command finishes the job")
        time.sleep(POLL_SECONDS)
    members, team = (workers.gpus or workers.addresses)[:most], uuid.uuid4().hex
    point = client.run(_listen, team, workers=[members[0]])[members[0]] if len(members) > 1 else None
    # The cores of a local cluster's idle workers are ours to use. Those of a shared cluster's are not.
    threads = None if run.settings.cluster or workers.gpus else len(workers.addresses) // len(members)
    futures = []
    try:
        for rank, address in enumerate(members):
            seat = _Seat(rank, len(members), team, point, bool(workers.gpus), threads)
            task = partial(run_task, partial(_take_seat, function, seat), needs, "rounds", int(rank == 0))
            resources = {GPU: 1} if workers.gpus else None
            futures.append(client.submit(task, key=f"train-{uuid.uuid4().hex}", workers=[address], resources=resources))
        _await(run, futures, members)
        return futures[0].result().value
    finally:
        for future in futures:
            future.release()


def _await(run: Run[Any], futures: Sequence[Any], members: Sequence[str]) -> None:
    """Wait for all. One's own error, such as a damaged file, counts before the others' errors at losing it."""
    landed = threading.Semaphore(0)
    for future in futures:
        future.add_done_callback(lambda _: landed.release())
    while not all(future.status == "finished" for future in futures):
        if any(future.cancelled() for future in futures):
            raise GeomtasksError("the Dask scheduler has gone, or has cancelled the run's tasks")
        landed.acquire(timeout=CENSUS_SECONDS)
        if errors := [future.exception() for future in futures if future.status == "error"]:
            raise min(errors, key=lambda error: not isinstance(error, GeomtasksError))
        if gone := set(members) - set(run.cluster.workers().addresses):
            raise OSError(f"worker {min(gone)} has left")


def _listen(team: str, dask_worker: Any) -> tuple[str, int]:
    """Listen on this worker's own address. Left to itself, torch would listen on every interface."""
    family = socket.AF_INET6 if ":" in dask_worker.ip else socket.AF_INET
    _listeners[team] = socket.create_server((dask_worker.ip, 0), family=family)
    return _listeners[team].getsockname()[:2]


def _take_seat[R](function: Callable[[Member], R], seat: _Seat) -> R:
    import torch
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    device = torch_device() if seat.on_gpu else "cpu"
    if seat.threads:
        torch.set_num_threads(seat.threads)

    def is_cancelled() -> bool:
        return task.state in ("cancelled", "resumed")

    group = None
    if seat.meeting_point:
        listener = _listeners.pop(seat.team).detach() if seat.rank == 0 else None
        join = partial(join_group, seat.meeting_point, listener, seat.rank, seat.size, worker.ip, device)
        group = _unless_cancelled(join, is_cancelled)
    try:
        return function(Member(device, group, is_cancelled))
    finally:
        if group:
            group.abort()


def _unless_cancelled[R](function: Callable[[], R], is_cancelled: Callable[[], bool]) -> R:
    """Torch waits many minutes for a member that died while joining, and the next team needs this worker at once."""
    pool = ThreadPoolExecutor(1)
    call = pool.submit(function)
    pool.shutdown(wait=False)
    while not wait([call], POLL_SECONDS).done:
        if is_cancelled():
            raise OSError("the team was given up before it formed")
    return call.result()


def join_group(point: tuple[str, int], listener: int | None, rank: int, size: int, host: str, device: str) -> Any:
    """A process group of its own, not torch's global one, so that teams can follow each other in one process."""
    from torch import distributed

    store = distributed.TCPStore(*point, size, rank == 0, PATIENCE, master_listen_fd=listener)
    if device == "cuda":
        if host == LOOPBACK:  # NCCL would otherwise listen on an outside interface.
            os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        return distributed.ProcessGroupNCCL(store, rank, size, distributed.ProcessGroupNCCL.Options())
    gloo: Any = distributed.ProcessGroupGloo
    options = gloo._Options()  # The only way to choose the address that it listens on.
    options._devices, options._timeout = [gloo.create_device(hostname=host)], PATIENCE
    return gloo(store, rank, size, options)
