"""The task graph that takes rows to their neighbours and probabilities."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array
from entroscale._core.validation import as_floats, check_choice, check_finite, check_shape
from entroscale.affinity import Settings
from entroscale.calibration import Status, Target, warn_of_counts
from entroscale.distributed import _search
from entroscale.distributed._cluster import release_freed_memory
from entroscale.distributed._groups import Group, split_block
from entroscale.distributed._partition import find_partition, take_sample
from entroscale.distributed._result import DistributedGraph
from entroscale.distributed._sizes import WAVE, block_starts
from entroscale.distributed._tasks import (
    Key,
    Span,
    Tasks,
    WorkerThread,
    block_keys,
    block_spans,
    check_dask_array,
    fetch,
    worker_threads,
)
from entroscale.neighbors import Reduction, reduction_of

METRICS = ("euclidean", "cosine", "correlation")


class GraphReport(NamedTuple):
    """A graph, with the figures that its summary needs."""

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


def build(x: da.Array, settings: Settings, n_groups: int | None = None) -> GraphReport:
    """Do the work of `entropic_affinity`."""
    check_choice(settings.metric, "metric", METRICS)
    x, threads = _with_known_shape(x), worker_threads()
    n_rows, dtype = x.shape[0], as_floats(np.empty(0, x.dtype), "x").dtype
    k = settings.plan(n_rows - 1)
    target = settings.target(k, n_rows)
    starts = plan_blocks(x.shape, dtype, settings, threads, n_groups)
    sizes = tuple(np.diff(starts).tolist())

    x = x.rechunk((sizes, -1), method="tasks").persist()
    tasks, spans = Tasks(threads, [x]), block_spans(x)
    groups = _add_groups(tasks, block_keys(x), spans, reduction_of(settings.metric))
    del x  # So that the workers can drop each block once it is split among the groups.
    solved = []
    # A task has one thread, and gets only its own rows' part of the target.
    serial = settings.aiming_at(None, n_jobs=1, device="cpu", random_state=0)
    for at, parts in enumerate(_add_search(tasks, groups, spans, k)):
        own = target.of_rows(slice(*spans[at]))
        step = partial(_calibrated, span=spans[at], target=own, settings=serial, dtype=dtype)
        if len(spans) > len(threads):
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
    return GraphReport(DistributedGraph(*graph), bandwidth, int(n_tied.sum()), float(errors.max()))


def plan_blocks(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    settings: Settings,
    threads: Sequence[WorkerThread],
    n_groups: int | None = None,
) -> Array:
    """Give the first row of each block that `build` will work in, and the end."""
    row_bytes = shape[1] * (8 if reduction_of(settings.metric).copies_rows else dtype.itemsize)
    return block_starts(shape[0], row_bytes, settings.plan(shape[0] - 1), threads, n_groups)


def _with_known_shape(x: da.Array) -> da.Array:
    check_dask_array(x)
    if np.isnan(x.shape).any():
        x = x.persist().compute_chunk_sizes()
    check_shape(x.shape, "x", min_rows=2)
    return x


def _add_groups(
    tasks: Tasks, blocks: Sequence[Key], spans: Sequence[Span], reduction: Reduction
) -> list[Key]:
    """Add the tasks that sort the rows into groups."""
    samples, shards = [], []
    for at, block in enumerate(blocks):
        sample = partial(take_sample, seed=at, n_groups=len(blocks))
        step = partial(_on_checked, sample, reduction, spans[at])
        samples.append(tasks.add("sample", (at,), step, block))
    partition = tasks.add("partition", (0,), find_partition, samples)
    for at, block in enumerate(blocks):
        split = partial(split_block, first_row=spans[at][0])
        step = partial(_on_checked, split, reduction, spans[at])
        shards.append(tasks.add("split", (at,), step, block, partition))
    arriving = tasks.exchange("rows", shards)
    tasks.unpin(chain(samples, shards, *arriving))
    return [tasks.add("group", (at,), Group, each, partition) for at, each in enumerate(arriving)]


def _add_search(
    tasks: Tasks, groups: Sequence[Key], spans: Sequence[Span], k: int
) -> list[list[Key]]:
    """Add the tasks of the search, and list for each block the parts of its neighbours."""
    n_groups = len(groups)
    planes = [tasks.add("planes", (at,), Group.planes, group) for at, group in enumerate(groups)]
    tasks.prioritize("planes")
    tasks.prioritize("neighbors")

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
            asks[out] = tasks.add("ask", out, _search.ask, group, found, planes[other])
            replies[back] = tasks.add("answer", back, answer, groups[other], asks[out])
            answers.append(replies[back])
            if len(answers) == WAVE:
                found, answers = tasks.add("merge", (at, other), merge_all, found, answers), []
        for block, merge in enumerate(merges):
            parts[block].append(tasks.add("neighbors", (at, block), merge, found, answers))

    # A thread that answers before it has asked leaves the other idle. With more groups than
    # threads there is other work, and early questions would only pile up.
    if n_groups <= len(tasks.threads):
        tasks.prioritize("ask")
        for pair, reply in replies.items():
            tasks.defer(reply, until=asks[pair])
    return parts


def _on_checked(
    step: Callable[..., Any], reduction: Reduction, span: Span, block: Any, *others: Any
) -> Any:
    """Run a step on a block's checked rows, in a form whose Euclidean distances rank them."""
    rows, (first_row, stop) = as_floats(block, "x"), span
    if len(rows) != stop - first_row:
        raise ValueError(
            "the chunks of x do not have the sizes that it declares: call x.compute_chunk_sizes()"
        )
    check_finite(rows, "x", first_row)
    reduction.check(rows, "x", first_row)
    return step(reduction.map_rows(rows, Workers(1)), *others)


def _after_release(step: Callable[..., Any], *arguments: Any) -> Any:
    """Run a step on a thread whose earlier blocks left holes too small for its own arrays."""
    release_freed_memory()
    return step(*arguments)


def _calibrated(
    parts: Sequence[_search.Found], *, span: Span, target: Target, settings: Settings, dtype: Any
) -> dict[str, Array]:
    indices, distances = _search.gather(parts, *span)
    reduction_of(settings.metric).restore(distances)
    calibration = settings.calibrate(distances, target, dtype)
    is_tied = (calibration.status == Status.TIED).reshape(len(indices), -1).any(axis=1)
    tallies = np.array(
        [[is_tied.sum(), (distances[is_tied, 0] == 0).sum(), target.worst_error(calibration)]]
    )
    return {"indices": indices, "distances": distances, "tallies": tallies, **vars(calibration)}
