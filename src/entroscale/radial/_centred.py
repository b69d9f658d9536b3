"""Blocks less their means, in coordinates where their dependence is finite."""

import math

import numpy as np

from entroscale._core.typing import Array
from entroscale._core.validation import as_rows
from entroscale.radial._quantization import dither_like
from entroscale.radial._student import MultivariateT


def without_mean(
    rows: Array, model: MultivariateT | None = None
) -> tuple[Array, MultivariateT | None]:
    """Give rows that each sum to 0, and their model, in d − 1 orthonormal coordinates.

    The mirror that takes the mean's direction to the last axis moves the other axes least.
    Just dropping a column would leave even white noise correlated. Flat blocks are left out, and
    the others are dithered by the signal's step. Rows with other sums come back as they are.
    """
    rows = as_rows(rows)
    d = rows.shape[1]
    rounding = 1000 * np.finfo(rows.dtype).eps
    if d < 2 or not rows.any() or abs(rows.sum(axis=1)).max() > rounding * d * abs(rows).max():
        return rows, model
    rows = rows[rows.any(axis=1)]
    rows = dither_like(rows, rows[:, 1] - rows[:, 0])
    rows -= rows.mean(axis=1, keepdims=True)

    def mirrored(values: Array) -> Array:
        return np.asarray(values[..., :-1] - values[..., -1:] / (math.sqrt(d) + 1))

    if model is not None and model.dim == d:
        basis = mirrored(np.eye(d) - 1 / d)
        shape = np.einsum("ji,jk->ik", basis, np.einsum("jl,lk->jk", model.shape, basis))
        model = MultivariateT(mirrored(model.loc - model.loc.mean()), shape, model.df)
    return mirrored(rows), model
