"""Euclidean search in dense rows."""

from functools import cached_property

import numpy as np

from entroscale import _progress
from entroscale._arrays import read_only
from entroscale._threads import Workers
from entroscale._typing import Array, Floats
from entroscale.neighbors import _direct, _recall
from entroscale.neighbors._cells import Cells, build_cells
from entroscale.neighbors._copies import find_copies, restore_copies
from entroscale.neighbors._kmeans import Centres
from entroscale.neighbors._scale import power_of_two_scale, wider_scale
from entroscale.neighbors._scan import Queries, scan
from entroscale.neighbors._tiles import PANEL

# Ranking one neighbour takes about as long as this many multiplications in a tile.
_COST_OF_NEIGHBOR = 2500
_FEW_QUERIES = 2000


class DenseSearch:
    """The search of some rows. Threads may share one.

    The cells are built by the first search that needs them. Given `n_queries`, it will answer no
    more than that many, which may not repay clustering.
    """

    def __init__(self, rows: Array, n_queries: int | None, scale: float | None = None) -> None:
        self._rows, self._is_single_use = read_only(rows), n_queries is not None
        self._prunes = n_queries is None or n_queries > min(len(rows) // 300, _FEW_QUERIES)
        self._scale = scale or power_of_two_scale(rows, "X")

    @cached_property
    def _centres(self) -> Centres:
        return Centres(self._cells.centres, self._rows.shape[1])

    def search(
        self,
        queries: Array | None,
        out: tuple[Array, Floats],
        workers: Workers,
        within: Floats | None = None,
        random: np.random.Generator | None = None,
    ) -> float | None:
        """Fill `out`. Given `random`, the search may be approximate: if so, give its recall."""
        if queries is not None and (scale := wider_scale(queries, self._scale, 2.0**10)):
            # Their squares would overflow float32 in our units.
            wider = DenseSearch(self._rows, len(queries), scale)
            return wider.search(queries, out, workers, within, random)
        n_queries, k = out[0].shape
        if _direct.is_quicker(self._rows.shape, n_queries, k, self._is_single_use):
            asked = None if queries is None else read_only(queries)
            _direct.compare_all(self._rows, asked, self._scale, out, workers)
            return None
        if not hasattr(self, "_cells"):
            self._copies = find_copies(self._rows, workers)
            firsts = self._copies.firsts
            self._cells: Cells = build_cells(self._rows, firsts, self._scale, workers, self._prunes)

        grouped = self._own_queries() if queries is None else self._group(queries, workers)
        plan = _recall.EXACT
        if random is not None and len(grouped.ids) >= _recall.MIN_QUERIES:
            with _progress.task("Measuring recall"):
                plan = self._plan(grouped, k, workers, random)
        rows, label = self._rows, "Searching neighbours"
        scan(rows, self._cells, grouped, out, workers, plan.stretch, within=within, label=label)
        if len(self._copies.firsts) < len(rows):
            restore_copies(self._copies, out, np.sort(grouped.ids), queries is None, workers)
        return None if plan is _recall.EXACT else plan.recall

    def _own_queries(self) -> Queries:
        cells, filled = self._cells, self._cells.ids >= 0
        homes = np.arange(len(cells.radii), dtype=np.int32)
        homes = np.repeat(homes, PANEL * np.diff(cells.panel_starts))
        return Queries(self._rows, cells.ids[filled], homes[filled], True)

    def _group(self, queries: Array, workers: Workers) -> Queries:
        queries, every = read_only(queries), np.arange(len(queries), dtype=np.int32)
        if not self._prunes:
            return Queries(queries, every, np.zeros_like(every), False)
        homes = self._centres.nearest(queries, every, self._cells.scale, workers)
        ids = every[np.argsort(homes)]
        return Queries(queries, ids, homes[ids], False)

    def _plan(
        self, queries: Queries, k: int, workers: Workers, random: np.random.Generator
    ) -> _recall.Plan:
        rows = self._rows

        def try_out(positions: Array, stretch: float) -> _recall.Trial:
            sample = queries._replace(ids=queries.ids[positions], homes=queries.homes[positions])
            out = np.empty((len(positions), k), np.int32), np.empty((len(positions), k))
            places = np.arange(len(positions), dtype=np.int32)
            n_pairs = scan(rows, self._cells, sample, out, workers, stretch, places=places)
            return _recall.Trial(out[1], n_pairs * rows.shape[1] + out[1].size * _COST_OF_NEIGHBOR)

        return _recall.plan_search(try_out, len(queries.ids), random)
