"""The public search: checks its arguments, and picks the search for the data and the metric."""

from copy import copy as shallow_copy
from typing import Any

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.memory import require_memory
from entroscale._core.messages import bad_parameter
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
from entroscale.neighbors._metrics import REDUCTIONS, Metric, ReducedSearch, reduction_of
from entroscale.neighbors._pairwise import Pairwise
from entroscale.neighbors._protocol import Lists, Request, Search
from entroscale.neighbors._result import Neighbors
from entroscale.neighbors._sparse import SPARSE_METRICS, SparseSearch
from entroscale.neighbors.dense._cells import plane_bytes
from entroscale.neighbors.dense._search import DenseSearch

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
            raise bad_parameter("metric", f"must name a distance between rows; got {metric!r}")
        thread_count(n_jobs)
        as_generator(random_state)
        self._reduction = reduction_of("euclidean" if metric in _EUCLIDEAN_NAMES else metric)
        self.method, self.n_jobs, self.random_state = method, n_jobs, random_state
        self._rows, self._columns = self._check_rows(X, "X"), column_names(X)
        if copy and _borrows_memory(self._rows, X):
            self._rows = self._rows.copy()
        self._search: Search | None = None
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
        return self._reduction.metric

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
        queries = None if queries is None else self._check_queries(queries)
        k = as_neighbor_count(k, self._rows, queries)
        n_queries = n if queries is None else queries.shape[0]
        if within is not None:
            within = np.asarray(within, np.float64)
            if queries is None or within.shape != (n_queries,) or not (within >= 0).all():
                raise ValueError("within must hold one distance, 0 or more, for each of queries")
        job = f"finding {k:,} neighbours for each of {n_queries:,} rows"
        require_memory(12 * n_queries * k + self._bytes_held(), job, "ask for fewer neighbours")

        may_miss = self.method == "approximate" or (self.method == "auto" and n > ALWAYS_EXACT_ROWS)
        random = as_generator(self.random_state) if may_miss and within is None else None
        indices, distances = out = Lists.empty(n_queries, k)
        with Workers(self.n_jobs) as workers:
            if self._search is None:
                self._search = self._choose_search(workers, None if self._is_reused else n_queries)
            recall = self._search.fill(Request(queries, out, workers, within, random))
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
        self._reduction = self._reduction.fitted(self.rows)
        index._columns, index._reduction = self._columns, self._reduction
        index.is_accepted = True
        return index

    def pairwise(self) -> Pairwise:
        """Give the comparison of any rows with any others, under the same metric."""
        self._reduction = self._reduction.fitted(self.rows)
        return Pairwise(self.rows, self._reduction)

    def with_threads(self, n_jobs: int | None) -> "NeighborIndex":
        """Give the same search, with what it has built, on another number of threads."""
        index = shallow_copy(self)
        index.n_jobs, index._search = n_jobs, self._search
        return index

    def __getstate__(self) -> dict[str, Any]:
        # The index is quick to build again, and its layout may differ where this is unpickled.
        return {**vars(self), "_search": None}

    def _choose_search(self, workers: Workers, n_queries: int | None) -> Search:
        """Build the search that suits the rows and the metric, for `n_queries` or for any."""
        are_sparse = is_sparse(self._rows)
        if are_sparse and self.metric in SPARSE_METRICS:
            return SparseSearch(self._rows, self._reduction)
        if are_sparse or str(self.metric) not in REDUCTIONS:
            from entroscale.neighbors._other_metrics import OtherSearch

            return OtherSearch(self._rows, self.metric, workers, self.is_accepted)
        self._reduction = self._reduction.fitted(self.rows)
        rows = self._reduction.map_rows(self.rows, workers)
        return ReducedSearch(self._reduction, self._euclidean_search(rows, n_queries))

    def _euclidean_search(self, rows: Array, n_queries: int | None) -> Search:
        """Give the search of dense rows. An index on a device overrides this."""
        return DenseSearch(rows, n_queries)

    def _bytes_held(self) -> int:
        if is_sparse(self.rows):
            return int(64 * self.rows.size)
        per_value = 13 if self._reduction.copies_rows else 5
        return int(self.rows.size * per_value + plane_bytes(*self.rows.shape))

    def _check_rows(self, values: Any, name: str) -> Array | Sparse:
        if isinstance(values, np.ndarray) and values.dtype not in (np.float32, np.float64):
            require_memory(8 * values.size, f"{name} as floats", "take fewer rows or columns")
        rows = as_sparse_rows(values, name) if is_sparse(values) else as_rows(values, name)
        if rows.shape[0] > _MAX_ROWS:
            raise ValueError(f"{name} has {rows.shape[0]:,} rows; the limit is {_MAX_ROWS:,}")
        self._reduction.check(rows, name)
        return rows

    def _check_queries(self, values: Any) -> Array | Sparse:
        """Give the queries in the form of the rows, dense or sparse."""
        queries = self._check_rows(in_column_order(values, self._columns, "queries"), "queries")
        if is_sparse(self.rows):
            return queries if is_sparse(queries) else as_sparse_rows(queries, "queries")
        _check_columns(self._rows, queries)  # Wide sparse queries must not be made dense first.
        return queries if isinstance(queries, np.ndarray) else queries.toarray()


def as_neighbor_count(k: object, rows: Any, queries: Any) -> int:
    """Require a k that the rows can supply to themselves, or to queries with their columns."""
    count, n_rows = as_count(k, "k"), rows.shape[0]
    if queries is not None:
        _check_columns(rows, queries)
    if count > (available := n_rows - (queries is None)):
        raise ValueError(f"k is {k}, but {n_rows} row(s) give at most {available} neighbour(s)")
    return count


def _check_columns(rows: Any, queries: Any) -> None:
    if queries.shape[1] != rows.shape[1]:
        raise ValueError(f"queries has {queries.shape[1]} columns, but X has {rows.shape[1]}")


def _borrows_memory(rows: Array | Sparse, given: Any) -> bool:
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
