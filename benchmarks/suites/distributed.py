"""A Dask cluster on this machine, beside the same work on local threads.

`python -m benchmarks.suites.distributed` prints how time, memory and traffic grow with the rows.
"""

import logging
import math
import os
from collections import Counter
from functools import cache, partial
from multiprocessing.util import Finalize

import dask.array as da
import numpy as np
import psutil
from distributed import Client, get_task_stream, wait

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Peer, peak_gib
from entroscale.affinity import Settings, build_graph
from entroscale.distributed import apply, entropic_affinity, local_cluster

TIGHT_LIMIT = 700 * 10**6
REPEATS_OF_COLUMNS = 80
GOAL_ROWS, GOAL_GROUPS = 10**8, 256
GROWTH_ROWS = (62_500, 125_000, 250_000, 500_000, 1_000_000)
EXCHANGED = ("rows", "ask", "answer", "neighbors")

FITTED_ROWS = 10_000

_spread_rows = {}
_maps = {}


class OnWorkers:
    """A graph that is fetched only when the harness pickles it, after the clock has stopped."""

    def __init__(self, graph, note=""):
        self.graph, self.note = graph, note

    def __reduce__(self):
        return tuple, ((fetched(self.graph.indices), fetched(self.graph.probabilities), self.note),)


def fetched(array):
    """`compute` would join the blocks on one worker, which may have no room for them."""
    return np.concatenate([block.compute() for block in array.blocks.ravel()])


@cache
def client_of(n_workers, memory_limit="auto"):
    # At the end the scheduler would mourn the workers' rows, in the middle of the table.
    cluster = local_cluster(n_workers, memory_limit=memory_limit, silence_logs=logging.CRITICAL)
    client = Client(cluster)
    # The harness's process kills its children before `atexit`, and Dask would start them again.
    Finalize(None, client.close, exitpriority=1)
    Finalize(None, cluster.close, exitpriority=0)
    return client


def spread(rows, client):
    """Hand the rows to the workers, in four chunks."""
    chunks = np.array_split(rows, 4)
    futures = client.scatter(chunks, hash=False)
    wait(futures)
    parts = zip(futures, chunks, strict=True)
    return da.concatenate([da.from_delayed(f, chunk.shape, rows.dtype) for f, chunk in parts])


def on_two_workers(rows):
    if len(rows) not in _spread_rows:  # In the warm-up: both sides start with rows in memory.
        _spread_rows[len(rows)] = spread(rows, client_of(2))
    return _spread_rows[len(rows)]


def two_workers(rows):
    return OnWorkers(entropic_affinity(on_two_workers(rows)))


def fitted_map(rows):
    if len(rows) not in _maps:  # In the warm-up too.
        _maps[len(rows)] = es.UMAP(n_jobs=2, random_state=0).fit(rows[:FITTED_ROWS])
    return _maps[len(rows)]


def placed_by_workers(rows):
    x = on_two_workers(rows)
    return apply(fitted_map(rows), x).compute()


def placed_by_threads(rows):
    return fitted_map(rows).transform(rows)


def same_places(_, ours, theirs):
    assert np.array_equal(ours, theirs), "the places differ"
    return "the same bits"


def two_threads(rows):
    graph = build_graph(rows, Settings(search="exact", n_jobs=2))
    return graph.neighbors.indices, graph.calibration.probabilities


def pixels():
    return datasets.photograph_pixels().astype(np.float32)


def widened(rows):
    return np.tile(rows.astype(np.float64), REPEATS_OF_COLUMNS)


def tight_workers(rows):
    client = client_of(4, TIGHT_LIMIT)
    before = set(client.run(os.getpid).values())
    x = da.from_array(rows, chunks=(4096, -1))
    x = x.map_blocks(widened, chunks=(x.chunks[0], (REPEATS_OF_COLUMNS * x.shape[1],)))
    graph = entropic_affinity(x)
    n_lost = len(before - set(client.run(os.getpid).values()))
    peak = max(client.run(peak_gib).values()) * 2**30
    note = f"{x.nbytes / 1e6:.0f} MB of rows, workers' peak {peak / 1e6:.0f} MB, {n_lost} restarted"
    return OnWorkers(graph, note)


