"""Recording a step's GPU kernels once and replaying them. A small batch otherwise waits on Python to launch each."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

PLAIN_CALLS = 2
"""Calls before the recording, in which libraries choose their kernels and an optimiser makes its state."""


class Replayed[Result]:
    """`function` of tensors whose shapes never change. On a GPU, each call overwrites the tensors of the last result.

    The function must do the same work each time, and copy nothing to or from the host.
    """

    def __init__(self, function: Callable[..., Result], device: torch.device) -> None:
        self._function, self._on_gpu, self._calls = function, device.type == "cuda", 0

    def __call__(self, *inputs: Tensor) -> Result:
        self._calls += 1
        if not self._on_gpu or self._calls <= PLAIN_CALLS:
            return self._function(*inputs)
        if self._calls == PLAIN_CALLS + 1:
            gc.collect()  # Freeing an earlier graph during the recording would spoil it.
            self._graph, self._inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._result = self._function(*self._inputs)
        for held, tensor in zip(self._inputs, inputs, strict=True):
            held.copy_(tensor)
        self._graph.replay()
        return self._result
