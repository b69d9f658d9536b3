"""The peers' approximate searches, and the least effort at which each reaches a recall."""

import json
import time
from bisect import bisect_left
from functools import cache, partial
from importlib.metadata import version

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.harness import Peer
from benchmarks.machine import import_faiss

RECALL = 0.99
N_SAMPLED = 2000
FAISS_FAMILIES = {
    "IVF": ("IVF128,Flat", "IVF256,Flat", "IVF512,Flat", "IVF1024,Flat"),
    "HNSW": ("HNSW8", "HNSW16", "HNSW32"),
}


class Sample:
    """Some rows, with their true k-th distances from scikit-learn's brute force in float64."""

    def __init__(self, X, k):
        from sklearn.neighbors import NearestNeighbors

        self._X, self._k = X.astype(np.float64), k
        self.rows = np.random.default_rng(0).permutation(len(X))[:N_SAMPLED]
        index = NearestNeighbors(n_neighbors=k + 1, algorithm="brute").fit(self._X)
        self._kth = self._distances(index.kneighbors(self._X[self.rows])[1]).max(axis=1)

    def recall(self, indices):
        """Give the share of true neighbours found. A row's own number, or −1, counts for none."""
        is_other = (indices >= 0) & (indices != self.rows[:, None])
        n_found = (is_other & (self._distances(indices) <= self._kth[:, None])).sum(axis=1)
        return np.minimum(n_found, self._k).mean() / self._k

    def _distances(self, indices):
        pairs = zip(self.rows, indices, strict=True)
        return np.array([np.linalg.norm(self._X[near] - self._X[i], axis=1) for i, near in pairs])


def faiss_peer(family, load, k, floor):
    tune = partial(_remembered, "faiss-cpu", _tune_faiss, load, k, family)
    return Peer("FAISS (approximate)", partial(_faiss, k=k), floor, tune=tune)


def pynndescent_peer(load, k, floor):
    tune = partial(_remembered, "pynndescent", _tune_pynndescent, load, k)
    return Peer("pynndescent (approximate)", _pynndescent, floor, tune=tune)


def _remembered(package, tune, load, *arguments):
    name = "-".join(map(str, [package, version(package), load.__name__, *arguments]))
    if not (path := datasets.CACHE / "tuning" / f"{name}.json").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(tune(load(), *arguments)))
    return json.loads(path.read_text())


def _least_effort(recall_at, effort):
    """Give the least whole number from `effort` on at which the recall is reached."""
    reaches = cache(lambda effort: recall_at(effort) >= RECALL)
    least = effort
    while not reaches(effort):
        least, effort = effort + 1, effort + 1 + effort // 4
    return least + bisect_left(range(least, effort), True, key=reaches)


def _faiss(X, k, index, effort):
    return _faiss_search(_faiss_index(X, index), X, k, effort)


def _faiss_index(X, description):
    index = import_faiss().index_factory(X.shape[1], description)
    if description.startswith("IVF"):
        index.cp.min_points_per_centroid = 1  # Or it prints a warning during the warm-up.
    index.train(X)
    index.add(X)
    return index


def _faiss_search(index, queries, k, effort):
    knob = "efSearch" if hasattr(index, "hnsw") else "nprobe"
    import_faiss().ParameterSpace().set_index_parameter(index, knob, effort)
    return index.search(queries, k + 1)[1]


def _tune_faiss(X, k, family):
    """Choose by the CPU time of one thread, which other work on the machine hardly moves."""
    sample = Sample(X, k)
    queries = X[sample.rows]

    def trial(description):
        start = time.thread_time()
        index = _faiss_index(X, description)
        building = time.thread_time() - start
        search = partial(_faiss_search, index, queries, k)
        effort = _least_effort(lambda n: sample.recall(search(n)), 4 if family == "IVF" else k // 2)
        start = time.thread_time()
        search(effort)
        return building + (time.thread_time() - start) * len(X) / len(queries), description, effort

    import_faiss()
    with threadpool_limits(1):
        _, description, effort = min(map(trial, FAISS_FAMILIES[family]))
    return {"index": description, "effort": effort}


def _pynndescent(X, n_neighbors):
    from pynndescent import NNDescent

    return NNDescent(X, n_neighbors=n_neighbors, n_jobs=-1, random_state=0).neighbor_graph[0]


def _tune_pynndescent(X, k):
    """Its recall of the nearest k rises with the length of the lists that it keeps."""
    sample = Sample(X, k)
    length = _least_effort(lambda n: sample.recall(_pynndescent(X, n)[sample.rows]), k + 1)
    return {"n_neighbors": length}
