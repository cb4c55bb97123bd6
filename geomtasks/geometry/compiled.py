"""How geometry is compiled: a few cached kernels that Python calls, built from steps that only kernels call."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# NaN and infinity keep their meaning: a degenerate sample gives NaN, which fails every comparison after it.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function for Python to call. It is cached on disk, and releases the GIL."""
    # numba watches only a kernel's own file. The name keeps a cache from outliving a change to a step in another.
    function.__qualname__ += "_" + _SOURCES.hexdigest()[:8]
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def stage(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel that allocates arrays."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel that allocates nothing, and so needs no reference counts."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)
