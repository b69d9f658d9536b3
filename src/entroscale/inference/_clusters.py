"""Clusters from the leading eigenvectors of a graph."""

from typing import Any

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.linalg import qr
from scipy.sparse import diags

from entroscale._core.blas import serial_blas
from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Floats
from entroscale._core.warnings import warn_caller
from entroscale.affinity import Graph, calibrated, graph_of_groups, numbered_in_order
from entroscale.inference._distinct import distinct_rows
from entroscale.inference._gaps import nearest_across_gaps
from entroscale.spectral import components_by_size, leading_spectra

_EIGENVECTOR_TOLERANCE = 1e-3


def spectral_clusters(
    graph: Graph,
    n_clusters: int,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Array:
    """Give each point's cluster, as `SpectralClustering` does."""
    if n_clusters > graph.n_points:
        raise bad_parameter("n_clusters", f"is {n_clusters}, but X has only {graph.n_points} rows")
    distinct = distinct_rows(graph, n_clusters)
    found = _cluster(calibrated(distinct.graph), distinct.masses, n_clusters, random_state, n_jobs)
    labels = distinct.shared(found)
    if (n_found := labels.max() + 1) < n_clusters:
        warn_caller(
            f"n_clusters is {n_clusters}, but only {n_found} were found "
            f"among the {distinct.graph.n_points} distinct row(s)",
            UserWarning,
        )
    return labels


def _cluster(
    graph: Graph, masses: Array, n_clusters: int, random_state: Any, n_jobs: int | None
) -> Array:
    """Cluster points that each stand for `masses` rows."""
    affinity = graph.new_affinity()
    if masses.max() > 1:
        affinity = affinity + diags(masses - 1.0, format="csr")
    spectra = leading_spectra(affinity, n_clusters, _EIGENVECTOR_TOLERANCE, random_state, n_jobs)
    labels, n_used = np.full(graph.n_points, -1), 0
    for spectrum in spectra:
        labels[spectrum.rows] = n_used + _group_directions(spectrum.vectors, masses[spectrum.rows])
        n_used += len(spectrum.values)
    is_stranded = labels < 0
    if not is_stranded.any():
        return labels

    # There are more components than clusters. All groupings cut no edge, so distances decide.
    if graph.rows is None:
        labels[is_stranded] = n_used - 1
    elif masses[is_stranded].sum() < masses[spectra[-1].rows].sum():
        nearest = nearest_across_gaps(graph, affinity, is_stranded)
        labels[is_stranded] = np.where(nearest < 0, 0, labels[nearest])
    else:
        components = numbered_in_order(components_by_size(affinity))
        coarse = graph_of_groups(graph, components)
        coarse_masses = np.bincount(components.repeat(masses))
        labels = _cluster(coarse, coarse_masses, n_clusters, random_state, n_jobs)[components]
    return labels


def _group_directions(vectors: Floats, masses: Array) -> Array:
    """Group the rows by direction, into as many groups as there are columns."""
    n_groups = vectors.shape[1]
    if n_groups == 1:
        return np.zeros(len(vectors), np.intp)
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    with serial_blas():
        # Pivoting picks rows that are nearly orthogonal, so k-means needs no second start.
        pivots = qr(vectors.T, mode="r", pivoting=True, check_finite=False)[1][:n_groups]
        centres, _ = kmeans(
            directions.repeat(masses, axis=0), directions[pivots], check_finite=False
        )
        groups: Array = vq(directions, centres, check_finite=False)[0]
    return groups
