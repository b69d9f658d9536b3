"""The slow, obvious neighbour search."""

import numpy as np
from scipy.spatial.distance import cdist


def all_distances(X, queries=None, metric="euclidean"):
    """Give every distance in float64, with inf for a row against itself."""
    X = np.asarray(X, np.float64)
    asked = X if queries is None else np.asarray(queries, np.float64)
    # A power of two changes no digit, and keeps the squares in range.
    unit = 2.0 ** np.frexp(np.abs(X).max())[1] if metric == "euclidean" else 1.0
    distances = cdist(asked / unit, X / unit, metric) * unit
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    return distances


def brute_force(X, k, queries=None, metric="euclidean"):
    distances = all_distances(X, queries, metric)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return indices, np.take_along_axis(distances, indices, axis=1)


def assert_nearest(found, X, queries=None, metric="euclidean", atol=0.0):
    """Require the true neighbours in order, but for distances that agree to rounding."""
    distances = all_distances(X, queries, metric)
    k = found.indices.shape[1]
    close = {"rtol": 1e-12, "atol": atol}
    np.testing.assert_allclose(found.distances, np.sort(distances, axis=1)[:, :k], **close)
    np.testing.assert_allclose(
        found.distances, np.take_along_axis(distances, found.indices, axis=1), **close
    )
    assert (np.diff(np.sort(found.indices, axis=1)) > 0).all()
    assert (np.diff(found.distances) >= 0).all()
