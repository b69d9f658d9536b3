"""How many groups the rows are split into."""

import math
from collections.abc import Sequence

import numpy as np

from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array
from entroscale._core.validation import as_count
from entroscale.distributed._tasks import WorkerThread

MAX_ROWS = 2**31 - 1
# There are about four tasks for each pair of groups, and one scheduler tracks them all.
MAX_GROUPS = 256
# A group sends its queries to this many others at a time.
WAVE = 8
_LEAST_GROUP = 1000
_BYTES_PER_EDGE = 48
_IDLE_BYTES = 200 * 2**20
# Dask starts to move results to disk when a worker's memory is 60% full.
_WORKING_SHARE = 0.5


def block_starts(
    n_rows: int,
    row_bytes: int,
    k: int,
    threads: Sequence[WorkerThread],
    n_groups: int | None = None,
) -> Array:
    """Cut the rows into even blocks, one for each group, and give their starts and the end.

    Few groups are quicker than many, so there is one for each thread if memory allows.
    """
    if n_rows > MAX_ROWS:
        raise ValueError(f"there are {n_rows:,} rows; the limit is {MAX_ROWS:,}")
    if n_groups is None:
        needed = _groups_needed(n_rows, row_bytes, k, min(thread.memory for thread in threads))
        even = math.ceil(needed / len(threads)) * len(threads)
        n_groups = max(needed, min(even, MAX_GROUPS, n_rows // _LEAST_GROUP))
    elif as_count(n_groups, "n_groups") > MAX_GROUPS:
        raise bad_parameter("n_groups", f"is {n_groups}; the limit is {MAX_GROUPS}")
    n_groups = min(n_groups, n_rows)
    return np.arange(n_groups + 1) * n_rows // n_groups


def _groups_needed(n_rows: int, row_bytes: int, k: int, memory: float) -> int:
    # A group's rows are held as they came, in its index, and once for each group in a wave.
    working_bytes = n_rows * ((WAVE + 4) * row_bytes + _BYTES_PER_EDGE * k) / _WORKING_SHARE
    needed = math.ceil(working_bytes / max(memory - _IDLE_BYTES, memory / 4))
    if needed > MAX_GROUPS:
        raise ValueError(
            f"a graph of {n_rows:,} points with {k:,} neighbours each needs about "
            f"{(working_bytes / MAX_GROUPS + _IDLE_BYTES) / 2**30:,.1f} GiB for each thread of a "
            f"worker, but there are {memory / 2**30:,.1f} GiB: give the workers more memory or "
            "fewer threads, or lower the perplexity"
        )
    return needed
