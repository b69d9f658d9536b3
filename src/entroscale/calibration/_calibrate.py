"""From each row's distances to its probabilities, at a chosen perplexity."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from entroscale._core.arrays import read_only
from entroscale._core.simd import LANES
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_rows, check_choice
from entroscale.calibration import _orders
from entroscale.calibration._checks import as_precisions, as_targets, check_tolerance
from entroscale.calibration._result import Calibration, warn_of_missed_targets
from entroscale.calibration._rows import Aims, Block, Method, new_work_space, solve_block
from entroscale.calibration._solvers import SOLVERS, new_history
from entroscale.neighbors import check_distances

TOLERANCE = 1e-10
_BLOCK_ENTRIES = 1 << 18
# The entropy that a caller computes from the result has rounding errors of its own.
SAFETY = 0.99


def calibrate(
    sq_distances: Any,
    perplexity: Any,
    *,
    tol: float = TOLERANCE,
    solver: str = "halley",
    start: Any = None,
    order: Any = None,
    indices: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Calibration:
    """Find for each row the precision β at which p ∝ exp(−β·d²) has entropy log(perplexity).

    With neither `start` nor `order`, each row starts from a guess made from its own distances,
    which is the fastest choice. Its result then depends on no other row.

    Args:
        sq_distances: Squared distances to each point's neighbours, of shape (n, k). Rows need not
            be sorted, and inf pads a short one.
        perplexity: The effective number of neighbours, from 1 to k: a number, or one for each row.
        tol: The largest error in a row's entropy, which is the relative error of its perplexity.
        solver: "bisection", "brent", "ridders", "newton", "halley" or "euler".
        start: "bounds" for the middle of each row's bounds, or a precision for each row, such as
            those of the last frame of a video.
        order: Start each row from the root of an earlier one. Rows are taken by the distance to
            their K-th neighbour ("density"), down a minimum spanning tree ("mst"), in a "random"
            order, or in that of an array of row numbers.
        indices: The neighbours' row numbers, of shape (n, k), which the "mst" order needs.
        random_state: The seed of the "random" order.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.

    Returns:
        The probabilities (float32 for float32 distances), with each row's precision and status.

    Warns:
        PerplexityWarning: Once, if some rows have too many ties or too few neighbours.
    """
    values = as_rows(sq_distances, "sq_distances", finite=False)
    targets = as_targets(perplexity, *values.shape)
    check_tolerance(tol)
    check_choice(solver, "solver", SOLVERS)
    if start is not None and order is not None:
        raise ValueError("give start or order, not both: an order starts from earlier rows' roots")
    starts = schedule = None
    if order is not None:
        schedule = _orders.schedule(order, values, targets, indices, random_state)
    elif isinstance(start, str):
        check_choice(start, "start", ("bounds",))
    elif start is not None:
        starts = as_precisions(start, len(values))

    calibration = solve_rows(
        values,
        targets,
        squared=True,
        dtype=values.dtype,
        n_jobs=n_jobs,
        tol=tol,
        solver=solver,
        starts=starts,
        schedule=schedule,
        guesses=not isinstance(start, str) and order is None,
    )
    warn_of_missed_targets(calibration.status, values)
    return calibration


def solve_rows(
    values: Array,
    targets: Floats,
    *,
    squared: bool,
    dtype: DTypeLike,
    n_jobs: int | None,
    tol: float = TOLERANCE,
    solver: str = "halley",
    starts: Floats | None = None,
    schedule: _orders.Schedule | None = None,
    guesses: bool = True,
    by_sum: bool = False,
) -> Calibration:
    """Calibrate C-ordered distances, squared or not, to checked targets. It gives no warning.

    With `by_sum`, a target is not a perplexity, but the sum of the weights over their largest.
    """
    n_rows, width = values.shape
    probabilities = np.empty(values.shape, dtype)
    precision, perplexity, bandwidth = (np.empty(n_rows) for _ in range(3))
    n_evaluations, status = np.empty(n_rows, np.int32), np.empty(n_rows, np.int8)
    results = probabilities, precision, perplexity, n_evaluations, status, bandwidth
    aims = Aims(targets, np.zeros(n_rows) if starts is None else starts)
    rows, parents = schedule or (np.arange(n_rows), np.full(n_rows, -1))
    method = Method(SOLVERS.index(solver), SAFETY * float(tol), guesses, by_sum)

    def attempt(distances: Array, ranked: Array, part: slice) -> bool:
        block = Block(read_only(distances), read_only(ranked), squared, rows[part], parents[part])
        history, work_space = new_history(method.solver), new_work_space(len(distances), width)
        return solve_block(block, aims, method, history, work_space, results)

    def solve(start: int, stop: int) -> None:
        part = slice(start, stop)
        block = values[rows[part]] if schedule else values[part]
        if not attempt(block, block, part) and not attempt(block, np.sort(block, axis=1), part):
            check_distances(values, "sq_distances" if squared else "distances")

    block_rows = _orders.BLOCK if schedule else LANES * max(1, _BLOCK_ENTRIES // (LANES * width))
    map_blocks(solve, n_rows, block_rows, n_jobs, "Calibrating")
    return Calibration(*results[:-1], bandwidth=bandwidth)
