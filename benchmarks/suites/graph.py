"""From rows, distances or neighbours to the symmetric graph, at perplexity 30."""

from functools import partial

import numpy as np
from joblib import cpu_count

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Peer, whole
from benchmarks.suites.search import K, intelex_lists, kd_tree_lists

PERPLEXITY = 30


@datasets.cached
def fashion_sq_distances():
    """In float32, which is all that scikit-learn's bisection takes."""
    return (es.nearest_neighbors(datasets.fashion(), K).distances ** 2).astype(np.float32)


def calibrate(sq_distances, solver="halley"):
    return es.calibrate(sq_distances, PERPLEXITY, solver=solver, n_jobs=1)


def scikit_learn_bisection(sq_distances):
    from sklearn.manifold._utils import _binary_search_perplexity

    return _binary_search_perplexity(sq_distances, PERPLEXITY, 0)


def calibrations_agree(_, ours, theirs):
    evaluations = ours.n_evaluations.mean()
    assert evaluations <= 3.5, f"{evaluations:.2f} evaluations a row"
    counts = f"{evaluations:.2f} evaluations a row"
    if isinstance(theirs, es.Calibration):
        counts, theirs = f"{counts} against {theirs.n_evaluations.mean():.1f}", theirs.probabilities
    gap = np.abs(ours.probabilities - theirs).max()
    assert gap < 1e-4, f"probabilities differ by {gap:.1e}"
    return f"probabilities within {gap:.0e}; {counts}"


def graph(X, metric="euclidean", perplexity=PERPLEXITY):
    return es.EntropicAffinity(perplexity, metric=metric, search="exact").fit(X).affinity_


def scikit_learn_graph(X, metric="euclidean", perplexity=PERPLEXITY):
    """The steps of scikit-learn's t-SNE: search, square, bisect, symmetrize."""
    index = scikit_learn_index(X, metric)
    distances = index.kneighbors_graph(n_neighbors=3 * perplexity, mode="distance")
    return _joint_probabilities(distances, perplexity)


def scikit_learn_index(X, metric="euclidean"):
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=K, metric=metric, n_jobs=-1).fit(X)


def graph_from(lists, X):
    """Another library's search, and then scikit-learn's steps."""
    from scipy.sparse import csr_matrix

    distances, indices = (found[:, 1:].ravel() for found in lists(X))
    pointers = np.arange(0, len(indices) + 1, K)
    return _joint_probabilities(csr_matrix((distances, indices, pointers), (X.shape[0],) * 2))


def intelex_cosine_lists(X):
    distances, indices = intelex_lists(X / np.linalg.norm(X, axis=1, keepdims=True))
    return distances**2 / 2, indices


def sparse_dot_topn_lists(X):
    """A row that shares words with too few others is padded with itself, at a right angle."""
    from sklearn.preprocessing import normalize
    from sparse_dot_topn import sp_matmul_topn

    unit = normalize(X)
    top = sp_matmul_topn(unit, unit.T.tocsr(), K + 1, sort=True, n_threads=cpu_count())
    is_found = np.arange(K + 1) < np.diff(top.indptr)[:, None]
    distances, indices = np.ones(is_found.shape), np.indices(is_found.shape)[0]
    distances[is_found], indices[is_found] = 1 - top.data, top.indices
    return distances, indices


def after_search(name, lists, floor):
    return Peer(f"{name}, then scikit-learn", partial(graph_from, lists), floor)


def intelex(floor, lists=intelex_lists):
    return after_search("scikit-learn-intelex", lists, floor)


def _joint_probabilities(distances, perplexity=PERPLEXITY):
    from sklearn.manifold._t_sne import _joint_probabilities_nn

    distances.data **= 2
    return _joint_probabilities_nn(distances, perplexity, 0)


def opentsne_graph(X):
    from openTSNE.affinity import PerplexityBasedNN

    return PerplexityBasedNN(X, PERPLEXITY, n_jobs=-1, random_state=0).P


