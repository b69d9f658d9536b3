"""The one way that kernels are compiled and cached."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from entroscale._core import progress
from entroscale._core.kernel_cache import enable_cache
from entroscale._core.numba_internals import FROM_KERNELS, FROM_PYTHON, event

F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would let the compiler drop the checks for inf and NaN, and estimate reciprocals
# and roots with instructions that take a denormal number for 0.
_FASTMATH = {"reassoc", "contract", "nsz"}
_OPTIONS = {"nogil": True, "error_model": "numpy"}

as_intp = cast(Callable[[Any], int], np.intp)
"""Widen an index in a kernel, or its callee is compiled again for int32 or for a constant."""


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, and its sums may be reordered."""
    return _cached(function, fastmath=_FASTMATH)


def strict_kernel(function: F) -> F:
    """Compile like `kernel`, but keep floating-point operations exactly as written."""
    return _cached(function, fastmath=False)


def subroutine(function: F) -> F:
    """Compile a function that only kernels call, under its caller's floating-point rules.

    It cannot allocate arrays, which spares it their reference counting.
    """
    return cast(F, numba.njit(function, **FROM_KERNELS, **_OPTIONS))


def inlined(function: F) -> F:
    """Compile like `subroutine`, and always inline: for small steps of an inner loop."""
    return cast(F, numba.njit(function, forceinline=True, **FROM_KERNELS, **_OPTIONS))


def _cached(function: F, fastmath: set[str] | bool) -> F:
    dispatcher = numba.njit(function, fastmath=fastmath, **FROM_PYTHON, **_OPTIONS)
    enable_cache(dispatcher)
    return cast(F, dispatcher)


class _Compiling(event.Listener):  # type: ignore[misc]
    """Announces compilation, and holds off the garbage collector, which would add a sixth to it."""

    def __init__(self) -> None:
        self._were_collecting: list[bool] = []  # Callees compile within their callers.

    def on_start(self, _: object) -> None:
        progress.compiling()
        self._were_collecting.append(gc.isenabled())
        gc.disable()

    def on_end(self, _: object) -> None:
        if self._were_collecting and self._were_collecting.pop():
            gc.enable()


event.register("numba:compile", _Compiling())
