"""Exact search in sparse rows, through the list of rows in each column. Nothing is made dense."""

from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import padded_zeros
from entroscale._core.compile import as_intp, strict_kernel, subroutine
from entroscale._core.simd import LANES
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.neighbors._metrics import Reduction
from entroscale.neighbors._protocol import Lists, Request, Search
from entroscale.neighbors._scale import power_of_two_scale, wider_scale
from entroscale.neighbors._sort import Pairs, new_pairs, sort_pairs

_ANGULAR = ("cosine", "correlation")
SPARSE_METRICS = ("euclidean", "sqeuclidean", *_ANGULAR)
# A column this full is quicker to add whole, and takes at most five times its sparse memory.
_FULL_SHARE = 1 / 8
# Below this share of |a|² + |b|², the formula |a|² + |b|² − 2a·b has lost too many digits.
_CANCELLED = 2.0**-8
_STEPS_PER_BLOCK = 1 << 28


class _ScaledRows(NamedTuple):
    """CSR rows in the search's units. Row i stands for its values less `shifts[i]` everywhere."""

    starts: Array
    columns: Array
    slots: Array
    """The place of each entry's column in `_Columns`."""
    values: Floats
    shifts: Floats
    squares: Floats
    """The sums of the squared values, less those in the columns that are subtracted."""
    n_columns: int


class _Columns(NamedTuple):
    """The columns in use, by slot. The full ones come first, and are held whole."""

    full: Floats
    n_subtracted: int
    """The first of them go by differences, since their products would drown the others'."""
    starts: Array
    rows: Array
    values: Floats


class _SparseJob(NamedTuple):
    rows: _ScaledRows
    columns: _Columns
    queries: _ScaledRows
    skips_self: bool
    unit: float
    longest: int
    """The most entries in any of `rows`."""
    out: Lists


