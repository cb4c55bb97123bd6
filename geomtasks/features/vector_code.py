"""How the vector kernels of SIFT, matching and retrieval are compiled, and the memory that they work in."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils
from numpy.typing import NDArray

from geomtasks.kernel_cache import kernel_compiler

CACHE_LINE = 64

# These kernels allocate nothing, so they do without reference counts. Their sums keep their written order.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True, "_nrt": False}
_INLINED = ("products.py", "tiles.py", "vector_code.py", "sift/*.py")

kernel = kernel_compiler((path for pattern in _INLINED for path in Path(__file__).parent.glob(pattern)), **_OPTIONS)
"""Compiles a function for Python to call."""
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic
"""Declares a function as LLVM code. Its callers leave out the first argument, which is numba's typing context."""


def step(function: Callable[..., Any]) -> Any:
    """Compile into the kernels that call it."""
    options: dict[str, Any] = dict(_OPTIONS, no_cpython_wrapper=True, forceinline=True)
    return numba.njit(**options)(function)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Write a call of one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def aligned(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """An unset array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
