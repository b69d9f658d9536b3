"""t-SNE's objective and gradient, the slow and obvious way, in float64."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors


def kernel(points, others, dof=1):
    return (1 + cdist(points, others, "sqeuclidean") / dof) ** -dof


def weighted_offsets(weights, points, others):
    """Σⱼ wᵢⱼ (yᵢ − yⱼ)."""
    return weights.sum(axis=1)[:, None] * points - weights @ others


def own_kernel(points, dof=1):
    return kernel(points, points, dof) - np.eye(len(points))


def gradient(affinity, points, exaggeration=1.0, dof=1):
    p, near = affinity.toarray() / affinity.sum(), own_kernel(points, dof)
    strengths = (exaggeration * p - near / near.sum()) * near ** (1 / dof)
    return 4 * weighted_offsets(strengths, points, points)


def kl_divergence(affinity, points, dof=1):
    p, near = affinity.toarray() / affinity.sum(), own_kernel(points, dof)
    return np.sum(p[p > 0] * np.log(p[p > 0] * near.sum() / near[p > 0]))


def nearest(points, k):
    return NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False)


def purity(points, labels, k=5):
    """The share of each point's neighbours on the map that have its label."""
    return np.mean(labels[nearest(points, k)] == labels[:, None])
