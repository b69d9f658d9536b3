"""Every undocumented part of Numba that we use. `tests/test_numba_internals.py` tries each.

pyproject.toml caps Numba at the newest version on which those tests have passed.
"""

from collections.abc import Callable
from copy import copy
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


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Code that is optimized as a whole, and not first function by function."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _CalleeLibrary(_KernelLibrary):
    """Code that is only ever linked into a caller's, and is optimized and emitted there."""

    @property
    def codegen(self) -> Any:
        # With no machine code, there is no address at which to give it Python's objects.
        codegen = copy(self._codegen)
        codegen.set_env = lambda *_: None
        return codegen

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _compiler_into(library: type) -> type:
    class Custom(Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Callable[..., Any]) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    # CPython maps and unmaps a chunk of its stack at each call across a chunk's end, which took a
    # sixth of the compiler's time. One huge frame brings a chunk with room for all that it calls.
    code = Custom.compile_extra.__code__
    Custom.compile_extra.__code__ = code.replace(co_stacksize=1 << 16)
    return Custom


FROM_PYTHON = {"no_cfunc_wrapper": True, "pipeline_class": _compiler_into(_KernelLibrary)}
"""Options that skip the entry point for C callers, and passes that only cost compilation time."""

FROM_KERNELS = {
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "_nrt": False,
    "pipeline_class": _compiler_into(_CalleeLibrary),
}
"""Options that also skip the entry point for Python, machine code, and counting references."""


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