def wide_two_threads(rows):
    return two_threads(widened(rows))


def same_graph(_, ours, theirs):
    assert np.array_equal(ours[0], theirs[0]), "the neighbours differ"
    assert np.array_equal(ours[1], theirs[1]), "the probabilities differ"
    return "; ".join(filter(None, ["the same bits", ours[2]]))


def all_rows(rows):
    return rows


def beside_threads(name, load):
    peer = Peer("two local threads", two_threads, floor=0.5)
    return Case(f"two Dask workers, {name}", load, two_workers, [peer], same_graph, all_rows)


CASES = [
    beside_threads("Fashion", datasets.fashion),
    beside_threads("shifted Fashion 300,000×50", partial(datasets.shifted_fashion, 300_000)),
    Case(
        "four Dask workers of 700 MB, pixels widened to 262,144×400",
        pixels,
        tight_workers,
        [Peer("two local threads, with no limit", wide_two_threads, floor=0)],
        same_graph,
    ),
    Case(
        "two Dask workers, placing shifted Fashion 300,000×50 on a UMAP of 10,000",
        partial(datasets.shifted_fashion, 300_000),
        placed_by_workers,
        [Peer("two local threads", placed_by_threads, floor=0.5)],
        same_places,
        all_rows,
    ),
]


def cpu_seconds():
    return sum(psutil.Process().cpu_times()[:2])


def measure_growth(rows):
    """Run on fresh workers. Groups grow in number and in size alike, on the way to the goal."""
    n_groups = round(GOAL_GROUPS * math.sqrt(len(rows) / GOAL_ROWS))
    with local_cluster(2) as cluster, Client(cluster) as client:
        entropic_affinity(da.from_array(rows[:3000]))
        x = spread(rows, client)
        start = sum(client.run(cpu_seconds).values())
        with get_task_stream() as stream:
            graph = entropic_affinity(x, n_groups=n_groups)
        seconds = sum(client.run(cpu_seconds).values()) - start
        peak = max(client.run(peak_gib).values())
    exchanged = Counter()
    for task in stream.data:
        name, *homes = task["key"]
        if (name := name.split("-")[0]) in EXCHANGED and homes[0] != homes[1]:
            exchanged[name] += task["nbytes"]
    # A row in a question travels with its position and its radius.
    asked = exchanged["ask"] / (rows[0].nbytes + 16) / len(rows)
    held = sum(array.nbytes for array in graph) / 2**30
    return n_groups, len(stream.data), asked, seconds, peak, held, exchanged.total() / 2**30


def print_growth():
    columns = "Groups | Tasks | Groups asked by a row | CPU s | Worker's peak GiB | Graph GiB"
    print(f"| Rows | {columns} | Traffic GiB |\n" + "|---" * 8 + "|")
    every_row, table = datasets.shifted_fashion(max(GROWTH_ROWS)), []
    for n_rows in GROWTH_ROWS:
        table.append(measure_growth(every_row[:n_rows]))
        figures = "{} | {:,} | {:.1f} | {:.1f} | {:.2f} | {:.2f} | {:.2f}".format(*table[-1])
        print(f"| {n_rows:,} | {figures} |", flush=True)
    # The smallest sizes are mostly Dask's overhead, which would flatter the trend.
    for name, column in ("Groups asked", 2), ("CPU seconds", 3), ("Traffic in GiB", 6):
        values = [figures[column] for figures in table[-3:]]
        power = np.polyfit(np.log(GROWTH_ROWS[-3:]), np.log(values), 1)[0]
        estimate = values[-1] * (GOAL_ROWS / GROWTH_ROWS[-1]) ** power
        print(f"\n{name}: as n^{power:.2f}, an estimated {estimate:,.0f} at {GOAL_ROWS:,} rows")


if __name__ == "__main__":
    print_growth()
