"""Reaching a cluster, or starting one on this machine."""

import asyncio
import ctypes
import logging
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster

from entroscale._core import progress
from entroscale._core.threads import thread_count

_SECONDS_TO_CONNECT = 10
_SECONDS_TO_STOP = 0.3
# By default Dask has glibc hand back every freed array, so each new one is faulted in page by page.
# From 4 MiB on, NumPy asks for huge pages, which are cheap.
_QUICKER = {
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 4 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 32 << 20,
    "distributed.worker.profile.enabled": False,
}


def local_cluster(n_workers: int, **options: Any) -> LocalCluster:
    """Start workers of one thread each on this machine, where no other machine can reach them.

    By itself, `distributed.LocalCluster` opens its dashboard on every network interface. These
    workers also reuse small arrays' memory, and do not run Dask's sampling profiler.

    Args:
        n_workers: The number of processes; −1 for one on each CPU.
        **options: More arguments of `LocalCluster`, such as `memory_limit`.
    """
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    quiet = {"threads_per_worker": 1, "silence_logs": logging.ERROR}
    with dask.config.set(_QUICKER):
        return LocalCluster(n_workers=thread_count(n_workers), **loopback | quiet | options)


def release_freed_memory() -> None:
    """Have glibc hand back the holes that small arrays left in its heap."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


@contextmanager
def _own_cluster(n_workers: int) -> Iterator[LocalCluster]:
    # Dask cannot be interrupted cleanly as it starts, so that happens on a thread of its own.
    with ThreadPoolExecutor(1, initializer=_shield_children) as starter:
        # A task's error reaches the caller, so the workers need not log it with its traceback.
        starting = starter.submit(local_cluster, n_workers, silence_logs=logging.CRITICAL)
        try:
            yield starting.result()
        finally:
            with starting.result() as cluster:
                cluster.sync(_stop_workers, cluster)


def _shield_children() -> None:
    """Keep a terminal's Ctrl-C from this thread's descendants, which would each print a trace."""
    if sys.platform != "win32":
        # If we are killed, this helper tidies up after us, and need not say so.
        sys.warnoptions.append("ignore:resource_tracker")
        resource_tracker.ensure_running()  # Started later, it would unblock the signal.
        sys.warnoptions.pop()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


async def _stop_workers(cluster: LocalCluster) -> None:
    """Left to the cluster, this would wait for seconds on any task that is still running."""
    closing = [worker.close(timeout=_SECONDS_TO_STOP) for worker in cluster.workers.values()]
    await asyncio.gather(*closing, return_exceptions=True)


@contextmanager
def connected(scheduler: str, n_jobs: int | None) -> Iterator[Client]:
    """Give a client of the scheduler at an address, or of `n_jobs` new workers for "local"."""
    with ExitStack() as stack:
        with progress.task("Reaching the cluster"):
            where: Any = scheduler
            if scheduler == "local":
                where = stack.enter_context(_own_cluster(thread_count(n_jobs)))
            try:
                client = stack.enter_context(Client(where, timeout=_SECONDS_TO_CONNECT))
            except (OSError, ValueError) as error:
                raise ValueError(
                    f"no Dask scheduler answers at {scheduler!r} ({error}): "
                    "give its address, such as tcp://10.0.0.1:8786, or 'local'"
                ) from error
        try:
            yield client
        except KilledWorker as error:
            raise OSError(
                "one task ended several workers in turn, most likely for lack of memory: "
                "give the workers more memory or fewer threads"
            ) from error
        except CancelledError as error:
            raise OSError(f"the cluster gave up the work: {error}") from error
