"""From a Parquet table to a Parquet edge list, on a cluster that is named or started here."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np

from entroscale._core.typing import Array
from entroscale._core.validation import check_choice
from entroscale.affinity import Settings
from entroscale.distributed._affinity import METRICS, GraphReport, build, plan_blocks
from entroscale.distributed._cluster import connected
from entroscale.distributed._edges import write_edges
from entroscale.distributed._folder import POINTS, check_replaceable, replacing_folder, write_part
from entroscale.distributed._tasks import Tasks, block_keys, worker_threads
from entroscale.io import ParquetTable, unused_name


def parquet_graph(
    source: Path,
    columns: Sequence[str],
    output: Path,
    settings: Settings,
    scheduler: str,
    *,
    keep: Sequence[str] = (),
) -> dict[str, Any]:
    """Build the graph of a Parquet table on a cluster, and write it as an edge list.

    Args:
        source: A Parquet file, or a folder of them, that every worker can read.
        columns: The features.
        output: The folder for the edge list, as in `DistributedGraph.to_parquet`. Its subfolder
            `_points` gets each row's number, bandwidth and status.
        settings: The graph's parameters. The search is exact, whatever they say.
        scheduler: The address of a Dask scheduler, or "local" to start `settings.n_jobs` workers.
        keep: Columns to copy to `_points`, such as names and labels.

    Returns:
        A summary of the graph.
    """
    check_choice(settings.metric, "metric", METRICS)
    check_replaceable(output)
    table = ParquetTable.open(source)
    first_row = table.rows(columns, 0, 1)
    with connected(scheduler, settings.n_jobs) as client, replacing_folder(output) as folder:
        built = build(_lazy_rows(table, columns, first_row, settings), settings)
        n_edges = write_edges(built.graph.indices, built.graph.probabilities, folder)
        _write_points(table, keep, built, folder / POINTS)
        n_workers = len(client.nthreads())
    n_rows, k = built.graph.indices.shape
    return {
        "rows": n_rows,
        "columns": first_row.shape[1],
        "neighbors": k,
        "perplexity": settings.target(k, n_rows).value,
        "search": "exact",
        "recall": 1.0,
        "edges": n_edges,
        "tied_rows": built.n_tied,
        "worst_error": built.worst_error,
        "workers": n_workers,
    }


def _lazy_rows(
    table: ParquetTable, columns: Sequence[str], like: Array, settings: Settings
) -> da.Array:
    """Cut the table where `build` would, so that no row moves twice."""
    shape = int(table.starts[-1]), like.shape[1]
    starts = plan_blocks(shape, like.dtype, settings, worker_threads())
    read = partial(_read_block, table=table, columns=columns, like=like, starts=starts)
    chunks = tuple(np.diff(starts).tolist()), shape[1:]
    rows: da.Array = da.map_blocks(read, chunks=chunks, meta=like[:0])
    return rows


def _read_block(
    block_id: tuple[int, int],
    *,
    table: ParquetTable,
    columns: Sequence[str],
    like: Array,
    starts: Array,
) -> Array:
    start, stop = starts[block_id[0] : block_id[0] + 2].tolist()
    rows = table.rows(columns, start, stop)
    if rows.shape[1] != like.shape[1]:
        raise ValueError(
            f"{table.name}: row {start + 1} has {rows.shape[1]} numbers, "
            f"but the first has {like.shape[1]}"
        )
    return rows


def _write_points(
    table: ParquetTable, keep: Sequence[str], built: GraphReport, folder: Path
) -> None:
    folder.mkdir()
    arrays = built.bandwidth, built.graph.status
    starts = np.cumsum([0, *built.bandwidth.chunks[0]]).tolist()
    tasks, written = Tasks(worker_threads(), arrays), []
    for at, (span, *blocks) in enumerate(
        zip(pairwise(starts), *map(block_keys, arrays), strict=True)
    ):
        path = folder / f"points-{at:05}.parquet"
        write = partial(_write_block, table=table, keep=keep, span=span, path=path)
        written.append(tasks.add("points", (at,), write, *blocks))
    tasks.total(written, "Writing points")


def _write_block(
    bandwidth: Array,
    status: Array,
    *,
    table: ParquetTable,
    keep: Sequence[str],
    span: tuple[int, int],
    path: Path,
) -> int:
    kept = table.cells(keep, *span) if keep else {}
    columns = {unused_name("row", keep): np.arange(*span, dtype=np.int32)}
    columns |= {title: kept[title] for title in keep}
    for name, values in ("bandwidth", bandwidth), ("status", status):
        # With several perplexities there is a column for each.
        for column in values.reshape(len(values), -1).T:
            columns[unused_name(name, columns)] = column
    write_part(columns, path)
    return len(status)
