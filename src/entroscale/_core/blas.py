"""BLAS on one thread, while our own threads call it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

is_serial: ContextVar[bool] = ContextVar("is_serial", default=False)
"""Whether the caller is inside `serial_blas`. Threads that help it must enter it too."""


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread. Calls may nest, and may overlap on several threads."""
    per_thread, _ = _libraries()
    counts = _set_threads(per_thread, [1] * len(per_thread))
    token = is_serial.set(True)
    try:
        with _shared_limit.held():
            yield
    finally:
        is_serial.reset(token)
        _set_threads(per_thread, counts)


class _SharedLimit:
    """The limit on libraries with one pool for the process. The last of its users lifts it."""

    def __init__(self) -> None:
        self._n_users = 0
        self._counts: list[int] = []
        self._renew_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[None]:
        _, libraries = _libraries()
        with self._lock:
            if self._n_users == 0:
                self._counts = _set_threads(libraries, [1] * len(libraries))
            self._n_users += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_users -= 1
                if self._n_users == 0:
                    _set_threads(libraries, self._counts)


_shared_limit = _SharedLimit()


def _set_threads(libraries: list[Any], counts: list[int]) -> list[int]:
    """Set each library's number of threads, and give the numbers that they had."""
    from threadpoolctl import OpenBLASController

    before = [library.num_threads for library in libraries]
    for library, count in zip(libraries, counts, strict=True):
        library.set_num_threads(count)
    # threadpoolctl would otherwise let no other thread change the limit again.
    OpenBLASController.clear_controlling_thread()
    return before


@cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """Give the BLAS libraries whose limit holds for one thread, and then the others."""
    import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded before it can be limited.
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    per_thread = [
        library
        for library in blas.lib_controllers
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
    ]
    return per_thread, [library for library in blas.lib_controllers if library not in per_thread]
