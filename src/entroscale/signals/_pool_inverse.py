"""The divisors of normalized responses, from those responses alone.

Since x² = y²·s, the squared divisors solve the linear system s = c + W(y²·s). Its condition is
about the largest s/c. Along one axis its factors stay sparse, and they cope with the range of
sound. Over an image they would fill in, so BiCGSTAB solves it there.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from entroscale._core.memory import require_memory
from entroscale._core.threads import Workers
from entroscale._core.typing import Floats
from entroscale.signals._pool import Pool

_ACCURACY = 1e-7  # A correction this small leaves an error that is far smaller again.
_MOST_ROUNDS = 10
_CURE = "get the divisors with transform(X, return_divisors=True), and pass them as well"


def squared_divisors(pool: Pool, constants: Floats, gains: Floats, workers: Workers) -> Floats:
    """Solve for s, where `gains` is y², by corrections that are relative to s itself."""

    def pooled(s: Floats, constants: Floats) -> Floats:
        energies = pool.grid.padded_product(gains, s.reshape(gains.shape))
        return pool.sums(energies, constants, workers).ravel()

    def iterate(s: Floats, residual: Floats) -> Floats:
        operator = LinearOperator(
            (s.size, s.size), lambda u: u - pooled(u * s, 0 * constants) / s, dtype=np.float64
        )
        size = abs(residual).max() or 1.0
        return np.asarray(size * bicgstab(operator, residual / size, rtol=1e-5, maxiter=500)[0])

    correction = _factorized(pool, gains) if gains.ndim == 2 else iterate
    s = pooled(np.zeros(gains.size), constants)
    with np.errstate(all="ignore"):  # Where there is no solution, s grows without bound.
        for _ in range(_MOST_ROUNDS):
            change = correction(s, pooled(s, constants) / s - 1)
            # Rounding can overshoot, but s is never below the constant.
            s = pooled(s * np.maximum(1 + change, 0.1), constants)
            if abs(change).max() < _ACCURACY:
                return s.reshape(gains.shape)
            if not np.isfinite(s).all():
                break
    raise ValueError(
        f"Y is not a result of transform, or its digits do not determine its inverse: {_CURE}"
    )


def _factorized(pool: Pool, gains: Floats) -> Callable[[Floats, Floats], Floats]:
    require_memory(3000 * gains.size, "the inverse", _CURE)
    system = sparse.eye_array(gains.size) - pool.matrix() * gains.ravel()
    try:
        # The system is an M-matrix, which needs no pivoting.
        factors = splu(
            system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except RuntimeError:
        raise ValueError("Y is not a result of transform: it has no inverse") from None
    return lambda s, residual: factors.solve(residual * s) / s
