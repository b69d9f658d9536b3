"""The scores of a map, and the symmetric graph."""

import numpy as np
from scipy.special import entr

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Peer


def fashion_20000():
    return datasets.fashion(20_000)


def fashion_5000():
    return datasets.fashion(5000)


def few_rows(rows):
    return rows[:300]


def our_trust(rows):
    quality = es.map_quality(rows, rows[:, :2])
    return quality.trustworthiness, quality.trustworthiness_error


def scikit_learns_trust(rows):
    from sklearn.manifold import trustworthiness

    return trustworthiness(rows, rows[:, :2], n_neighbors=10)


def within_error(_, ours, theirs):
    figures = f"{ours[0]:.4f} ± {ours[1]:.4f} against {theirs:.4f}"
    assert abs(ours[0] - theirs) < 4 * ours[1], figures
    return figures


def our_lisi(rows):
    return es.lisi(rows, datasets.fashion_labels()[: len(rows)])


def harmonypys_lisi(rows):
    from harmonypy import compute_lisi

    return compute_lisi(rows, {"kind": datasets.fashion_labels()[: len(rows)]}, ["kind"])[:, 0]


def same_lisi(_, ours, theirs):
    difference = np.quantile(np.abs(ours / theirs - 1), 0.999)
    assert difference < 1e-3, difference
    return f"99.9% within {difference:.0e}"


def our_symmetric(rows):
    weights = es.EntropicAffinity(30, symmetric=True).fit(rows).affinity_
    return weights.sum(axis=1).A1, np.add.reduceat(entr(weights.data), weights.indptr[:-1])


def torchdrs_symmetric(rows):
    import torch
    from torchdr import SymmetricEntropicAffinity

    # Its steps have a fixed size, so it needs rows in units of about 1.
    weights = SymmetricEntropicAffinity(30)(torch.tensor(rows / rows.std())).numpy() * len(rows)
    return weights.sum(axis=1), entr(weights).sum(axis=1)


def balance(_, ours, theirs):
    ours, theirs = (
        max(np.abs(sums - 1).max(), (np.log(30) - entropies).max())
        for sums, entropies in (ours, theirs)
    )
    assert ours < 1e-8, ours
    return f"worst row off by {ours:.0e}, against {theirs:.0e}"


CASES = [
    Case(
        "scores of a map, Fashion 20,000",
        fashion_20000,
        our_trust,
        [Peer("scikit-learn's trustworthiness", scikit_learns_trust, 20)],
        within_error,
    ),
    Case(
        "LISI, Fashion 20,000",
        fashion_20000,
        our_lisi,
        [Peer("harmonypy", harmonypys_lisi, 50)],
        same_lisi,
    ),
    Case(
        "symmetric entropic graph, Fashion 5,000",
        fashion_5000,
        our_symmetric,
        [Peer("TorchDR", torchdrs_symmetric, 20, limit=20)],
        balance,
        warm_up=few_rows,
    ),
]
