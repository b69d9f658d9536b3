"""Orders of the rows, in which each starts from the root of an earlier one."""

from typing import Any, NamedTuple

import numpy as np

from entroscale._core.compile import strict_kernel
from entroscale._core.simd import LANES
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import as_generator, check_choice
from entroscale.neighbors import as_indices

# Blocks of an order are fixed, and their first rows start cold, so threads change no bit.
_CHAIN = 128
BLOCK = LANES * _CHAIN


class Schedule(NamedTuple):
    """The rows in the order of solving, and each one's parent: a place in its `BLOCK`, or −1."""

    rows: Array
    parents: Array


def schedule(
    order: Any, sq_distances: Array, targets: Floats, indices: Any, random_state: Any
) -> Schedule:
    """Turn the `order` of `calibrate` into a schedule."""
    n_rows = len(sq_distances)
    if not isinstance(order, str):
        return _chains(_as_permutation(order, n_rows))
    check_choice(order, "order", ("density", "mst", "random"))
    if order == "random":
        return _chains(as_generator(random_state).permutation(n_rows))
    if order == "density":
        return _chains(np.argsort(_kth_distances(sq_distances, targets), kind="stable"))
    if indices is None:
        raise ValueError("order='mst' needs the neighbours' row numbers: pass them as indices")
    return _tree(sq_distances, as_indices(indices, sq_distances.shape, n_rows, "indices"))


def _as_permutation(order: Any, n_rows: int) -> Array:
    rows = np.asarray(order)
    if rows.dtype.kind not in "iu" or not np.array_equal(np.sort(rows, None), np.arange(n_rows)):
        raise ValueError(
            "order must be 'density', 'mst', 'random', "
            f"or each of the row numbers from 0 to {n_rows - 1} once"
        )
    return rows.ravel().astype(np.int64)


def _kth_distances(sq_distances: Array, targets: Floats) -> Array:
    columns = np.ceil(targets).astype(np.intp)[:, None] - 1
    blocks = (slice(start, start + BLOCK) for start in range(0, len(targets), BLOCK))
    return np.concatenate(
        [np.take_along_axis(np.sort(sq_distances[b]), columns[b], 1)[:, 0] for b in blocks]
    )


def _chains(rows: Array) -> Schedule:
    """Cut a sequence into chains, which advance side by side in the lanes of a vector."""
    depths, parents = np.empty((2, len(rows)), np.int64)
    depths[rows] = np.arange(len(rows)) % _CHAIN
    parents[rows] = np.roll(rows, 1)
    return _by_depth(rows, np.where(depths > 0, parents, -1), depths)


def _tree(sq_distances: Array, indices: Array) -> Schedule:
    """Go down a minimum spanning forest of the neighbour graph."""
    from scipy.sparse import csgraph

    n_rows = len(indices)
    heads, tails, trees = spanning_forest(sq_distances, indices)
    # One more node, tied to a root of each tree, lets one walk cover the whole forest.
    roots = np.unique(trees, return_index=True)[1]
    tree = _links(np.r_[heads, roots], np.r_[tails, np.full(len(roots), n_rows)], n_rows + 1)
    rows, parents = csgraph.depth_first_order(tree, n_rows, directed=False)
    levels = np.argsort(csgraph.breadth_first_order(tree, n_rows, False, False))
    return _by_depth(rows[1:], np.where(parents == n_rows, -1, parents), levels)


def spanning_forest(lengths: Array, indices: Array) -> tuple[Array, Array, Array]:
    """Give the two ends of a minimum spanning forest's edges, and the tree of each row.

    This is Borůvka's method: every tree takes its shortest edge to another, until none has one.
    SciPy's sorts all the edges first, which is slower and cannot be interrupted.
    """
    from scipy.sparse.csgraph import connected_components

    n_rows, width = indices.shape
    indices = np.ascontiguousarray(indices, np.int32)
    n_trees, trees, forest = n_rows, np.arange(n_rows, dtype=np.int32), np.empty(0, np.int64)
    while True:
        shortest, chosen = np.full(n_trees, np.inf), np.full(n_trees, -1)
        for start in range(0, n_rows, BLOCK):
            stop = min(start + BLOCK, n_rows)
            _choose_edges(lengths, indices, start, stop, trees, shortest, chosen)
        forest = np.union1d(forest, chosen[chosen >= 0])
        heads, tails = forest // width, indices.ravel()[forest]
        n_before = n_trees
        n_trees, trees = connected_components(_links(heads, tails, n_rows), directed=False)
        if n_trees in (1, n_before):
            return heads, tails, trees


@strict_kernel
def _choose_edges(
    lengths: Array,
    indices: Array,
    start: int,
    stop: int,
    trees: Array,
    shortest: Floats,
    chosen: Array,
) -> None:
    """Note each tree's shortest edge to another. Ties go to the first, so no cycle can form."""
    width = indices.shape[1]
    for row in range(start, stop):
        own = trees[row]
        for at in range(width):
            other = own if indices[row, at] < 0 else trees[indices[row, at]]
            if other != own:
                for tree in own, other:
                    if lengths[row, at] < shortest[tree]:
                        shortest[tree], chosen[tree] = lengths[row, at], row * width + at


def _links(heads: Array, tails: Array, n_nodes: int) -> Sparse:
    from scipy.sparse import csr_matrix

    return csr_matrix((np.ones(len(heads)), (heads, tails)), (n_nodes, n_nodes))


def _by_depth(rows: Array, parents: Array, depths: Array) -> Schedule:
    """Sort each block by depth, so that rows in a batch seldom wait on one another."""
    blocks = np.arange(len(rows)) // BLOCK
    rows = rows[np.argsort(blocks * (len(rows) + 1) + depths[rows], kind="stable")].astype(np.int64)
    places = np.empty_like(rows)
    places[rows] = np.arange(len(rows))
    parent_places = places[parents[rows]] - blocks * BLOCK
    return Schedule(rows, np.where((parents[rows] >= 0) & (parent_places >= 0), parent_places, -1))
