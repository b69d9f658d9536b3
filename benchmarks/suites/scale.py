"""Ten million rows of augmented Fashion, with no options. This suite runs only when named."""

from functools import partial

import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Growth
from benchmarks.suites.growth import some_rows

N_CHECKED = 2000


def clusters_and_map(rows):
    """Both results are held to the end. The first rows are a random sample."""
    clusters = es.Leiden().fit_predict(rows)
    umap = es.UMAP().fit(rows)
    lists = umap.neighbor_graph_.neighbors
    return clusters, umap.embedding_, lists.indices[:N_CHECKED].copy(), lists.recall


def check(rows, result):
    from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

    clusters, points, found, claimed = result
    brute_force = NearestNeighbors(n_neighbors=found.shape[1] + 1, algorithm="brute").fit(rows)
    true = brute_force.kneighbors(rows[:N_CHECKED], return_distance=False)
    recall = (found[:, :, None] == true[:, None]).any(axis=2).mean()
    assert recall >= 0.99, f"the recall is {recall:.4f}"
    voters, asked = slice(N_CHECKED, 200_000), slice(N_CHECKED)
    vote = KNeighborsClassifier(15).fit(points[voters], clusters[voters])
    return (
        f"recall {recall:.4f} by brute force, {claimed:.4f} by our own measure; "
        f"{len(np.unique(clusters))} clusters, which the map's neighbours name for "
        f"{vote.score(points[asked], clusters[asked]):.0%} of rows"
    )


CASES = [
    Case(
        "Leiden clusters and a UMAP, 10,000,000×50",
        partial(datasets.augmented_fashion, 10_000_000),
        clusters_and_map,
        warm_up=some_rows,
        memory_limit_gib=16,
        growth=Growth("1,000,000 rows", partial(datasets.augmented_fashion, 1_000_000), 15),
        check=check,
    )
]
