"""Whether the symmetric entropic graph gives better clusters and maps than (C + Cᵀ)/2."""

import warnings

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import entroscale as es
from benchmarks.accuracy._tables import tables


def scores(X, y, symmetric):
    narrow, usual = (es.EntropicAffinity(p, symmetric=symmetric).fit(X) for p in (7, None))
    clusters = es.SpectralClustering(y.max() + 1).fit_predict(narrow)
    points = es.TSNE().fit_transform(usual)
    quality = es.map_quality(usual, points)
    agreement = np.mean(y[es.nearest_neighbors(points, 10).indices] == y[:, None])
    return adjusted_rand_score(y, clusters), quality.neighbors_kept, agreement


def report():
    chosen = [table for table in tables("balanced", most_rows=2000) if table.is_numeric]
    with warnings.catch_warnings(action="ignore"):
        plain, symmetric = (
            np.array([scores(scale(table.frame), table.y, choice) for table in chosen])
            for choice in (False, True)
        )
    print(f"| {len(chosen)} tables | Mean of C and Cᵀ | Symmetric | Symmetric is better on |")
    print("|---|---|---|---|")
    names = "Spectral clusters, Rand index", "t-SNE, neighbours kept", "t-SNE, labels agree"
    for name, first, second in zip(names, plain.T, symmetric.T, strict=True):
        print(f"| {name} | {first.mean():.3f} | {second.mean():.3f} | {(second > first).sum()} |")
    return True  # This is a finding, with no floor.
