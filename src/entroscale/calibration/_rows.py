"""The kernel that takes a block of rows from distances to probabilities, `LANES` rows at a time."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import aligned_zeros, round_up
from entroscale._core.compile import as_intp, inlined, strict_kernel, subroutine
from entroscale._core.simd import LANES
from entroscale._core.typing import Array, Floats
from entroscale.calibration._bounds import sum_constants, tight_constants
from entroscale.calibration._entropy import exp, log
from entroscale.calibration._result import Status
from entroscale.calibration._solvers import Brackets, WorkSpace, find_roots

Results: TypeAlias = tuple[Array, Floats, Floats, Array, Array, Floats]
"""The fields of a `Calibration`, in order."""


class Block(NamedTuple):
    """The distances of some rows.

    Attributes:
        values: The distances, in the order of the probabilities.
        ranked: The same, sorted along each row.
        squared: Whether they are squared already.
        rows: Where each row stands in the `Aims` and the results.
        parents: The place in the block of an earlier row whose root each starts from, or −1.
    """

    values: Array
    ranked: Array
    squared: bool
    rows: Array
    parents: Array


class Aims(NamedTuple):
    """Every row's perplexity, and the precision to start from, or 0 for none."""

    targets: Floats
    starts: Floats


class Method(NamedTuple):
    """A solver's place in `SOLVERS`, its tolerance, and whether rows guess their own start.

    With `by_sum`, a row's target is the sum of its weights, of which the largest is 1.
    """

    solver: int
    tol: float
    guesses: bool
    by_sum: bool


_CONVERGED, _TIED, _FEW_NEIGHBORS = map(int, list(Status)[:3])

# A row is solved in units of its ⌈K⌉-th gap, where its root lies between about 1e-9 and 100.
# A gap of `FAR` then has a weight of exactly 0, and stands for any larger one and for padding.
FAR = 1e100
_RESCALING = 2.0**600
# On images, pixels and noise of any dimension, the precision times the mean gap of the nearest
# 3K neighbours is within about a tenth of this.
_TYPICAL_ROOT = 3.8
_LONG_ROW_GAIN = 0.13

# The state of each row of a batch. The first five slots are `evaluate`'s sums.
_N_SLOTS = 12
_TOTAL = 0
_LOWER, _UPPER, _START, _TARGET, _LENGTH, _PRECISION, _COUNT = range(5, _N_SLOTS)


def new_work_space(n_rows: int, n_neighbors: int) -> WorkSpace:
    """Give room for the gaps, the weights and the state of one batch, aligned to cache lines."""
    shape = (min(n_rows, LANES), round_up(n_neighbors, LANES))
    size = shape[0] * shape[1]
    space = aligned_zeros((2 * size + _N_SLOTS * LANES,), np.float64)
    space += 1  # Idle lanes are computed too, and must hold numbers that have logarithms.
    gaps, weights = space[: 2 * size].reshape(2, *shape)
    return gaps, weights, space[2 * size :].reshape(_N_SLOTS, LANES)


