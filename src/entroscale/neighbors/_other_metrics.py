"""Exact search under any other metric, through scikit-learn."""

from functools import cache
from typing import Any, cast

import numpy as np
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS
from sklearn.neighbors import VALID_METRICS, BallTree, KDTree
from threadpoolctl import ThreadpoolController

from entroscale._core.arrays import read_only
from entroscale._core.blas import serial_blas
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import check_choice, is_sparse
from entroscale.neighbors._copies import find_copies, restore_copies
from entroscale.neighbors._domains import check_categories, check_domain
from entroscale.neighbors._given import least_in_rows
from entroscale.neighbors._metrics import Metric
from entroscale.neighbors._parameters import NamedMetric
from entroscale.neighbors._plausible import check_not_similarities, without_rounding
from entroscale.neighbors._protocol import Lists, Request, Search

_PAIRS_PER_BLOCK = 1 << 20
_STEPS_PER_BLOCK = 1 << 28
_WIDEST_IN_TREE = 15
# Listing one neighbour from a tree takes about as long as comparing this many pairs.
_COST_IN_TREE = 128
# A tree loses neighbours without the triangle inequality, and is slow where most distances tie.
_TREES = {"manhattan": KDTree, "chebyshev": KDTree, "haversine": BallTree, "canberra": BallTree}
_SYNONYMS: dict[Metric, Metric] = {
    "cityblock": "manhattan",
    "l1": "manhattan",
    "infinity": "chebyshev",
}
_NAMES = sorted({*VALID_METRICS["brute"], *map(str, _SYNONYMS)} - {"precomputed"})
_SAMPLE = 48


