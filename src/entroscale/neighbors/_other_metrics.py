"""Exact search under any other metric, through scikit-learn."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import ThreadpoolController

from entroscale._threads import Workers, serial_blas
from entroscale._typing import Array, Floats, Sparse
from entroscale._validation import is_sparse

_PAIRS_PER_BLOCK = 1 << 24
_STEPS_PER_BLOCK = 1 << 28
_NO_TRIANGLES = ("braycurtis", "dice")


class OtherSearch:
    """scikit-learn's search, with our rules for ties and for the point itself."""

    def __init__(self, rows: Array | Sparse, metric: str | Callable[..., float]) -> None:
        dtype = bool if metric in PAIRWISE_BOOLEAN_FUNCTIONS else np.float64
        self._rows, self._metric = rows.astype(dtype, copy=False), metric
        # scikit-learn would take a tree, which loses neighbours without the triangle inequality.
        algorithm = "brute" if callable(metric) or metric in _NO_TRIANGLES else "auto"
        settings = _settings(self._rows, metric)
        self._model = NearestNeighbors(algorithm=algorithm, metric=metric, metric_params=settings)
        self._model.fit(self._rows)

    def search(
        self, queries: Array | Sparse | None, out: tuple[Array, Floats], workers: Workers
    ) -> None:
        """Fill `out` with the neighbours of the queries, or of the rows themselves."""
        asked = self._rows if queries is None else queries.astype(self._rows.dtype, copy=False)
        n, k = self._rows.shape[0], out[0].shape[1]
        n_spare = k + 16 if asked.dtype == bool else 2  # Boolean rows tie often.

        def search(start: int, stop: int) -> None:
            open_rows, n_asked = np.arange(start, stop), k + n_spare
            # Ask for more until a tie at the k-th place is seen whole.
            while len(open_rows):
                distances, indices = self._nearest(asked[open_rows], min(n_asked, n))
                self._check(distances, open_rows)
                farthest = distances[:, -1].copy()
                if queries is None:
                    distances[indices == open_rows[:, None]] = np.inf
                order = np.lexsort((indices, distances))[:, :k]
                out[0][open_rows] = np.take_along_axis(indices, order, axis=1)
                out[1][open_rows] = np.take_along_axis(distances, order, axis=1)
                open_rows = open_rows[(out[1][open_rows, -1] >= farthest) & (n_asked < n)]
                n_asked *= 2

        # Ctrl-C is heard between blocks, so count the steps of one query's brute force.
        steps = self._rows.size * (8 if is_sparse(self._rows) else 1)
        steps *= self._rows.shape[1] if self._metric == "mahalanobis" else 1
        block = max(1, min(_PAIRS_PER_BLOCK // n, _STEPS_PER_BLOCK // max(steps, 1), 1024))
        with serial_blas():  # scikit-learn's own limit, set from several threads, would outlast us.
            workers.map_blocks(search, asked.shape[0], block, "Searching neighbours")

    def _nearest(self, queries: Array | Sparse, k: int) -> tuple[Floats, Array]:
        # Its OpenMP threads would ignore n_jobs, and hang in a forked child.
        with _openmp().limit(limits=1):
            distances, indices = self._model.kneighbors(queries, k)
        return distances, indices

    def _check(self, distances: Floats, rows: Array) -> None:
        if (bad := ~(np.isfinite(distances) & (distances >= 0)).all(axis=1)).any():
            raise ValueError(
                f"the metric {self._metric!r} gives row {rows[bad.argmax()]} (counted from 0) a "
                "distance that is negative or not finite: drop the row, or use another metric"
            )


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def _settings(rows: Array | Sparse, metric: object) -> dict[str, Any] | None:
    """Give what a metric must know of the data, as SciPy would estimate it."""
    if isinstance(rows, np.ndarray) and metric == "seuclidean":
        return {"V": rows.var(axis=0, ddof=1)}
    if isinstance(rows, np.ndarray) and metric == "mahalanobis":
        return {"VI": np.linalg.pinv(np.atleast_2d(np.cov(rows, rowvar=False)), hermitian=True)}
    return None
