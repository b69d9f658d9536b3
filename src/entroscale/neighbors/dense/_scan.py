"""The search of the cells, for a block of queries that share their nearest cell.

Cells are visited nearest first. A query skips a cell whose plane is farther than its k-th
candidate. Float32 products only pick candidates, with their rounding error allowed for, and the
survivors are ranked by float64 differences.
"""

import threading
from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import padded_zeros, round_up
from entroscale._core.compile import as_intp, strict_kernel, subroutine
from entroscale._core.kernel_cache import is_compiled
from entroscale._core.simd import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale.neighbors._protocol import Lists
from entroscale.neighbors._rows import centre_row, fetch_ahead, fetch_row, scaled_lanes
from entroscale.neighbors._sort import SortSpace, sort_pairs
from entroscale.neighbors.dense._candidates import (
    STRIP,
    Candidates,
    Scores,
    add_squares,
    append_hits,
    kth_bound,
    thin,
)
from entroscale.neighbors.dense._cells import LARGEST_CELL, CellIndex
from entroscale.neighbors.dense._planes import Planes, project
from entroscale.neighbors.dense._tiles import (
    PANEL,
    TILE_ROWS,
    empty_panels,
    multiply_rows,
    put_point,
)

_LARGEST_BLOCK = 768
_CACHED_BYTES = 1 << 20
_PRODUCTS_PER_BLOCK = 1 << 35
_CANDIDATES_PER_BLOCK = 1 << 21
# Less work than this, in multiplications, is not worth a thread.
_PRODUCTS_PER_THREAD = 1 << 26
# More than float32 can lose to underflow in one squared distance.
_UNDERFLOW = 2.0**-100


class GroupedQueries(NamedTuple):
    """Rows to be answered, grouped by their nearest cell."""

    rows: Array
    ids: Array
    """Which of `rows`, in order of `homes`."""
    homes: Array
    are_indexed: bool
    """Whether `rows` are the indexed rows, so that none is its own neighbour."""


class _Job(NamedTuple):
    rows: Array
    queries: Array
    skips_self: bool
    stretch: float
    """The factor by which the planes seem farther."""
    planes: Planes
    within: Floats
    indices: Array
    distances: Floats


class _Space(NamedTuple):
    """One thread's work space. The first group has an entry, or a row, for each query."""

    held: Candidates
    thresholds: Floats
    reaches: Array
    active: Array
    panels: Array

    order: Array
    planes: Floats
    tile: Array
    lengths: Floats
    projections: Array
    scores: Scores
    counts_before: Array
    sorting: SortSpace
    query: Floats
    """One strip of a query."""
    distances: Floats
    """A row for each query that is ranked at once."""


