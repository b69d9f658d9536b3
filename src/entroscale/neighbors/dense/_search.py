"""The dense search, which picks between brute force and cells, and handles extreme values."""

from functools import cached_property
from typing import Any

import numpy as np

from entroscale._core import progress
from entroscale._core.arrays import read_only
from entroscale._core.threads import Workers
from entroscale._core.typing import Array
from entroscale.neighbors._copies import find_copies, restore_copies
from entroscale.neighbors._protocol import Lists, Request, Search
from entroscale.neighbors._scale import largest_at, power_of_two_scale, wider_scale
from entroscale.neighbors.dense import _direct, _recall
from entroscale.neighbors.dense._cells import build_cells
from entroscale.neighbors.dense._fills import Fills, find_fills
from entroscale.neighbors.dense._kmeans import Centres
from entroscale.neighbors.dense._planes import Planes, PlaneTable, near_planes, no_planes
from entroscale.neighbors.dense._scan import GroupedQueries, is_scan_compiled, scan
from entroscale.neighbors.dense._tiles import PANEL

# Ranking one neighbour takes about as long as this many multiplications in a tile.
_COST_OF_NEIGHBOR = 2500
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

    @cached_property
    def _without_fills(self) -> tuple[Fills, "DenseSearch"] | None:
        """The fill values among the rows, if there are any, and the search of the rows without."""
        fills = find_fills(self._rows, largest_at(self._scale)) if self._may_encode else None
        if fills is None:
            return None
        rows, _ = fills.encode(self._rows, self._rows.dtype)
        return fills, DenseSearch(rows, self._n_queries, power_of_two_scale(rows, "X"))

    @cached_property
    def _centres(self) -> Centres:
        return Centres(self._cells.centres, self._rows.shape[1])

    def fill(self, request: Request) -> float | None:
        queries, out, workers, within, random = request
        if queries is not None and wider_scale(queries, self._scale, _HEADROOM):
            # In the units of the farthest query, the others would lose their differences.
            is_far = np.abs(queries).max(axis=1) >= np.float64(largest_at(self._scale))
            near = request._replace(queries=np.where(is_far[:, None], 0, queries))
            recall = None if is_far.all() else self.fill(near)
            self._answer_apart(np.flatnonzero(is_far), request)
            return recall
        n_queries, k = out.indices.shape
        may_miss = random is not None and n_queries >= _recall.MIN_QUERIES
        if _direct.is_quicker(self._rows.shape, n_queries, k, self._is_single_use) or (
            not may_miss
            and not is_scan_compiled()
            and _direct.can_wait(self._rows.shape, n_queries)
        ):
            _direct.compare_all(self._rows, self._scale, request)
            return None
        if self._without_fills:
            return self._search_coded(*self._without_fills, request)
        if not hasattr(self, "_cells"):
            self._copies = find_copies(self._rows, workers)
            firsts = self._copies.firsts
            cells = build_cells(self._rows, firsts, self._scale, workers, self._prunes)
            self._table, self._cells = PlaneTable(cells), cells

        grouped = self._own_queries() if queries is None else self._group(queries, workers)
        plan = _recall.EXACT
        if random is not None and len(grouped.ids) >= _recall.MIN_QUERIES:
            with progress.task("Measuring recall"):
                plan = self._plan(grouped, k, workers, random)
        self._scan(grouped, out, workers, plan, within=within, label="Searching neighbours")
        if len(self._copies.firsts) < len(self._rows):
            restore_copies(self._copies, out, np.sort(grouped.ids), queries is None, workers)
        return None if plan is _recall.EXACT else plan.recall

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

    def _own_queries(self) -> GroupedQueries:
        cells, filled = self._cells, self._cells.ids >= 0
        homes = np.arange(len(cells.radii), dtype=np.int32)
        homes = np.repeat(homes, PANEL * np.diff(cells.panel_starts))
        return GroupedQueries(self._rows, cells.ids[filled], homes[filled], True)

    def _group(self, queries: Array, workers: Workers) -> GroupedQueries:
        queries, every = read_only(queries), np.arange(len(queries), dtype=np.int32)
        if not self._prunes:
            return GroupedQueries(queries, every, np.zeros_like(every), False)
        homes = self._centres.nearest(queries, every, self._cells.scale, workers)
        ids = every[np.argsort(homes)]
        return GroupedQueries(queries, ids, homes[ids], False)

    def _plan(
        self, queries: GroupedQueries, k: int, workers: Workers, random: np.random.Generator
    ) -> _recall.Plan:
        # Near planes are not kept, so only many queries repay them.
        n_queries, n_cells = len(queries.ids), len(self._cells.radii)
        most_near = n_cells // 3 if 8 * n_queries >= len(self._rows) else 0

        def try_out(runs: Array, plan: _recall.Plan) -> _recall.Trial:
            positions = runs.ravel()
            sample = queries._replace(ids=queries.ids[positions], homes=queries.homes[positions])
            out = Lists.empty(len(positions), k)
            places = np.arange(len(positions), dtype=np.int32)
            n_pairs = self._scan(sample, out, workers, plan, places=places)
            if most_near:
                n_pairs += len(positions) * (plan.n_near or n_cells)
            cost = n_pairs * self._rows.shape[1] + out.distances.size * _COST_OF_NEIGHBOR
            return _recall.Trial(out.distances.reshape(*runs.shape, k), cost)

        return _recall.plan_search(try_out, (n_queries, k), most_near, random)

    def _scan(
        self, queries: GroupedQueries, out: Lists, workers: Workers, plan: _recall.Plan, **how: Any
    ) -> int:
        planes = self._planes(queries.homes, plan.n_near, workers)
        return scan(self._rows, self._cells, planes, queries, out, workers, plan.stretch, **how)

    def _planes(self, homes: Array, n_near: int | None, workers: Workers) -> Planes:
        if not self._prunes:
            return no_planes(self._cells)
        if n_near is None:
            return self._table.of(homes, workers)
        # In the rows' type, so that nothing more is compiled.
        centres = self._cells.centres[:, : self._rows.shape[1]] / self._scale
        centres, homes = centres.astype(self._rows.dtype), np.flatnonzero(np.bincount(homes))
        near = Lists.empty(len(homes), n_near)
        DenseSearch(centres, len(homes), self._scale).fill(Request(centres[homes], near, workers))
        return near_planes(self._cells, homes, near.indices, workers)
