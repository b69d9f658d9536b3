"""Which points are copies of one another, and the numbering of groups."""

import numpy as np

from entroscale._core.typing import Array
from entroscale.neighbors import Neighbors


def copy_groups(neighbors: Neighbors) -> Array:
    """Number the points in order, with one number for all at distance 0 from one another."""
    n = len(neighbors.indices)
    if neighbors.distances[:, 0].all():
        return np.arange(n)
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import connected_components

    is_copy = neighbors.distances == 0
    copies, pointers = neighbors.indices[is_copy], np.append(0, is_copy.sum(axis=1).cumsum())
    links = csr_matrix((np.ones(len(copies)), copies, pointers), shape=(n, n))
    return numbered_in_order(connected_components(links, directed=False)[1])


def numbered_in_order(groups: Array) -> Array:
    """Renumber groups from 0, in the order of their first points."""
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    numbers: Array = np.argsort(np.argsort(firsts))[places]
    return numbers


def first_points(groups: Array) -> Array:
    """Give the first point of each group. The number −1 is no group."""
    numbers, firsts = np.unique(groups, return_index=True)
    return firsts[numbers >= 0]
