"""Where the points of a map start."""

import numpy as np

from entroscale._core.blas import serial_blas
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats, Sparse

_SPREAD = 1e-4
_JITTER = 0.01  # Of the spread. It parts rows that the start puts on one spot.
_SAMPLE_ROWS = 5000
_SAMPLE_ENTRIES = 1 << 22
_SPARE_AXES = 8
_POWER_STEPS = 5
_ROUGHLY = 1e-3


def shrunk(start: Array, rng: np.random.Generator) -> Floats:
    """Centre a start and scale it down, far below the kernel's width."""
    start = start - start.mean(axis=0)
    start = start / (np.abs(start).max() or 1.0)  # So that the squares cannot overflow.
    jitter = rng.normal(0, _JITTER, start.shape)
    return np.asarray(_SPREAD * (start / (start[:, 0].std() or 1.0) + jitter))


def principal_components(
    rows: Array | Sparse,
    chosen: Array,
    reach: Floats,
    n_dims: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Floats:
    """Project the `chosen` dense or sparse rows on the leading axes of a sample of them.

    `reach` is each row's distance from its neighbours. A row far from all others would take an
    axis for itself and flatten the rest, so it stays out of the sample and is clipped.
    """
    n, n_columns = rows.shape
    usual = chosen[reach[chosen] <= 10 * np.quantile(reach[chosen], 0.9, method="lower")]
    size = min(len(usual), _SAMPLE_ROWS, max(500, _SAMPLE_ENTRIES // n_columns))
    sample = rows[np.sort(rng.choice(usual, size, replace=False))].astype(np.float64)
    unit = float(abs(sample).max()) or 1.0
    with serial_blas():
        axes = _leading_axes(sample / unit, n_dims, rng) / unit
        block = max(256, _SAMPLE_ENTRIES // 8 // n_columns)
        scores = np.concatenate(map_blocks(lambda a, b: rows[a:b] @ axes, n, block, n_jobs))
    scores = np.clip(scores[chosen], scores[usual].min(axis=0), scores[usual].max(axis=0))
    return np.pad(scores, ((0, 0), (0, n_dims - scores.shape[1])))


def _leading_axes(sample: Array | Sparse, n_dims: int, rng: np.random.Generator) -> Floats:
    """Subspace iteration, which centres the scores and so leaves sparse rows sparse."""
    axes = rng.standard_normal((sample.shape[1], min(sample.shape[1], n_dims + _SPARE_AXES)))
    if isinstance(sample, np.ndarray):
        sample = sample - sample.mean(axis=0)  # A large offset would cancel otherwise.
    for _ in range(_POWER_STEPS):
        scores = sample @ axes
        axes = np.linalg.svd(sample.T @ (scores - scores.mean(axis=0)), full_matrices=False)[0]
    axes = axes[:, :n_dims]
    return np.asarray(axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])]))


def spectral_layout(
    affinity: Sparse, n_dims: int, rng: np.random.Generator, n_jobs: int | None
) -> Floats:
    """Lay out each sizeable component of a graph by its own leading eigenvectors.

    Those of the whole graph would only tell the components apart. No edge says where a component
    belongs, so their centres are random.
    """
    from entroscale.spectral import components_by_size, leading_spectra

    n, components = affinity.shape[0], components_by_size(affinity)
    sizes = np.bincount(components)
    layout = rng.standard_normal((n, n_dims))
    for component in np.flatnonzero(sizes > max(2 * n_dims + 2, n // 100)):
        rows = np.flatnonzero(components == component)
        part = affinity if len(rows) == n else affinity[rows][:, rows]
        vectors = leading_spectra(part, n_dims + 1, _ROUGHLY, rng, n_jobs)[0].vectors[:, 1:]
        layout[rows] = vectors / vectors.std(axis=0)
    centres = 3 * rng.standard_normal((len(sizes), n_dims))
    return np.asarray(centres[components] + layout * np.sqrt(sizes / n)[components, None])
