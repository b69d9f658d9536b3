"""The smallest eigenpairs of a symmetric operator, by Knyazev's LOBPCG.

SciPy's warns whenever a vector drifts just past the tolerance, and only a filter on the whole
process's warnings could silence it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from entroscale._core.typing import Floats

_MAX_ITERATIONS = 1000
# A direction whose squared length is below this, among unit vectors, is mostly rounding.
_DEPENDENT = 1e-10


class Eigenpairs(NamedTuple):
    """Ascending eigenvalues, their unit vectors as columns, and the longest residual."""

    values: Floats
    vectors: Floats
    residual: float


def lobpcg(
    apply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    start: Floats,
    known: Floats,
    tol: float,
) -> Eigenpairs:
    """Refine `start`, orthogonal to the `known` unit vectors, until residuals are below `tol`."""
    n_vectors = start.shape[1]
    basis = start - known @ (known.T @ start)
    images = apply(basis)
    for _ in range(_MAX_ITERATIONS):
        values, mixing = _rayleigh_ritz(basis, images, n_vectors)
        vectors, vector_images = basis @ mixing, images @ mixing
        residuals = vector_images - vectors * values
        lengths = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
        if not (is_active := lengths > tol).any():
            break
        search = precondition(np.ascontiguousarray(residuals[:, is_active]))
        search -= known @ (known.T @ search) + vectors @ (vectors.T @ search)
        # The last step is the part of the new vectors that lay outside the old ones.
        step = mixing[n_vectors:, is_active & (len(mixing) > n_vectors)]
        basis = np.hstack([vectors, search, basis[:, n_vectors:] @ step])
        images = np.hstack([vector_images, apply(search), images[:, n_vectors:] @ step])
    return Eigenpairs(values, vectors, float(lengths.max()))


def _rayleigh_ritz(basis: Floats, images: Floats, n_vectors: int) -> tuple[Floats, Floats]:
    """Give the least eigenvalues within a basis, and the mixtures of it that have them."""
    gram = basis.T @ basis
    scales = 1 / np.sqrt(gram.diagonal().clip(np.finfo(float).tiny))
    squares, axes = np.linalg.eigh(gram * scales * scales[:, None])
    is_kept = squares > _DEPENDENT
    whitening = axes[:, is_kept] * scales[:, None] / np.sqrt(squares[is_kept])
    reduced = whitening.T @ (basis.T @ images) @ whitening
    values, mixing = np.linalg.eigh((reduced + reduced.T) / 2)
    return values[:n_vectors], whitening @ mixing[:, :n_vectors]
