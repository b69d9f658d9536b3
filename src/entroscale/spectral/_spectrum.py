"""The leading eigenvectors of a graph's random walk."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import identity
from scipy.sparse.csgraph import connected_components

from entroscale._core import progress
from entroscale._core.blas import serial_blas
from entroscale._core.memory import require_memory
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import as_generator
from entroscale._core.warnings import warn_caller
from entroscale.spectral._lobpcg import lobpcg
from entroscale.spectral._multigrid import Multigrid
from entroscale.spectral._products import multiply, normalized

_DENSE_ROWS = 300
_LEAST_ROWS_PER_VECTOR = 6
_BLOCKS_HELD = 16
_LEAST_RESIDUAL = 1e-9
_HARMLESS_MISS = 10
_START_NOISE = 1e-2


class Spectrum(NamedTuple):
    """The leading eigenpairs of one connected component. `vectors` has a row for each of `rows`."""

    rows: Array
    values: Floats
    vectors: Floats


def leading_spectra(
    affinity: Sparse, n_vectors: int, tol: float, random_state: Any, n_jobs: int | None
) -> list[Spectrum]:
    """Solve W·v = λ·D·v for the largest λ, where D holds the row sums of W.

    Components are solved apart, since a solver would mix or miss their equal eigenvalues.

    Args:
        affinity: W, symmetric and in CSR, with no stored zero.
        n_vectors: How many to find in all. There are no more than W has rows.
        tol: Roughly the relative error of a vector.
        random_state: The seed of the starting vectors.
        n_jobs: The number of threads, which changes no bit of the result.

    Returns:
        The components that have any, the largest first. In each, the eigenvalues descend from the
        constant vector's 1, and the vectors are scaled so that v′·D·v = 1.
    """
    n = affinity.shape[0]
    require_memory(
        8 * n * n_vectors * _BLOCKS_HELD,
        f"finding {n_vectors:,} eigenvectors of {n:,} points",
        "ask for fewer clusters",
    )
    components = components_by_size(affinity)
    n_components = min(int(components.max()) + 1, n_vectors)
    n_free = n_vectors - n_components
    random, spectra = as_generator(random_state), []
    with Workers(n_jobs) as workers, serial_blas(), progress.task("Finding eigenvectors"):
        for component in range(n_components):
            rows = np.flatnonzero(components == component)
            part = affinity if len(rows) == n else affinity[rows][:, rows]
            pairs = _of_connected(part, min(n_free, len(rows) - 1), tol, random, workers)
            spectra.append(Spectrum(rows, *pairs))

    values = np.concatenate([spectrum.values[1:] for spectrum in spectra])
    owners = np.repeat(np.arange(n_components), [len(each.values) - 1 for each in spectra])
    chosen = owners[np.argsort(-values, kind="stable")[:n_free]]
    counts = 1 + np.bincount(chosen, minlength=n_components)
    return [
        Spectrum(spectrum.rows, spectrum.values[:count], spectrum.vectors[:, :count])
        for spectrum, count in zip(spectra, counts, strict=True)
    ]


def components_by_size(affinity: Sparse) -> Array:
    """Number each point's connected component, the largest first."""
    # A symmetric graph's strong components are its components, and they need no transpose.
    return numbered_by_size(connected_components(affinity, connection="strong")[1])


def numbered_by_size(groups: Array) -> Array:
    """Renumber groups from 0 with no gaps, the largest first."""
    numbers: Array = np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]
    return numbers


def _of_connected(
    affinity: Sparse, n_free: int, tol: float, random: np.random.Generator, workers: Workers
) -> tuple[Floats, Floats]:
    """Give the constant vector and the next `n_free`, by way of the normalized Laplacian."""
    adjacency, roots = normalized(affinity)
    n, null = len(roots), (roots / np.linalg.norm(roots))[:, None]
    laplacian = identity(n, format="csr") - adjacency
    del adjacency
    if n_free == 0:
        gaps, vectors = np.empty(0), np.empty((n, 0))
    elif n <= max(_DENSE_ROWS, _LEAST_ROWS_PER_VECTOR * (n_free + 1)):
        # The spectrum ends at 2, so this moves the known vector out of the way.
        gaps, vectors = eigh(
            laplacian.toarray() + 3 * null * null.T, subset_by_index=(0, n_free - 1)
        )
    else:
        grid = Multigrid(laplacian, roots, n_free + 1, workers)
        start = random.uniform(-1, 1, (n, n_free)) * (_START_NOISE / np.sqrt(n))
        rough = grid.rough_vectors()[:, 1:]
        start[:, : rough.shape[1]] += rough
        # A residual r leaves an error of about r² in an eigenvalue.
        residual = max(tol * np.sqrt(grid.scale), _LEAST_RESIDUAL)
        apply = partial(multiply, laplacian, workers=workers)
        gaps, vectors, reached = lobpcg(apply, grid.solve, start, null, residual)
        if (miss := reached / residual) > _HARMLESS_MISS:
            warn_caller(
                f"the eigenvectors are {miss:.0f} times rougher than asked: try another perplexity",
                UserWarning,
            )
    return 1 - np.append(0, np.maximum(gaps, 0)), np.hstack([null, vectors]) / roots[:, None]
