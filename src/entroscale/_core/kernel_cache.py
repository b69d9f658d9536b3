"""Compiled kernels on disk, each in a file that proves what it was compiled from.

Numba's own cache misses a change to a callee in another file, stops at a damaged file, and can pair
a new index with old code after a failed write. Here there is no index. A file starts with a digest
of its contents and of the kernel's ingredients, and any mismatch means compiling again.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import llvmlite
import numba

from entroscale._core import simd
from entroscale._core.numba_internals import compile_options, dumps, use_store

_DIGEST_SIZE = hashlib.sha256().digest_size
_stores: dict[Any, "_Entries"] = {}


def enable_cache(dispatcher: Any) -> None:
    """Keep a kernel's machine code between runs, if any of Numba's folders is writable."""
    # The files are read now, since an upgrade may replace them while this process runs.
    _source(dispatcher.py_func.__module__), _source(simd.__name__)
    with suppress(RuntimeError):
        _stores[dispatcher] = use_store(dispatcher, partial(_Entries, dispatcher))


def is_compiled(dispatcher: Any) -> bool:
    """Say whether a kernel has machine code for some signature, in memory or, it seems, on disk."""
    return bool(dispatcher.overloads) or (dispatcher in _stores and _stores[dispatcher].has_any())


class _Entries:
    """One kernel's files: one for each signature and processor."""

    def __init__(self, dispatcher: Any, folder: Path) -> None:
        self._dispatcher, self._folder = dispatcher, folder

    def has_any(self) -> bool:
        return any(self._folder.glob(f"{self._stem()}.*.nbc"))

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            if stored[:_DIGEST_SIZE] == self._digest(stored[_DIGEST_SIZE:]):
                return pickle.loads(stored[_DIGEST_SIZE:])
        return None

    def save(self, key: Any, compiled: Any) -> None:
        path, contents = self._path(key), dumps(compiled)
        draft = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
        try:
            draft.write_bytes(self._digest(contents) + contents)
            draft.replace(path)
        except OSError:  # A full disk costs the next run its compilation, and no more.
            with suppress(OSError):
                draft.unlink()

    def _path(self, key: Any) -> Path:
        signature, processor, _ = key
        # A record's type shows the types of its fields, but not their order by name.
        fields = [getattr(each, "fields", None) for each in signature]
        variant = repr((signature, fields, processor, sys.implementation.cache_tag))
        digest = hashlib.sha256(variant.encode()).hexdigest()[:16]
        return self._folder / f"{self._stem()}.{digest}.nbc"

    def _stem(self) -> str:
        return f"{self._dispatcher.py_func.__module__}.{self._dispatcher.py_func.__name__}"

    def _digest(self, contents: bytes) -> bytes:
        tools = f"{numba.__version__} {llvmlite.__version__}".encode(), _source(simd.__name__)
        ingredients = _ingredients(self._dispatcher, set())
        return hashlib.sha256(b"\0".join([contents, *tools, *ingredients])).digest()


def _ingredients(value: Any, seen: set[Callable[..., Any]]) -> Iterator[bytes]:
    """Give all that decides the machine code for a value that a kernel names."""
    if function := getattr(value, "py_func", None):
        yield function.__qualname__.encode()
        if function not in seen:
            seen.add(function)
            options = {
                k: sorted(v) if type(v) is set else v for k, v in compile_options(value).items()
            }
            yield repr((options, function.__defaults__)).encode()
            yield from _code_ingredients(function.__code__, function.__globals__, seen)
            for cell in function.__closure__ or ():
                yield from _ingredients(cell.cell_contents, seen)
    elif isinstance(value, ModuleType) or callable(value):
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        yield repr((home, getattr(value, "__name__", ""))).encode()
        if str(home).startswith("entroscale."):
            yield _source(home)
    else:
        yield pickle.dumps(value)


def _code_ingredients(
    code: CodeType, namespace: dict[str, Any], seen: set[Callable[..., Any]]
) -> Iterator[bytes]:
    yield code.co_code + repr(code.co_names).encode()
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_ingredients(constant, namespace, seen)
        else:
            yield repr(constant).encode()
    for name in code.co_names:
        if name in namespace:
            yield from _ingredients(namespace[name], seen)


@cache
def _source(module_name: str) -> bytes:
    return Path(str(sys.modules[module_name].__file__)).read_bytes()