class OtherSearch(Search):
    """scikit-learn's distances and trees, with our rules for ties and for the point itself."""

    def __init__(
        self, rows: Array | Sparse, metric: Metric, workers: Workers, is_accepted: bool
    ) -> None:
        """With `is_accepted`, rows outside the metric's domain are searched all the same."""
        if isinstance(metric, str):
            check_choice(metric, "metric", _NAMES)
            metric = _SYNONYMS.get(metric, metric)
        self._metric, self._tree = metric, None
        self._checks_domain = True
        try:
            self._check_rows(rows)
        except ValueError:
            if not is_accepted:
                raise
            self._checks_domain = False
        self._rows = self._prepare(rows)
        if callable(metric):
            self._check_function()
        elif metric in _TREES and not is_sparse(rows) and rows.shape[1] <= _WIDEST_IN_TREE:
            # Copies all tie, and a tree would list every one of them for each.
            self._copies = find_copies(read_only(self._rows), workers)
            self._distinct = self._rows[self._copies.firsts]
            self._tree = _TREES[metric](self._distinct, 30, metric=metric)

    def fill(self, request: Request) -> None:
        queries, out, workers, _, _ = request
        are_own = queries is None
        if self._checks_domain and isinstance(queries, np.ndarray):
            check_domain(queries, self._metric, "queries")
        asked = self._rows if are_own else self._prepare(queries)
        ids = self._copies.firsts if are_own and self._tree else np.arange(asked.shape[0])
        fill = self._query_tree if self._tree else self._compare

        def search(start: int, stop: int) -> None:
            fill(asked, ids[start:stop], are_own, out)

        # Ctrl-C is heard between blocks, so count the steps of one query's brute force.
        steps = self._rows.size * (8 if is_sparse(self._rows) else 1)
        most = 1024 if self._tree else _block_size(self._rows)
        block = max(1, min(most, _STEPS_PER_BLOCK // max(steps, 1)))
        with serial_blas():
            workers.map_blocks(search, len(ids), block, "Searching neighbours")
        if self._tree and len(self._copies.firsts) < len(self._rows):
            restore_copies(self._copies, out, ids.astype(np.int32), are_own, workers)
        if (far := np.isinf(out.distances[:, -1])).any():
            raise ValueError(
                f"the metric {self._metric!r} gives row {far.argmax()} (counted from 0) a distance "
                "that is not finite: drop the row, or use another metric"
            )

    def _check_rows(self, rows: Array | Sparse) -> None:
        if not is_sparse(rows):
            check_domain(rows, self._metric, "X")
            if self._metric == "hamming":
                check_categories(rows)

    def _prepare(self, rows: Array | Sparse) -> Array | Sparse:
        if is_sparse(rows) and not callable(self._metric) and self._metric != "manhattan":
            raise ValueError(f"the metric {self._metric!r} needs dense rows: pass X.toarray()")
        dtype = bool if self._metric in PAIRWISE_BOOLEAN_FUNCTIONS else np.float64
        return rows.astype(dtype, copy=is_sparse(rows))

    def _check_function(self) -> None:
        sample = self._rows[:: -(-self._rows.shape[0] // _SAMPLE)]
        values = all_distances(sample, sample, self._metric)
        points, name = np.arange(len(values)), f"the metric {self._metric!r}"
        check_not_similarities(lambda row: (points, values[row]), len(values), name)

    def _query_tree(self, asked: Array, ids: Array, are_own: bool, out: Lists) -> None:
        """Answer some queries from the tree, with the first of each set of copies."""
        assert self._tree is not None
        firsts, k = self._copies.firsts, out.indices.shape[1]
        n_asked = k + 2
        # Ask for more until a tie at the k-th place is seen whole.
        while len(ids):
            distances, places = self._tree.query(asked[ids], min(n_asked, len(firsts)))
            farthest = distances[:, -1].copy()
            _write_nearest(firsts[places], distances, ids, are_own, out)
            ids = ids[(out.distances[ids, -1] >= farthest) & (n_asked < len(firsts))]
            n_asked *= 2
            if n_asked > len(firsts) // _COST_IN_TREE:
                break
        block = _block_size(self._distinct)
        for start in range(0, len(ids), block):
            some = ids[start : start + block]
            distances = all_distances(asked[some], self._distinct, self._metric)
            places, distances = least_in_rows(distances, min(k + 1, len(firsts)))
            _write_nearest(firsts[places], distances, some, are_own, out)

    def _compare(self, asked: Array | Sparse, ids: Array, are_own: bool, out: Lists) -> None:
        """Answer some queries from their distances to every row."""
        distances = all_distances(asked[ids], self._rows, self._metric)
        if are_own:
            distances[np.arange(len(ids)), ids] = np.inf
        if not distances.min() >= 0:
            query, row = np.unravel_index(np.argmin(distances >= 0), distances.shape)
            raise ValueError(
                f"the metric {self._metric!r} gives {distances[query, row]}, which is no distance, "
                f"between row {ids[query]} of {'X' if are_own else 'queries'} and row {row} of X "
                "(counted from 0): drop the row at fault, or use another metric"
            )
        _write_nearest(*least_in_rows(distances, out.indices.shape[1]), ids, are_own, out)


def all_distances(queries: Array | Sparse, rows: Array | Sparse, metric: Metric) -> Floats:
    """Give the distance from each query to each row."""
    dtype = bool if metric in PAIRWISE_BOOLEAN_FUNCTIONS else np.float64
    queries, rows = queries.astype(dtype, copy=False), rows.astype(dtype, copy=False)
    if metric in ("braycurtis", "dice", "sokalsneath"):
        return _ratios(queries, rows, str(metric))
    if metric in ("correlation", "sqeuclidean") and is_sparse(rows):  # These have no sparse form.
        queries, rows = (cast(Sparse, each).toarray() for each in (queries, rows))
    # Its OpenMP threads would ignore n_jobs, and hang in a forked child.
    with _openmp().limit(limits=1):
        if isinstance(metric, NamedMetric):
            return without_rounding(metric.between(queries, rows))
        return without_rounding(pairwise_distances(queries, rows, _SYNONYMS.get(metric, metric)))


def _block_size(rows: Array | Sparse) -> int:
    return max(16, _PAIRS_PER_BLOCK // int(rows.shape[0]))


def _ratios(queries: Array, rows: Array, metric: str) -> Floats:
    """Give a metric that is 0/0 between rows of zeros, and 1 from them to any other row."""
    filled = queries.any(axis=1)
    distances = np.empty((len(queries), len(rows)))
    if filled.any():
        distances[filled] = pairwise_distances(queries[filled], rows, metric)
    if not filled.all():
        distances[~filled] = rows.any(axis=1)
    return distances


def _write_nearest(
    indices: Array, distances: Floats, ids: Array, are_own: bool, out: Lists
) -> None:
    """Sort the candidates of the queries `ids` into their rows of `out`, and pad short ones."""
    if are_own:
        is_own = indices == ids[:, None]
        indices[is_own], distances[is_own] = -1, np.inf
    order = np.lexsort((indices, distances))[:, : out.indices.shape[1]]
    for table, values, padding in zip(out, (indices, distances), (-1, np.inf), strict=True):
        table[ids, : order.shape[1]] = np.take_along_axis(values, order, axis=1)
        table[ids, order.shape[1] :] = padding


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")
