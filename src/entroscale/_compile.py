"""The one way that kernels are compiled and cached."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

from entroscale import _progress

F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would let the compiler drop the checks for inf and NaN.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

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
    return cast(F, numba.njit(function, no_cpython_wrapper=True, _nrt=False, **_OPTIONS))


def inlined(function: F) -> F:
    """Compile like `subroutine`, and always inline: for small steps of an inner loop."""
    options = {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True, **_OPTIONS}
    return cast(F, numba.njit(function, **options))


def _cached(function: F, fastmath: set[str] | bool) -> F:
    dispatcher = numba.njit(function, fastmath=fastmath, **_OPTIONS)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, which also notices a change to a callee in another file."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _sources_digest(self._py_func.__module__)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs the next run its compilation, and no more.
            super().save_overload(signature, compiled)


@cache
def _sources_digest(module_name: str) -> str:
    """Hash a module's source with that of every module of ours that it takes a name from."""
    names = [module_name]
    for name in names:
        for value in list(vars(sys.modules[name]).values()):
            home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            is_ours = isinstance(home, str) and home.startswith("entroscale.")
            if is_ours and home not in names and not hasattr(sys.modules[home], "__path__"):
                names.append(home)
    sources = (inspect.getsource(sys.modules[name]) for name in sorted(names))
    return hashlib.sha256("".join(sources).encode()).hexdigest()


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        _progress.compiling()

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcer())
