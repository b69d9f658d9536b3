"""The search of an index of cells: exact, or with the shortcuts that a sample shows it can take."""

from functools import cached_property
from typing import Any

import numpy as np

from entroscale._core import progress
from entroscale._core.arrays import read_only
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale.neighbors._copies import find_copies, restore_copies
from entroscale.neighbors._protocol import Lists, Request, Search
from entroscale.neighbors.dense._cells import CellIndex, build_cells, with_panels
from entroscale.neighbors.dense._kmeans import Centres
from entroscale.neighbors.dense._planes import Planes, PlaneTable, near_planes, no_planes
from entroscale.neighbors.dense._recall import EXACT, MIN_QUERIES, Plan, Trial, plan_search
from entroscale.neighbors.dense._scan import GroupedQueries, scan
from entroscale.neighbors.dense._tiles import PANEL, product_rounding

# Ranking one neighbour takes about as long as this many multiplications in a tile.
_COST_OF_NEIGHBOR = 2500
# Near planes and coarse panels are not kept, so it takes a query for so many rows to repay them.
_ROWS_PER_QUERY = 8


class CellSearch(Search):
    """The index of the distinct rows. Unless it `prunes`, each query meets every cell."""

    def __init__(self, rows: Array, scale: float, prunes: bool, workers: Workers) -> None:
        self.rows, self.copies = read_only(rows), find_copies(read_only(rows), workers)
        self.cells = build_cells(self.rows, self.copies.firsts, scale, workers, prunes)
        self.table = PlaneTable(self.cells) if prunes else None

    def fill(self, request: Request) -> float | None:
        queries, out, workers, within, random = request
        grouped = self._own_queries() if queries is None else self._group(queries, workers)
        run, plan = _Run(self, grouped, out.indices.shape[1], workers), EXACT
        if random is not None and len(grouped.ids) >= MIN_QUERIES:
            with progress.task("Measuring recall"):
                plan = run.plan(random)
        run.scan(grouped, out, plan, within=within, label="Searching neighbours")
        if len(self.copies.firsts) < len(self.rows):
            restore_copies(self.copies, out, np.sort(grouped.ids), queries is None, workers)
        return None if plan is EXACT else plan.recall

    @cached_property
    def _centres(self) -> Centres:
        return Centres(self.cells.centres, self.rows.shape[1])

    def _own_queries(self) -> GroupedQueries:
        cells, filled = self.cells, self.cells.ids >= 0
        homes = np.arange(len(cells.radii), dtype=np.int32)
        homes = np.repeat(homes, PANEL * np.diff(cells.panel_starts))
        return GroupedQueries(self.rows, cells.ids[filled], homes[filled], True)

    def _group(self, queries: Array, workers: Workers) -> GroupedQueries:
        queries, every = read_only(queries), np.arange(len(queries), dtype=np.int32)
        if self.table is None:
            return GroupedQueries(queries, every, np.zeros_like(every), False)
        homes = self._centres.nearest(queries, every, self.cells.scale, workers)
        ids = every[np.argsort(homes)]
        return GroupedQueries(queries, ids, homes[ids], False)


class _Run:
    """One request's scans of an index, and what they build for their shortcuts."""

    def __init__(
        self, index: CellSearch, queries: GroupedQueries, k: int, workers: Workers
    ) -> None:
        self._rows, self._cells, self._table = index.rows, index.cells, index.table
        self._queries, self._k, self._workers = queries, k, workers
        self._is_large = _ROWS_PER_QUERY * len(queries.ids) >= len(index.rows)
        self._coarse: CellIndex | None = None
        self._near: Planes | None = None

    def plan(self, random: np.random.Generator) -> Plan:
        most_near = len(self._cells.radii) // 3 if self._is_large else 0
        return plan_search(self._try_out, (len(self._queries.ids), self._k), most_near, random)

    def scan(self, queries: GroupedQueries, out: Lists, plan: Plan, **how: Any) -> int:
        cells = self._cells
        if plan.is_coarse:
            cells = self._coarse = self._coarse or with_panels(cells, self._rows, 8, self._workers)
        planes = self._planes(cells, queries.homes, plan.n_near)
        return scan(self._rows, cells, planes, queries, out, self._workers, plan.stretch, **how)

    def _try_out(self, runs: Array, plan: Plan) -> Trial:
        queries, positions = self._queries, runs.ravel()
        sample = queries._replace(ids=queries.ids[positions], homes=queries.homes[positions])
        out = Lists.empty(len(positions), self._k)
        n_pairs = self.scan(sample, out, plan, places=np.arange(len(positions), dtype=np.int32))
        n_products = n_pairs / 2 if plan.is_coarse else n_pairs
        if self._is_large:  # Each row takes part in measuring its cell's planes.
            n_products += len(positions) * (plan.n_near or len(self._cells.radii))
        cost = n_products * self._rows.shape[1] + out.distances.size * _COST_OF_NEIGHBOR
        blur = self._blur(sample.homes, out.distances[:, -1])
        return Trial(out.distances.reshape(*runs.shape, self._k), cost, blur)

    def _blur(self, homes: Array, reaches: Floats) -> float:
        cells = self._cells
        if cells.bits == 32 or not self._is_large:
            return np.inf
        errors = 2 * product_rounding(self._rows.shape[1], 8) * cells.radii[homes] ** 2
        with np.errstate(all="ignore"):
            return float(np.quantile(errors / (reaches * cells.scale) ** 2, 0.75, method="lower"))

    def _planes(self, cells: CellIndex, homes: Array, n_near: int | None) -> Planes:
        workers = self._workers
        if self._table is None:
            return no_planes(cells)
        if n_near is None:
            return self._table.of(homes, workers)
        # Most trials are of one sample, with as many near cells.
        last = self._near
        if last is None or last.cells.shape[1] != n_near or (last.lines[homes] < 0).any():
            homes = np.flatnonzero(np.bincount(homes))
            near, centres = Lists.empty(len(homes), n_near), self._of_centres
            centres.fill(Request(centres.rows[homes], near, workers))
            last = self._near = near_planes(cells, homes, near.indices, workers)
        return last

    @cached_property
    def _of_centres(self) -> CellSearch:
        """The search of the centres, in the rows' type, so that nothing more is compiled."""
        centres = self._cells.centres[:, : self._rows.shape[1]] / self._cells.scale
        return CellSearch(centres.astype(self._rows.dtype), self._cells.scale, True, self._workers)
