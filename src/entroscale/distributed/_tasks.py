"""Dask task graphs whose tasks each have a home worker."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
from dask.base import persist
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from distributed import Client, Scheduler, futures_of, get_client

from entroscale._memory import memory_limit
from entroscale._threads import thread_count

Key: TypeAlias = tuple[Any, ...]


class Seat(NamedTuple):
    """One thread of a worker, with its share of that worker's memory."""

    address: str | None
    memory: float


def find_seats() -> list[Seat]:
    """List the threads that will run the tasks, with the workers taking turns."""
    client = _current_client()
    if client is None:
        n_threads = thread_count(-1)
        return [Seat(None, memory_limit() / n_threads)] * n_threads
    workers = client.run_on_scheduler(_describe_workers)  # type: ignore[no-untyped-call]
    if not workers:
        raise ValueError("the Dask cluster has no workers: start some, and wait for them to join")
    return [
        Seat(address, (limit or memory_limit()) / n_threads)
        for turn in range(max(n_threads for _, n_threads, _ in workers))
        for address, n_threads, limit in workers
        if turn < n_threads
    ]


class Tasks:
    """A graph in the making. A task runs on its home's worker, or on another if that one dies.

    Left to itself, Dask would carry a large group of rows to the few queries that need it.
    """

    def __init__(self, seats: Sequence[Seat], inputs: Sequence[da.Array]) -> None:
        self._seats, self._inputs = seats, inputs
        self._token = secrets.token_hex(8)
        self._tasks: dict[Key, Any] = {}
        self._workers: dict[Key, list[str | None]] = {}

    def add(self, name: str, place: Key, function: Callable[..., Any], *arguments: Any) -> Key:
        """Add a task whose home is `place[0]`. Its arguments are keys, or lists of keys."""
        key = (f"{name}-{self._token}", *place)
        self._tasks[key] = (function, *arguments)
        self._workers[key] = [self._seats[place[0] % len(self._seats)].address]
        return key

    def exchange(self, name: str, senders: Sequence[Key]) -> list[list[Key]]:
        """From tasks that each give a parcel for every home, list the parcels of each home."""
        return [
            [self.add(name, (at, home), itemgetter(home), key) for at, key in enumerate(senders)]
            for home in range(len(senders))
        ]

    @contextmanager
    def running(
        self, parts: Sequence[Key], outputs: Mapping[str, tuple[Any, Any]]
    ) -> Iterator[Sequence[da.Array]]:
        """Start computing arrays, and stop if the enclosed block fails or is interrupted.

        Each of `parts` gives a dictionary with a block of rows for each of `outputs`, which maps
        the arrays' names to their chunks and types.
        """
        for name, (chunks, _) in outputs.items():
            for home, part in enumerate(parts):
                self.add(name, (home, *[0] * (len(chunks) - 1)), itemgetter(name), part)
        homes = {"workers": self._workers.get, "allow_other_workers": True}
        layer = MaterializedLayer(self._tasks, annotations=homes)
        graph = HighLevelGraph.from_collections(self._token, layer, self._inputs)
        lazy = [
            da.Array(graph, f"{name}-{self._token}", chunks, dtype)
            for name, (chunks, dtype) in outputs.items()
        ]
        started = persist(*lazy, optimize_graph=False)
        try:
            yield started
        except BaseException:
            if client := _current_client():
                client.cancel(futures_of(started))
            raise


def block_keys(array: da.Array) -> list[Key]:
    """Give the key of each block of an array that is cut by rows alone."""
    return [(array.name, at, *[0] * (array.ndim - 1)) for at in range(array.numblocks[0])]


def _current_client() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


def _describe_workers(dask_scheduler: Scheduler) -> list[tuple[str, int, int]]:
    return [(w.address, w.nthreads, w.memory_limit) for w in dask_scheduler.workers.values()]
