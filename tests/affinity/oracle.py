"""Slow, obvious entropic affinities, and rows of distances that are hard to calibrate."""

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import entr, softmax

SOLVERS = ("bisection", "brent", "ridders", "newton", "halley", "euler")


def entropy(probabilities):
    return entr(np.asarray(probabilities, np.float64)).sum(axis=-1)


def solve_row(sq_distances, perplexity):
    """Give one row's probabilities and precision."""
    row = np.asarray(sq_distances, np.float64)
    present = np.isfinite(row)
    if present.sum() <= perplexity:
        return present / max(1, present.sum()), 0.0
    gaps = row - row.min()
    if (gaps == 0).sum() >= perplexity:
        return (gaps == 0) / (gaps == 0).sum(), np.inf
    with np.errstate(divide="ignore", over="ignore"):
        log_gaps = np.log(gaps)

        def at(log_precision):
            return softmax(-np.exp(log_precision + log_gaps))

        root = brentq(lambda u: entropy(at(u)) - np.log(perplexity), -800, 800, xtol=1e-14)
        return at(root), np.exp(root)


def solve(sq_distances, perplexity):
    targets = np.broadcast_to(perplexity, len(sq_distances))
    return tuple(map(np.array, zip(*map(solve_row, sq_distances, targets), strict=True)))


def conditional(X, perplexity, k, metric="euclidean", queries=None):
    """Give the dense C of a float64 brute force."""
    X = np.asarray(X, np.float64)
    distances = cdist(X if queries is None else queries, X, metric)
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    return conditional_of_distances(distances, perplexity, k)


def conditional_of_distances(distances, perplexity, k):
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :k]
    probabilities, _ = solve(np.take_along_axis(distances, nearest, 1) ** 2, perplexity)
    matrix = np.zeros(distances.shape)
    np.put_along_axis(matrix, nearest, probabilities, 1)
    return matrix


def hard_rows(n=12, k=90):
    """Give named tables of unsorted squared distances."""
    rng = np.random.default_rng(0)
    uniform = rng.random((n, k))
    columns = np.arange(k)
    return {
        "uniform": uniform,
        "high dimension": rng.chisquare(2000, (n, k)),
        "far row": 1e12 + uniform,
        "tiny": uniform * 1e-300,
        "denormal": uniform * 1e-315,
        "huge": uniform * 1e308,
        "every magnitude": 10 ** rng.uniform(-300, 300, (n, k)),
        "heavy tail": rng.pareto(0.3, (n, k)),
        "outlier": np.where(columns == 5, 1e200, uniform),
        "cliff": np.where(columns < rng.integers(27, 34, (n, 1)), uniform, 1e12 * (1 + uniform)),
        "two levels": (columns >= rng.integers(1, 40, (n, 1))).astype(float),
        "counts": rng.poisson(6, (n, k)).astype(float),
        "last digit": 1 + rng.integers(0, 9, (n, k)) * 2.0**-52,
        "padded": np.where(columns < rng.integers(0, k, (n, 1)), uniform, np.inf)[:, ::-1],
    }
