"""Spreading a stage's items over the cluster in batches, with a bounded number in flight."""

import math
import queue
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from geomtasks.errors import GeomtasksError
from geomtasks.jobs.cluster import Cluster
from geomtasks.jobs.progress import Progress, say
from geomtasks.jobs.supervisor import GPU
from geomtasks.jobs.task import Needs, on_device, run_task

if TYPE_CHECKING:
    from distributed import Future


TASK_SECONDS = 4.0
SHORTEST_TASK_SECONDS = 0.3
"""Batches take the former, and shrink to the latter at the end of a stage, so that the workers finish together."""
CENSUS_SECONDS = 1.0
"""How often to look for workers that have joined or left."""
DESERTED_SECONDS = 120.0
"""How long a stage waits, at least, once every worker that it can use has left."""
LONE_CRASHES = 2
"""An item is blamed after this many crashes with nothing else running, so a pre-empted worker condemns nothing."""


@dataclass(frozen=True)
class Work[R]:
    """`count` items, of which any slice can be one task. A task may run twice, so it writes only under fresh names.

    `task`, `gpu_task`, `after_gpu` and `on_crash` are called in the driver with the slice. Each returns the function
    that a worker calls, usually a `partial`.
    """

    name: str
    """Of the tasks, on the dashboard and in the progress line."""
    unit: str
    """What the items are, in the plural."""
    count: int
    task: Callable[[slice], Callable[[], R]]
    seconds_each: float
    """A guess, which sizes the first batches."""
    largest: int = 1024
    """Most items in a batch, to bound a task's memory."""
    gpu_task: Callable[[slice], Callable[[str], Any]] | None = None
    """The form of `task` for a GPU worker, which calls it with the name of its torch device."""
    after_gpu: Callable[[slice], Callable[[Any], R]] | None = None
    """Takes the value of `gpu_task` to the result, on any worker, so that the GPU is free meanwhile."""
    on_crash: Callable[[slice], Callable[[], R]] | None = None
    """Stands in for `task` on an item that keeps crashing its worker. Without it, such an item ends the run."""
    weight: int = 1
    """How many units one item counts as in the progress line."""


@dataclass(frozen=True)
class _Batch:
    span: slice
    gpu_step: Future | None