def graphs_agree(_, ours, theirs):
    """Ties at the last neighbour, and the peers' own errors, move a little of the weight."""
    ours, theirs = (matrix.astype(np.float64) for matrix in (ours, theirs))
    moved = abs(ours / ours.sum() - theirs / theirs.sum()).sum() / 2
    assert moved < 0.02, f"{moved:.1%} of the weight differs"
    return f"{moved:.1e} of the weight differs"


def graph_case(name, load, floor, *other_peers, metric="euclidean", **options):
    peer = Peer("scikit-learn", partial(scikit_learn_graph, metric=metric), floor)
    ours = partial(graph, metric=metric)
    return Case(name, load, ours, [peer, *other_peers], graphs_agree, **options)


def digits():
    from sklearn.datasets import load_digits

    return load_digits().data


@datasets.cached
def blood_cells():
    """scanpy's pbmc68k_reduced (10x Genomics): 700 cells by 765 scaled genes."""
    import scanpy

    return scanpy.datasets.pbmc68k_reduced().X


def fashion_distance_matrix():
    from sklearn.metrics import euclidean_distances

    return euclidean_distances(datasets.fashion(10_000))


def top_left_corner(matrix):
    return matrix[:1000, :1000]


def fitted_and_new(n_new):
    X = datasets.fashion()
    fitted = es.EntropicAffinity(PERPLEXITY).fit(X[:60_000])
    return fitted, scikit_learn_index(X[:60_000]), X[60_000:][:n_new]


def transform(data):
    fitted, _, new = data
    return fitted.transform(new)


def peers_transform(data):
    """scikit-learn's bisection takes a few rows for a square matrix, and drops its diagonal."""
    from openTSNE.affinity import joint_probabilities_nn

    _, index, new = data
    distances, indices = index.kneighbors(new)
    return joint_probabilities_nn(
        indices, distances, [PERPLEXITY], False, "point-wise", index.n_samples_fit_, cpu_count()
    )


def transform_case(name, n_new):
    peers = [Peer("scikit-learn's search, openTSNE's bisection", peers_transform)]
    return Case(name, partial(fitted_and_new, n_new), transform, peers, graphs_agree, whole)


CASES = [
    Case(
        "calibrate Fashion, one thread",
        fashion_sq_distances,
        calibrate,
        [
            Peer("scikit-learn, to 1e-5", scikit_learn_bisection, 40),
            Peer("entroscale's bisection", partial(calibrate, solver="bisection")),
        ],
        calibrations_agree,
    ),
    graph_case(
        "graph, Fashion 70,000×50",
        datasets.fashion,
        22,
        intelex(6),
        Peer("openTSNE (approximate)", opentsne_graph, 9),
        memory_limit_gib=1,
        runs=2,
    ),
    graph_case("graph, raw Fashion 30,000×784", datasets.fashion_raw, 2, intelex(2)),
    graph_case("graph, raw Fashion 5,000×784", partial(datasets.fashion_raw, 5000), 3, intelex(1)),
    graph_case("graph, blood cells 700×765", blood_cells, 3, intelex(1)),
    graph_case("graph, noise 40,000×50", datasets.noise, 2, intelex(2)),
    Case(
        "graph, pixels 262,144×5",
        datasets.photograph_pixels,
        graph,
        [after_search("SciPy's KD-tree", kd_tree_lists, 2)],
        graphs_agree,
    ),
    graph_case("graph, digits 1,797×64", digits, 1, intelex(1)),
    graph_case(
        "cosine graph, sentences 50,000×384",
        datasets.sentence_embeddings,
        2,
        intelex(1, intelex_cosine_lists),
        metric="cosine",
    ),
    graph_case("graph, sparse word counts, 20,000 rows", datasets.word_counts, 2),
    graph_case(
        "cosine graph, sparse word counts, 20,000 rows",
        datasets.word_counts,
        2,
        after_search("sparse_dot_topn", sparse_dot_topn_lists, 1),
        metric="cosine",
    ),
    graph_case(
        "graph, distance matrix 10,000×10,000",
        fashion_distance_matrix,
        1,
        metric="precomputed",
        warm_up=top_left_corner,
    ),
    transform_case("transform 10,000 rows into 60,000", 10_000),
    transform_case("transform one row into 60,000", 1),
]
