"""A model's answers to the rows of a Dask array."""

import os
from typing import Any

import dask.array as da
import numpy as np
from scipy import sparse

from entroscale._core.messages import bad_parameter
from entroscale._core.validation import is_sparse
from entroscale.distributed._model import BLOCK_ROWS, Method, RowModel, from_row, load
from entroscale.distributed._tasks import check_dask_array, shared


def apply(model: Any, x: da.Array, method: Method = None) -> da.Array:
    """Place, label, score or transform the rows of a Dask array, lazily and block by block.

    The first row is read and answered now, to learn the answers' form. The model then goes to the
    cluster, and from there once to each worker. It is left as it was.
    Its neighbours are searched exactly, so no answer depends on how the rows are cut.

    Args:
        model: A fitted estimator, a pipeline or a t model; or the path or URL of a saved one.
        x: One point a row, with the fitted columns in order, in chunks of any sizes.
        method: The name of the model's method, such as "score_samples", or a function of the
            model and some rows. By default it is `transform`, or else `predict` or `logpdf`.

    Returns:
        What the method would give for all of `x`, with the same chunks of rows.
    """
    check_dask_array(x)
    if x.ndim != 2 or np.isnan(x.shape[1]):
        raise ValueError(f"x must have rows and a known number of columns; its shape is {x.shape}")
    ready = RowModel(load(model) if isinstance(model, str | os.PathLike) else model, method)
    x = x.rechunk({1: -1})
    if isinstance(example := ready.example(_first_row(x)), dict):
        raise bad_parameter("method", "must give one array")
    empty = example[:0]
    # Where the chunks' sizes are unknown, so are their first rows.
    starts = np.nan_to_num(np.cumsum([0, *x.chunks[0][:-1]])).astype(np.int64)
    more = dict(enumerate(example.shape[1:], 2))
    answers: da.Array = da.blockwise(
        *(_answer_chunk, (0, *more), shared(ready), None, x, (0, 1)),
        *(da.from_array(starts, chunks=1), (0,)),
        new_axes=more,
        adjust_chunks={0: x.chunks[0]},
        align_arrays=False,
        meta=empty,
        token="answers",
        empty=empty,
    )
    return answers


def _first_row(x: da.Array) -> Any:
    """A chunk of unknown size may turn out to be empty."""
    for size, (chunk,) in zip(x.chunks[0], x.to_delayed(), strict=True):
        if size and (row := chunk[:1].compute()).shape[0]:
            return row
    raise ValueError("x has no rows")


def _answer_chunk(model: RowModel, chunks: list[Any], starts: Any, *, empty: Any) -> Any:
    (rows,), answers = chunks, [empty]
    for start in range(0, rows.shape[0], BLOCK_ROWS):
        with from_row(int(starts[0]) + start):
            answers.append(model(rows[start : start + BLOCK_ROWS]))
    return sparse.vstack(answers, "csr") if is_sparse(empty) else np.concatenate(answers)
