"""First guesses for a mixture: partitions of the rows by k-means, from several seeds."""

import math
import warnings
from collections.abc import Iterator

import numpy as np

from entroscale._core.typing import Array, Floats

_LLOYD_STEPS = 6
_OVERLAPPING = 2.5  # In nats for each of its rows. A component that another could replace loses 1.


def partitions(
    rows: Array, n_parts: int, n_starts: int, generator: np.random.Generator
) -> Iterator[Array]:
    """Give each row's part, for those of the starts that end in different partitions.

    The starts take turns with the columns' own units, equal spreads, and whitened rows, since each
    shows clusters that the others hide.
    """
    views, seen = _views(rows), set()
    for start in range(n_starts):
        _, parts = _k_means(views[start % len(views)], n_parts, generator)
        _, firsts, places = np.unique(parts, return_index=True, return_inverse=True)
        if (key := firsts[places].tobytes()) not in seen:
            seen.add(key)
            yield parts


def repartitions(
    rows: Array, shares: Floats, n_wanted: int, generator: np.random.Generator
) -> Iterator[Array]:
    """Give partitions in which a component that a fit hardly needs takes half of another's rows.

    EM cannot move a component from a cluster that has two to a pair of clusters that shares one.
    """
    view, n_spares = _views(rows)[1], math.isqrt(n_wanted)
    for spare in np.argsort(_losses(shares), kind="stable")[:n_spares]:
        parts = _without(shares, spare)
        groups = [np.flatnonzero(parts == k) for k in np.flatnonzero(np.bincount(parts) >= 4)]
        splits = [(*_split(view[members], generator), members) for members in groups]
        for _, is_moved, members in sorted(splits, key=lambda s: s[0])[: n_wanted // n_spares]:
            changed = parts.copy()
            changed[members[is_moved]] = spare
            yield changed


def around_strays(rows: Array, shares: Floats, densities: Floats) -> Iterator[Array]:
    """If a component overlaps others, give a partition in which it takes the least likely rows."""
    costs, n_strays = _losses(shares) / np.maximum(shares.sum(axis=1), 1e-9), rows.shape[1] + 1
    if costs.min() < _OVERLAPPING and len(rows) > 4 * n_strays:
        parts = _without(shares, spare := costs.argmin())
        parts[np.argpartition(densities, n_strays)[:n_strays]] = spare
        yield parts


def _losses(shares: Floats) -> Floats:
    """Give the log likelihood that would be lost with each component."""
    return np.asarray(-np.log(np.maximum(1 - shares, 1e-12)).sum(axis=1))


def _without(shares: Floats, spare: np.intp) -> Array:
    """Give each row's likeliest component, of all but one."""
    return np.asarray(np.where(np.arange(len(shares))[:, None] == spare, -1, shares).argmax(axis=0))


def _split(rows: Floats, generator: np.random.Generator) -> tuple[float, Array]:
    """Cut rows in two. Give the share of their variance across the cut that is left, and a half."""
    if not (rows := rows - rows.mean(axis=0)).any():
        return 1.0, np.zeros(len(rows), bool)
    centres, halves = _k_means(rows := _drawn_in(rows), 2, generator)
    across = centres[1] - centres[0]
    spread = np.var(rows @ across)
    return float(np.var((rows - centres[halves]) @ across) / spread) if spread else 1.0, halves == 1


def _k_means(rows: Floats, n_parts: int, generator: np.random.Generator) -> tuple[Floats, Array]:
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings(action="ignore"):  # An empty part is dealt with later.
        seeds = _seeds(rows, n_parts, generator)
        centres, parts = kmeans2(rows, seeds, _LLOYD_STEPS, minit="matrix", check_finite=False)
    return centres, parts


def _views(rows: Array) -> list[Floats]:
    centred = rows - np.median(rows, axis=0).astype(np.float64)
    own = _drawn_in(centred / abs(centred).max())
    even = _drawn_in(centred / np.maximum(abs(centred).mean(axis=0), 1e-300))
    return [own, even, own, _drawn_in(np.linalg.qr(even - even.mean(axis=0))[0])]


def _drawn_in(centred: Floats) -> Floats:
    """Shorten the farthest rows, each of which would otherwise take a part for itself."""
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    limit = 1.5 * np.quantile(lengths, 0.9) or lengths.max()
    return np.asarray(centred / np.maximum(lengths, limit), np.float32)


def _seeds(rows: Floats, n_seeds: int, generator: np.random.Generator) -> Floats:
    """Pick rows by greedy k-means++: of a few far candidates, the one that helps the most."""
    squares = np.einsum("ij,ij->i", rows, rows)
    nearest, seeds = np.full(len(rows), np.inf, rows.dtype), []
    candidates = generator.integers(len(rows), size=1)
    for _ in range(n_seeds):
        distances = squares[candidates, None] + squares - 2 * rows[candidates] @ rows.T
        distances = np.clip(distances, 0, nearest)
        best = distances.sum(axis=1).argmin()
        seeds.append(candidates[best])
        totals = np.cumsum(nearest := distances[best], dtype=np.float64)
        draws = totals[-1] * generator.random(4 + 2 * int(math.log(n_seeds)))
        candidates = np.searchsorted(totals, draws)
    return rows[seeds]
