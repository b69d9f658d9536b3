"""Copies of a row count once in a map, and share its spot.

Left as separate points they would push one another apart. Worse, many copies would fill their own
lists of neighbours, and their mutual nearness would swamp t-SNE's normalization.
"""

from dataclasses import dataclass, replace

import numpy as np

from entroscale._typing import Array, Sparse
from entroscale.affinity import Graph, build_graph
from entroscale.neighbors import Neighbors

_FEW = 0.1  # The share of copies up to which a graph serves with its copies left out.


@dataclass(frozen=True)
class Copies:
    """Row i equals row `distinct[groups[i]]`, which is the first of its kind."""

    distinct: Array
    groups: Array


def find_copies(neighbors: Neighbors) -> Copies:
    """Group the rows that are at distance 0, even where most are nobody's neighbour."""
    first = np.arange(len(neighbors.indices))
    rows = first.copy()
    for indices, distances in zip(neighbors.indices.T, neighbors.distances.T, strict=True):
        rows = rows[distances[rows] == 0]
        if not len(rows):
            break
        np.minimum.at(first, rows, first[indices[rows]])
        np.minimum.at(first, indices[rows], first[rows])
    while (first != (earlier := first[first])).any():
        first = earlier
    is_first = first == np.arange(len(first))
    return Copies(np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first])


def distinct_affinity(graph: Graph, copies: Copies) -> tuple[Sparse, Array]:
    """Give a symmetric matrix, and those of its rows that stand for the distinct points.

    Where copies crowd the other rows out of the neighbours, the distinct rows are searched anew.
    """
    n_distinct, target = len(copies.distinct), graph.perplexity
    are_few = n_distinct >= (1 - _FEW) * graph.n_points
    if graph.rows is None or (are_few and np.bincount(copies.groups).max() <= np.min(target)):
        return graph.affinity, copies.distinct
    k = min(graph.n_neighbors, n_distinct - 1)
    scaled = np.maximum(1.0, np.multiply(target, k / graph.n_neighbors))
    if isinstance(target, list):
        settings = replace(graph.settings, n_neighbors=k, perplexities=scaled.tolist())
    else:
        perplexity = scaled[copies.distinct] if scaled.ndim else scaled
        settings = replace(graph.settings, n_neighbors=k, perplexity=perplexity)
    return build_graph(graph.rows[copies.distinct], settings).affinity, np.arange(n_distinct)
