"""The public search: checks its arguments, and picks the road for the data and the metric."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.memory import require_memory
from entroscale._core.threads import Workers, thread_count
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import (
    as_count,
    as_generator,
    as_rows,
    as_sparse_rows,
    check_choice,
    column_names,
    in_column_order,
    is_sparse,
)
from entroscale.neighbors._angular import ANGULAR_METRICS, check_directions, from_chords, unit_rows
from entroscale.neighbors._cells import wall_bytes
from entroscale.neighbors._dense import DenseSearch
from entroscale.neighbors._result import Neighbors
from entroscale.neighbors._sparse import SparseSearch
from entroscale.neighbors._whitening import WHITENED_METRICS, Whitening

Metric: TypeAlias = str | Callable[..., float]

METHODS = ("auto", "exact", "approximate")
ALWAYS_EXACT_ROWS = 100_000
_MAX_ROWS = 2**31 - 2**20
_EUCLIDEAN_NAMES = ("euclidean", "l2", "minkowski", "p", "nan_euclidean")


class NeighborIndex:
    """Rows prepared for many searches. The index is built by the first search, and kept.

    The arguments are those of [`nearest_neighbors`][entroscale.nearest_neighbors], and:

    Args:
        copy: Whether to keep a copy of a writable `X`, so that later changes to it do no harm.
    """

    _columns: list[str] | None = None
    _whitening: Whitening | None = None
    is_accepted = False
    """Whether the rows were searched before, as saved ones were. Those are never refused."""

    def __init__(
        self,
        X: Any,
        *,
        metric: Metric = "euclidean",
        method: str = "auto",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        copy: bool = True,
    ) -> None:
        check_choice(method, "method", METHODS)
        if metric == "precomputed" or not (isinstance(metric, str) or callable(metric)):
            raise ValueError(f"metric must name a distance between rows; got {metric!r}")
        thread_count(n_jobs)
        as_generator(random_state)
        self._metric = "euclidean" if metric in _EUCLIDEAN_NAMES else metric
        self.method, self.n_jobs, self.random_state = method, n_jobs, random_state
        self._rows, self._columns = self._check_rows(X, "X"), column_names(X)
        if copy and _is_callers_to_change(self._rows, X):
            self._rows = self._rows.copy()
        self._search: Any = None
        self._is_reused = True

    @property
    def rows(self) -> Array | Sparse:
        """The rows as floats, dense or CSR. They cannot be changed, since the index trusts them."""
        rows = self._rows
        if isinstance(rows, np.ndarray):
            return read_only(rows)
        parts = tuple(map(read_only, (rows.data, rows.indices, rows.indptr)))
        return type(rows)(parts, rows.shape)

    @property
    def metric(self) -> Metric:
        """The distance between rows."""
        return self._metric

    def search(self, k: int, queries: Any = None, *, within: Floats | None = None) -> Neighbors:
        """Find the k nearest rows to each query, or to each row, itself aside.

        Args:
            k: The number of neighbours.
            queries: New points, with the columns of the rows. A data frame's are matched by name.
            within: One distance for each query. Rows beyond it are not sought, which is quicker,
                and padding takes their place.
        """
        check_choice(self.method, "method", METHODS)
        n = self._rows.shape[0]
        k = as_neighbor_count(k, n, are_own=queries is None)
        if queries is not None:
            queries = self._check_queries(queries)
        n_queries = n if queries is None else queries.shape[0]
        if within is not None:
            within = np.asarray(within, np.float64)
            if queries is None or within.shape != (n_queries,) or not (within >= 0).all():
                raise ValueError("within must hold one distance, 0 or more, for each of queries")
        job = f"finding {k:,} neighbours for each of {n_queries:,} rows"
        require_memory(12 * n_queries * k + self._bytes_held(), job, "ask for fewer neighbours")

        indices, distances = out = np.empty((n_queries, k), np.int32), np.empty((n_queries, k))
        with Workers(self.n_jobs) as workers:
            recall = self._fill(out, queries, within, workers)
        if self.metric in ANGULAR_METRICS:
            from_chords(distances)
        elif self.metric == "sqeuclidean":
            np.square(distances, out=distances)
        if within is not None:
            beyond = (distances > within[:, None]) & (indices >= 0)
            indices[beyond], distances[beyond] = -1, np.inf
        if recall is None:
            return Neighbors(indices, distances, 1.0, method="exact")
        return Neighbors(indices, distances, recall, method="approximate")

    def among(self, points: Array) -> "NeighborIndex":
        """Give a search among some of the rows, on the CPU, with the same distances as this one."""
        options = {"method": self.method, "n_jobs": self.n_jobs, "random_state": self.random_state}
        index = NeighborIndex(self._rows[points], metric=self.metric, copy=False, **options)
        index._columns, index._whitening = self._columns, self._fitted_whitening()
        index.is_accepted = True
        return index

    def with_threads(self, n_jobs: int | None) -> "NeighborIndex":
        """Give the same search, with what it has built, on another number of threads."""
        index = object.__new__(type(self))
        vars(index).update(vars(self), n_jobs=n_jobs)
        return index

    def __getstate__(self) -> dict[str, Any]:
        # The index is quick to build again, and its layout may differ where this is unpickled.
        state = {**vars(self), "_search": None}
        state["rows"], state["metric"] = state.pop("_rows"), state.pop("_metric")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._rows, self._metric = vars(self).pop("rows"), vars(self).pop("metric")

    def _fill(
        self, out: tuple[Array, Floats], queries: Any, within: Floats | None, workers: Workers
    ) -> float | None:
        if self._search is None:
            self._search = self._build(workers, None if self._is_reused else len(out[0]))
        if not isinstance(self._search, DenseSearch):
            self._search.search(queries, out, workers)
            return None
        if self.metric in ANGULAR_METRICS:
            queries = None if queries is None else unit_rows(queries, str(self.metric), workers)
            within = None if within is None else np.sqrt(2 * within)
        elif self._whitening and queries is not None:
            queries = self._whitening(queries, workers)
        elif self.metric == "sqeuclidean" and within is not None:
            within = np.sqrt(within)
        is_large = len(self.rows) > ALWAYS_EXACT_ROWS
        may_miss = self.method == "approximate" or (self.method == "auto" and is_large)
        random = as_generator(self.random_state) if may_miss and within is None else None
        return self._search.search(queries, out, workers, within, random)

    def _build(self, workers: Workers, n_queries: int | None) -> Any:
        if whitening := self._fitted_whitening():
            return DenseSearch(whitening(self.rows, workers), n_queries)
        if self.metric not in ("euclidean", "sqeuclidean", *ANGULAR_METRICS):
            from entroscale.neighbors._other_metrics import OtherSearch

            return OtherSearch(self._rows, self.metric, workers, self.is_accepted)
        if is_sparse(self.rows):
            return SparseSearch(self._rows, str(self.metric))
        if self.metric in ANGULAR_METRICS:
            return DenseSearch(unit_rows(self.rows, str(self.metric), workers), n_queries)
        return DenseSearch(self.rows, n_queries)

    def _fitted_whitening(self) -> Whitening | None:
        if not self._whitening and self.metric in WHITENED_METRICS and not is_sparse(self._rows):
            self._whitening = Whitening(self.rows, str(self.metric))
        return self._whitening

    def _bytes_held(self) -> int:
        if is_sparse(self.rows):
            return int(64 * self.rows.size)
        per_value = 13 if self.metric in (*ANGULAR_METRICS, *WHITENED_METRICS) else 5
        return int(self.rows.size * per_value + wall_bytes(*self.rows.shape))

    def _check_rows(self, values: Any, name: str) -> Array | Sparse:
        if isinstance(values, np.ndarray) and values.dtype not in (np.float32, np.float64):
            require_memory(8 * values.size, f"{name} as floats", "take fewer rows or columns")
        rows = as_sparse_rows(values, name) if is_sparse(values) else as_rows(values, name)
        if rows.shape[0] > _MAX_ROWS:
            raise ValueError(f"{name} has {rows.shape[0]:,} rows; the limit is {_MAX_ROWS:,}")
        if self.metric in ANGULAR_METRICS:
            check_directions(rows, str(self.metric), name)
        return rows

    def _check_queries(self, values: Any) -> Array | Sparse:
        """Give the queries in the form of the rows, dense or sparse."""
        queries = self._check_rows(in_column_order(values, self._columns, "queries"), "queries")
        check_query_columns(queries.shape[1], self.rows.shape[1])
        if is_sparse(self.rows):
            return queries if is_sparse(queries) else as_sparse_rows(queries, "queries")
        return queries if isinstance(queries, np.ndarray) else queries.toarray()


def as_neighbor_count(k: object, n_rows: int, are_own: bool) -> int:
    """Require a k that the rows can supply, to their own number or to new points."""
    count = as_count(k, "k")
    if count > (available := n_rows - are_own):
        raise ValueError(f"k is {k}, but {n_rows} row(s) give at most {available} neighbour(s)")
    return count


def check_query_columns(n_given: int, n_expected: int) -> None:
    if n_given != n_expected:
        raise ValueError(f"queries has {n_given} columns, but X has {n_expected}")


def _is_callers_to_change(rows: Array | Sparse, given: Any) -> bool:
    """Tell rows that may borrow the caller's memory, unless it is a file mapped read-only."""
    if is_sparse(rows) or (isinstance(given, np.memmap) and given.mode == "r"):
        return False
    if isinstance(given, np.ndarray):
        return np.may_share_memory(rows, given)
    return not isinstance(given, list | tuple)


