"""The dense search, which picks between brute force and cells, and handles extreme values."""

from functools import cached_property

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.typing import Array
from entroscale.neighbors._protocol import Lists, Request, Search
from entroscale.neighbors._scale import largest_at, power_of_two_scale, wider_scale
from entroscale.neighbors.dense import _direct
from entroscale.neighbors.dense._cell_search import CellSearch
from entroscale.neighbors.dense._fills import Fills, find_fills
from entroscale.neighbors.dense._recall import MIN_QUERIES
from entroscale.neighbors.dense._scan import is_scan_compiled

_FEW_QUERIES = 2000
# Queries this much larger than the rows have squares that could overflow float32.
_HEADROOM = 2.0**10


class DenseSearch(Search):
    """The Euclidean search of dense rows.

    The cells are built by the first search that needs them. Given `n_queries`, it will answer no
    more than that many, which may not repay clustering.
    """

    def __init__(self, rows: Array, n_queries: int | None, scale: float | None = None) -> None:
        self._rows, self._is_single_use = read_only(rows), n_queries is not None
        self._prunes = n_queries is None or n_queries > min(len(rows) // 300, _FEW_QUERIES)
        self._scale = scale or power_of_two_scale(rows, "X")
        self._n_queries, self._may_encode = n_queries, scale is None
        self._cells: CellSearch | None = None

    @cached_property
    def _without_fills(self) -> tuple[Fills, "DenseSearch"] | None:
        """The fill values among the rows, if there are any, and the search of the rows without."""
        fills = find_fills(self._rows, largest_at(self._scale)) if self._may_encode else None
        if fills is None:
            return None
        rows, _ = fills.encode(self._rows, self._rows.dtype)
        return fills, DenseSearch(rows, self._n_queries, power_of_two_scale(rows, "X"))

    def fill(self, request: Request) -> float | None:
        queries, workers = request.queries, request.workers
        if queries is not None and wider_scale(queries, self._scale, _HEADROOM):
            # In the units of the farthest query, the others would lose their differences.
            is_far = np.abs(queries).max(axis=1) >= np.float64(largest_at(self._scale))
            near = request._replace(queries=np.where(is_far[:, None], 0, queries))
            recall = None if is_far.all() else self.fill(near)
            self._answer_apart(np.flatnonzero(is_far), request)
            return recall
        if self._suits_brute_force(request):
            _direct.compare_all(self._rows, self._scale, request)
            return None
        if self._without_fills:
            return self._search_coded(*self._without_fills, request)
        if self._cells is None:
            self._cells = CellSearch(self._rows, self._scale, self._prunes, workers)
        return self._cells.fill(request)

    def _suits_brute_force(self, request: Request) -> bool:
        shape, (n_queries, k) = self._rows.shape, request.out.indices.shape
        if _direct.is_quicker(shape, n_queries, k, self._is_single_use):
            return True
        # An approximate answer must not depend on what happens to be compiled.
        may_miss = request.random is not None and n_queries >= MIN_QUERIES
        return not (may_miss or is_scan_compiled()) and _direct.can_wait(shape, n_queries)

    def _search_coded(self, fills: Fills, coded: Search, request: Request) -> float | None:
        """Search the rows with their fill values coded, and again where the codes may mislead."""
        queries, out, _, within, _ = request
        is_unsure = np.zeros(len(out.indices), bool)
        if queries is not None:
            queries, is_unsure = fills.encode(queries, np.result_type(queries, self._rows))
        recall = coded.fill(request._replace(queries=queries))
        radii = np.minimum(out.distances[:, -1], np.inf if within is None else within)
        if (is_unsure := is_unsure | (radii >= fills.reach)).any():
            self._answer_apart(np.flatnonzero(is_unsure), request)
        return recall

    def _answer_apart(self, ids: Array, request: Request) -> None:
        """Answer some queries exactly, in units that hold both them and the rows."""
        queries, out, workers, within, _ = request
        asked, k = (self._rows if queries is None else queries)[ids], out.indices.shape[1]
        found = Lists.empty(len(ids), k + (queries is None))
        scale = wider_scale(asked, self._scale, 1) or self._scale
        radii = None if within is None else within[ids]
        DenseSearch(self._rows, len(ids), scale).fill(Request(asked, found, workers, radii))
        kept = np.ones(found.indices.shape, bool)
        if queries is None:
            kept = found.indices != ids[:, None]
            kept[kept.all(axis=1), -1] = False
        out.indices[ids], out.distances[ids] = (table[kept].reshape(-1, k) for table in found)
