"""How like the labelled rows a row is, from 1 down to nearly 0.

Shares say which class is nearest, however far that is. So they are moved towards equal shares
where a row lies farther out than rows of the known classes do.
"""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from entroscale._core.typing import Array, Floats, Sparse
from entroscale.affinity import Graph, copy_groups, graph_of_groups
from entroscale.inference._radii import own_radii
from entroscale.inference._tails import Tail

# A trace of the shares remains, so that the nearest class is still the largest.
_LEAST = 1e-3
_BLOCK_EDGES = 1 << 20


def discounted(shares: Floats, familiarity: Floats) -> Floats:
    """Mix each row's shares with equal ones. A row of zeros stays one."""
    even = shares.mean(axis=1, keepdims=True)
    mixed: Floats = shares + (1 - familiarity[:, None]) * (even - shares)
    return mixed


def of_fitted(graph: Graph, is_cut: Array, labelled: Array) -> Floats:
    """Compare each point's shortest path to a label with the labels' paths to one another."""
    n, lists = graph.n_points, graph.neighbors
    is_edge = (lists.indices >= 0) & ~is_cut
    pointers = np.append(0, is_edge.sum(axis=1).cumsum())
    edges = csr_matrix((lists.distances[is_edge], lists.indices[is_edge], pointers), (n, n))
    paths, _, nearest = dijkstra(
        edges, directed=False, indices=labelled, return_predecessors=True, min_only=True
    )
    # The path from a label to the next crosses an edge whose ends are nearest to different ones.
    between, size = np.full(n, np.inf), 1 + _BLOCK_EDGES // graph.n_neighbors
    for start in range(0, n, size):
        block = slice(start, start + size)
        others = lists.indices[block]
        crosses = (nearest[block, None] != nearest[others]) & is_edge[block]
        ends = start + np.nonzero(crosses)[0], others[crosses]
        lengths = paths[ends[0]] + lists.distances[block][crosses] + paths[ends[1]]
        for end in ends:
            np.minimum.at(between, nearest[end], lengths)
    return _fading(Tail.of(between[labelled]).excess(paths))


def of_new(graph: Graph, radii: Floats, weights: Sparse) -> Floats:
    """Compare new points' radii with the fitted ones'. `weights` are those of their neighbours."""
    fitted, tail = graph.weights(_usual_radii)
    return _fading(tail.excess(_relative(radii, weights @ fitted)))


def _usual_radii(graph: Graph) -> tuple[Floats, Tail]:
    """Give the radii among the distinct points, which copies cannot shrink, and their tail."""
    distinct = graph_of_groups(graph, copies := copy_groups(graph.neighbors))
    radii, lists = own_radii(distinct), distinct.neighbors
    nearby = np.einsum("ij,ij->i", distinct.calibration.probabilities, radii[lists.indices])
    return radii[copies], Tail.of(_relative(radii, nearby))


def _relative(radii: Floats, nearby: Floats) -> Floats:
    """A radius alone would slight a sparse class, and its ratio to those nearby is noisy."""
    with np.errstate(all="ignore"):
        return np.asarray(radii / np.sqrt(nearby))


def _fading(steps: Floats) -> Floats:
    with np.errstate(over="ignore", under="ignore"):
        return np.maximum(np.exp(-np.square(steps) / 2), _LEAST)
