"""t-SNE from rows to map, and the picture of a map."""

import tempfile
from functools import partial
from pathlib import Path

import numba
import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Peer


def ours(rows, **parameters):
    return es.TSNE(**parameters).fit_transform(rows)


def opentsne(rows, random_state=0, **parameters):
    import openTSNE

    return np.asarray(openTSNE.TSNE(n_jobs=-1, random_state=random_state, **parameters).fit(rows))


def scikit_learn(rows):
    from sklearn.manifold import TSNE

    return TSNE(max_iter=750, n_jobs=-1, random_state=0).fit_transform(rows)


def intelex(rows):
    from sklearnex.manifold import TSNE

    return TSNE(max_iter=750, n_jobs=-1, random_state=0).fit_transform(rows)


def manifolds_rs(rows, approx):
    import manifolds_rs

    return manifolds_rs.TSNE(n_epochs=750, approx=approx).fit_transform(rows)


@numba.njit(fastmath=True, error_model="numpy")
def kernel_sum(x, y, z):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            total += 2 / (1 + (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2)
    return total


def exact_kl_divergence(affinity, points):
    """KL(P‖Q), with Q normalized over every pair, in float64 and with none of our kernels."""
    total = kernel_sum(*np.pad(points.T, ((0, 3 - points.shape[1]), (0, 0))).copy())
    edges = affinity.tocoo()
    p = edges.data / edges.data.sum(dtype=np.float64)
    one_plus_r2 = 1 + sum((axis[edges.row] - axis[edges.col]) ** 2 for axis in points.T)
    return float(p @ np.log(p.astype(np.float64) * one_plus_r2 * total))


def neighbors_kept(true_neighbors, points):
    from scipy.spatial import KDTree

    found = KDTree(points).query(points, 11)[1][:, 1:]
    return float((found[:, :, None] == true_neighbors[:, None, :10]).any(axis=2).mean())


def as_good(rows, our_map, their_map, kl_slack=1.01):
    graph = es.EntropicAffinity(30, search="exact").fit(rows)
    maps = [np.asarray(points, np.float64) for points in (our_map, their_map)]
    our_kl, their_kl = (exact_kl_divergence(graph.affinity_, points) for points in maps)
    we_keep, they_keep = (neighbors_kept(graph.neighbors_.indices, points) for points in maps)
    figures = (
        f"KL {our_kl:.3f} against {their_kl:.3f}; "
        f"{we_keep:.1%} of 10 neighbours kept against {they_keep:.1%}"
    )
    assert our_kl <= kl_slack * their_kl, figures
    assert we_keep >= they_keep - 0.01, figures
    return figures


def few_rows(rows):
    return rows[:1000]


def some_rows(rows):
    return rows[:4500]  # Enough to reach the mesh.


def labelled_points(n):
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=n)
    return rng.normal(0, 30, (10, 2))[labels] + rng.normal(0, 8, (n, 2)), labels


def some_points(data):
    return data[0][:200_000], data[1][:200_000]


def our_picture(data):
    with tempfile.TemporaryDirectory() as folder:
        es.plot.draw_map(data[0], Path(folder, "map.png"), labels=data[1])


def matplotlib_picture(data):
    from matplotlib.figure import Figure

    figure = Figure((8, 7), 144)
    axes = figure.add_subplot()
    dots = axes.scatter(*data[0].T, c=data[1], cmap="tab10", s=1, linewidths=0)
    axes.legend(*dots.legend_elements(), loc="upper right")
    with tempfile.TemporaryDirectory() as folder:
        figure.savefig(Path(folder, "map.png"))


BARNES_HUT_IN_3D = partial(opentsne, n_components=3, negative_gradient_method="bh")

CASES = [
    Case(
        "t-SNE, Fashion 2,000×50",
        partial(datasets.fashion, 2000),
        ours,
        [
            Peer("openTSNE (approximate search)", opentsne, 4),
            Peer("scikit-learn", scikit_learn, 4),
            Peer("scikit-learn-intelex", intelex),
            Peer("manifolds-rs, Barnes–Hut", partial(manifolds_rs, approx="barnes_hut")),
        ],
        as_good,
        few_rows,
    ),
    Case(
        "t-SNE, Fashion 70,000×50",
        datasets.fashion,
        ours,
        [
            Peer("openTSNE (approximate search)", opentsne, 28),
            Peer("scikit-learn-intelex", intelex, 2.5),
            Peer("manifolds-rs, FFT", partial(manifolds_rs, approx="fft_3k"), 2.5),
        ],
        as_good,
        some_rows,
        memory_limit_gib=1.5,
        runs=2,
    ),
    *(
        Case(
            f"t-SNE in 3 dimensions, Fashion {n:,}×50",
            partial(datasets.fashion, n),
            partial(ours, n_components=3),
            [Peer("openTSNE's Barnes–Hut (approximate search)", BARNES_HUT_IN_3D, 5, limit=60)],
            partial(as_good, kl_slack=1),
            few_rows,
            memory_limit_gib=1.5,
        )
        for n in (7000, 70_000)
    ),
    *(
        Case(
            f"PNG of a map, {n:,} points",
            partial(labelled_points, n),
            our_picture,
            [Peer("Matplotlib's scatter", matplotlib_picture)],
            warm_up=some_points,
        )
        for n in (70_000, 1_000_000)
    ),
]