@strict_kernel
def solve_block(
    block: Block,
    aims: Aims,
    method: Method,
    history: Floats | None,
    work_space: WorkSpace,
    results: Results,
) -> bool:
    """Calibrate a block of rows.

    A row starts from the precision of its parent. With none, it takes its own start; and if that
    is 0 or infinite, a guess or the middle of its bounds.

    Returns:
        False, with the work unfinished, if `ranked` is unsorted or holds what is no distance.
    """
    values, ranked, _, rows, parents = block
    (targets, starts), (_, _, guesses, by_sum) = aims, method
    _, weights, state = work_space
    probabilities, precision, perplexity, n_evaluations, status, bandwidth = results
    n_rows, width = values.shape
    known_size, known_target, constants = 0, 0.0, (0.0, 0.0, 0.0)
    stop = as_intp(0)
    while stop < n_rows:
        first = stop
        simd.store(state, _TARGET * LANES, simd.splat(1.0))
        while stop < n_rows and stop < first + LANES and parents[stop] < first:
            at, lane, row = stop, stop - first, rows[stop]
            stop += 1
            if not _ascends(ranked, at):
                return False
            target, size = targets[row], width
            while size and ranked[at, size - 1] == np.inf:
                size -= 1
            if target >= size or ranked[at, math.ceil(target) - 1] == ranked[at, 0]:
                _spread_evenly(block, at, size, target, results, row)
                continue
            if size != known_size or target != known_target:
                known_size, known_target = size, target
                low, high = sum_constants(size, target) if by_sum else tight_constants(size, target)
                constants = low, high, _typical_root(size, target)
            start = starts[row] if parents[at] < 0 else precision[rows[parents[at]]]
            state[_TARGET, lane] = target
            _load(block, at, size, work_space, lane, constants)
            if 0 < start < np.inf:
                state[_START, lane] = start * state[_LENGTH, lane] * state[_LENGTH, lane]
            elif not guesses:
                state[_START, lane] = math.sqrt(state[_LOWER, lane] * state[_UPPER, lane])

        _solve_batch(work_space, history, method)
        for lane in range(stop - first):
            if state[_COUNT, lane]:
                row = rows[first + lane]
                _write_normalized(weights, lane, 1 / state[_TOTAL, lane], probabilities, row)
                precision[row], bandwidth[row] = state[_PRECISION, lane], state[_LENGTH, lane]
                perplexity[row], n_evaluations[row] = state[_TARGET, lane], state[_COUNT, lane]
                status[row] = _CONVERGED
    return True


@inlined
def _ascends(ranked: Array, at: int) -> bool:
    """Tell whether a row rises from a number of at least 0, and so holds no NaN."""
    width, n_rises = ranked.shape[1], 0
    for column in range(0, width - 1, LANES):
        offset, inside = at * width + column, simd.lane_numbers() < width - 1 - column
        here = simd.load_where(ranked, offset, inside)
        n_rises += simd.count(inside & (here <= simd.load_where(ranked, offset + 1, inside)))
    return bool(n_rises == width - 1 and ranked[at, 0] >= 0)


@inlined
def _span(size: int, target: float) -> float:
    return 3 * target if 3 * target < size else float(size)


@inlined
def _typical_root(size: int, target: float) -> float:
    """Adapt `_TYPICAL_ROOT` to a row's size. At K the root is 0; past 3K it grows a little."""
    span = _span(size, target)
    shortness = math.sqrt(math.log(span / target) / math.log(3.0))
    return _TYPICAL_ROOT * shortness * (1 + _LONG_ROW_GAIN * (1 - span / size))


