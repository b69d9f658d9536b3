"""Dask task graphs whose tasks are each pinned to a worker, their home."""

import secrets
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.base import get_scheduler, persist
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from distributed import Client, Future, Scheduler, as_completed, futures_of
from distributed.protocol import pickle

from entroscale._core import progress
from entroscale._core.memory import memory_limit
from entroscale._core.threads import thread_count
from entroscale._core.typing import Array

Key: TypeAlias = tuple[Any, ...]
Span: TypeAlias = tuple[int, int]
"""A block's first row, and the first row of the next."""


class WorkerThread(NamedTuple):
    """One thread of a worker, with its share of that worker's memory."""

    address: str | None
    memory: float


def worker_threads() -> list[WorkerThread]:
    """List the threads that will run the tasks, with the workers taking turns."""
    client = current_client()
    if client is None:
        n_threads = thread_count(-1)
        return [WorkerThread(None, memory_limit() / n_threads)] * n_threads
    workers = client.run_on_scheduler(_describe_workers)
    if not workers:
        raise ValueError("the Dask cluster has no workers: start some, and wait for them to join")
    return [
        WorkerThread(address, (limit or memory_limit()) / n_threads)
        for turn in range(max(n_threads for _, n_threads, _ in workers))
        for address, n_threads, limit in workers
        if turn < n_threads
    ]


class Tasks:
    """A graph in the making. A task runs on its home's worker, or on another if that one dies.

    Left to itself, Dask would carry a large group of rows to the few queries that need it.
    """

    def __init__(self, threads: Sequence[WorkerThread], inputs: Sequence[Any]) -> None:
        self.threads, self._inputs = threads, inputs
        self._token = secrets.token_hex(8)
        self._tasks: dict[Key, Any] = {}
        self._workers: dict[Key, list[str | None]] = {}
        self._urgent: set[str] = set()

    def add(self, name: str, place: Key, function: Callable[..., Any], *arguments: Any) -> Key:
        """Add a task whose home is `place[0]`. Its arguments are keys, or lists of keys."""
        key = (f"{name}-{self._token}", *place)
        self._tasks[key] = (function, *arguments)
        self._workers[key] = [self.threads[place[0] % len(self.threads)].address]
        return key

    def unpin(self, keys: Iterable[Key]) -> None:
        """Let tasks run wherever their large argument already is, so that it need not move."""
        for key in keys:
            del self._workers[key]

    def defer(self, key: Key, until: Key) -> None:
        """Let a task start only once another is done, though it does not need its result."""
        function, *arguments = self._tasks[key]
        self._tasks[key] = (partial(_after, function), until, *arguments)

    def prioritize(self, name: str) -> None:
        """Put the tasks of this name before all others, since other workers wait for them."""
        self._urgent.add(f"{name}-{self._token}")

    def exchange(self, name: str, senders: Sequence[Key]) -> list[list[Key]]:
        """From tasks that each give a shard for every home, list the shards of each home."""
        self.prioritize(name)
        return [
            [self.add(name, (at, home), itemgetter(home), key) for at, key in enumerate(senders)]
            for home in range(len(senders))
        ]

    def run(
        self, parts: Sequence[Key], outputs: Mapping[str, tuple[Any, Any]], label: str
    ) -> dict[str, da.Array]:
        """Compute arrays, and leave them with the workers. A failure or Ctrl-C stops the work.

        Each of `parts` gives a dictionary with a block of rows for each of `outputs`, which maps
        the arrays' names to their chunks and types.
        """
        for name, (chunks, _) in outputs.items():
            self.prioritize(name)
            for home, part in enumerate(parts):
                self.add(name, (home, *[0] * (len(chunks) - 1)), itemgetter(name), part)
        # Several outputs all come at the end, so counting them would tell nothing.
        with progress.task(label, len(parts) if len(outputs) == 1 else None) as advance:
            arrays = self._start(outputs)
            if client := current_client():
                _wait(client, futures_of(arrays), advance)
        return dict(zip(outputs, arrays, strict=True))

    def results(self, keys: Sequence[Key], label: str) -> list[Any]:
        """Run tasks that each give something small, and bring that here, in order."""
        parts = [self.add("box", (at,), partial(_boxed, at), key) for at, key in enumerate(keys)]
        self.prioritize("box")
        boxes = fetch(self.run(parts, {"result": (((1,) * len(keys),), object)}, label)["result"])
        return [result for _, result in sorted(boxes, key=itemgetter(0))]

    def _start(self, outputs: Mapping[str, tuple[Any, Any]]) -> Sequence[da.Array]:
        priorities = {key: int(key[0] in self._urgent) for key in self._tasks}
        advice = {"workers": self._workers.get, "priority": priorities.get}
        layer = MaterializedLayer(self._tasks, annotations={**advice, "allow_other_workers": True})
        graph = HighLevelGraph.from_collections(self._token, layer, self._inputs)
        self._inputs = ()  # Workers may drop an input's blocks as soon as the tasks are done.
        lazy = [da.Array(graph, f"{name}-{self._token}", *kind) for name, kind in outputs.items()]
        arrays: Sequence[da.Array] = persist(*lazy, optimize_graph=False)
        return arrays


def shared(value: Any) -> Any:
    """Send a value to the cluster now, as one key, which each worker that needs it fetches once.

    Unlike what is scattered, it outlives the workers that hold it, since the scheduler has it too.
    """
    key = f"shared-{secrets.token_hex(8)}"
    task = (pickle.loads, pickle.dumps(value)) if current_client() else (partial(_same, value),)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return Delayed(key, {key: task}).persist()


def _same(value: Any) -> Any:
    return value


def _boxed(at: int, result: Any) -> dict[str, Array]:
    return {"result": np.fromiter([(at, result)], object)}


def _after(function: Callable[..., Any], _: object, *arguments: Any) -> Any:
    return function(*arguments)


def _wait(client: Client, futures: "Sequence[Future[Any]]", advance: progress.Advance) -> None:
    try:
        for future in as_completed(futures):
            if future.status in ("error", "cancelled"):
                future.result()
            advance(1)
    except BaseException:
        client.cancel(futures)
        raise


def fetch(array: da.Array) -> Array:
    """Bring the blocks of a small array from `Tasks.run`, in any order, with no further task."""
    client = current_client()
    return np.concatenate(client.gather(futures_of(array)) if client else [array.compute()])


def block_keys(array: da.Array) -> list[Key]:
    """Give the key of each block of an array that is cut by rows alone."""
    return [(array.name, at, *[0] * (array.ndim - 1)) for at in range(array.numblocks[0])]


def block_spans(array: da.Array) -> list[Span]:
    """Give the rows of each of those blocks."""
    return list(pairwise(accumulate(array.chunks[0], initial=0)))


def check_dask_array(x: object) -> None:
    """Refuse anything else, with the way to make one."""
    if not isinstance(x, da.Array):
        raise ValueError(
            f"x must be a Dask array, not {type(x).__name__}: "
            "use dask.array.from_array, or a Dask data frame's to_dask_array"
        )


def current_client() -> Client | None:
    """Give the client that Dask would use, if there is one."""
    # A client may be open while the configuration names another scheduler.
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def _describe_workers(dask_scheduler: Scheduler) -> list[tuple[str, int, int]]:
    return [(w.address, w.nthreads, w.memory_limit) for w in dask_scheduler.workers.values()]
