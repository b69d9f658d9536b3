"""Ordinary data that is hard on numerics: ties, exact zeros, copies and very few rows.

`AWKWARD` maps a name to a function that gives the rows, and each row's planted group or None.
"""

import numpy as np


def bits(n, d):
    return np.random.default_rng(0).integers(0, 2, (n, d)).astype(float), None


def noisy_bits(n):
    rng, groups = np.random.default_rng(1), np.arange(n) % 3
    patterns = np.kron(np.eye(3), np.ones(16))
    return np.abs(patterns[groups] - (rng.random((n, 48)) < 0.08)), groups


def one_hot(n, levels):
    rng = np.random.default_rng(2)
    return np.hstack([np.eye(each)[rng.integers(0, each, n)] for each in levels]), None


def lattice(*sides):
    return np.indices(sides).reshape(len(sides), -1).T.astype(float), None


def blobs(n, n_groups=3, d=8):
    groups = np.arange(n) % n_groups
    return 12 * np.eye(n_groups, d)[groups] + np.random.default_rng(3).normal(size=(n, d)), groups


def unit_vectors(n):
    X, groups = blobs(n, d=16)
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), groups


def copies(n, times):
    X, groups = blobs(n)
    return np.repeat(X, times, axis=0), np.repeat(groups, times)


def box_corners():
    return np.repeat([[0.0, 0], [1, 0], [0, 2], [1, 2]], 50, axis=0), np.repeat(range(4), 50)


AWKWARD = {
    "4 rows": lambda: (np.random.default_rng(4).normal(size=(4, 3)), None),
    "12 rows": lambda: blobs(12, 2),
    "100 rows": lambda: blobs(100),
    "300 bits": lambda: bits(300, 12),
    "5000 bits": lambda: bits(5000, 20),
    "noisy bits": lambda: noisy_bits(600),
    "one-hot": lambda: one_hot(3000, (12, 9, 7, 5)),
    "identity": lambda: (np.eye(60), None),
    "line": lambda: lattice(200),
    "square lattice": lambda: lattice(50, 50),
    "cubic lattice": lambda: lattice(7, 7, 7),
    "unit vectors": lambda: unit_vectors(900),
    "doubled": lambda: copies(150, 2),
    "many copies": lambda: copies(30, 40),
    "box corners": box_corners,
}
