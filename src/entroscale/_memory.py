"""Refusal of jobs that cannot fit in memory, before they start."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def _machine_limit() -> int:
    limits = [int(psutil.virtual_memory().total)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # The file is absent, or says "max".
            limits.append(int(Path(path).read_text()))
    return min(limits)


def memory_limit() -> int:
    """Give the bytes that this process may use: the machine's, its container's or its ulimit."""
    if hasattr(psutil, "RLIMIT_AS"):
        soft_limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        if soft_limit != psutil.RLIM_INFINITY:
            return min(int(soft_limit), _machine_limit())
    return _machine_limit()


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise `ValueError` if `job` needs more memory than there is."""
    if n_bytes > (limit := memory_limit()):
        raise ValueError(
            f"{job} needs about {n_bytes / 2**30:,.1f} GiB of memory, "
            f"but there are {limit / 2**30:,.1f} GiB: {remedy}"
        )
