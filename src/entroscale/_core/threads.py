"""Threads for kernels that release the GIL.

Numba's own `parallel=True` is unsafe after `fork` or under a caller's threads, depending on its
threading layer. Here work is cut into blocks that do not depend on the number of threads, so
neither do the results, and the threads live no longer than the call.
"""

import contextvars
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from numbers import Integral
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from entroscale._core import progress
from entroscale._core.blas import is_serial, serial_blas
from entroscale._core.messages import bad_parameter

T = TypeVar("T")


@cache
def _cpu_quota() -> int:
    import joblib  # It knows of containers' CPU quotas.

    return int(joblib.cpu_count())


def _usable_cpus() -> int:
    # joblib gives each of its workers a share through the first; Slurm sets the second.
    shares = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"))
    counts = (share.split(",")[0].strip() for share in shares)
    return min(
        [_cpu_quota(), *(int(count) for count in counts if count.isdecimal() and int(count))]
    )


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as scikit-learn does: None is 1, −1 is every usable CPU, −2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise bad_parameter(
            "n_jobs", f"must be a whole number other than 0, or None; got {n_jobs!r}"
        )
    return int(n_jobs) if n_jobs > 0 else max(1, _usable_cpus() + 1 + int(n_jobs))


class Workers:
    """A pool for one call. Keep it open across the passes of an iterative method."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_threads = thread_count(n_jobs)
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        for _thread in self._threads:
            self._jobs.put(None)
        # Ctrl-C must not wait for a thread that is in the middle of compiling.
        if error_type is not KeyboardInterrupt:
            for thread in self._threads:
                thread.join()

    def map_blocks(
        self, work: Callable[[int, int], T], n: int, block: int, label: str | None = None
    ) -> list[T]:
        """Call `work(start, stop)` on each block of `range(n)`, and give the results in order.

        Ctrl-C is heard between blocks, so one should take well under a second.
        """
        starts = range(0, n, block)
        results: list[Any] = [None] * len(starts)
        waiting = iter(enumerate(starts))
        errors: list[BaseException] = []
        finished: SimpleQueue[None] = SimpleQueue()

        def drain() -> None:
            try:
                for position, start in waiting:
                    if errors:
                        return
                    stop = min(start + block, n)
                    results[position] = work(start, stop)
                    advance(stop - start)
            except BaseException as error:
                errors.append(error)

        def assist() -> None:
            with blas_limit():
                drain()
            finished.put(None)

        blas_limit = serial_blas if is_serial.get() else nullcontext
        n_helpers = min(self.n_threads, len(starts)) - 1
        with progress.task(label, n) as advance:
            self._grow(n_helpers)
            for _ in range(n_helpers):
                self._jobs.put(assist)
            drain()
            for _ in range(0 if errors else n_helpers):
                finished.get()
        if errors:
            raise errors[0]
        return results

    def _grow(self, n_helpers: int) -> None:
        while len(self._threads) < n_helpers:
            context = contextvars.copy_context()
            thread = threading.Thread(target=context.run, args=(self._serve,), daemon=True)
            thread.start()
            self._threads.append(thread)

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()


def map_blocks(
    work: Callable[[int, int], T], n: int, block: int, n_jobs: int | None, label: str | None = None
) -> list[T]:
    """Run `Workers.map_blocks` on a pool of its own."""
    with Workers(n_jobs) as workers:
        return workers.map_blocks(work, n, block, label)