@inlined
def _load(
    block: Block,
    at: int,
    size: int,
    work_space: WorkSpace,
    lane: int,
    constants: tuple[float, float, float],
) -> None:
    """Put a row's gaps in its lane, and store its bounds, a guess at its root and its unit."""
    values, ranked, squared, _, _ = block
    gaps, _, state = work_space
    target = state[_TARGET, lane]
    pivot = np.float64(ranked[at, math.ceil(target) - 1])
    # An exact change of units, lest a square overflow or underflow.
    unit = 1 / _RESCALING if pivot > FAR else _RESCALING if pivot < 1 / FAR else 1.0
    pivot, nearest = pivot * unit, ranked[at, 0] * unit
    # d² − d₁² is taken as (d − d₁)(d + d₁), which keeps the digits of a far row's gaps.
    pivot_gap = (pivot - nearest) * (1.0 if squared else pivot + nearest)
    inverse = 1 / pivot_gap
    form = (unit, nearest, 0.0, inverse) if squared else (unit, nearest, inverse, nearest * inverse)

    width = values.shape[1]
    for column in range(0, width, LANES):
        inside = simd.lane_numbers() < width - column
        loaded = simd.load_where(values, at * width + column, inside)
        simd.prefetch(values, (at + LANES) * width + column)
        simd.prefetch(values, (at + LANES) * width + column + LANES // 2)
        scaled = simd.convert(loaded, np.float64) * unit
        gap = simd.minimum((scaled - nearest) * simd.multiply_add(scaled, form[2], form[3]), FAR)
        simd.store(gaps, lane * gaps.shape[1] + column, simd.where(inside, gap, FAR))

    sixth = _span(size, target) / 6
    mean_gap = (
        _gap(ranked[at, int(sixth)], form)
        + _gap(ranked[at, int(3 * sixth)], form)
        + _gap(ranked[at, int(5 * sixth)], form)
    ) * (1 / 3)
    state[_LOWER, lane] = constants[0] / _gap(ranked[at, size - 1], form)
    state[_UPPER, lane] = constants[1]
    state[_START, lane] = constants[2] / mean_gap
    state[_LENGTH, lane] = math.sqrt(pivot_gap) / (math.sqrt(unit) if squared else unit)


@inlined
def _gap(value: float, form: tuple[float, float, float, float]) -> float:
    unit, nearest, slope, offset = form
    gap = (value * unit - nearest) * (value * unit * slope + offset)
    return gap if gap < FAR else FAR


@inlined
def _solve_batch(work_space: WorkSpace, history: Floats | None, method: Method) -> None:
    """Solve the lanes whose target is above 1, and store their results in the data's units."""
    state, (solver, tol, _, by_sum) = work_space[2], method
    lower, upper = simd.load(state, _LOWER * LANES), simd.load(state, _UPPER * LANES)
    start = simd.minimum(simd.maximum(simd.load(state, _START * LANES), lower), upper)
    target, length = simd.load(state, _TARGET * LANES), simd.load(state, _LENGTH * LANES)
    brackets = Brackets(log(lower), log(upper), log(start), log(target), target > 1.0, by_sum)
    root, error, n_evaluations = find_roots(work_space, history, solver, tol, brackets)
    precision = exp(root)
    simd.store(state, _PRECISION * LANES, precision / length / length)
    simd.store(state, _LENGTH * LANES, length / simd.sqrt(2.0 * precision))
    simd.store(state, _TARGET * LANES, target * exp(error))
    simd.store(state, _COUNT * LANES, n_evaluations)


@inlined
def _write_normalized(
    weights: Floats, lane: int, share: float, probabilities: Array, row: int
) -> None:
    width = probabilities.shape[1]
    for column in range(0, width, LANES):
        shares = simd.load(weights, lane * weights.shape[1] + column) * share
        rounded = simd.convert(shares, probabilities.dtype.type)
        if column + LANES <= width:  # A masked store is slow with AVX2.
            simd.store(probabilities, row * width + column, rounded)
        else:
            inside = simd.lane_numbers() < width - column
            simd.store_where(probabilities, row * width + column, rounded, inside)


@subroutine
def _spread_evenly(
    block: Block, at: int, size: int, target: float, results: Results, row: int
) -> None:
    """Settle a row with no root to seek: over all its neighbours, or over the tied nearest."""
    probabilities, precision, perplexity, n_evaluations, status, bandwidth = results
    values, ranked, _, _, _ = block
    over_all = target >= size
    reach = -1.0 if size == 0 else ranked[at, size - 1 if over_all else 0]
    count = 0
    for column in range(values.shape[1]):
        count += values[at, column] <= reach
    for column in range(values.shape[1]):
        probabilities[row, column] = 1 / count if values[at, column] <= reach else 0.0
    precision[row], bandwidth[row] = (0.0, np.inf) if over_all else (np.inf, 0.0)
    perplexity[row], n_evaluations[row] = count, 0
    status[row] = _CONVERGED if count == target else _FEW_NEIGHBORS if over_all else _TIED
