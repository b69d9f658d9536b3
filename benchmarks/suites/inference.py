"""Spectral clusters, labels and outlier selection, each from rows and with default settings."""

import warnings
from functools import partial

import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Peer

N_CLASSES = 10
LABELS_PER_CLASS = 10


def digits(n=None):
    from sklearn.datasets import load_digits

    rows, truth = load_digits(return_X_y=True)
    return rows[:n], truth[:n]


def fashion(n):
    return datasets.fashion(n), datasets.fashion_labels()[:n]


def first_rows(data):
    return tuple(array[:1000] for array in data)


def cluster(data):
    return es.SpectralClustering(N_CLASSES).fit_predict(data[0])


def cluster_in_scikit_learn(data, solver="arpack"):
    from sklearn.cluster import SpectralClustering

    options = {"affinity": "nearest_neighbors", "eigen_solver": solver, "random_state": 0}
    with warnings.catch_warnings(action="ignore"):
        return SpectralClustering(N_CLASSES, n_jobs=-1, **options).fit_predict(data[0])


def clusters_agree(data, ours, theirs):
    from sklearn.metrics import normalized_mutual_info_score

    scores = [normalized_mutual_info_score(data[1], labels) for labels in (ours, theirs)]
    return at_least("NMI", *scores)


def at_least(measure, ours, theirs):
    description = f"{measure} {ours:.3f} against {theirs:.3f}"
    assert ours >= theirs, description
    return description


def segment(pixels):
    with warnings.catch_warnings(action="ignore", category=es.PerplexityWarning):
        return es.SpectralClustering(8).fit_predict(pixels)


def few_labels(truth, per_class=LABELS_PER_CLASS):
    labels = np.full(len(truth), -1)
    for label in range(N_CLASSES):
        labels[np.flatnonzero(truth == label)[:per_class]] = label
    return labels


def spread(data):
    return es.LabelSpreading().fit(data[0], few_labels(data[1])).transduction_


def spread_in_scikit_learn(data, **options):
    from sklearn.semi_supervised import LabelSpreading

    model = LabelSpreading(kernel="knn", n_jobs=-1, **options)
    return model.fit(data[0], few_labels(data[1])).transduction_


def labels_agree(data, ours, theirs):
    hidden = few_labels(data[1]) < 0
    return at_least("accuracy", *((labels == data[1])[hidden].mean() for labels in (ours, theirs)))


def score_outliers(data, n_neighbors=None):
    return es.StochasticOutlierSelection(n_neighbors=n_neighbors).fit(data[0]).outlier_probability_


def score_outliers_in_pyod(data):
    from pyod.models.sos import SOS

    with np.errstate(all="ignore"):
        return SOS().fit(data[0].astype(np.float64)).decision_scores_


def scores_agree(data, ours, theirs, tolerance):
    errors = np.abs(ours - theirs)
    description = f"mean difference {errors.mean():.1g}, largest {errors.max():.1g}"
    assert errors.mean() < tolerance, description
    return description


def clustering_case(name, load, floor):
    lobpcg = partial(cluster_in_scikit_learn, solver="lobpcg")
    peers = [
        Peer("scikit-learn", cluster_in_scikit_learn, floor),
        Peer("scikit-learn, LOBPCG", lobpcg, floor),
    ]
    return Case(f"spectral clustering, {name}", load, cluster, peers, clusters_agree, first_rows)


def spreading_case(name, load, floor):
    farther = partial(spread_in_scikit_learn, alpha=0.95, max_iter=1000)
    peers = [
        Peer("scikit-learn", spread_in_scikit_learn, floor),
        Peer("scikit-learn, alpha 0.95", farther, floor),
    ]
    return Case(f"label spreading, {name}", load, spread, peers, labels_agree, first_rows)


def outlier_case(name, load, n_neighbors, tolerance):
    ours = partial(score_outliers, n_neighbors=n_neighbors)
    agree = partial(scores_agree, tolerance=tolerance)
    peers = [Peer("PyOD", score_outliers_in_pyod, 2)]
    return Case(f"outlier selection, {name}", load, ours, peers, agree, first_rows)


CASES = [
    clustering_case("digits", digits, 1),
    clustering_case("Fashion 20,000", partial(fashion, 20_000), 2),
    Case("segmentation of 262,144 pixels", datasets.photograph_pixels, segment),
    spreading_case("digits", digits, 1),
    spreading_case("Fashion 20,000", partial(fashion, 20_000), 2),
    outlier_case("200 digits", partial(digits, 200), None, 0.005),
    outlier_case("Fashion 5,000", partial(fashion, 5000), None, 0.005),
    outlier_case("Fashion 5,000, all neighbours", partial(fashion, 5000), "all", 1e-5),
]
