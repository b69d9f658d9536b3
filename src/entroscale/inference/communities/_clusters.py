"""Leiden's clusters of a graph's rows, or of any matrix of weights, without scikit-learn."""

import math
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, diags

from entroscale._core import progress
from entroscale._core.messages import bad_parameter
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import as_count, as_generator, check_sparse, is_sparse
from entroscale.affinity import Graph, calibrated
from entroscale.inference._distinct import distinct_rows
from entroscale.inference._locality import is_large
from entroscale.inference.communities._choice import Choice, Level
from entroscale.inference.communities._leiden import Optimizer
from entroscale.inference.communities._network import network_of
from entroscale.inference.communities._sketch import sketch
from entroscale.spectral import numbered_by_size

# So few distinct rows have no shape to go by. If each has this many copies, those are the clusters.
_FEW_ROWS, _MANY_COPIES = 12, 5


class Clustering(NamedTuple):
    """What `Leiden` keeps as `labels_`, `resolution_`, `levels_` and `level_resolutions_`."""

    labels: Array
    resolution: float
    levels: Array
    level_resolutions: Floats


def leiden_clusters(
    graph: Graph, resolution: float | str = "auto", random_state: Any = 0, n_jobs: int | None = -1
) -> Clustering:
    """Cluster a graph's points, as `Leiden` does."""
    resolution, random = as_resolution(resolution), as_generator(random_state)
    distinct = distinct_rows(graph)
    graph, masses = distinct.graph, distinct.masses
    nodes: Array | slice = slice(None)
    with Workers(n_jobs) as workers, progress.task("Finding clusters"):
        if is_large(graph):
            network, nodes = sketch(graph, random, workers)
        elif len(masses) <= _FEW_ROWS and np.median(masses) >= _MANY_COPIES:
            network = network_of(csr_matrix(calibrated(graph).new_affinity() + diags(masses - 1.0)))
            resolution = 1.0 if resolution == "auto" else resolution
        else:
            network = network_of(calibrated(graph).new_affinity())
        if resolution == "auto":
            choice = Choice(network, graph, graph.rows, random, workers, nodes)
            levels = choice.levels(best := choice.best())
        else:
            optimizer = Optimizer(network, resolution, random, workers)
            levels = [best := Level(optimizer.communities(network)[nodes], resolution)]
    return Clustering(
        distinct.shared(best.labels),
        best.resolution,
        np.column_stack([distinct.shared(level.labels) for level in levels]),
        np.array([level.resolution for level in levels]),
    )


def leiden_communities(
    weights: Any,
    resolution: float | str = 1.0,
    *,
    n_passes: int | None = None,
    graph: Graph | None = None,
    rows: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> tuple[Array, float]:
    """Find the communities of any weighted graph by the Leiden method.

    Args:
        weights: A square matrix of weights of at least 0. It is averaged with its transpose.
        resolution: A number above 0, or "auto" for the most stable one.
        n_passes: How often a partition at a given resolution is improved. By default it is 2,
            and up to 10 on a small graph. −1 goes on until a pass changes nothing.
        graph: The same points' neighbours, with which "auto" joins the pieces of a cluster.
        rows: The same points' rows, with which "auto" knows a blob. It needs `graph` too.
        random_state: The seed of the order in which nodes are visited.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.

    Returns:
        Each node's community, the largest first, and the resolution.
    """
    resolution, random = as_resolution(resolution), as_generator(random_state)
    n_passes = n_passes if n_passes in (None, -1) else as_count(n_passes, "n_passes")
    network = network_of(_as_symmetric(weights))
    sizes = {
        len(network.volumes),
        graph and graph.n_points,
        None if rows is None else rows.shape[0],
    }
    if len(sizes - {None}) > 1:
        raise ValueError("weights, graph and rows must be of the same points")
    with Workers(n_jobs) as workers:
        if resolution == "auto":
            labels, resolution = Choice(network, graph, rows, random, workers).best()
        else:
            labels = Optimizer(network, resolution, random, workers).communities(network, n_passes)
    return numbered_by_size(labels), resolution


def as_resolution(value: object) -> float | Literal["auto"]:
    """Require "auto", or a number above 0."""
    if isinstance(value, str) and value == "auto":
        return "auto"
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise bad_parameter("resolution", f"must be 'auto' or a number above 0; got {value!r}")
    return float(value)


def _as_symmetric(weights: Any) -> Sparse:
    """Check a user's matrix, and give it in float32 with a largest weight of 1."""
    if is_sparse(weights):
        check_sparse(weights, "weights")
    matrix = csr_matrix(weights)
    n, values = matrix.shape[0], matrix.data
    if not 0 < n == matrix.shape[1]:
        raise ValueError(f"the weights must be a square matrix; got the shape {matrix.shape}")
    if not 0 <= values.min(initial=0) <= values.max(initial=0) < np.inf:
        raise ValueError("the weights must be finite and at least 0")
    values = (values / (values.max(initial=0) or 1)).astype(np.float32, copy=False)
    matrix = csr_matrix((values, matrix.indices, matrix.indptr), shape=matrix.shape)
    # On uneven weights, moves could go round for ever. Two products cost less than a transpose.
    probe = np.random.default_rng(0).random(n, np.float32)
    if not np.allclose(matrix @ probe, matrix.T @ probe, rtol=2e-6, atol=0):
        matrix = csr_matrix(matrix + matrix.T)
    return matrix
