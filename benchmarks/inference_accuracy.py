"""Print the tables of accuracy in docs/inference.md and docs/libraries.md."""

import warnings
from functools import partial

import numpy as np
import scanpy
from anndata import AnnData
from sklearn import cluster, datasets, semi_supervised
from sklearn.metrics import normalized_mutual_info_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor

import entroscale as es
from benchmarks.suites.inference import digits, fashion, few_labels

SEEDS = range(5)


def print_row(*cells):
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def standardized(rows, truth):
    return (rows - rows.mean(axis=0)) / rows.std(axis=0), truth


def clustering():
    perplexities = 3, 5, 7, 10, 30
    print_header("NMI at perplexity", *perplexities, "scikit-learn")
    for name, (rows, truth) in {
        "Digits": digits(),
        "Fashion-MNIST, 20,000": fashion(20_000),
        "Two moons, 1,000": datasets.make_moons(1000, noise=0.09, random_state=0),
        "Iris": datasets.load_iris(return_X_y=True),
        "Wine, standardized": standardized(*datasets.load_wine(return_X_y=True)),
        "Breast cancer, standardized": standardized(*datasets.load_breast_cancer(return_X_y=True)),
    }.items():
        n_clusters, solver = len(set(truth)), "lobpcg" if len(rows) > 5000 else "arpack"
        options = {"affinity": "nearest_neighbors", "eigen_solver": solver, "random_state": 0}
        models = [es.SpectralClustering(n_clusters, perplexity=each) for each in perplexities]
        models.append(cluster.SpectralClustering(n_clusters, **options))
        print_row(name, *(normalized_mutual_info_score(truth, m.fit_predict(rows)) for m in models))


def spreading():
    peer = partial(semi_supervised.LabelSpreading, kernel="knn")
    models = es.LabelSpreading(), peer(), peer(alpha=0.95, max_iter=1000)
    print_header("Accuracy", "Labels a class", "entroscale", "scikit-learn", "with α = 0.95")
    for name, (rows, truth) in ("Digits", digits()), ("Fashion-MNIST, 20,000", fashion(20_000)):
        for per_class in 1, 10, 100:
            scores = []
            for seed in SEEDS:
                order = np.random.default_rng(seed).permutation(len(rows))
                labels = few_labels(truth[order], per_class)
                found = (model.fit(rows[order], labels).transduction_ for model in models)
                scores.append([(each == truth[order])[labels < 0].mean() for each in found])
            print_row(name, per_class, *np.mean(scores, axis=0))


def outliers():
    selection = es.StochasticOutlierSelection
    models = selection(), selection(n_neighbors="all"), selection(30)
    print_header("Area under ROC", "Default", "All neighbours", "Perplexity 30", "LOF")
    for name, (rows, truth) in ("Digits", digits()), ("Fashion-MNIST", fashion(5000)):
        areas = []
        for seed in SEEDS:
            strangers = np.random.default_rng(seed).choice(rows[truth >= 5], 20, replace=False)
            mixed = np.vstack([strangers, rows[truth < 5]])
            scores = [model.fit(mixed).outlier_probability_ for model in models]
            scores.append(-LocalOutlierFactor().fit(mixed).negative_outlier_factor_)
            areas.append([roc_auc_score(np.arange(len(mixed)) < 20, each) for each in scores])
        print_row(name, *np.mean(areas, axis=0))


def scanpy_tools():
    print_header("Data", "Graph", "Leiden", "UMAP", "Diffusion map")
    cells = scanpy.datasets.pbmc68k_reduced()
    for name, (rows, truth) in {
        "700 blood cells": (cells.obsm["X_pca"], cells.obs["bulk_labels"].to_numpy()),
        "Digits": digits(),
    }.items():
        for graph, connect in (
            ("entroscale", es.interop.scanpy_neighbors),
            ("scanpy", scanpy.pp.neighbors),
        ):
            adata = AnnData(rows)
            connect(adata, use_rep="X")
            scanpy.tl.diffmap(adata)
            scores = []
            for seed in SEEDS:
                scanpy.tl.leiden(adata, flavor="igraph", n_iterations=2, random_state=seed)
                scanpy.tl.umap(adata, random_state=seed)
                votes = (vote(adata.obsm[key], truth) for key in ("X_umap", "X_diffmap"))
                scores.append([normalized_mutual_info_score(truth, adata.obs["leiden"]), *votes])
            print_row(name, graph, *np.mean(scores, axis=0))


def vote(points, truth):
    """Give the share of points whose 10 nearest others vote for their class."""
    return KNeighborsClassifier(10).fit(points, truth).score(None, truth)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in clustering, spreading, outliers, scanpy_tools:
        table()
