"""What the normalization commands work on: a table, an image or a sound, and a transformer."""

import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import is_sparse
from entroscale.cli._options import Source, describe
from entroscale.cli._terminal import Summary
from entroscale.io import (
    CODED_KIND,
    Media,
    Table,
    Transformer,
    media_kind,
    numbered,
    read_media,
    read_state,
    read_table,
    restoring,
    stored_transformer,
)
from entroscale.radial import (
    Divisive,
    Gaussianization,
    MultivariateT,
    dither,
    quantization_steps,
    spread_sample,
)
from entroscale.signals import Blocks, image_blocks, sound_blocks

_MOST_BLOCKS_FITTED = 1 << 17
_MOST_VALUES_IN_BLOCK = 4096
_BLOCKS_PER_VALUE = 4  # With fewer, a fitted shape is mostly noise.


@dataclass(frozen=True)
class Signal:
    """An image or a sound, its blocks, and those of them to fit a model to."""

    media: Media
    blocks: Blocks

    def training_rows(self) -> Array:
        """Give whole blocks that are not flat, dithered by one step, less their means."""
        chosen = spread_sample(np.flatnonzero(self.blocks.informative()), _MOST_BLOCKS_FITTED)
        samples = spread_sample(self.media.values.reshape(-1, 1), 1 << 18)
        rows = dither(self.blocks.rows[chosen], quantization_steps(samples, 1))
        rows -= rows.mean(axis=1, keepdims=True)
        return rows

    def describe(self, training: Array | None = None) -> Summary:
        return {
            "input": self.media.kind,
            "shape": list(self.blocks.shape),
            "block": list(self.blocks.size),
            "blocks": len(self.blocks.rows),
            "blocks_fitted": None if training is None else len(training),
        }


def read_input(
    source: Source, block: int | None, model: Transformer | None, *, keep_others: bool = False
) -> Signal | Table:
    """Read the input, in the model's blocks or columns if there is a model."""
    kind = media_kind(source.path)
    if kind is None:
        if block is not None:
            raise ValueError("--block is for images and sound, but the input is a table")
        table = read_table(source.path, replace(source.choices(), keep_others=keep_others))
        if table.columns and table.columns == numbered(len(table.columns)) and not source.header:
            table = replace(table, columns=None)  # As a header, those would pass for a row.
        return _in_model_columns(_dense(table), columns_of(model))
    if source != Source(source.path):
        raise ValueError(f"the options for reading tables do not apply to {source.path}")
    n_axes = 2 if kind == "image" else 1
    if model is not None:
        dim = model.n_features_in_
        block = block or max(round(dim ** (1 / n_axes)), 2)
        if block**n_axes != dim:
            raise ValueError(
                f"the model has {dim} columns, but a block of this {kind} has {block**n_axes} "
                f"values: fit a model to a file of the same kind, with the same --block"
            )
    if block is not None and block**n_axes > _MOST_VALUES_IN_BLOCK:
        raise ValueError(f"a block may hold at most {_MOST_VALUES_IN_BLOCK:,} values")
    media = read_media(source.path)
    cut = image_blocks if kind == "image" else sound_blocks
    return Signal(media, cut(media.values) if block is None else cut(media.values, block))


def read_normalized(source: Source, model: Transformer) -> Table:
    """Read a table that `normalize` wrote: the model's columns, among any that it carried along."""
    suffix, columns = source.path.suffix.lower(), columns_of(model)
    is_chosen = source.columns or source.transpose or source.header is False
    if suffix == ".h5ad":
        source = replace(source, use_rep=source.use_rep or "X_normalized")
    elif columns and not is_chosen and suffix not in (".npy", ".npz"):
        source = replace(source, columns=columns, header=True)
    table = read_input(source, None, model, keep_others=True)
    assert isinstance(table, Table)
    return replace(table, columns=table.columns or columns)


def columns_of(model: Transformer | None) -> list[str] | None:
    """Give the names of the columns that a model was fitted to, if they had any."""
    return list(map(str, getattr(model, "feature_names_in_", ()))) or None


def fit_to(transformer: Transformer, data: Signal | Table) -> tuple[Array, Summary]:
    """Fit, noting the columns' names, and give what `rows_to_fit` does."""
    rows, summary = rows_to_fit(data)
    transformer.fit(rows)
    if isinstance(data, Table) and data.columns:
        transformer.feature_names_in_ = np.array(data.columns, dtype=object)
    return rows, summary


def rows_to_fit(data: Signal | Table) -> tuple[Array, Summary]:
    """Give the rows that a model is fitted to, and the summary of what was read."""
    if isinstance(data, Table):
        return data.rows, describe(data)
    rows = data.training_rows()
    if len(rows) < (needed := _BLOCKS_PER_VALUE * rows.shape[1]):
        raise ValueError(
            f"the {data.media.kind} has {len(rows):,} whole blocks that are not flat, and a fit "
            f"needs {needed:,}: try a smaller --block"
        )
    return rows, data.describe(rows)


def fit_with_fallback(transformer: Transformer, signal: Signal) -> Summary:
    """Fit to a signal's blocks, with an identity shape if they cannot support another."""
    try:
        return fit_to(transformer, signal)[1]
    except ValueError as error:
        warnings.warn(f"The blocks are not whitened, because {error}.", stacklevel=1)
        rows = signal.blocks.rows
        try:
            model = MultivariateT.fit_isotropic(rows[rows.any(axis=1)], tied=False)
        except ValueError:  # Every block is flat.
            model = MultivariateT(np.zeros(rows.shape[1]), 1.0, math.inf)
        transformer.whiten = False
        transformer.use_model(model)
        return signal.describe()


def read_model(path: Path, unfitted: Transformer, has_settings: bool) -> Transformer:
    """Read a transformer, a coded file's transformer, or a t model for `unfitted` to use."""
    kind, state = read_state(path)
    readers: dict[str, Any] = {
        Divisive.KIND: Divisive.from_state,
        Gaussianization.KIND: Gaussianization.from_state,
        "MultivariateT": MultivariateT.from_state,
        CODED_KIND: stored_transformer,
    }
    if kind not in readers:
        raise ValueError(f"{path} holds {kind!r}, but --model takes a file from fit or normalize")
    with restoring(path):
        stored: Transformer | MultivariateT = readers[kind](state)
    if isinstance(stored, MultivariateT):
        return unfitted.use_model(stored)
    if has_settings:
        raise ValueError(f"{path} fixes --method, --alpha and --whiten: leave them out")
    stored.n_jobs = unfitted.n_jobs
    return stored


def _dense(table: Table) -> Table:
    if table.rows is None:
        raise ValueError("the input holds no rows of features")
    if not is_sparse(table.rows):
        return table
    require_memory(24 * math.prod(table.rows.shape), "a dense copy", "use fewer columns")
    matrix: Sparse = table.rows
    return replace(table, rows=matrix.toarray())


def _in_model_columns(table: Table, wanted: list[str] | None) -> Table:
    """Match columns by name, where both the table and the model have names."""
    if not wanted or not table.columns or wanted == table.columns:
        return table
    if missing := [name for name in wanted if name not in table.columns]:
        raise ValueError(f"the model needs columns that the input lacks: {', '.join(missing[:10])}")
    if extra := [name for name in table.columns if name not in wanted]:
        raise ValueError(f"the model knows nothing of {', '.join(extra[:10])}: --drop them")
    if len(set(table.columns)) < len(table.columns):
        raise ValueError("the input's columns are in another order, and some share a name")
    order = [table.columns.index(name) for name in wanted]
    return replace(table, rows=table.rows[:, order], columns=wanted)
