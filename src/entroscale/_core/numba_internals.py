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

KERNELS_ONLY = {"no_cpython_wrapper": True, "_nrt": False}
"""Options that skip the entry point for Python, and the counting of references to arrays."""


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
