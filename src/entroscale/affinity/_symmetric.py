"""Symmetric entropic affinities (Van Assel, Vayer, Flamary and Courty, 2023), on sparse neighbours.

P is symmetric, its rows sum to 1, each has at least its perplexity, and Σ Pᵢⱼ dᵢⱼ² is least. Then
Pᵢⱼ = exp((μᵢ + μⱼ − 2dᵢⱼ²)/(εᵢ + εⱼ)), with a price μ and a temperature ε ≥ 0 for each row.
Each row in turn takes a Newton step in its own two, so the concave dual rises by coordinates.

An edge between two rows with ε = 0 would have no such formula. So each temperature has a small
floor added, and the costs are shifted by the last log P, which cancels the floor at the solution.
That is the proximal point method with Kullback and Leibler's divergence.
"""

import math
from typing import NamedTuple

import numpy as np

from entroscale._core import progress, simd
from entroscale._core.compile import inlined, strict_kernel
from entroscale._core.simd import LANES, Lanes
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.affinity._matrices import symmetric_matrix
from entroscale.calibration import Calibration, Status, exp
from entroscale.neighbors import Neighbors

TOLERANCE = 1e-8
_MOST_SWEEPS = 5000
_PATIENCE = 100  # Sweeps in which the rows' total miss must fall by a tenth.
_SWEEPS_PER_SHIFT = 2
# Rows whose numbers agree modulo this move at once, on any number of threads.
_N_BATCHES = 8
_ROWS_AT_ONCE = 256
_FLOOR = 0.1  # Of a row's first temperature.
# Where no solution exists, temperatures and prices would rise for ever.
_CEILING = 30.0  # Of the largest cost among a row's edges.
_LEAST_LOG = -200.0  # A weight below this is 0.


class SymmetricWeights(NamedTuple):
    """P in CSR, each row's `Status` and the perplexity that it has, and the sweeps taken."""

    matrix: Sparse
    status: Array
    perplexity: Floats
    n_sweeps: int


class _Edges(NamedTuple):
    """The union of the lists in CSR, with each edge's 2d², that cost as shifted, and its P."""

    pointers: Array
    others: Array
    costs: Floats
    shifted: Floats
    weights: Floats


class _Rows(NamedTuple):
    """Each row's μ, its ε with the floor added, the limits on them, and its wanted entropy."""

    prices: Floats
    temperatures: Floats
    floors: Floats
    ceilings: Floats
    entropies: Floats


