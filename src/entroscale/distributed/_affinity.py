"""The task graph that takes rows to their neighbours and probabilities."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array
from entroscale._core.validation import as_floats, check_choice, check_finite, check_shape
from entroscale.affinity import Settings
from entroscale.calibration import Status, Target, warn_of_counts
from entroscale.distributed import _search
from entroscale.distributed._cluster import release_freed_memory
from entroscale.distributed._groups import Group, deal_rows
from entroscale.distributed._layout import find_layout, take_sample
from entroscale.distributed._result import DistributedGraph
from entroscale.distributed._sizes import WAVE, block_starts
from entroscale.distributed._tasks import Key, Seat, Tasks, block_keys, fetch, find_seats
from entroscale.neighbors import ANGULAR_METRICS, check_directions, from_chords, unit_rows

Span: TypeAlias = tuple[int, int]
"""A block's first row, and the first row of the next."""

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
    groups = _add_groups(tasks, block_keys(x), spans, metric)
    del x  # So that the workers can drop each block once it is dealt out.
    solved = []
    for at, parts in enumerate(_add_search(tasks, groups, spans, k)):
        own = target.of_rows(slice(*spans[at]))
        step = partial(_calibrated, span=spans[at], target=own, metric=metric, dtype=dtype)
        if len(spans) > len(seats):
            step = partial(_after_release, step)
        solved.append(tasks.add("calibrate", (at,), step, parts))

    wide = sizes, (k,)
    narrow = (sizes, target.perplexities.shape) if target.is_averaged else (sizes,)
    outputs = {
        "indices": (wide, np.int32),
        "distances": (wide, np.float64),
        "probabilities": (wide, dtype),
        "precision": (narrow, np.float64),
        "status": (narrow, np.int8),
        "bandwidth": (narrow, np.float64),
        "tallies": (((1,) * len(sizes), (3,)), np.float64),
    }
    *graph, bandwidth, tallies = tasks.run(solved, outputs, "Searching neighbours").values()
    n_tied, n_copied, errors = fetch(tallies).T
    # Every row has all k neighbours, so only ties can keep one from its target.
    warn_of_counts({Status.TIED: int(n_tied.sum())}, n_rows, bool(n_copied.any()))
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


def _add_groups(
    tasks: Tasks, blocks: Sequence[Key], spans: Sequence[Span], metric: str
) -> list[Key]:
    """Add the tasks that sort the rows into groups."""
    samples, dealt = [], []
    for at, block in enumerate(blocks):
        sample = partial(take_sample, seed=at, n_groups=len(blocks))
        step = partial(_on_checked, sample, metric, spans[at])
        samples.append(tasks.add("sample", (at,), step, block))
    layout = tasks.add("layout", (0,), find_layout, samples)
    for at, block in enumerate(blocks):
        deal = partial(deal_rows, first_row=spans[at][0])
        step = partial(_on_checked, deal, metric, spans[at])
        dealt.append(tasks.add("deal", (at,), step, block, layout))
    arriving = tasks.exchange("rows", dealt)
    tasks.unseat(chain(samples, dealt, *arriving))
    return [tasks.add("group", (at,), Group, each, layout) for at, each in enumerate(arriving)]


def _add_search(
    tasks: Tasks, groups: Sequence[Key], spans: Sequence[Span], k: int
) -> list[list[Key]]:
    """Add the tasks of the search, and list for each block the parts of its neighbours."""
    n_groups = len(groups)
    walls = [tasks.add("walls", (at,), Group.walls, group) for at, group in enumerate(groups)]
    tasks.hurry("walls")
    tasks.hurry("neighbors")

    search_own, answer = partial(_search.search_own, k=k), partial(_search.answer, k=k)
    merge_all = partial(_search.merge, span=(0, spans[-1][1]))
    merges = [partial(_search.merge, span=span) for span in spans]
    # Groups with near numbers are near, so the early waves shrink the radii for the later ones.
    offsets = sorted(range(1, n_groups), key=lambda offset: min(offset, n_groups - offset))
    parts: list[list[Key]] = [[] for _ in spans]
    asks: dict[tuple[int, int], Key] = {}
    replies: dict[tuple[int, int], Key] = {}
    for at, group in enumerate(groups):
        found = tasks.add("search", (at,), search_own, group)
        answers: list[Key] = []
        for offset in offsets:
            other = (at + offset) % n_groups
            out, back = (at, other), (other, at)
            asks[out] = tasks.add("ask", out, _search.ask, group, found, walls[other])
            replies[back] = tasks.add("answer", back, answer, groups[other], asks[out])
            answers.append(replies[back])
            if len(answers) == WAVE:
                found, answers = tasks.add("merge", (at, other), merge_all, found, answers), []
        for block, merge in enumerate(merges):
            parts[block].append(tasks.add("neighbors", (at, block), merge, found, answers))

    # A thread that answers before it has asked leaves the other idle. With more groups than
    # threads there is other work, and early questions would only pile up.
    if n_groups <= len(tasks.seats):
        tasks.hurry("ask")
        for pair, reply in replies.items():
            tasks.put_off(reply, until=asks[pair])
    return parts


def _on_checked(step: Callable[..., Any], metric: str, span: Span, block: Any, *others: Any) -> Any:
    """Run a step on a block's checked rows, in a form whose Euclidean distances rank them."""
    rows, (first_row, stop) = as_floats(block, "x"), span
    if len(rows) != stop - first_row:
        raise ValueError(
            "the chunks of x do not have the sizes that it declares: call x.compute_chunk_sizes()"
        )
    check_finite(rows, "x", first_row)
    if metric in ANGULAR_METRICS:
        check_directions(rows, metric, "x", first_row)
        rows = unit_rows(rows, metric, Workers(1))
    return step(rows, *others)


def _after_release(step: Callable[..., Any], *arguments: Any) -> Any:
    """Run a step on a thread whose earlier blocks left holes too small for its own arrays."""
    release_freed_memory()
    return step(*arguments)


def _calibrated(
    parts: Sequence[_search.Found],
    *,
    span: Span,
    target: Target,
    metric: str,
    dtype: Any,
) -> dict[str, Array]:
    indices, distances = _search.gather(parts, *span)
    if metric in ANGULAR_METRICS:
        from_chords(distances)
    calibration = Settings(n_jobs=1).calibrate(distances, target, dtype)
    is_tied = (calibration.status == Status.TIED).reshape(len(indices), -1).any(axis=1)
    tallies = np.array(
        [[is_tied.sum(), (distances[is_tied, 0] == 0).sum(), target.worst_error(calibration)]]
    )
    return {"indices": indices, "distances": distances, "tallies": tallies, **vars(calibration)}