def nearest_neighbors(
    X: Any,
    k: int,
    *,
    queries: Any = None,
    metric: Metric = "euclidean",
    method: str = "auto",
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> Neighbors:
    """Find each point's k nearest rows of `X`.

    An exact search gives the neighbours of a float64 brute force, whatever the data's scale and
    offset, and breaks ties by the lower row number. Distances are always true distances.

    Args:
        X: One point a row: an array, a data frame or a SciPy sparse matrix.
        k: The number of neighbours.
        queries: The points to answer. Without them each row of `X` is answered, and is not its own
            neighbour, though its duplicates are.
        metric: "euclidean", "sqeuclidean", "cosine", "correlation", "seuclidean" and "mahalanobis"
            are fast. Any other name, or a function of two rows, goes to scikit-learn.
        method: "exact"; "approximate", which finds at least 99% of the neighbours, measured on a
            sample, and is exact where that is about as quick; or "auto", which is "exact" up to
            100,000 rows and "approximate" above.
        n_jobs: Threads, with −1 for all. The result does not depend on it.
        random_state: Seeds the samples on which an approximate search is tuned and measured.

    Returns:
        The neighbours, nearest first.

    Raises:
        ValueError: If the data are not finite, the metric cannot apply to them, or the result
            would not fit in memory.
    """
    index = NeighborIndex(
        X, metric=metric, method=method, n_jobs=n_jobs, random_state=random_state, copy=False
    )
    index._is_reused = False
    return index.search(k, queries)