def symmetric_weights(
    neighbors: Neighbors, entropic: Calibration, perplexities: Floats, n_jobs: int | None
) -> SymmetricWeights:
    """Solve on the union of the lists, starting from their `entropic` weights."""
    matrix, rows = _start(neighbors, entropic, perplexities, n_jobs)
    n, costs = len(perplexities), matrix.data.copy()
    edges = _Edges(matrix.indptr, matrix.indices, costs, costs.copy(), matrix.data)
    steps, (sums, entropies) = np.zeros((n, 2)), np.zeros((2, n))

    def shift(start: int, stop: int) -> float:
        return _shift_costs(edges, rows, sums, entropies, start, stop)

    def propose(start: int, stop: int) -> None:
        _propose(edges, rows, steps, batch + start * _N_BATCHES, min(n, stop * _N_BATCHES))

    least_miss, last_gain = np.inf, 0
    with Workers(n_jobs) as workers, progress.task("Balancing the graph"):
        for n_sweeps in range(0, _MOST_SWEEPS + 1, _SWEEPS_PER_SHIFT):
            drift = max(workers.map_blocks(shift, n, _N_BATCHES * _ROWS_AT_ONCE))
            status, miss = _judge(rows, sums, entropies)
            if miss < 0.9 * least_miss:
                least_miss, last_gain = miss, n_sweeps
            is_stuck = n_sweeps == min(_MOST_SWEEPS, last_gain + _PATIENCE)
            if is_stuck or (miss == 0 and drift < TOLERANCE):
                break
            for batch in list(range(_N_BATCHES)) * _SWEEPS_PER_SHIFT:
                workers.map_blocks(propose, -(-n // _N_BATCHES), _ROWS_AT_ONCE)
                moved = slice(batch, None, _N_BATCHES)
                rows.prices[moved], rows.temperatures[moved] = steps[moved].T
    matrix.eliminate_zeros()
    return SymmetricWeights(matrix, status, np.exp(entropies), n_sweeps)


def _start(
    neighbors: Neighbors, entropic: Calibration, perplexities: Floats, n_jobs: int | None
) -> tuple[Sparse, _Rows]:
    """Give each edge's 2d², and the rows' values at which each has its entropic weights."""
    indices, is_listed = neighbors.indices, neighbors.indices >= 0
    distances = np.where(is_listed, neighbors.distances, 0)
    reach = distances.max(axis=1)
    unit = float(np.median(reach[reach > 0])) if reach.any() else 1.0
    squares = np.square((distances / unit).clip(1e-100, 1e100)) * is_listed
    # The mean with the transpose halves an edge that only one list has.
    matrix = symmetric_matrix(indices, squares, n_jobs)
    matrix.data *= 2 / symmetric_matrix(indices, is_listed.astype(np.float32), n_jobs).data

    # A tied or even row has no bandwidth, so its own reach stands in, or else the usual one.
    has_root = (entropic.bandwidth > 0) & (entropic.bandwidth < np.inf)
    stand_in = np.where(reach > 0, squares.max(axis=1), 1.0) / 4
    temperatures = np.where(has_root, 2 * (entropic.bandwidth / unit) ** 2, stand_in)
    peaks = np.maximum(entropic.probabilities[:, 0], 1 / indices.shape[1], dtype=np.float64)
    prices = squares[:, 0] + temperatures * np.log(peaks)
    dearest = np.maximum(matrix.max(axis=1).toarray().ravel(), temperatures)
    limits = _FLOOR * temperatures, _CEILING * dearest
    return matrix, _Rows(prices, temperatures, *limits, np.log(perplexities))


def _judge(rows: _Rows, sums: Floats, entropies: Floats) -> tuple[Array, float]:
    """Give each row's status, and the total miss of the rows that no ceiling holds back."""
    excess, has_sum = entropies - rows.entropies, np.abs(sums - 1) < TOLERANCE / 2
    is_met = np.abs(excess) < TOLERANCE / 2
    is_above = (excess > 0) & (rows.temperatures <= rows.floors)
    kinds = [Status.CONVERGED, Status.ABOVE]
    status = np.select([has_sum & is_met, has_sum & is_above], kinds, Status.UNBALANCED)
    has_sum |= (sums < 1) & (rows.prices >= rows.ceilings) | (sums == 0)
    is_met |= is_above | (excess < 0) & (rows.temperatures >= rows.ceilings) | (sums == 0)
    miss = np.abs(sums - 1).sum(where=~has_sum) + np.abs(excess).sum(where=~is_met)
    return status.astype(np.int8), float(miss)


@inlined
def _weigh(edges: _Edges, rows: _Rows, row: int, at: int) -> tuple[Lanes, ...]:
    """Give some of a row's edges: their mask, other ends, 1/(εᵢ + εⱼ), exponent, log P and P."""
    inside = simd.lane_numbers() < edges.pointers[row + 1] - at
    others = simd.load_where(edges.others, at, inside)
    coldness = 1.0 / (simd.gather(rows.temperatures, others) + rows.temperatures[row])
    prices = simd.gather(rows.prices, others) + rows.prices[row]
    shifted = simd.load_where(edges.shifted, at, inside)
    exponents = simd.where(inside, (prices - shifted) * coldness, -np.inf)
    logs = simd.minimum(simd.maximum(exponents, _LEAST_LOG), 2.0)
    return inside, others, coldness, exponents, logs, simd.where(inside, exp(logs), 0.0)


@strict_kernel
def _propose(edges: _Edges, rows: _Rows, steps: Floats, start: int, stop: int) -> None:
    """Write the next price and temperature of the rows of one batch."""
    for row in range(start, stop, _N_BATCHES):
        price, temperature = rows.prices[row], rows.temperatures[row]
        total = first = slope = slope_first = slope_second = shared = simd.splat(0.0)
        room = simd.splat(np.inf)
        for at in range(edges.pointers[row], edges.pointers[row + 1], LANES):
            _, others, coldness, exponents, logs, weights = _weigh(edges, rows, row, at)
            rate = weights * coldness
            total, first = total + weights, first + weights * logs
            slope, slope_first = slope + rate, slope_first + rate * logs
            slope_second += rate * logs * logs
            shared += simd.where(((others ^ row) & (_N_BATCHES - 1)) == 0, rate, 0.0)
            room = simd.minimum(room, (0.1 - exponents) / coldness)
        mass, stiffness = simd.total(total), simd.total(slope)
        if 0 < mass < 1e-20:  # A far row must first pay enough to have any weight.
            price = min(price + simd.smallest(room), rows.ceilings[row])
        elif mass > 0:
            mean_log, pivot = simd.total(first) / mass, simd.total(slope_first) / stiffness
            spread = max(simd.total(slope_second) - pivot * pivot * stiffness, 1e-9 * stiffness)
            # The sum is corrected in logarithms, which is right even far from 1.
            lack = -math.log(mass)
            wanted = rows.entropies[row] + mean_log + lack
            # Neighbours that move in the same batch do their share of the step.
            share = 1 / (1 + simd.total(shared) / stiffness)
            is_held = lack > 0 and price >= rows.ceilings[row]
            warming = (
                share * mass * (wanted + (0 if is_held else (pivot - mean_log) * lack)) / spread
            )
            warming = min(max(warming, -temperature / 2), mass / stiffness / 2)
            warmed = min(max(temperature + warming, rows.floors[row]), rows.ceilings[row])
            rise = share * mass * lack / stiffness + pivot * (warmed - temperature)
            # No weight may rise far past 1.
            price, temperature = (
                min(price + min(rise, simd.smallest(room)), rows.ceilings[row]),
                warmed,
            )
        steps[row, 0], steps[row, 1] = price, temperature


@strict_kernel
def _shift_costs(
    edges: _Edges, rows: _Rows, sums: Floats, entropies: Floats, start: int, stop: int
) -> float:
    """Write P with its rows' sums and entropies, shift the costs, and give P's largest change."""
    drift = simd.splat(0.0)
    for row in range(start, stop):
        total = first = simd.splat(0.0)
        for at in range(edges.pointers[row], edges.pointers[row + 1], LANES):
            inside, others, _, _, logs, weights = _weigh(edges, rows, row, at)
            total, first = total + weights, first + weights * logs
            weights = simd.where(logs > _LEAST_LOG, weights, 0.0)
            change = weights - simd.load_where(edges.weights, at, inside)
            drift = simd.maximum(drift, simd.absolute(change))
            floors = simd.gather(rows.floors, others) + rows.floors[row]
            shifted = simd.load_where(edges.costs, at, inside) - floors * logs
            simd.store_where(edges.shifted, at, shifted, inside)
            simd.store_where(edges.weights, at, weights, inside)
        sums[row] = mass = simd.total(total)
        entropies[row] = math.log(mass) - simd.total(first) / mass if mass > 0 else -np.inf
    return float(simd.largest(drift))