def scan(
    rows: Array,
    cells: CellIndex,
    planes: Planes,
    queries: GroupedQueries,
    out: Lists,
    workers: Workers,
    stretch: float,
    *,
    places: Array | None = None,
    within: Floats | None = None,
    label: str | None = None,
) -> int:
    """Write each query's neighbours to its row of `out`, and count the pairs that were compared.

    `places` names other rows of `out`, in the order of `queries.ids`. With a `stretch` above 1
    the planes seem that much farther, and the search is approximate. `within` holds a distance for
    each of `queries.rows` past which nothing need be found.
    """
    k, n_queries = out.indices.shape[1], len(queries.ids)
    radii = np.empty(0) if within is None else within * cells.scale
    job = _Job(rows, queries.rows, queries.are_indexed, stretch, planes, radii, *out)
    places = queries.ids if places is None else places
    # The most multiplications that one query can take.
    cost = cells.panels.size * planes.cells.shape[1] // len(cells.radii)
    largest = min(_PRODUCTS_PER_BLOCK // cost, _CANDIDATES_PER_BLOCK // k)
    fewest = _PRODUCTS_PER_THREAD // cost
    largest = min(largest, max(fewest, -(-n_queries // workers.n_threads)))
    # A large block reads the index less often, but its buffers take long to page in.
    most = min(_LARGEST_BLOCK, n_queries // 8) if cells.panels.nbytes > _CACHED_BYTES else 0
    largest = min(max(largest, PANEL), max(most, 3 * PANEL), n_queries)
    starts = _block_starts(queries.homes, largest)
    local = threading.local()

    def search(first: int, last: int) -> int:
        if not hasattr(local, "space"):
            local.space = _work_space(planes.cells.shape[1], rows.shape[1], largest, k, cells.bits)
        blocks = starts[first : last + 1]
        return _search(cells, job, local.space, queries.ids, queries.homes, places, blocks)

    n_blocks = len(starts) - 1
    per_call = _PRODUCTS_PER_BLOCK * n_blocks // (8 * n_queries * cost)
    # Many calls keep the threads level, but a small job is not worth a thread.
    fewest = min(fewest, max(256, (1 << 15) // (k + LANES)))
    per_call = max(1, min(per_call, max(n_blocks // 96, fewest * n_blocks // n_queries)))
    return sum(workers.map_blocks(search, n_blocks, per_call, label))


def is_scan_compiled() -> bool:
    """Say whether `scan` has been compiled on this machine, for any type of rows."""
    return is_compiled(_search)


def _block_starts(homes: Array, largest: int) -> Array:
    """Cut each run of one home into equal blocks of at most `largest` queries."""
    starts = [0]
    for size in np.bincount(homes).tolist():
        first, n_parts = starts[-1], -(-size // largest)
        starts += [first + (part + 1) * size // n_parts for part in range(n_parts)]
    return np.array(starts)


def _work_space(n_cells: int, n_columns: int, n_queries: int, k: int, bits: int) -> _Space:
    n_slots = round_up(n_queries, PANEL)
    # An odd number of cache lines, so that the queries' buffers do not evict each other.
    capacity = round_up(2 * k + LARGEST_CELL + 6 * LANES, 2 * LANES) + LANES
    strip, n_ranked = (n_columns, 1) if n_columns <= STRIP else (STRIP, n_queries)
    return _Space(
        held=Candidates(
            lower=np.empty((n_queries, capacity), np.float32),
            upper=np.empty((n_queries, capacity), np.float32),
            ids=np.empty((n_queries, capacity), np.int32),
            counts=np.empty(n_queries, np.intp),
        ),
        thresholds=np.empty(n_queries),
        reaches=np.empty(n_slots, np.float32),
        active=np.empty(n_slots, np.int32),
        panels=empty_panels(n_queries, n_columns, bits),
        order=np.empty(n_cells + LANES, np.int32),
        planes=np.empty(n_cells + LANES),
        tile=padded_zeros(TILE_ROWS, n_columns),
        lengths=np.empty(2 * TILE_ROWS),
        projections=padded_zeros(TILE_ROWS, n_slots + LANES),
        scores=Scores(
            values=padded_zeros(TILE_ROWS, LARGEST_CELL + LANES),
            bases=np.empty(TILE_ROWS, np.float32),
            tops=np.empty(TILE_ROWS, np.float32),
            limits=np.empty(TILE_ROWS, np.float32),
            hits=np.empty(TILE_ROWS * LARGEST_CELL // LANES + 1, np.intp),
        ),
        counts_before=np.empty(TILE_ROWS, np.intp),
        sorting=SortSpace.for_pairs(max(capacity, n_cells)),
        query=padded_zeros(1, strip, np.float64)[0],
        distances=np.zeros((n_ranked, capacity)),
    )


@strict_kernel
def _search(
    cells: CellIndex,
    job: _Job,
    space: _Space,
    ids: Array,
    homes: Array,
    places: Array,
    blocks: Array,
) -> int:
    n_pairs = 0
    k = job.indices.shape[1] + job.skips_self
    for block in range(len(blocks) - 1):
        start, home = blocks[block], as_intp(homes[blocks[block]])
        queries = ids[start : blocks[block + 1]]
        panels = space.panels[: (len(queries) + PANEL - 1) // PANEL]

        spread = 0.0
        for q in range(len(queries)):
            fetch_ahead(job.queries, queries, q, as_intp(0))
            row, point = as_intp(queries[q]), space.tile[0]
            square = centre_row(job.queries, row, cells.scale, cells.centres[home], point)
            offset = np.sqrt(square)
            put_point(panels, cells.bits, q, point, square, -1.0, -cells.rounding * offset)
            spread = max(spread, (1 + 2 * cells.rounding) * offset)
            space.held.counts[q] = 0
            radius = job.within[row] if len(job.within) else np.inf
            _set_threshold(space.thresholds, space.reaches, q, radius * radius, job.stretch)
        for q in range(len(queries), len(panels) * PANEL):
            space.reaches[q] = np.nan

        lines, behind, offsets = job.planes
        line, n_cells = lines[home], behind.shape[1]
        for i in range(n_cells):
            space.planes[i], space.order[i] = offsets[line, i], behind[line % len(behind), i]
        sort_pairs(space.planes, space.order, n_cells, space.sorting)

        for first in range(0, n_cells, TILE_ROWS):
            reach = simd.splat(np.float32(0))
            for q in range(0, len(queries), LANES):
                reach = simd.maximum(simd.load(space.reaches, q), reach)
            if space.planes[first] - spread > simd.largest(reach):
                break
            others = space.order[first : min(first + TILE_ROWS, n_cells)]
            project(cells, home, others, panels, 1.0, space.tile, space.lengths, space.projections)
            for i in range(len(others)):
                n_active = as_intp(0)
                for q in range(0, len(queries), LANES):
                    gaps = simd.load(space.projections[i], q) + space.planes[first + i]
                    reached = gaps <= simd.load(space.reaches, q)
                    simd.store_packed(space.active, n_active, simd.lane_numbers() + q, reached)
                    n_active += simd.count(reached)
                if n_active:
                    n_pairs += _visit(cells, job, space, queries, as_intp(others[i]), n_active, k)

        for q in range(len(queries)):
            if space.held.counts[q] > k:
                thin(space.held, q, k)
        for first in range(0, len(queries), len(space.distances)):
            last = min(first + len(space.distances), len(queries))
            for at in range(min(space.held.counts[last % len(queries)], LANES)):
                fetch_row(job.rows, space.held.ids[last % len(queries), at], as_intp(0))
            simd.prefetch(job.distances, places[start + first] * job.distances.shape[1])
            simd.prefetch(job.indices, places[start + first] * job.indices.shape[1])
            _rank(cells, job, space, queries, first, last)
            for q in range(first, last):
                distances = space.distances[q - first]
                _write(job, space, q, queries[q], distances, places[start + q], 1 / cells.scale)
    return n_pairs


@subroutine
def _set_threshold(
    thresholds: Floats, reaches: Array, q: int, bound: float, stretch: float
) -> None:
    thresholds[q] = max(bound, 0.0) * (1 + 2.0**-20) + _UNDERFLOW
    reaches[q] = np.sqrt(thresholds[q]) / stretch


@subroutine
def _visit(
    cells: CellIndex, job: _Job, space: _Space, queries: Array, cell: int, n_active: int, k: int
) -> int:
    """Compare the active queries with one cell's rows, and count the pairs."""
    first, last = cells.panel_starts[cell], cells.panel_starts[cell + 1]
    panels, slot_ids = cells.panels[first:last], cells.ids[first * PANEL : last * PANEL]
    centre, sq_radius = cells.centres[cell], cells.radii[cell] ** 2
    held, scores = space.held, space.scores
    for at in range(0, n_active, TILE_ROWS):
        active = space.active[at : min(at + TILE_ROWS, n_active)]
        for i in range(len(active)):
            row = as_intp(queries[active[i]])
            space.lengths[i] = centre_row(job.queries, row, cells.scale, centre, space.tile[i])
        sq_lengths = space.lengths[: len(active)]
        multiply_rows(space.tile, sq_lengths, panels, cells.bits, scores.values, 1.0)

        for i in range(TILE_ROWS):
            scores.limits[i] = np.nan
        for i in range(len(active)):
            q = as_intp(active[i])
            base = (1 - cells.rounding) * space.lengths[i] - _UNDERFLOW
            top = base + 2 * cells.rounding * (space.lengths[i] + sq_radius) + 2 * _UNDERFLOW
            if space.thresholds[q] == np.inf:  # Or the whole first cell would be kept.
                bound = kth_bound(scores.values[i], len(slot_ids), k) + top
                _set_threshold(space.thresholds, space.reaches, q, bound, job.stretch)
            scores.bases[i], scores.tops[i] = base, top
            scores.limits[i], space.counts_before[i] = space.thresholds[q] - base, held.counts[q]
        append_hits(held, active, scores, slot_ids)

        for i in range(len(active)):
            q = as_intp(active[i])
            if held.counts[q] > max(space.counts_before[i], k + k // 3 + 4):
                bound = thin(held, q, k)
                if held.counts[q] > 2 * k + 4 * LANES:  # Ties, or gaps too fine for float32.
                    _rank(cells, job, space, queries, q, q + 1)
                    held.counts[q], bound = k, space.distances[0, k - 1] ** 2
                    for j in range(k):
                        square = space.distances[0, j] ** 2
                        held.lower[q, j] = (1 - 2.0**-22) * square - _UNDERFLOW
                        held.upper[q, j] = (1 + 2.0**-22) * square + _UNDERFLOW
                bound = min(bound, space.thresholds[q])
                _set_threshold(space.thresholds, space.reaches, q, bound, job.stretch)
    return n_active * len(slot_ids)


@subroutine
def _rank(
    cells: CellIndex, job: _Job, space: _Space, queries: Array, first: int, last: int
) -> None:
    """Sort some queries' candidates by their true distances, taken from differences."""
    width, scale, ids, counts = job.rows.shape[1], cells.scale, space.held.ids, space.held.counts
    for strip in range(0, width, len(space.query)):
        query = space.query[: (width - strip + LANES - 1) // LANES * LANES]
        for q in range(first, last):
            row, sums = as_intp(queries[q]), space.distances[q - first]
            for column in range(0, len(query), LANES):
                simd.store(query, column, scaled_lanes(job.queries, row, strip + column, scale))
            add_squares(job.rows, scale, strip, query, ids[q][: counts[q]], sums)
    for q in range(first, last):
        distances = space.distances[q - first]
        for at in range(0, counts[q], LANES):
            simd.store(distances, at, simd.sqrt(simd.load(distances, at)))
        sort_pairs(distances, ids[q], counts[q], space.sorting)


@subroutine
def _write(
    job: _Job, space: _Space, q: int, row: int, ranked: Floats, place: int, unit: float
) -> None:
    indices, distances, ids = job.indices[place], job.distances[place], space.held.ids[q]
    skipped = 0
    if job.skips_self:
        # The row itself is first, but for others at distance 0.
        while skipped < space.held.counts[q] - 1 and ids[skipped] != row:
            skipped += 1
        for j in range(skipped, 0, -1):
            ids[j] = ids[j - 1]
        skipped = 1
    n_found = space.held.counts[q] - skipped
    for j in range(0, len(indices), LANES):
        wanted, found = simd.lane_numbers() < len(indices) - j, simd.lane_numbers() < n_found - j
        lengths = simd.load(ranked, j + skipped) * unit
        simd.store_where(distances, j, simd.where(found, lengths, np.inf), wanted)
        simd.store_where(indices, j, simd.where(found, simd.load(ids, j + skipped), -1), wanted)
