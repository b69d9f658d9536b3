"""Refusal of jobs that cannot fit in memory, before they start."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from entroscale._core.messages import Message


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Give the limits on this process's control group and on each one above it.

    A container's is at the top, but Slurm and systemd put theirs further down.
    """
    with suppress(OSError):  # Only Linux has them.
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            own = Path(group.lstrip("/"))
            for folder in [own, *own.parents] if name else []:
                with suppress(OSError, ValueError):  # The file is absent, or says "max".
                    yield int((root / f"sys/fs/cgroup/{controller}/{folder}/{name}").read_text())


@cache
def _machine_limit() -> int:
    return min([int(psutil.virtual_memory().total), *cgroup_limits()])


def memory_limit() -> int:
    """Give the bytes that this process may use: the machine's, its group's or its ulimit."""
    if sys.platform == "linux":
        import resource

        soft_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
        if soft_limit != resource.RLIM_INFINITY:
            return min(int(soft_limit), _machine_limit())
    return _machine_limit()


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise `ValueError` if `job` needs more memory than there is."""
    if n_bytes > (limit := memory_limit()):
        sizes = f"{n_bytes / 2**30:,.1f} GiB of memory, but there are {limit / 2**30:,.1f} GiB"
        raise ValueError(Message(job, f" needs about {sizes}: ", remedy))
