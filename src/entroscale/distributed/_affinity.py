"""The task graph that takes rows to their neighbours and probabilities."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from entroscale._threads import Workers
from entroscale._typing import Array, Floats
from entroscale._validation import as_floats, check_choice, check_finite, check_shape
from entroscale.affinity import Settings, Status
from entroscale.affinity._calibrate import solve_rows
from entroscale.affinity._result import average, count_rows, warn_of_counts
from entroscale.distributed import _search
from entroscale.distributed._groups import Group, deal_rows
from entroscale.distributed._layout import find_layout, take_sample
from entroscale.distributed._result import DistributedGraph
from entroscale.distributed._sizes import WAVE, block_starts
from entroscale.distributed._tasks import Key, Seat, Tasks, block_keys, find_seats
from entroscale.neighbors._angular import ANGULAR_METRICS, check_directions, from_chords, unit_rows

METRICS = ("euclidean", *ANGULAR_METRICS)


class Built(NamedTuple):
    """A graph, with what the command line also tells of it."""

    graph: DistributedGraph
    bandwidth: da.Array
    n_tied: int
    worst_error: float


def entropic_affinity(
    x: da.Array,
    perplexity: Any = None,
    n_neighbors: int | None = None,
    *,
    metric: str = "euclidean",
    n_groups: int | None = None,
) -> DistributedGraph:
    """Find each row's exact neighbours, and its probabilities over them, on a Dask cluster.

    The result is that of `EntropicAffinity(search="exact")`. The work is done at once, by the
    current `distributed.Client`, and the result stays with its workers. With no client, it is
    done by Dask's threads, in this process's memory.

    Args:
        x: One point a row, in chunks of any sizes, known or not.
        perplexity: The effective number of neighbours: a number, or a NumPy array with one for
            each row. By default it is 30, or a third of the neighbours if that is less.
        n_neighbors: The number of neighbours; by default three times the perplexity.
        metric: "euclidean", "cosine" or "correlation".
        n_groups: How many groups of nearby rows to form, which is also the number of chunks in
            the result. By default there is one for each thread, or more if the workers' memory
            calls for it. It changes no bit of the result.

    Raises:
        ValueError: If the data are not finite, or the workers have too little memory.

    Warns:
        PerplexityWarning: Once, if some rows have too many ties.
    """
    settings = Settings(perplexity=perplexity, n_neighbors=n_neighbors, metric=metric)
    return build(x, settings, n_groups).graph


def build(x: da.Array, settings: Settings, n_groups: int | None = None) -> Built:
    """Do the work of `entropic_affinity`."""
    check_choice(settings.metric, "metric", METRICS)
    x, metric, seats = _with_known_shape(x), str(settings.metric), find_seats()
    n_rows, dtype = x.shape[0], as_floats(np.empty(0, x.dtype), "x").dtype
    k = settings.plan(n_rows - 1)
    target = settings.target(k, n_rows)
    starts = plan_blocks(x.shape, dtype, settings, seats, n_groups)
    spans, sizes = list(pairwise(starts.tolist())), tuple(np.diff(starts).tolist())

    x = x.rechunk((sizes, -1), method="tasks").persist()
    tasks = Tasks(seats, [x])
    blocks = [
        tasks.add("check", (at,), partial(_checked, metric=metric, first_row=spans[at][0]), key)
        for at, key in enumerate(block_keys(x))
    ]
    del x  # So that the workers can drop each block once it is dealt out.
    solved = []
    for at, parts in enumerate(_add_search(tasks, blocks, starts, k)):
        own = target[slice(*spans[at])] if isinstance(target, np.ndarray) else target
        step = partial(_calibrated, span=spans[at], target=own, metric=metric, dtype=dtype)
        solved.append(tasks.add("calibrate", (at,), step, parts))

    wide = sizes, (k,)
    narrow = (sizes, (len(target),)) if isinstance(target, list) else (sizes,)
    outputs = {
        "indices": (wide, np.int32),
        "distances": (wide, np.float64),
        "probabilities": (wide, dtype),
        "precision": (narrow, np.float64),
        "status": (narrow, np.int8),
        "bandwidth": (narrow, np.float64),
        "tallies": (((1,) * len(sizes), (2,)), np.float64),
    }
    *graph, bandwidth, tallies = tasks.run(solved, outputs, "Searching neighbours").values()
    n_tied, errors = tallies.compute().T
    # Every row has all k neighbours, so only ties can keep one from its target.
    warn_of_counts({Status.TIED: int(n_tied.sum())}, n_rows)
    return Built(DistributedGraph(*graph), bandwidth, int(n_tied.sum()), float(errors.max()))


def plan_blocks(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    settings: Settings,
    seats: Sequence[Seat],
    n_groups: int | None = None,
) -> Array:
    """Give the first row of each block that `build` will work in, and the end."""
    row_bytes = shape[1] * (8 if settings.metric in ANGULAR_METRICS else dtype.itemsize)
    return block_starts(shape[0], row_bytes, settings.plan(shape[0] - 1), seats, n_groups)


def _with_known_shape(x: da.Array) -> da.Array:
    if not isinstance(x, da.Array):
        raise ValueError(
            f"x must be a Dask array, not {type(x).__name__}: "
            "use dask.array.from_array, or a Dask data frame's to_dask_array"
        )
    if np.isnan(x.shape).any():
        x = x.persist().compute_chunk_sizes()
    check_shape(x.shape, "x", min_rows=2)
    return x


def _add_search(tasks: Tasks, blocks: Sequence[Key], starts: Array, k: int) -> list[list[Key]]:
    """Add the tasks of the search, and list for each block the parts of its neighbours."""
    n_groups, homes = len(blocks), range(len(blocks))
    samples = [
        tasks.add("sample", (at,), partial(take_sample, seed=at, n_groups=n_groups), blocks[at])
        for at in homes
    ]
    layout = tasks.add("layout", (0,), find_layout, samples)
    dealt = [
        tasks.add("deal", (at,), partial(deal_rows, first_row=starts[at]), blocks[at], layout)
        for at in homes
    ]
    parcels = tasks.exchange("rows", dealt)
    groups = [tasks.add("group", (at,), Group, parcels[at], layout) for at in homes]
    walls = [tasks.add("walls", (at,), Group.walls, groups[at]) for at in homes]
    tasks.hurry("walls")
    if n_groups <= len(tasks.seats):  # With more groups, their questions would pile up.
        tasks.hurry("ask")

    search_own, answer = partial(_search.search_own, k=k), partial(_search.answer, k=k)
    # Groups with near numbers are near, so the early waves shrink the radii for the later ones.
    offsets = sorted(range(1, n_groups), key=lambda offset: min(offset, n_groups - offset))
    finished = []
    for at in homes:
        found = tasks.add("search", (at,), search_own, groups[at])
        answers: list[Key] = []
        for turn, offset in enumerate(offsets):
            if len(answers) == WAVE:
                found, answers = tasks.add("merge", (at, turn), _search.merge, found, answers), []
            other = (at + offset) % n_groups
            question = tasks.add("ask", (at, other), _search.ask, groups[at], found, walls[other])
            answers.append(tasks.add("answer", (other, at), answer, groups[other], question))
        deal_back = partial(_search.deal_back, starts=starts)
        finished.append(tasks.add("return", (at,), deal_back, found, answers))
    return tasks.exchange("neighbors", finished)


def _checked(block: Any, *, metric: str, first_row: int) -> Array:
    """Give rows whose Euclidean distances rank the neighbours."""
    rows = as_floats(block, "x")
    name = f"x[{first_row}:{first_row + len(rows)}]"
    check_finite(rows, name)
    if metric == "euclidean":
        return rows
    check_directions(rows, metric, name)
    return unit_rows(rows, metric, Workers(1))


def _calibrated(
    parts: Sequence[_search.Found],
    *,
    span: tuple[int, int],
    target: float | Floats | list[float],
    metric: str,
    dtype: Any,
) -> dict[str, Array]:
    indices, distances = _search.gather(parts, *span)
    if metric in ANGULAR_METRICS:
        from_chords(distances)
    scales = (
        solve_rows(distances, np.full(len(distances), each), squared=False, dtype=dtype, n_jobs=1)
        for each in (target if isinstance(target, list) else [target])
    )
    calibration = average(scales) if isinstance(target, list) else next(scales)
    errors = np.abs(calibration.perplexity / target - 1)[calibration.status == Status.CONVERGED]
    tallies = np.array([[count_rows(calibration.status, Status.TIED), errors.max(initial=0)]])
    return {"indices": indices, "distances": distances, "tallies": tallies, **vars(calibration)}
