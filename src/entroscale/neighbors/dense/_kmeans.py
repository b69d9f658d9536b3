"""A quick k-means. Its quality decides the search's speed, and never its result."""

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import padded_zeros
from entroscale._core.compile import as_intp, strict_kernel
from entroscale._core.simd import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale.neighbors._rows import centre_row, fetch_ahead, scaled_lanes
from entroscale.neighbors.dense._candidates import kth_bound
from entroscale.neighbors.dense._tiles import PANEL, TILE_ROWS, empty_panels, multiply, put_point

_SAMPLE_PER_CENTRE = 32
_ITERATIONS = 3
# Past this many, comparing every row with every centre would outgrow the search.
_MOST_CENTRES = 512
_NEAR_CENTRES = 64
# A row is far at this many times the median distance from the middle.
_FAR = 32
_PRODUCTS_PER_BLOCK = 1 << 27


class Centres:
    """Centres in scaled units, ready to be compared with many rows."""

    def __init__(self, centres: Floats, n_columns: int) -> None:
        # A median, since one far centre would drag a mean, and the rest would lose their digits.
        self._origin = np.median(centres[:: max(1, len(centres) // 15)], axis=0)
        self._centres = centres
        offsets = (centres - self._origin)[:, :n_columns]
        self._panels = empty_panels(len(centres), n_columns)
        panel, lane = np.divmod(np.arange(len(centres)), PANEL)
        self._panels[panel, :-1, lane] = -2 * offsets
        self._panels[panel, -1, lane] = np.einsum("ij,ij->i", offsets, offsets)

    def nearest(self, rows: Array, ids: Array, scale: float, workers: Workers) -> Array:
        """Give the number of the nearest centre to each of `rows[ids]`."""
        labels = np.empty(len(ids), np.int32)

        def assign(start: int, stop: int) -> None:
            tile = padded_zeros(TILE_ROWS, rows.shape[1])
            scores = padded_zeros(TILE_ROWS, len(self._panels) * PANEL)
            block = ids[start:stop], labels[start:stop]
            _assign(rows, scale, self._origin, self._panels, tile, scores, *block)

        workers.map_blocks(assign, len(ids), max(64, _PRODUCTS_PER_BLOCK // self._panels.size))
        return labels

    def nearest_around(
        self, rows: Array, members: Array, starts: Array, scale: float, workers: Workers
    ) -> Array:
        """Do as `nearest` does for each centre's members, among the centres around that one."""
        labels, n_columns = np.empty(len(members), np.int32), rows.shape[1]

        def assign(first: int, last: int) -> None:
            tile, around = (
                padded_zeros(TILE_ROWS, n_columns),
                empty_panels(_NEAR_CENTRES, n_columns),
            )
            gaps = padded_zeros(TILE_ROWS, len(self._panels) * PANEL)
            scores = padded_zeros(TILE_ROWS, _NEAR_CENTRES)
            for cell in range(first, last):
                near = np.full(_NEAR_CENTRES, cell)
                _surround(self._centres, self._origin, self._panels, tile, gaps, near, around)
                span = slice(*starts[cell : cell + 2])
                block = members[span], labels[span]
                _assign(rows, scale, self._centres[cell], around, tile, scores, *block)
                labels[span] = near[labels[span]]

        workers.map_blocks(assign, len(self._centres), 64)
        return labels


def cluster(
    rows: Array, ids: Array, scale: float, n_clusters: int, workers: Workers
) -> tuple[Array, Array]:
    """Split `rows[ids]` into at most `n_clusters` clusters, returned as `group` returns them."""
    if n_clusters > _MOST_CENTRES:
        return _cluster_by_regions(rows, ids, scale, n_clusters, workers)
    size = min(len(ids), _SAMPLE_PER_CENTRE * n_clusters)
    sample = np.random.default_rng(0).choice(ids, size, replace=False)
    members, starts = sample[:n_clusters], np.arange(n_clusters + 1)
    sample = np.sort(sample)
    for assigned in [sample] * _ITERATIONS + [ids]:
        centres = Centres(means(rows, members, starts, scale, workers), rows.shape[1])
        members, starts = group(assigned, centres.nearest(rows, assigned, scale, workers))
    return members, starts


def _cluster_by_regions(
    rows: Array, ids: Array, scale: float, n_clusters: int, workers: Workers
) -> tuple[Array, Array]:
    """Cluster each of a few regions, and then let the rows cross the regions' borders."""
    members, bounds = cluster(rows, ids, scale, min(int(n_clusters**0.5), _MOST_CENTRES), workers)
    shares = n_clusters * np.diff(bounds) // len(ids)
    # Rows that k-means cannot part would come back here for ever.
    shares = shares.clip(1, n_clusters // 2).tolist()

    def split(region: int, _: int) -> Array:
        span = slice(*bounds[region : region + 2])
        members[span], starts = cluster(rows, members[span], scale, shares[region], Workers(1))
        return span.start + starts[:-1]  # type: ignore[no-any-return]

    starts = np.concatenate([*workers.map_blocks(split, len(shares), 1), [len(ids)]])
    centres = Centres(means(rows, members, starts, scale, workers), rows.shape[1])
    return group(members, centres.nearest_around(rows, members, starts, scale, workers))


def are_far(rows: Array, ids: Array, scale: float, workers: Workers) -> Array:
    """Say which of `rows[ids]` lie far outside the rest, which is always under half of them."""
    origin, squares = padded_zeros(1, rows.shape[1], np.float64)[0], np.empty(len(ids))
    sample = rows[ids[:: max(1, len(ids) // 31)]]
    origin[: rows.shape[1]] = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64) * scale

    def measure(start: int, stop: int) -> None:
        point = padded_zeros(1, rows.shape[1])
        centre_rows(rows, scale, origin, point, ids[start:stop], squares[start:stop])

    workers.map_blocks(measure, len(ids), max(1, (1 << 21) // len(origin)))
    is_far: Array = squares > _FAR**2 * np.median(squares)
    return is_far


def group(ids: Array, labels: Array) -> tuple[Array, Array]:
    """Give the ids in order of label, and where each label's run starts, the end included."""
    counts = np.bincount(labels)
    # NumPy sorts short integers by radix.
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    return ids[order], np.concatenate([[0], np.cumsum(counts[counts > 0])])


def means(rows: Array, members: Array, starts: Array, scale: float, workers: Workers) -> Floats:
    """Give the scaled mean of each group, padded to whole vectors."""
    out = padded_zeros(len(starts) - 1, rows.shape[1], np.float64)

    def average(first: int, last: int) -> None:
        _average(rows, scale, members, starts[first : last + 1], out[first:last])

    workers.map_blocks(average, len(out), max(1, (len(out) << 20) // (len(members) * out.shape[1])))
    return out


@strict_kernel
def _average(rows: Array, scale: float, members: Array, starts: Array, out: Floats) -> None:
    for cell in range(len(out)):
        mean, weight = out[cell], 1 / (starts[cell + 1] - starts[cell])
        # Offsets from one member are summed, or a vast constant column would swamp the others.
        first = as_intp(members[starts[cell]])
        for position in range(starts[cell] + 1, starts[cell + 1]):
            fetch_ahead(rows, members, position, as_intp(0))
            for column in range(0, len(mean), LANES):
                lanes = scaled_lanes(rows, as_intp(members[position]), column, scale)
                lanes -= scaled_lanes(rows, first, column, scale)
                simd.store(mean, column, simd.multiply_add(lanes, weight, simd.load(mean, column)))
        for column in range(0, len(mean), LANES):
            lanes = scaled_lanes(rows, first, column, scale)
            simd.store(mean, column, lanes + simd.load(mean, column))


@strict_kernel
def centre_rows(
    rows: Array, scale: float, origin: Floats, out: Array, ids: Array, squares: Floats
) -> None:
    """Measure `rows[ids]` from an origin. Their offsets go to `out`, as far as it has room."""
    for i in range(len(ids)):
        squares[i] = centre_row(rows, as_intp(ids[i]), scale, origin, out[min(i, len(out) - 1)])


@strict_kernel
def _surround(
    centres: Floats, origin: Floats, every: Array, tile: Array, gaps: Array, near: Array, out: Array
) -> None:
    """Put the centres around centre `near[0]` after it, and their offsets from it in panels."""
    centre = centres[near[0]]
    centre_row(centres, near[0], 1.0, origin, tile[0])
    multiply(tile, every, gaps, 1.0)
    bound, n = kth_bound(gaps[0], len(centres), len(near) - len(near) // 16), 1
    for other in range(len(centres)):
        if gaps[0, other] <= bound and other != near[0] and n < len(near):
            near[n], n = other, n + 1
    for slot in range(len(near)):
        square = centre_row(centres, near[slot], 1.0, centre, tile[0])
        put_point(out, as_intp(32), slot, tile[0], square, -2.0, square)


@strict_kernel
def _assign(
    rows: Array,
    scale: float,
    origin: Floats,
    panels: Array,
    tile: Array,
    scores: Array,
    ids: Array,
    labels: Array,
) -> None:
    for first in range(0, len(ids), TILE_ROWS):
        n_rows = min(TILE_ROWS, len(ids) - first)
        for i in range(n_rows):
            fetch_ahead(rows, ids, first + i, as_intp(0))
            centre_row(rows, as_intp(ids[first + i]), scale, origin, tile[i])
        multiply(tile, panels, scores, 1.0)
        for i in range(n_rows):
            best, best_at = simd.splat(np.float32(np.inf)), simd.splat(np.int32(0))
            for at in range(0, scores.shape[1], LANES):
                lanes = simd.load(scores[i], at)
                best_at = simd.where(lanes < best, simd.lane_numbers() + at, best_at)
                best = simd.minimum(lanes, best)
            labels[first + i] = simd.largest(simd.where(best == simd.smallest(best), best_at, 0))