class FanOut[R]:
    """Iterating runs the work. Each step yields the (slice, result) of the batches that have finished since."""

    def __init__(self, cluster: Cluster, work: Work[R], needs: Needs, progress: Progress) -> None:
        self._cluster, self._work, self._needs, self._progress = cluster, work, needs, progress
        self._next = 0
        self._seconds_each = dict.fromkeys((False, True), work.seconds_each)
        """Of an item, by whether it goes to a GPU. One figure for both would give a CPU batches of many minutes."""
        self._again: deque[slice] = deque()
        self._suspects: deque[slice] = deque()
        self._crashes: Counter[int] = Counter()
        self._flying: dict[Future, _Batch] = {}
        self._landed: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._workers = cluster.workers()
        self._counted = self._staffed = time.monotonic()

    def __iter__(self) -> Iterator[list[tuple[slice, R]]]:
        try:
            self._fill()
            while self._flying:
                done = self._collect()
                self._take_census()
                self._fill()  # Before the caller commits, so that no worker waits for that.
                if done:
                    yield done
                    self._progress.advance(self._work.weight * sum(span.stop - span.start for span, _ in done))
        finally:
            for future in self._flying:
                future.release()

    def _fill(self) -> None:
        threads = max(1, self._workers.threads)
        while self._again or self._next < self._work.count:
            share = math.ceil((self._work.count - self._next) / (2 * threads))
            seconds_each = self._seconds_each[self._gpu_is_next()]
            full = min(self._work.largest, max(1, round(TASK_SECONDS / seconds_each)))
            # A second task waits at each worker, except near the end, when it might wait while another worker idles.
            if len(self._flying) >= threads * (2 if share >= full else 1) + len(self._workers.gpus):
                return
            if not self._again:
                size = min(full, max(share, round(SHORTEST_TASK_SECONDS / seconds_each)))
                self._again.append(slice(self._next, min(self._next + size, self._work.count)))
                self._next = self._again[0].stop
            self._submit(self._again.popleft())
        if self._suspects and not self._flying:
            span = self._suspects.popleft()
            self._crashes[span.start] += 1
            self._submit(span)

    def _submit(self, span: slice) -> None:
        work, count = self._work, self._work.weight * (span.stop - span.start)

        def submit(name: str, function: Callable[..., Any], items: int, *earlier: Future, **options: Any) -> Future:
            call = partial(run_task, function, self._needs, work.unit, items)
            return self._cluster.client.submit(call, *earlier, key=f"{name}-{uuid.uuid4().hex}", retries=1, **options)

        gpu_step = None
        if self._crashes[span.start] > LONE_CRASHES:
            if not work.on_crash or self._crashes[span.start] > 2 * LONE_CRASHES:
                raise GeomtasksError(f"{work.name}: one of the {work.unit} crashes each worker, perhaps out of memory")
            future = submit(work.name, work.on_crash(span), count)
        elif work.gpu_task and self._gpu_is_next():
            on_gpu = partial(on_device, work.gpu_task(span))
            future = gpu_step = submit(f"{work.name}_gpu", on_gpu, 0 if work.after_gpu else count, resources={GPU: 1})
            if work.after_gpu:
                future = submit(work.name, work.after_gpu(span), count, gpu_step, **self._off_gpus())
        else:
            future = submit(work.name, work.task(span), count, **self._off_gpus())
        self._flying[future] = _Batch(span, gpu_step)
        future.add_done_callback(self._landed.put)

    def _gpu_is_next(self) -> bool:
        """A CPU takes a whole batch only when the GPUs have a queue and it would otherwise be idle."""
        if not self._work.gpu_task or self._cluster.settings.device == "cuda":
            return bool(self._work.gpu_task)
        gpus = len(self._workers.gpus)
        waiting = sum(not batch.gpu_step.done() for batch in self._flying.values() if batch.gpu_step)
        return gpus > 0 and (waiting < 2 * gpus or len(self._flying) - waiting >= self._workers.threads - gpus)

    def _off_gpus(self) -> dict[str, Any]:
        """Dask's options that keep a CPU's task from a GPU's worker, where the GPU would wait for it."""
        others = set(self._workers.addresses) - set(self._workers.gpus)
        keeps_off = self._work.gpu_task and self._workers.gpus and others
        return {"workers": others, "allow_other_workers": True} if keeps_off else {}

    def _collect(self) -> list[tuple[slice, R]]:
        from distributed import KilledWorker

        try:
            landed = [self._landed.get(timeout=CENSUS_SECONDS)]
        except queue.Empty:
            return []
        landed += [self._landed.get() for _ in range(self._landed.qsize())]
        done = []
        for future in [future for future in landed if future in self._flying]:
            batch = self._flying.pop(future)
            span, size, on_gpu = batch.span, batch.span.stop - batch.span.start, batch.gpu_step is not None
            if future.cancelled():
                raise GeomtasksError("the Dask scheduler has gone, or has cancelled the run's tasks")
            try:
                timed = future.result()
            except KilledWorker:
                if size == 1:
                    self._suspects.append(span)
                else:
                    self._again += [slice(span.start, span.start + size // 2), slice(span.start + size // 2, span.stop)]
                continue
            self._seconds_each[on_gpu] = (self._seconds_each[on_gpu] + timed.seconds / size) / 2
            done.append((span, timed.value))
        return done

    def _take_census(self) -> None:
        """Dask would wait for ever, and in silence, for a kind of worker that has left."""
        now = time.monotonic()
        if now - self._counted < CENSUS_SECONDS:
            return
        self._workers, before, self._counted = self._cluster.workers(), self._counted, now
        kind = self._cluster.lacking(self._workers)
        if not kind:
            self._staffed = now
        elif now - self._staffed > max(DESERTED_SECONDS, self._cluster.settings.wait_for_workers):
            raise GeomtasksError(f"the cluster no longer has a {kind}; the same command finishes the job")
        elif self._staffed == before:
            say(f"waiting for a {kind}")
        if not kind and not self._workers.gpus:
            for future, batch in list(self._flying.items()):
                if batch.gpu_step and not batch.gpu_step.done():
                    self._again.append(self._flying.pop(future).span)
                    future.cancel()
