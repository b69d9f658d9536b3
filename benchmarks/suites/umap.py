"""UMAP from rows to map, and scanpy's three calls on an AnnData."""

import warnings
from functools import partial

import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Peer


def ours(rows, **parameters):
    return es.UMAP(**parameters).fit_transform(rows)


def umap_learn(rows, **parameters):
    import umap

    warnings.simplefilter("ignore")
    return umap.UMAP(**parameters).fit_transform(rows)  # A seed would cost its default its threads.


def manifolds_rs(rows):
    import manifolds_rs

    return manifolds_rs.UMAP(min_dist=0.1, n_epochs=200).fit_transform(rows)


def our_calls(rows):
    from anndata import AnnData

    adata = AnnData(obsm={"X_pca": rows}, shape=(len(rows), 0))
    es.interop.scanpy_neighbors(adata, use_rep="X_pca")
    es.interop.scanpy_leiden(adata)
    es.interop.scanpy_umap(adata)
    return adata.obsm["X_umap"]


def with_scanpys_neighbors(rows):
    import scanpy
    from pynndescent import PyNNDescentTransformer
    from scipy.sparse import csr_matrix

    class Search(PyNNDescentTransformer):
        """scanpy's own search for many cells. scanpy 1.11 takes no sparse array from it."""

        def fit_transform(self, X, y=None):
            return csr_matrix(super().fit_transform(X))

    warnings.simplefilter("ignore")
    adata = scanpy.AnnData(obsm={"X_pca": rows}, shape=(len(rows), 0))
    scanpy.pp.neighbors(adata, use_rep="X_pca", transformer=Search(15, n_jobs=-1, random_state=0))
    return adata


def scanpys_calls(rows):
    import scanpy

    adata = with_scanpys_neighbors(rows)
    scanpy.tl.leiden(adata, flavor="igraph", n_iterations=2)
    scanpy.tl.umap(adata)
    return adata.obsm["X_umap"]


def as_good(rows, our_map, their_map):
    from sklearn.neighbors import KNeighborsClassifier

    true, classes = es.nearest_neighbors(rows, 10), datasets.fashion_labels()[: len(rows)]
    we, they = (
        (
            es.map_quality(true, points).neighbors_kept,
            KNeighborsClassifier(10).fit(points, classes).score(None, classes),
        )
        for points in (our_map, their_map)
    )
    figures = (
        f"{we[0]:.1%} of 10 neighbours kept against {they[0]:.1%}; "
        f"their vote {we[1]:.1%} against {they[1]:.1%}"
    )
    assert min(np.subtract(we, they)) >= -0.01, figures
    return figures


def some_rows(rows):
    return rows[:5000]  # Enough to reach umap-learn's approximate search.


CASES = [
    Case(
        "UMAP, Fashion 70,000×50",
        datasets.fashion,
        ours,
        [
            Peer("umap-learn (approximate search)", umap_learn, 15),
            Peer("umap-learn's new optimizer", partial(umap_learn, compatibility_layout=False), 2),
            Peer("manifolds-rs, 200 epochs", manifolds_rs, 5),
        ],
        as_good,
        some_rows,
        runs=2,
    ),
    Case(
        "UMAP in 5 dimensions, Fashion 70,000×50",
        datasets.fashion,
        partial(ours, n_components=5),
        [Peer("umap-learn (approximate search)", partial(umap_learn, n_components=5), 8)],
        as_good,
        some_rows,
    ),
    Case(
        "neighbours, Leiden and UMAP on an AnnData, Fashion 70,000×50",
        datasets.fashion,
        our_calls,
        [Peer("scanpy (approximate search)", scanpys_calls, 12)],
        as_good,
        some_rows,
    ),
]
