"""Every undocumented part of Numba that we use. `tests/test_numba_internals.py` tries each.

pyproject.toml caps Numba at the newest version on which those tests have passed.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.cgutils import (
    alloca_once_value,
    for_range,
    get_or_insert_function,
    global_constant,
    voidptr_t,
)
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.core.typing.templates import AbstractTemplate, infer_global

__all__ = [
    "AbstractTemplate",
    "alloca_once_value",
    "dumps",
    "event",
    "for_range",
    "get_or_insert_function",
    "global_constant",
    "infer_global",
    "voidptr_t",
]

NO_C_WRAPPER = {"no_cfunc_wrapper": True}
"""Options that skip the entry point for C callers, which only costs compilation time."""


class _CalleeLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a caller's, and is optimized and emitted there."""

    @property
    def codegen(self) -> Any:
        return _WithoutEnvironments(self._codegen)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _WithoutEnvironments:
    """A code generator that gives a function no Python objects, for which it has no address."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, *_: Any) -> None:
        pass


class _CalleeCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


KERNELS_ONLY = {"no_cpython_wrapper": True, "_nrt": False, "pipeline_class": _CalleeCompiler}
"""Options that skip the entry point for Python, machine code, and counting references to arrays."""


def cpu_features() -> list[str]:
    """Give the LLVM features that kernels are compiled for, such as "+avx2"."""
    *_, features = cpu_target.target_context.codegen().magic_tuple()
    return str(features).split(",")


def compile_options(dispatcher: Any) -> dict[str, Any]:
    """Give the options that a function was declared with."""
    return dict(dispatcher.targetoptions)


def use_store(dispatcher: Any, store_in: Callable[[Path], Any]) -> Any:
    """Cache a kernel through an object with `load(key)` and `save(key, compiled)`, and give it.

    A key is the signature, the processor and a hash that we ignore.

    Raises:
        RuntimeError: None of Numba's cache folders is writable.
    """
    cache = FunctionCache(dispatcher.py_func)
    cache._cache_file = store_in(Path(cache.cache_path))
    dispatcher._cache = cache
    return cache._cache_file
