"""Jobs at which a peer is as fast as we are, or faster. The floors only guard against worse."""

from dataclasses import replace
from functools import partial

import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Peer, whole
from benchmarks.suites import clusters, formats, inference, normalization, search, tensors

N_QUERIES, N_FOUND = 10, 15


def query(X):
    return es.nearest_neighbors(X, N_FOUND, queries=X[:N_QUERIES] + 1).distances


def query_in_scikit_learn(X):
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=N_FOUND).fit(X).kneighbors(X[:N_QUERIES] + 1)[0]


def one_thread_kd_tree(X, k):
    """On so few rows, starting threads would cost it more than they save."""
    from scipy.spatial import KDTree

    return KDTree(X).query(X, k + 1)[0]


def wide_case(n):
    peer = Peer("scikit-learn", partial(search.scikit_learn, k=N_FOUND), 0.25)
    load = partial(datasets.noise, n, 2000)
    return search.exact_case(f"noise {n:,}×2,000, k = {N_FOUND}", load, [peer], k=N_FOUND)


def narrow_case(n, k):
    peer = Peer("SciPy KDTree", partial(one_thread_kd_tree, k=k), 0.15)
    load = partial(datasets.noise, n, 2, np.float64)
    return search.exact_case(f"noise {n:,}×2, k = {k}", load, [peer], k=k)


def in_scanpy(rows):
    import scanpy

    cells = scanpy.AnnData(rows)
    scanpy.pp.neighbors(cells, use_rep="X")
    scanpy.tl.leiden(cells, flavor="igraph", n_iterations=2)


def images():
    return datasets.noise(16, 64**3).reshape(16, 64, 64, 64)


def table_of(n):
    import pandas as pd

    return pd.DataFrame(datasets.noise(n, 10, np.float64)).add_prefix("x")


def write_aligned(path, n):
    np.savetxt(path, table_of(n), "%12.5f")


def write_thousands(path, n):
    (1e6 * table_of(n)).to_csv(path, index=False, float_format="{:,.2f}".format)


def write_named(path, n):
    table_of(n).rename(index="row {}".format).to_parquet(path)


def read_with_pandas(reader, path, **options):
    import pandas as pd

    return np.ascontiguousarray(getattr(pd, reader)(path, **options))


def reading_case(title, name, write, n, floor, reader, **options):
    peer = Peer("pandas", partial(read_with_pandas, reader, **options), floor)
    return formats.reading_case(f"{title}, {n:,}×10", name, write, n, peer)


CASES = [
    Case(
        f"{N_QUERIES} queries of noise 200,000×50, with no kept index",
        partial(datasets.noise, 200_000),
        query,
        [Peer("scikit-learn", query_in_scikit_learn, 0.2)],
        search.same_distances,
    ),
    wide_case(100),
    wide_case(1500),
    narrow_case(100, N_FOUND),
    narrow_case(300, 1),
    replace(
        inference.spreading_case("500 digits", partial(inference.digits, 500), 0.4), agree=None
    ),
    Case(
        "rows to clusters, resolution chosen, Fashion 300×50",
        partial(datasets.fashion, 300),
        clusters.clusters,
        [Peer("scanpy, at one resolution", in_scanpy, 0.05)],
    ),
    normalization.transform_case(
        "DN without whitening",
        normalization.PLAIN,
        10,
        64,
        [Peer("NumPy with einsum", normalization.numpy_divide, 0.1)],
    ),
    Case(
        "DN layer over the channels of 16×64×64×64",
        images,
        tensors.our_layer,
        [Peer("the PyTorch one-liner", tensors.one_liner, 0.35)],
        tensors.layers_agree,
        whole,
    ),
    reading_case(
        "text aligned with spaces",
        "a.txt",
        write_aligned,
        200_000,
        0.15,
        "read_csv",
        sep=r"\s+",
        header=None,
    ),
    reading_case(
        "CSV with thousands separators",
        "b.csv",
        write_thousands,
        200_000,
        0.1,
        "read_csv",
        thousands=",",
    ),
    reading_case("Parquet with row names", "a.parquet", write_named, 10**6, 0.15, "read_parquet"),
]
