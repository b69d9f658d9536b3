"""From a Parquet table to a Parquet edge list, on a cluster that is named or started here."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from entroscale._core import progress
from entroscale._core.atomic import PathLike
from entroscale._core.typing import Array
from entroscale._core.validation import check_choice
from entroscale.affinity import Settings
from entroscale.distributed._affinity import METRICS, GraphReport, build, plan_blocks
from entroscale.distributed._cluster import connected
from entroscale.distributed._edges import write_edges
from entroscale.distributed._folder import (
    EDGES,
    POINTS,
    check_output,
    make_folder,
    replacing_folder,
    write_part,
)
from entroscale.distributed._rows import Carried
from entroscale.distributed._tasks import Span, Tasks, block_keys, block_spans, worker_threads
from entroscale.distributed._urls import Location, locate
from entroscale.io import Choices, ParquetTable, Recipe, Table, sample_parquet, unused_name
from entroscale.preparation import has_mixed_units


def parquet_graph(
    source: PathLike,
    output: PathLike,
    recipe: Recipe,
    scheduler: str,
    choices: Choices | None = None,
) -> tuple[Table, dict[str, Any]]:
    """Build the graph of a Parquet table on a cluster, and write it as an edge list.

    Args:
        source: The path or URL of a Parquet file, or of a folder of them.
        output: The folder for the edge list, as in `DistributedGraph.to_parquet`. Its subfolder
            `_points` gets each row's number, name, labels, bandwidth and status.
        recipe: The graph's settings and its `scale`. The search is exact, whatever they say.
        scheduler: The address of a Dask scheduler, or "local" to start `n_jobs` workers.
        choices: Which columns to use.

    Returns:
        The first rows, which tell the columns that were used, and a summary of the graph.
    """
    settings, origin, target = recipe.settings(), locate(source), locate(output)
    check_choice(settings.metric, "metric", METRICS)
    check_output(target, EDGES, [origin])
    table = ParquetTable.open(origin)
    if table.n_rows < 2:
        raise ValueError(f"{origin}: it has 1 row, but a graph needs at least 2")
    sample = sample_parquet(table, choices or Choices())
    scale, columns = sample.scale(recipe), sample.columns or []
    standardizes = scale == "standard" or (scale == "auto" and has_mixed_units(sample.rows))
    first_row = table.rows(columns, 0, 1)
    with connected(scheduler, settings.n_jobs) as client, replacing_folder(target, EDGES) as folder:
        rows = _lazy_rows(table, columns, first_row, settings)
        built = build(_standardized(rows) if standardizes else rows, settings)
        n_edges = write_edges(built.graph.indices, built.graph.probabilities, folder)
        _write_points(Carried.of(table, sample), built, folder / POINTS)
        n_workers = len(client.nthreads())
    n_rows, k = built.graph.indices.shape
    return sample, {
        "rows": n_rows,
        "preparation": ["standardized" if standardizes else "none"],
        "neighbors": k,
        "perplexity": settings.target(k, n_rows).value,
        "search": "exact",
        "recall": 1.0,
        "edges": n_edges,
        "tied_rows": built.n_tied,
        "worst_perplexity_error": built.worst_error,
        "workers": n_workers,
    }


def _lazy_rows(
    table: ParquetTable, columns: list[str], like: Array, settings: Settings
) -> da.Array:
    """Cut the table where `build` would, so that no row moves twice."""
    shape = table.n_rows, like.shape[1]
    starts = plan_blocks(shape, like.dtype, settings, worker_threads())
    read = partial(_read_block, table=table, columns=columns, like=like, starts=starts)
    chunks = tuple(np.diff(starts).tolist()), shape[1:]
    rows: da.Array = da.map_blocks(read, chunks=chunks, meta=like[:0])
    return rows


def _read_block(
    block_id: tuple[int, int],
    *,
    table: ParquetTable,
    columns: list[str],
    like: Array,
    starts: Array,
) -> Array:
    start, stop = starts[block_id[0] : block_id[0] + 2].tolist()
    rows = table.rows(columns, start, stop)
    table.check_width(start, rows.shape[1], like.shape[1])
    return rows


def _standardized(rows: da.Array) -> da.Array:
    """Standardize as one machine does, to within rounding. The rows are read once more for it."""
    with progress.task("Measuring the columns"):
        wide = rows.astype(np.float64)
        mean, deviation = da.compute(wide.mean(axis=0), wide.std(axis=0))
    is_constant = deviation <= max(np.finfo(rows.dtype).eps, 1e-13) * np.abs(mean)
    scaled: da.Array = ((rows - mean) / np.where(is_constant, 1, deviation)).astype(rows.dtype)
    return scaled


def _write_points(carried: Carried, built: GraphReport, folder: Location) -> None:
    make_folder(folder)
    arrays = built.bandwidth, built.graph.status
    tasks, written = Tasks(worker_threads(), arrays), []
    blocks = zip(block_spans(built.bandwidth), *map(block_keys, arrays), strict=True)
    for at, (span, *keys) in enumerate(blocks):
        path = folder / f"points-{at:05}.parquet"
        write = partial(_write_block, carried=carried, span=span, path=path)
        written.append(tasks.add("points", (at,), write, *keys))
    tasks.results(written, "Writing points")


def _write_block(
    bandwidth: Array, status: Array, *, carried: Carried, span: Span, path: Location
) -> None:
    columns = carried.read(*span)
    for name, values in ("bandwidth", bandwidth), ("status", status):
        # With several perplexities there is a column for each.
        for column in values.reshape(len(values), -1).T:
            columns[unused_name(name, columns)] = column
    write_part(columns, path, EDGES)
