"""How geometry is compiled: a few cached kernels that Python calls, built from steps that only kernels call."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from geomtasks.kernel_cache import kernel_compiler

# NaN and infinity keep their meaning: a degenerate sample gives NaN, which fails every comparison after it.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}
_STAGE: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
_STEP: dict[str, Any] = {**_STAGE, "_nrt": False}

kernel = kernel_compiler(Path(__file__).parent.glob("*.py"), **_OPTIONS)
"""Compiles a function for Python to call."""


def stage(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel that allocates arrays."""
    return numba.njit(**_STAGE)(function)


def step(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel that allocates nothing, and so needs no reference counts."""
    return numba.njit(**_STEP)(function)
