"""Aggregation multigrid: a rough inverse of a connected graph's normalized Laplacian.

A signal needs hundreds of steps along edges to cross a photograph's pixels, and a plain
eigensolver needs thousands. On ever coarser copies of the graph it crosses in one cycle.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_matrix

from entroscale._core.compile import strict_kernel
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.spectral._products import multiply

_COARSEST = 120
_STRONG = 0.5
_DAMPING = 0.9
# A staircase has more energy than the slope that it stands for, so it would correct too little.
_OVERCORRECTION = 1.5
_RELATIVE_SHIFT = 0.02
_LEAST_EIGENVALUE = 1e-10


class _Level(NamedTuple):
    laplacian: Sparse
    prolongation: Sparse
    restriction: Sparse


class Multigrid:
    """The coarse copies of a graph, made to find the first `n_vectors` of its Laplacian.

    Attributes:
        scale: The last of those eigenvalues, estimated from above.
    """

    def __init__(self, laplacian: Sparse, roots: Floats, n_vectors: int, workers: Workers) -> None:
        self._workers = workers
        self._levels: list[_Level] = []
        while (n := len(roots)) > max(_COARSEST, 5 * n_vectors):
            groups = _groups(laplacian, roots)
            coarse_roots = np.sqrt(np.bincount(groups, roots**2))
            prolongation = csr_matrix((roots / coarse_roots[groups], groups, np.arange(n + 1)))
            restriction = prolongation.T.tocsr()
            self._levels.append(_Level(laplacian, prolongation, restriction))
            laplacian, roots = restriction @ (laplacian @ prolongation), coarse_roots

        values, vectors = eigh(laplacian.toarray(), driver="evd")
        self._coarse_vectors = vectors[:, :n_vectors]
        self.scale = float(max(np.append(values, 1)[:n_vectors][-1], _LEAST_EIGENVALUE))
        # Unshifted, a clump that hangs by a thread would swamp every column.
        shift = _RELATIVE_SHIFT * self.scale
        self._inverse: Floats = (vectors / (values + shift)) @ vectors.T
        self._steps = [_DAMPING / (level.laplacian.diagonal() + shift) for level in self._levels]

    def rough_vectors(self) -> Floats:
        """Give the coarsest graph's first eigenvectors on the fine one. It may have too few."""
        vectors: Floats = self._coarse_vectors
        for level in reversed(self._levels):
            vectors = multiply(level.prolongation, vectors, self._workers)
        return vectors

    def solve(self, right: Floats, depth: int = 0) -> Floats:
        """Run one V-cycle on each column, with a Jacobi step on the way down and on the way up."""
        if depth == len(self._levels):
            return self._inverse @ right
        level, step, workers = self._levels[depth], self._steps[depth][:, None], self._workers
        right = np.ascontiguousarray(right)
        solution = step * right
        residual = multiply(level.laplacian, solution, workers, -1.0, right)
        coarse = self.solve(multiply(level.restriction, residual, workers), depth + 1)
        solution = multiply(level.prolongation, coarse, workers, _OVERCORRECTION, solution)
        residual = multiply(level.laplacian, solution, workers, -1.0, right)
        residual *= step
        solution += residual
        return solution


def _groups(laplacian: Sparse, roots: Floats) -> Array:
    """Gather points into small groups along strong edges, so that no group spans a weak cut."""
    n = len(roots)
    groups = np.full(n, -1)
    arrays = laplacian.indptr, laplacian.indices, laplacian.data
    _gather(*arrays, roots, np.zeros(n), np.arange(n), groups)
    return groups


@strict_kernel
def _gather(
    pointers: Array,
    indices: Array,
    values: Floats,
    roots: Floats,
    strongest: Floats,
    leaders: Array,
    groups: Array,
) -> None:
    """A point whose strong neighbours are all free founds a group. Any other follows a leader."""
    n = len(roots)
    for row in range(n):
        for at in range(pointers[row], pointers[row + 1]):
            other = np.uint64(indices[np.uint64(at)])
            weight = -values[np.uint64(at)] * roots[row] * roots[other]
            if weight > strongest[row] and other != row:
                strongest[row], leaders[row] = weight, other

    n_groups, edgeless = 0, -1
    for row in range(n):
        if groups[row] >= 0:
            continue
        if strongest[row] == 0:  # Its edges underflowed. Such points must merge too.
            if edgeless < 0:
                edgeless, n_groups = n_groups, n_groups + 1
            groups[row] = edgeless
            continue
        n_strong, best = 0, 0.0
        for founding in (False, True):
            for at in range(pointers[row], pointers[row + 1]):
                other = np.uint64(indices[np.uint64(at)])
                weight = -values[np.uint64(at)] * roots[row] * roots[other]
                if weight > _STRONG * max(strongest[row], strongest[other]) and other != row:
                    n_strong += 1
                    if founding:
                        groups[row] = groups[other] = n_groups
                    elif groups[other] >= 0 and weight > best:
                        best, leaders[row] = weight, other
            if best > 0 or n_strong == 0:
                break
        n_groups += groups[row] >= 0

    # A leader is in a group or has a far stronger edge, so there is no cycle.
    for row in range(n):
        leader = row
        while groups[leader] < 0:
            leader = leaders[leader]
        groups[row] = groups[leader]
