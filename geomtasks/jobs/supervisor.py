"""The process behind a local cluster's workers: `python -m geomtasks.jobs.supervisor`.

It imports and compiles once, and then forks each worker, so that a worker starts in milliseconds and shares that
memory. It replaces a worker that dies. When its standard input closes it ends them all, so none outlives its driver.
"""

import asyncio
import gc
import logging
import multiprocessing
import multiprocessing.connection
import os
import pickle
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

LOOPBACK = "127.0.0.1"
GPU = "GPU"
"""The Dask resource that a GPU worker declares."""
WORKER_BYTES = 1_500_000_000
"""The most memory that a worker needs, on photos of tens of megapixels."""
RESTART_SECONDS = 0.1


@dataclass(frozen=True)
class Request:
    """The first thing that the driver sends. The second is the scheduler's address."""

    workers: int | None
    use_gpus: bool
    warm_up: Callable[[], None] | None


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Whatever a library prints stays out of the replies, and out of the command's result.
    gc.disable()
    request: Request = pickle.load(sys.stdin.buffer)
    gpus = _gpus() if request.use_gpus else []
    devices: list[str | None] = [*gpus, *[None] * max(1, (request.workers or _capacity()) - len(gpus))]
    pickle.dump((len(devices), len(gpus)), replies)

    import distributed  # noqa: F401
    import zarr  # noqa: F401

    if request.warm_up:
        request.warm_up()
    gc.freeze()  # Collections would otherwise walk, and so copy, every page that the workers share.
    gc.enable()
    address = pickle.load(sys.stdin.buffer)

    def start(number: int) -> BaseProcess:
        process = multiprocessing.get_context("fork").Process(target=_work, args=(address, devices[number]))
        process.start()
        return process

    processes = [start(number) for number in range(len(devices))]
    try:
        while 0 not in multiprocessing.connection.wait([0, *(process.sentinel for process in processes)]):
            time.sleep(RESTART_SECONDS)
            processes = [process if process.is_alive() else start(n) for n, process in enumerate(processes)]
    finally:
        for process in processes:
            process.kill()


def _capacity() -> int:
    """How many workers the cores and the memory allow, within this process's affinity and cgroup."""
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    return min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES)


def _gpus() -> list[str]:
    """The CUDA_VISIBLE_DEVICES value of each GPU. Asking torch would hold every worker back for seconds."""
    if not shutil.which("nvidia-smi"):
        return []
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return os.environ["CUDA_VISIBLE_DEVICES"].replace(",", " ").split()
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    return [str(number) for number in range(listing.count("UUID: GPU-"))]


def _starts_cuda() -> bool:
    """Whether torch can use this process's GPU. It takes seconds, in which the other workers begin."""
    import torch

    from geomtasks.devices import runs_triton

    if not torch.cuda.is_available():
        return False
    try:
        runs_triton(torch.zeros(1, device="cuda").device)
    except RuntimeError as error:  # It is full, another process has it alone, or this torch has no kernels for it.
        print(f"warning: a GPU is left unused: {str(error).splitlines()[0]}", file=sys.stderr)
        return False
    return True


def _work(address: str, gpu: str | None) -> None:
    import dask
    from distributed import Worker

    os.environ["CUDA_VISIBLE_DEVICES"] = gpu or ""
    resources = {GPU: 1.0} if gpu and _starts_cuda() else None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # The driver reports a task's error.
    dask.config.set({"distributed.worker.profile.enabled": False})

    async def serve() -> None:
        async with Worker(
            address,
            nthreads=1,
            resources=resources,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            memory_limit=0,  # Results are small, so there is nothing to spill, and a paused worker would never resume.
            death_timeout=60,
        ) as worker:
            await worker.finished()

    asyncio.run(serve())


if __name__ == "__main__":
    try:
        main()
    except EOFError, BrokenPipeError:  # The driver ended before it needed workers.
        sys.exit()