class SparseSearch(Search):
    """The search of CSR rows. It makes unit rows itself, since centring would make them dense."""

    def __init__(self, rows: Sparse, reduction: Reduction, scale: float | None = None) -> None:
        from scipy.sparse import csr_array

        self._given, self._reduction = rows, reduction
        self._is_angular = reduction.metric in _ANGULAR
        self._scale = 1.0 if self._is_angular else scale or power_of_two_scale(rows.data, "X")
        self._n_columns, self._longest = rows.shape[1], int(np.diff(rows.indptr).max())
        # Hashed features leave most columns empty, and then only those in use are listed.
        is_compact = rows.shape[1] <= rows.nnz
        self._listed = np.arange(rows.shape[1]) if is_compact else np.unique(rows.indices)
        where = self._places(rows.indices)
        counts = np.bincount(where, minlength=len(self._listed) + 1)
        is_subtracted = _dwarfs_the_rest(rows, where, len(counts))
        if not self._is_angular:
            # These are as quick to subtract as to multiply, and then an offset costs no digits.
            is_subtracted |= 2 * counts >= rows.shape[0]
        self._slots = np.argsort(np.lexsort((-counts, ~is_subtracted)))
        n, n_full = rows.shape[0], int((counts >= _FULL_SHARE * rows.shape[0]).sum())
        self._n_subtracted = int(is_subtracted.sum())
        self._rows = self._prepare(rows)
        by_slot = csr_array(
            (self._rows.values, self._rows.slots, self._rows.starts), shape=(n, len(counts))
        ).T.tocsr()
        full = padded_zeros(n_full, n, np.float64)
        for slot in range(n_full):
            entries = slice(*by_slot.indptr[slot : slot + 2])
            full[slot, by_slot.indices[entries]] = by_slot.data[entries]
        lists = by_slot.indptr.astype(np.intp), by_slot.indices.astype(np.uint32), by_slot.data
        self._columns = _Columns(full, self._n_subtracted, *lists)

    def fill(self, request: Request) -> None:
        queries, out = request.queries, request.out
        may_overflow = queries is not None and not self._is_angular
        if may_overflow and (scale := wider_scale(queries.data, self._scale, 2.0**400)):
            SparseSearch(self._given, self._reduction, scale).fill(request)
            return
        rows, (n_queries, k) = self._rows, out.indices.shape
        asked, n = rows if queries is None else self._prepare(queries), len(rows.starts) - 1
        job = _SparseJob(
            rows, self._columns, asked, queries is None, 1 / self._scale, self._longest, out
        )

        def search(start: int, stop: int) -> None:
            point, products = np.zeros(self._n_subtracted), padded_zeros(1, n, np.float64)[0]
            _search(job, start, stop, point, products, new_pairs(k))

        block = max(1, min(_STEPS_PER_BLOCK // (n + len(rows.values)), n_queries // 16))
        request.workers.map_blocks(search, n_queries, block, "Searching neighbours")
        self._reduction.restore(out.distances)

    def _places(self, columns: Array) -> Array:
        """Find columns among those listed. Any other gets one more place, whose slot is empty."""
        if len(self._listed) == self._n_columns:
            return columns
        places = np.searchsorted(self._listed, columns)
        is_listed = np.append(self._listed, -1)[places] == columns
        return np.where(is_listed, places, len(self._listed))

    def _prepare(self, rows: Sparse) -> _ScaledRows:
        """Give the rows in the search's units."""
        slots = self._slots[self._places(rows.indices)]
        n, n_columns = rows.shape
        lengths = np.diff(rows.indptr)
        owners = np.repeat(np.arange(n), lengths)
        values = rows.data.astype(np.float64) * self._scale
        shifts, squares = padded_zeros(2, n, np.float64)
        squares[n:] = np.nan
        if self._is_angular:
            values /= np.maximum.reduceat(np.abs(values), rows.indptr[:-1])[owners]
            if self._reduction.metric == "correlation":
                shifts[:n] = np.bincount(owners, values, n) / n_columns
            centred = np.bincount(owners, (values - shifts[owners]) ** 2, n)
            norms = np.sqrt(centred + (n_columns - lengths) * shifts[:n] ** 2)
            values /= norms[owners]
            shifts[:n] /= norms
        if self._is_angular and not self._n_subtracted:
            # The length is exactly 1, so that rows with no column in common tie.
            squares[:n] = 1 + n_columns * shifts[:n] ** 2
        else:
            squares[:n] = np.bincount(owners, values**2 * (slots >= self._n_subtracted), n)
        starts, columns = rows.indptr.astype(np.intp), rows.indices.astype(np.intp)
        return _ScaledRows(starts, columns, slots, values, shifts, squares, int(n_columns))


def _dwarfs_the_rest(rows: Sparse, places: Array, n_places: int) -> Array:
    """Say which columns, such as one of years, often hold more than a usual row's length."""
    sizes = np.abs(rows.data, dtype=np.float64)
    usual = np.median(sizes) * np.sqrt(rows.nnz / rows.shape[0]) if rows.nnz else 0
    n_large = np.bincount(places[sizes > 4 * usual], minlength=n_places)
    return np.asarray(n_large >= _FULL_SHARE * rows.shape[0])


@strict_kernel
def _search(
    job: _SparseJob, start: int, stop: int, point: Floats, products: Floats, best: Pairs
) -> None:
    rows, columns, queries, skips_self, unit, longest, (indices, distances) = job
    ids, keys, _ = best
    k, zeros = indices.shape[1], simd.splat(0.0)
    for query in range(start, stop):
        for at in range(queries.starts[query], queries.starts[query + 1]):
            slot, value = queries.slots[at], queries.values[at]
            if slot < columns.n_subtracted:
                point[slot] = value
            elif slot < len(columns.full):
                column = columns.full[slot]
                for row in range(0, len(products), LANES):
                    term = simd.multiply_add(
                        simd.load(column, row), value, simd.load(products, row)
                    )
                    simd.store(products, row, term)
            else:
                for entry in range(columns.starts[slot], columns.starts[slot + 1]):
                    products[columns.rows[np.uintp(entry)]] += (
                        value * columns.values[np.uintp(entry)]
                    )

        for slot in range(columns.n_subtracted):
            column, value = columns.full[slot], point[slot]
            for row in range(0, len(products), LANES):
                gap = simd.load(column, row) - value
                term = simd.multiply_add(gap, gap * -0.5, simd.load(products, row))
                simd.store(products, row, term)
            point[slot] = 0.0

        n, threshold = 0, np.inf
        # The formula's sums have about as many terms as the two rows have entries.
        rounding = (queries.starts[query + 1] - queries.starts[query] + longest + 8) * 2.0**-50
        for row in range(0, len(products), LANES):
            both = simd.load(rows.squares, row) + queries.squares[query]
            shifts = simd.load(rows.shifts, row) - queries.shifts[query]
            offsets = shifts * shifts * float(rows.n_columns)
            squares = both - 2 * simd.load(products, row) - offsets
            simd.store(products, row, zeros)
            numbers = simd.lane_numbers() + row
            size = both + offsets
            cancelled = squares < _CANCELLED * size
            least = simd.where(cancelled, simd.maximum(squares - rounding * size, zeros), squares)
            # Rows come in order, so one that only ties with the k-th is too late.
            chosen = (least < threshold) & (numbers != (query if skips_self else -1))
            if simd.count(chosen) == 0:
                continue
            simd.store_packed(keys, n, simd.where(cancelled, np.nan, squares), chosen)
            simd.store_packed(ids, n, numbers, chosen)
            for i in range(n, n + simd.count(chosen)):
                if np.isnan(keys[i]):
                    keys[i] = _squared_distance(queries, query, rows, as_intp(ids[i]))
            n += simd.count(chosen)
            if n > 2 * k + LANES:
                sort_pairs(keys, ids, as_intp(n), best.space)
                n, threshold = k, keys[k - 1]

        for i in range(n):
            keys[i] = np.sqrt(keys[i]) * unit
        sort_pairs(keys, ids, as_intp(n), best.space)
        for j in range(k):
            indices[query, j], distances[query, j] = ids[j], keys[j]


@subroutine
def _squared_distance(a: _ScaledRows, a_row: int, b: _ScaledRows, b_row: int) -> float:
    i, i_end = a.starts[a_row], a.starts[a_row + 1]
    j, j_end = b.starts[b_row], b.starts[b_row + 1]
    shift = a.shifts[a_row] - b.shifts[b_row]
    total, n_empty = 0.0, a.n_columns
    while i < i_end or j < j_end:
        in_a = j == j_end or (i < i_end and a.columns[i] <= b.columns[j])
        in_b = i == i_end or (j < j_end and b.columns[j] <= a.columns[i])
        gap = (a.values[i] if in_a else 0.0) - (b.values[j] if in_b else 0.0) - shift
        total, n_empty = total + gap * gap, n_empty - 1
        i, j = i + in_a, j + in_b
    return total + n_empty * shift * shift  # type: ignore[no-any-return]
