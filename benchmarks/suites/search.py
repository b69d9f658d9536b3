"""Neighbour search alone, exact and approximate."""

from functools import cache, partial

import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Peer

K = 90
RECALL = 0.99


def exact(X, k=K, **options):
    return es.nearest_neighbors(X, k, method="exact", **options).distances


def approximate(X):
    return es.nearest_neighbors(X, K, method="approximate").indices


def scikit_learn(X, k=K, **options):
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k, n_jobs=-1, **options).fit(X).kneighbors()[0]


def intelex(X):
    from sklearnex.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=K + 1, algorithm="brute").fit(X).kneighbors(X)[0][:, 1:]


def kd_tree(X, k=K):
    from scipy.spatial import KDTree

    return KDTree(X).query(X, k + 1, workers=-1)[0][:, 1:]


def same_distances(_, ours, theirs):
    # The peers work in the data's precision, and lose digits between near rows.
    gap = np.max(abs(ours[:, -1] - theirs[:, -1]) / np.median(ours[:, -1]))
    assert gap < 1e-3, f"k-th distances differ by {gap:.0e}"
    return f"k-th distances within {gap:.0e}"


def recall(X, indices, rows):
    """Give the share of the true neighbours of `rows` among their `indices`, by brute force."""
    from scipy.spatial.distance import cdist

    distances = cdist(X[rows], X)
    distances[np.arange(len(rows)), rows] = np.inf
    kth = np.partition(distances, K - 1, axis=1)[:, K - 1 : K]
    found = (np.take_along_axis(distances, indices, axis=1) <= kth) & (indices >= 0)
    return found.sum() / (len(rows) * K)


def sample(X):
    return np.random.default_rng(0).choice(len(X), 1000, replace=False)


def both_recalls(X, ours, theirs):
    rows = sample(X)
    our_recall, their_recall = (recall(X, found[rows], rows) for found in (ours, theirs))
    assert our_recall >= RECALL, f"our recall is {our_recall:.4f}"
    return f"recall {our_recall:.4f}, theirs {their_recall:.4f}"


def faiss_index(X, description):
    import faiss

    index = faiss.index_factory(X.shape[1], description)
    if description.startswith("IVF"):
        index.cp.min_points_per_centroid = 1  # Or it prints a warning during the warm-up.
    index.train(X)
    index.add(X)
    return index


def faiss_search(index, queries, effort):
    import faiss

    knob = "efSearch" if hasattr(index, "hnsw") else "nprobe"
    faiss.ParameterSpace().set_index_parameter(index, knob, effort)
    return index.search(queries, K + 1)[1]


@cache
def tuned_faiss(load, family):
    """Give the quickest index of a family at the target recall, and the least effort for it."""
    import time

    X = load()
    rows, timings = sample(X), []
    truth = es.nearest_neighbors(X, K + 1, queries=X[rows], method="exact").indices
    for description in family:
        start = time.perf_counter()
        index = faiss_index(X, description)
        building = time.perf_counter() - start
        effort, share = 3, 0.0
        while share < RECALL:
            effort, start = effort + 1 + effort // 16, time.perf_counter()
            found = faiss_search(index, X[rows], effort)
            searching = (time.perf_counter() - start) * len(X) / len(rows)
            share = ((found[:, :, None] == truth[:, None]).sum() / len(rows) - 1) / K
        timings.append((building + searching, description, effort))
    return min(timings)[1:]


def faiss_at_recall(load, family, X):
    """The warm-up does the tuning, which is therefore not timed."""
    description, effort = tuned_faiss(load, family)
    return faiss_search(faiss_index(X, description), X, effort)


def against_faiss(name, load, floor):
    families = {
        "FAISS IVF": ("IVF128,Flat", "IVF256,Flat", "IVF512,Flat", "IVF1024,Flat"),
        "FAISS HNSW": ("HNSW8", "HNSW16", "HNSW32"),
    }
    peers = [Peer(who, partial(faiss_at_recall, load, f), floor) for who, f in families.items()]
    return Case(name, load, approximate, peers, both_recalls)


def exact_case(name, load, peers, **options):
    return Case(f"exact, {name}", load, partial(exact, **options), peers, same_distances)


def repeated_rows():
    return datasets.fashion(2000)[np.random.default_rng(0).integers(2000, size=30_000)]


SCIKIT_LEARN, KD_TREE = Peer("scikit-learn", scikit_learn), Peer("SciPy KDTree", kd_tree)
INTELEX = Peer("scikit-learn-intelex", intelex)

CASES = [
    exact_case("Fashion", datasets.fashion, [Peer(INTELEX.name, intelex, 3)]),
    exact_case("noise 40,000×50", datasets.noise, [INTELEX]),
    exact_case("noise 10,000×2,000", partial(datasets.noise, 10_000, 2000), [INTELEX]),
    exact_case("noise 100×10", partial(datasets.noise, 100, 10), [SCIKIT_LEARN, KD_TREE]),
    exact_case("pixels 262,144×5", datasets.photograph_pixels, [KD_TREE]),
    exact_case(
        "noise 1,000,000×2, k = 15",
        partial(datasets.noise, 1_000_000, 2, np.float64),
        [Peer(KD_TREE.name, partial(kd_tree, k=15))],
        k=15,
    ),
    exact_case(
        "Fashion 20,000, k = 900",
        partial(datasets.fashion, 20_000),
        [Peer(SCIKIT_LEARN.name, partial(scikit_learn, k=900))],
        k=900,
    ),
    exact_case("30,000 copies of 2,000 rows", repeated_rows, [INTELEX]),
    against_faiss("approximate, Fashion", datasets.fashion, 1.5),
    against_faiss("approximate, sentences 50,000×384", datasets.sentence_embeddings, 1),
]
