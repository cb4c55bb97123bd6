"""What every batched torch path shares: batches sized from free memory, and split when they still do not fit."""

import subprocess
from collections.abc import Callable, Iterator
from functools import cache

import torch

from geomtasks.errors import GeomtasksError

USABLE_SHARE = 0.5
"""Of a GPU's free memory. The rest covers the allocator's gaps and the libraries' workspaces."""
CPU_BATCH_BYTES = 256 << 20
"""Larger batches are no quicker on a CPU, and a worker's memory is bounded."""


def runs_triton(device: str | torch.device) -> bool:
    """Whether fused kernels can be compiled for this device. Elsewhere, plain torch gives the same results."""
    return torch.device(device).type == "cuda" and _triton_starts()


@cache
def _triton_starts() -> bool:
    """Triton comes with torch on Linux, but it needs a C compiler with Python's headers, and Ampere or later."""
    try:
        from triton.runtime import driver

        return bool(driver.active.get_current_device() >= 0 and torch.cuda.get_device_capability() >= (8, 0))
    except ImportError, RuntimeError, subprocess.CalledProcessError:
        return False


def batch_size(device: str | torch.device, bytes_per_item: int) -> int:
    """How many items to work on at once, given the memory that one needs at its peak. At least 1."""
    budget = CPU_BATCH_BYTES
    if torch.device(device).type == "cuda":
        held_but_unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        budget = int(USABLE_SHARE * (torch.cuda.mem_get_info(device)[0] + held_but_unused))
    return max(1, budget // max(1, bytes_per_item))


def in_batches[Result](work: Callable[[slice], Result], count: int, size: int) -> Iterator[Result]:
    """`work` on consecutive slices of `count` items, `size` at a time.

    A batch that runs out of memory is halved and tried again, and later batches keep the smaller size.
    """
    start = 0
    while start < count:
        size = min(size, count - start)
        try:
            result = work(slice(start, start + size))
        except torch.OutOfMemoryError as error:
            if size == 1:
                raise GeomtasksError("the GPU has too little free memory for even one item of work") from error
            size //= 2
        else:
            yield result
            start += size
