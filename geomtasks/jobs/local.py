"""A cluster on this machine: the scheduler in this process, and the workers under a supervisor."""

import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from geomtasks.errors import GeomtasksError, InputError
from geomtasks.jobs.progress import say
from geomtasks.jobs.supervisor import GPU, LOOPBACK, Request

if TYPE_CHECKING:
    from distributed import LocalCluster

DASHBOARD_PORT = 8787
"""Dask's usual port. When it is taken, a free one is used."""
POLL_SECONDS = 0.005
COMPILING_SECONDS = 5
"""Workers that take longer than this to join are compiling."""
COMPILING = "the first run after installing compiles the kernels"
_ONE_THREAD = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


class Local:
    """Starts the supervisor at once, so that it loads the kernels while the driver plans and imports Dask."""

    def __init__(
        self,
        workers: int | None,
        use_gpus: bool,
        warm_up: Callable[[], None] | None = None,
        dashboard_port: int = DASHBOARD_PORT,
    ) -> None:
        self._dashboard_port = dashboard_port
        self._scheduler: LocalCluster | None = None
        self._resources = ExitStack()
        scratch = tempfile.TemporaryDirectory(prefix="geomtasks-", ignore_cleanup_errors=True)
        environment = {
            **os.environ,
            **dict.fromkeys((*_ONE_THREAD, "OPENCV_FOR_THREADS_NUM"), "1"),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "DASK_TEMPORARY_DIRECTORY": self._resources.enter_context(scratch),
        }
        self._supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", "geomtasks.jobs.supervisor"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=environment,
            start_new_session=True,  # Ctrl-C goes to the driver alone, which then ends the workers.
        )
        self._send(Request(workers, use_gpus, warm_up))

    @cached_property
    def size(self) -> tuple[int, int]:
        """How many workers there will be, and how many of them are given a GPU."""
        assert self._supervisor.stdout
        try:
            return pickle.load(self._supervisor.stdout)
        except EOFError:
            raise self._failure() from None

    def start(self) -> LocalCluster:
        """Start the scheduler and its dashboard, and send the workers to it."""
        import dask
        from distributed import LocalCluster

        log = logging.getLogger("distributed")
        self._resources.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)  # The run says in its own words what goes wrong.
        # The driver itself splits and retries a batch whose worker died, so one death is enough to hand it back.
        with dask.config.set({"distributed.scheduler.allowed-failures": 0}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port .* is already in use")
            self._scheduler = LocalCluster(
                n_workers=0,
                host=LOOPBACK,
                protocol="tcp",
                dashboard_address=f"{LOOPBACK}:{self._dashboard_port}",
                silence_logs=False,
            )
        self._resources.callback(self._scheduler.close)
        self._send(self._scheduler.scheduler_address)
        return self._scheduler

    def require_gpu(self) -> None:
        assert self._scheduler
        if self.size[1]:
            self.wait()
        if not any(worker.resources.get(GPU) for worker in list(self._scheduler.scheduler.running)):
            raise InputError("--device cuda: this machine has no GPU that torch can use")

    def wait(self, for_gpus: bool = True) -> None:
        """Until the workers have joined: once the kernels are compiled, and those with a GPU some seconds later."""
        assert self._scheduler
        patience = time.monotonic() + COMPILING_SECONDS
        while len(self._scheduler.scheduler.running) < self.size[0] - (0 if for_gpus else self.size[1]):
            self.check()
            if time.monotonic() > patience:
                gpus_alone = for_gpus and self._scheduler.scheduler.running
                say(f"waiting for the workers: {'CUDA is starting' if gpus_alone else COMPILING}")
                patience = math.inf
            time.sleep(POLL_SECONDS)

    def check(self) -> None:
        """Raise if the supervisor has ended."""
        if self._supervisor.poll() is not None:
            raise self._failure()

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._supervisor.pid, signal.SIGKILL)  # Workers hold nothing that is not committed or redone.
        self._supervisor.communicate()
        self._resources.close()

    def _send(self, message: object) -> None:
        assert self._supervisor.stdin
        with suppress(BrokenPipeError):  # `check` reports it.
            self._supervisor.stdin.write(pickle.dumps(message))

    def _failure(self) -> GeomtasksError:
        return GeomtasksError(f"the local workers' supervisor ended with status {self._supervisor.wait()}")
