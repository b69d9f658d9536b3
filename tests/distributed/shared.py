"""Data and comparisons for the distributed tests."""

import dask.array as da
import numpy as np
import pandas as pd
from pyarrow import parquet

from entroscale.affinity import Settings, build_graph


def blobs(n, d=6, seed=0, dtype=np.float64):
    random = np.random.default_rng(seed)
    centres = 6 * random.standard_normal((12, d))
    return (centres[random.integers(12, size=n)] + random.standard_normal((n, d))).astype(dtype)


def lattice(n, seed=0):
    """Rows with many copies, and many more equal distances."""
    return np.random.default_rng(seed).integers(7, size=(n, 3)).astype(np.float64)


def mixed(n, seed=0):
    """A table with names, mixed units, a category, a label and gaps."""
    random, X = np.random.default_rng(seed), blobs(n + seed, 4)[seed:]
    X = (X + random.normal(size=X.shape)) * [1, 1000, 0.01, 1]
    X[random.random(X.shape) < 0.03] = np.nan
    frame = pd.DataFrame(X, [f"p{seed}-{row}" for row in range(n)], list("abcd"))
    frame["site"] = random.choice(["north", "south", None], n, p=[0.5, 0.45, 0.05])
    return frame.assign(kind=np.where(frame.a > 0, "oak", "elm"))


def uneven(X):
    """Chunks of all sizes: empty ones first, last and between, and the columns cut too."""
    sizes = (0, 1, len(X) // 2, 0, 0, len(X) - len(X) // 2 - 2, 1, 0)
    return da.from_array(X, chunks=(sizes, (1, X.shape[1] - 1)))


def local_graph(X, **settings):
    return build_graph(X, Settings(search="exact", **settings))


def assert_same_graph(graph, local):
    indices, distances, probabilities, precision, status = da.compute(*graph)
    np.testing.assert_array_equal(indices, local.neighbors.indices, strict=True)
    np.testing.assert_array_equal(distances, local.neighbors.distances, strict=True)
    np.testing.assert_array_equal(probabilities, local.calibration.probabilities, strict=True)
    np.testing.assert_array_equal(precision, local.calibration.precision, strict=True)
    np.testing.assert_array_equal(status, local.calibration.status, strict=True)


def assert_same_edges(folder, local):
    edges, expected = parquet.read_table(folder), local.affinity.tocoo()
    assert edges.column_names == ["source", "target", "weight"]
    np.testing.assert_array_equal(edges["source"], expected.row)
    np.testing.assert_array_equal(edges["target"], expected.col)
    np.testing.assert_array_equal(edges["weight"].to_numpy(), expected.data, strict=True)
