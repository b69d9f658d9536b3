"""t-SNE's maps beside openTSNE's, each at its defaults, and judged with none of either's code."""

import numpy as np
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from benchmarks import datasets
from benchmarks.accuracy._labelled import print_header
from benchmarks.suites import maps
from benchmarks.suites.graph import scikit_learn_graph

MARGIN = 0.01
SEEDS = range(5)
SIZES = (2000, 2), (5000, 2), (2000, 3)


def scores(rows, classes, points):
    """Give the KL divergence from scikit-learn's graph, and three measures that know no graph."""
    points = np.asarray(points, np.float64)
    true = NearestNeighbors(n_neighbors=10).fit(rows).kneighbors()[1]
    return (
        maps.exact_kl_divergence(scikit_learn_graph(rows), points),
        maps.neighbors_kept(true, points),
        KNeighborsClassifier(10).fit(points, classes).score(None, classes),
        trustworthiness(rows, points, n_neighbors=10),
    )


def both_scores(n_rows, n_components, seed):
    """Both start from the principal components, which no seed moves, so it draws the rows too."""
    chosen = np.random.default_rng(seed).choice(70_000, n_rows, replace=False)
    rows, classes = datasets.fashion()[chosen], datasets.fashion_labels()[chosen]
    options = {"n_components": n_components, "random_state": seed}
    return [scores(rows, classes, run(rows, **options)) for run in (maps.ours, maps.opentsne)]


def report():
    print_header("Fashion-MNIST", "KL", "Neighbours kept", "Their vote", "Trustworthiness")
    is_met = True
    for n_rows, n_components in SIZES:
        we, they = np.stack([both_scores(n_rows, n_components, seed) for seed in SEEDS], axis=1)
        leads = (we - they).mean(axis=0)
        errors = (we - they).std(axis=0, ddof=1) / np.sqrt(len(SEEDS))
        cells = map("{:.3f} ({:+.4f} ± {:.4f})".format, we.mean(axis=0), leads, errors)
        print(f"| {n_rows:,} rows, {n_components} dimensions | {' | '.join(cells)} |", flush=True)
        is_met &= leads[0] < MARGIN and leads[1:].min() > -MARGIN
    print(f"\nIn brackets: ours less openTSNE's, with its standard error over {len(SEEDS)} seeds.")
    return is_met
