"""What surrounds each task on its worker: the checks before it, its timing, and the dashboard's rates."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import geomtasks
from geomtasks.errors import InputError

RATE_SECONDS = 10
"""The dashboard's rates are averaged over this long."""

_finished: defaultdict[str, deque[tuple[float, int]]] = defaultdict(lambda: deque(maxlen=1000))


@dataclass(frozen=True)
class Needs:
    """What a worker must have to take part in a run."""

    version: str
    paths: tuple[str, ...]

    def check_worker(self, dask_worker: Any) -> None:
        """Raise, naming this worker, if it falls short."""
        if geomtasks.__version__ != self.version:
            raise other_version(f"worker {dask_worker.address}", geomtasks.__version__, self.version)
        for path in self.paths:
            if not os.path.exists(path):
                raise InputError(f"worker {dask_worker.address} cannot see {path}: use a shared folder or S3")


@dataclass(frozen=True)
class Timed:
    value: Any
    seconds: float


def other_version(who: str, found: str | None, wanted: str) -> InputError:
    return InputError(f"{who} has {f'geomtasks {found}' if found else 'no geomtasks'}, and this run needs {wanted}")


def run_task(function: Callable[..., Any], needs: Needs, unit: str, count: int, *earlier: Timed) -> Timed:
    """Call `function` with the value of the step before it, if any, and count `count` items as finished."""
    from distributed import get_worker

    needs.check_worker(get_worker())  # Again, for the workers that join during a run.
    started = time.perf_counter()
    value = function(*(step.value for step in earlier))
    _finished[unit].append((time.monotonic(), count))
    get_worker().metrics.setdefault(f"{unit}/s", partial(_rate, unit))
    return Timed(value, time.perf_counter() - started + sum(step.seconds for step in earlier))


def on_device(function: Callable[[str], Any]) -> Any:
    """Call `function` with the torch device of this worker, which declares the resource GPU."""
    return function(torch_device())


def torch_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _rate(unit: str, worker: object) -> float:
    since = time.monotonic() - RATE_SECONDS
    return sum(count for when, count in list(_finished[unit]) if when > since) / RATE_SECONDS
