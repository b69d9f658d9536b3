"""Neighbour search alone, exact and approximate."""

from functools import partial

import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.approximate import RECALL, Sample, faiss_peer, pynndescent_peer
from benchmarks.harness import Case, Peer
from benchmarks.machine import import_faiss

K = 90


def exact(X, k=K, **options):
    return es.nearest_neighbors(X, k, method="exact", **options).distances


def approximate(X, k):
    return es.nearest_neighbors(X, k, method="approximate").indices


def scikit_learn(X, k=K, **options):
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k, n_jobs=-1, **options).fit(X).kneighbors()[0]


def intelex_lists(X):
    """Give distances and indices, as the next two do. Each row's first neighbour is itself."""
    from sklearnex.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=K + 1, algorithm="brute").fit(X).kneighbors(X)


def kd_tree_lists(X, k=K):
    from scipy.spatial import KDTree

    return KDTree(X).query(X, k + 1, workers=-1)


def faiss_lists(X):
    index = import_faiss().IndexFlatL2(X.shape[1])
    index.add(X)
    squares, indices = index.search(X, K + 1)
    return np.sqrt(squares.clip(0)), indices


def distances_of(lists, X, **options):
    return lists(X, **options)[0]


def indices_of(lists, X):
    return lists(X)[1]


def same_distances(_, ours, theirs):
    # The peers work in the data's precision, and lose digits between near rows.
    gap = np.max(abs(ours[:, -1] - theirs[:, -1]) / np.median(ours[:, -1]))
    assert gap < 1e-3, f"k-th distances differ by {gap:.0e}"
    return f"k-th distances within {gap:.0e}"


def both_recalls(X, ours, theirs):
    sample = Sample(X, ours.shape[1])
    our_recall, their_recall = (sample.recall(found[sample.rows]) for found in (ours, theirs))
    assert our_recall >= RECALL, f"our recall is {our_recall:.4f}"
    return f"recall {our_recall:.4f}, theirs {their_recall:.4f}"


def exact_case(name, load, peers, **options):
    return Case(f"exact, {name}", load, partial(exact, **options), peers, same_distances)


def approximate_case(name, load, k, peers, **options):
    ours = partial(approximate, k=k)
    return Case(f"approximate, {name}", load, ours, peers, both_recalls, some_rows, **options)


def some_rows(X):
    return X[:10_000]


def repeated_rows():
    return datasets.fashion(2000)[np.random.default_rng(0).integers(2000, size=30_000)]


def million():
    return datasets.shifted_fashion(1_000_000)


def intelex(floor=1):
    return Peer("scikit-learn-intelex", partial(distances_of, intelex_lists), floor)


def kd_tree(k=K, floor=1):
    return Peer("SciPy KDTree", partial(distances_of, kd_tree_lists, k=k), floor)


FAISS_FLAT = Peer("FAISS's flat index", partial(distances_of, faiss_lists))

CASES = [
    exact_case("Fashion", datasets.fashion, [intelex(3), FAISS_FLAT]),
    exact_case("noise 40,000×50", datasets.noise, [intelex(2), FAISS_FLAT]),
    exact_case(
        "noise 10,000×2,000", partial(datasets.noise, 10_000, 2000), [intelex(), FAISS_FLAT]
    ),
    exact_case(
        "noise 100×10",
        partial(datasets.noise, 100, 10),
        [Peer("scikit-learn", scikit_learn), kd_tree()],
    ),
    exact_case("pixels 262,144×5", datasets.photograph_pixels, [kd_tree()]),
    exact_case(
        "noise 1,000,000×2, k = 15",
        partial(datasets.noise, 1_000_000, 2, np.float64),
        [kd_tree(15)],
        k=15,
    ),
    exact_case(
        "Fashion 20,000, k = 900",
        partial(datasets.fashion, 20_000),
        [Peer("scikit-learn", partial(scikit_learn, k=900))],
        k=900,
    ),
    exact_case("30,000 copies of 2,000 rows", repeated_rows, [intelex()]),
    approximate_case(
        "Fashion",
        datasets.fashion,
        K,
        [faiss_peer(family, datasets.fashion, K, 1.5) for family in ("IVF", "HNSW")],
    ),
    approximate_case(
        "sentences 50,000×384",
        datasets.sentence_embeddings,
        K,
        [
            faiss_peer("HNSW", datasets.sentence_embeddings, K, 1),
            Peer(FAISS_FLAT.name, partial(indices_of, faiss_lists)),
        ],
    ),
    approximate_case(
        "Fashion, k = 14", datasets.fashion, 14, [pynndescent_peer(datasets.fashion, 14, 1)]
    ),
    approximate_case(
        "shifted Fashion 1,000,000×50, k = 14",
        million,
        14,
        [pynndescent_peer(million, 14, 4)],
        runs=2,
    ),
]
