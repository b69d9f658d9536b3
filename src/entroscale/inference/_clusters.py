"""Clusters from the leading eigenvectors of a graph."""

import warnings
from typing import Any

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.linalg import qr

from entroscale._threads import serial_blas
from entroscale._typing import Array, Floats
from entroscale.affinity import Graph
from entroscale.affinity._spectrum import leading_spectra, numbered_by_size
from entroscale.inference._structure import nearest_across_gaps, without_copies

_EIGENVECTOR_TOLERANCE = 1e-3


def spectral_clusters(
    graph: Graph, n_clusters: int, random_state: Any = 0, n_jobs: int | None = -1
) -> Array:
    """Give each point's cluster, as `SpectralClustering` describes."""
    if n_clusters > graph.n_points:
        raise ValueError(f"n_clusters is {n_clusters}, but X has only {graph.n_points} rows")
    affinity, nodes = without_copies(graph)
    spectra = leading_spectra(affinity, n_clusters, _EIGENVECTOR_TOLERANCE, random_state, n_jobs)
    labels, n_used = np.full(affinity.shape[0], -1), 0
    for spectrum in spectra:
        labels[spectrum.rows] = n_used + _group_directions(spectrum.vectors)
        n_used += len(spectrum.values)

    labels = labels[nodes]
    if (is_stranded := labels < 0).any():
        sources = nearest_across_gaps(graph, is_stranded)
        labels[is_stranded] = n_used - 1 if sources is None else labels[sources]
    labels = numbered_by_size(labels)
    if (n_found := labels.max() + 1) < n_clusters:
        warnings.warn(
            f"n_clusters is {n_clusters}, but only {n_found} were found "
            f"among the {affinity.shape[0]} distinct row(s)",
            stacklevel=3,
        )
    return labels


def _group_directions(vectors: Floats) -> Array:
    """Group the rows by direction, into as many groups as there are columns."""
    n_groups = vectors.shape[1]
    if n_groups == 1:
        return np.zeros(len(vectors), np.intp)
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    with serial_blas():
        # Pivoting picks rows that are nearly orthogonal, so k-means needs no second start.
        pivots = qr(vectors.T, mode="r", pivoting=True, check_finite=False)[1][:n_groups]
        centres, _ = kmeans(directions, directions[pivots], check_finite=False)
        groups: Array = vq(directions, centres, check_finite=False)[0]
    return groups
