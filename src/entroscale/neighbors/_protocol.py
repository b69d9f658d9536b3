"""What every search is asked, and what it must do."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats


class Lists(NamedTuple):
    """A row of k neighbours for each query, nearest first. −1 and inf pad a short one."""

    indices: Array
    distances: Floats

    @classmethod
    def empty(cls, n_queries: int, k: int) -> "Lists":
        """Give room for the lists."""
        return cls(np.empty((n_queries, k), np.int32), np.empty((n_queries, k)))


class Request(NamedTuple):
    """Checked queries, and the lists that take their neighbours."""

    queries: Any
    """Dense or CSR, as the rows are. None stands for the rows, each without itself."""
    out: Lists
    workers: Workers
    within: Floats | None = None
    """For each query, a distance beyond which nothing need be found."""
    random: np.random.Generator | None = None
    """Given only if the search may be approximate."""


class Search(Protocol):
    """A way to find neighbours. Ties go to the lower row, and threads may share one."""

    def fill(self, request: Request) -> float | None:
        """Write the request's lists. Give the recall if the search was approximate."""
