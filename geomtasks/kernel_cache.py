"""Compiled kernels that are kept on disk, and that load in milliseconds."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import nrt


class _WithoutCompiler:
    """numba's target, less the step that imports every implementation that it could compile, and SciPy with them.

    numba takes that step, half a second, before it loads from its cache. Machine code needs only the allocator.
    """

    def __init__(self, target: Any) -> None:
        self._target = target

    def refresh(self) -> None:
        nrt.rtsys.initialize(self._target)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)


class _QuickCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return super().load_overload(sig, _WithoutCompiler(target_context))


def kernel_compiler(sources: Iterable[Path], **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator for functions that Python calls. They release the GIL, and are cached until one of `sources` changes.

    numba itself watches only a kernel's own file, and not those of the functions that it calls.
    """
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()[:8]

    def kernel(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{version}"
        compiled: Any = numba.njit(nogil=True, **options)(function)
        compiled._cache = _QuickCache(function)
        return compiled

    return kernel
