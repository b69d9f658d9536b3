"""From a Parquet table to a Parquet edge list, on a cluster that is named or started here."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pyarrow as pa
from distributed import Client, KilledWorker, LocalCluster

from entroscale import _progress
from entroscale._threads import thread_count
from entroscale._typing import Array
from entroscale._validation import check_choice
from entroscale.affinity import Settings
from entroscale.distributed._affinity import METRICS, Built, build, plan_blocks
from entroscale.distributed._edges import write_edges
from entroscale.distributed._folder import POINTS, check_replaceable, replacing_folder, write_part
from entroscale.distributed._source import Source
from entroscale.distributed._tasks import Tasks, block_keys, find_seats
from entroscale.io._arrow import from_numpy
from entroscale.io._selection import unused_name

_SECONDS_TO_CONNECT = 10
_SECONDS_TO_STOP = 0.3


def parquet_graph(
    source: Path,
    columns: Sequence[str],
    output: Path,
    settings: Settings,
    scheduler: str,
    *,
    keep: Sequence[str] = (),
) -> dict[str, Any]:
    """Build the graph of a Parquet table on a cluster, as `entroscale graph --scheduler` does.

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
    table = Source.open(source)
    first_row = table.rows(columns, 0, 1)
    with _connected(scheduler, settings.n_jobs) as client, replacing_folder(output) as folder:
        built = build(_lazy_rows(table, columns, first_row, settings), settings)
        n_edges = write_edges(built.graph.indices, built.graph.probabilities, folder)
        _write_points(table, keep, built, folder / POINTS)
        n_workers = len(client.nthreads())
    n_rows, k = built.graph.indices.shape
    return {
        "rows": n_rows,
        "columns": first_row.shape[1],
        "neighbors": k,
        "perplexity": settings.target(k, n_rows),
        "search": "exact",
        "recall": 1.0,
        "edges": n_edges,
        "tied_rows": built.n_tied,
        "worst_error": built.worst_error,
        "workers": n_workers,
    }


def parquet_schema(source: Path) -> pa.Schema:
    """Give the Arrow schema of a Parquet file, or the one that fits every file of a folder."""
    return Source.open(source).schema


def local_cluster(n_workers: int, **options: Any) -> LocalCluster:
    """Start workers of one thread each on this machine, where no other machine can reach them.

    By itself, `distributed.LocalCluster` opens its dashboard on every network interface.

    Args:
        n_workers: The number of processes; −1 for one on each CPU.
        **options: More arguments of `LocalCluster`, such as `memory_limit`.
    """
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    quiet = {"threads_per_worker": 1, "silence_logs": logging.ERROR}
    return LocalCluster(n_workers=thread_count(n_workers), **loopback | quiet | options)


@contextmanager
def _own_cluster(n_workers: int) -> Iterator[LocalCluster]:
    async def stop_workers() -> None:
        closing = [worker.close(timeout=_SECONDS_TO_STOP) for worker in cluster.workers.values()]
        await asyncio.gather(*closing, return_exceptions=True)

    # A task's error reaches the caller, so the workers need not log it with its traceback.
    with local_cluster(n_workers, silence_logs=logging.CRITICAL) as cluster:
        try:
            yield cluster
        except BaseException:
            cluster.sync(stop_workers)  # Closing would wait for seconds on the running tasks.
            raise


@contextmanager
def _connected(scheduler: str, n_jobs: int | None) -> Iterator[Client]:
    with ExitStack() as stack:
        with _progress.task("Reaching the cluster"):
            where: Any = scheduler
            if scheduler == "local":
                where = stack.enter_context(_own_cluster(thread_count(n_jobs)))
            try:
                client = stack.enter_context(Client(where, timeout=_SECONDS_TO_CONNECT))
            except (OSError, ValueError) as error:
                raise ValueError(
                    f"no Dask scheduler answers at {scheduler!r} ({error}): "
                    "give its address, such as tcp://10.0.0.1:8786, or 'local'"
                ) from error
        try:
            yield client
        except KilledWorker as error:
            raise OSError(
                "one task ended several workers in turn, most likely for lack of memory: "
                "give the workers more memory or fewer threads"
            ) from error
        except CancelledError as error:
            raise OSError(f"the cluster gave up the work: {error}") from error


def _lazy_rows(table: Source, columns: Sequence[str], like: Array, settings: Settings) -> da.Array:
    """Cut the table where `build` would, so that no row moves twice."""
    shape = int(table.starts[-1]), like.shape[1]
    starts = plan_blocks(shape, like.dtype, settings, find_seats())
    read = partial(_read_block, table=table, columns=columns, like=like, starts=starts)
    chunks = tuple(np.diff(starts).tolist()), shape[1:]
    rows: da.Array = da.map_blocks(read, chunks=chunks, meta=like[:0])
    return rows


def _read_block(
    block_id: tuple[int, int], *, table: Source, columns: Sequence[str], like: Array, starts: Array
) -> Array:
    start, stop = starts[block_id[0] : block_id[0] + 2].tolist()
    rows = table.rows(columns, start, stop)
    if rows.shape[1] != like.shape[1]:
        raise ValueError(
            f"{table.name}: row {start + 1} has {rows.shape[1]} numbers, "
            f"but the first has {like.shape[1]}"
        )
    return rows


def _write_points(table: Source, keep: Sequence[str], built: Built, folder: Path) -> None:
    folder.mkdir()
    arrays = built.bandwidth, built.graph.status
    starts = np.cumsum([0, *built.bandwidth.chunks[0]]).tolist()
    tasks, written = Tasks(find_seats(), arrays), []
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
    table: Source,
    keep: Sequence[str],
    span: tuple[int, int],
    path: Path,
) -> int:
    kept = table.cells(keep, *span) if keep else {}
    columns = {unused_name("row", keep): from_numpy(np.arange(*span, dtype=np.int32))}
    columns |= {title: kept[title] for title in keep}
    for name, values in ("bandwidth", bandwidth), ("status", status):
        # With several perplexities there is a column for each.
        for column in values.reshape(len(values), -1).T:
            columns[unused_name(name, columns)] = from_numpy(column)
    write_part(columns, path)
    return len(status)
