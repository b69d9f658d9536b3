"""The metrics that reduce to the Euclidean one, by a map of the rows and one of the distances."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import is_sparse
from entroscale.neighbors._protocol import Request, Search
from entroscale.neighbors._whitening import Whitening

Metric: TypeAlias = str | Callable[..., float]


@dataclass(frozen=True)
class Reduction:
    """How a metric becomes the Euclidean one. This base changes nothing."""

    metric: Metric
    copies_rows = False
    """Whether `map_rows` gives new rows, in float64."""

    def check(self, rows: Array | Sparse, name: str, first_row: int = 0) -> None:
        """Name the first row that the metric cannot take. Rows count from `first_row`."""

    def fitted(self, rows: Array) -> Self:
        """Give the reduction with whatever it must learn from the rows, unless it has that."""
        return self

    def map_rows(self, rows: Array, workers: Workers) -> Array:
        """Give dense rows whose Euclidean distances rank them as the metric does."""
        return rows

    def to_euclidean(self, distances: Floats) -> Floats:
        """Give the distances between mapped rows that match some of the metric's."""
        return distances

    def restore(self, distances: Floats) -> None:
        """Turn distances between mapped rows into the metric's, in place."""


class _Squared(Reduction):
    def to_euclidean(self, distances: Floats) -> Floats:
        return np.sqrt(distances)

    def restore(self, distances: Floats) -> None:
        np.square(distances, out=distances)


class _Angular(Reduction):
    """Cosine and correlation distances are half the squared distance between unit rows."""

    copies_rows = True

    def check(self, rows: Array | Sparse, name: str, first_row: int = 0) -> None:
        most, least = rows.max(axis=1), rows.min(axis=1)
        if not isinstance(rows, np.ndarray):
            most, least = most.toarray().ravel(), least.toarray().ravel()
        flat = (most == least) & ((most == 0) | (self.metric == "correlation"))
        if flat.any():
            fault = "all zeros" if self.metric == "cosine" else "constant"
            raise ValueError(
                f"row {first_row + flat.argmax()} of {name} (counted from 0) is {fault}, so it has "
                f"no {self.metric} distance to any row: drop it, or use the Euclidean metric"
            )

    def map_rows(self, rows: Array, workers: Workers) -> Array:
        out = np.empty(rows.shape)

        def normalize(start: int, stop: int) -> None:
            block = out[start:stop]
            block[:] = rows[start:stop]
            if self.metric == "correlation":
                block -= block[:, :1].copy()
            # This cannot overflow, and it leaves exact multiples of a row equal to the last bit.
            block /= np.abs(block).max(axis=1, keepdims=True)
            if self.metric == "correlation":
                block -= block.mean(axis=1, keepdims=True)
            block /= np.sqrt(np.einsum("ij,ij->i", block, block))[:, None]

        workers.map_blocks(normalize, len(rows), max(1, (1 << 16) // rows.shape[1]))
        return out

    def to_euclidean(self, distances: Floats) -> Floats:
        return np.sqrt(2 * distances)

    def restore(self, distances: Floats) -> None:
        np.square(distances, out=distances)
        distances /= 2


@dataclass(frozen=True)
class _Whitened(Reduction):
    whitening: Whitening | None = None
    copies_rows = True

    def fitted(self, rows: Array) -> Self:
        if self.whitening or is_sparse(rows):  # The search refuses sparse rows.
            return self
        return replace(self, whitening=Whitening(rows, str(self.metric)))

    def map_rows(self, rows: Array, workers: Workers) -> Array:
        assert self.whitening is not None
        return self.whitening(rows, workers)


REDUCTIONS: dict[str, type[Reduction]] = {
    "euclidean": Reduction,
    "sqeuclidean": _Squared,
    "cosine": _Angular,
    "correlation": _Angular,
    "mahalanobis": _Whitened,
    "seuclidean": _Whitened,
}


def reduction_of(metric: Metric) -> Reduction:
    """Give a metric's reduction. One that has none keeps its rows and distances as they are."""
    return REDUCTIONS.get(str(metric), Reduction)(metric)


class ReducedSearch(Search):
    """A search under a metric, by a Euclidean search of the mapped rows."""

    def __init__(self, reduction: Reduction, euclidean: Search) -> None:
        self._reduction, self._euclidean = reduction, euclidean

    def fill(self, request: Request) -> float | None:
        queries, within = request.queries, request.within
        if queries is not None:
            queries = self._reduction.map_rows(queries, request.workers)
        if within is not None:
            within = self._reduction.to_euclidean(within)
        recall = self._euclidean.fill(request._replace(queries=queries, within=within))
        self._reduction.restore(request.out.distances)
        return recall
