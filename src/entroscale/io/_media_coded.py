"""Coded files: normalized rows, with all that it takes to give back the original."""

import math
import zipfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from entroscale._state import State, stored_array
from entroscale._threads import thread_count
from entroscale._typing import Array, Floats
from entroscale._validation import as_count
from entroscale.io._media import Media
from entroscale.io._saved import read_state, restoring, write_state
from entroscale.io._table import Column, Table
from entroscale.radial import DivisiveNormalization, RadialGaussianization
from entroscale.signals import Blocks

Transformer: TypeAlias = DivisiveNormalization | RadialGaussianization

CODED_KIND = "normalized data"
_TRANSFORMERS: dict[str, type[Transformer]] = {
    "dn": DivisiveNormalization,
    "rg": RadialGaussianization,
}
_MOST_DECIMALS = 12
_UNROUNDED = -1


def write_coded_table(path: Path, table: Table, transformer: Transformer) -> None:
    """Write a table's normalized rows, with its names and labels."""
    state = _encode(table.rows, transformer) | {
        "source": "table",
        "columns": table.columns,
        "decimals": _decimals(table.rows),
        "is_single": table.rows.dtype == np.float32,
    }
    carried = {"names": table.names, "label": table.label}
    state |= {name: column.to_state() for name, column in carried.items() if column}
    write_state(path, CODED_KIND, state)


def write_coded_media(path: Path, media: Media, blocks: Blocks, transformer: Transformer) -> None:
    """Write an image's or a sound's normalized blocks, so that each sample comes back exactly."""
    state = _encode(blocks.rows, transformer)
    errors = blocks.assemble(_decode(state, transformer))
    errors -= media.values
    # Another machine will round otherwise, so a sample is safe only by a wide margin. The others,
    # such as the zeros of a float file, are kept as they are.
    margin = 32 * max(errors.max(), -errors.min())
    del errors
    if media.values.dtype.kind == "f":
        is_kept = ~(np.spacing(abs(media.values)) > margin) | (media.values == 0)
    else:
        is_kept = np.full(media.values.shape, not margin < 1)
    state |= {
        "source": media.kind,
        "details": media.details,
        "shape": list(blocks.shape),
        "block": list(blocks.size),
        "means": blocks.means,
        "kept_places": np.packbits(is_kept),
        "kept_values": media.values[is_kept],
    }
    write_state(path, CODED_KIND, state)


def is_coded(path: Path) -> bool:
    """Tell a coded file from a table, reading no more than its list of arrays."""
    if path.suffix.lower() != ".npz":
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return "format_version.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return True  # Reading it will say what is wrong.


def read_coded(path: Path, n_jobs: int) -> Media | Table:
    """Give back what was normalized."""
    kind, state = read_state(path)
    if kind != CODED_KIND:
        raise ValueError(f"{path} holds {kind!r}, not the output of normalize")
    thread_count(n_jobs)
    with restoring(path):
        rows = _decode(state, stored_transformer(state).set_params(n_jobs=n_jobs))
        return _as_table(state, rows) if state["source"] == "table" else _as_media(state, rows)


def stored_transformer(state: State) -> Transformer:
    """Give the transformer with which a coded file was made."""
    return _TRANSFORMERS[state["method"]].from_state(state["transformer"])


def _encode(rows: Array, transformer: Transformer) -> State:
    state: dict[str, Any] = {"transformer": transformer.to_state()}
    if isinstance(transformer, RadialGaussianization):
        return state | {"method": "rg", "normalized": transformer.transform(rows)}
    normalized, divisors = transformer.transform(rows, return_divisors=True)
    return state | {"method": "dn", "normalized": normalized, "divisors": divisors}


def _decode(state: State, transformer: Transformer) -> Floats:
    normalized = stored_array(state, "normalized", "f", (None, transformer.n_features_in_))
    if isinstance(transformer, RadialGaussianization):
        return transformer.inverse_transform(normalized)
    return transformer.inverse_transform(normalized, stored_array(state, "divisors", "f", (None,)))


def _decimals(rows: Array) -> Array:
    """Find the decimals to which each column is rounded, so that 5.1 can come back as 5.1."""
    decimals = np.full(rows.shape[1], _UNROUNDED)
    for places in range(_MOST_DECIMALS + 1):
        head = rows[:64]
        open_columns = (decimals == _UNROUNDED) & (_rounded(head, places) == head).all(axis=0)
        columns = rows[:, open_columns]
        is_exact = (_rounded(columns, places) == columns).all(axis=0)
        decimals[np.flatnonzero(open_columns)[is_exact]] = places
    return decimals


def _rounded(values: Array, places: Array | int) -> Array:
    powers = 10.0 ** np.asarray(places)
    return np.asarray(np.rint(values * powers) / powers + 0.0, values.dtype)


def _as_table(state: State, rows: Floats) -> Table:
    decimals = stored_array(state, "decimals", "i", (rows.shape[1],))
    is_rounded = (decimals >= 0) & (decimals <= _MOST_DECIMALS)
    rows[:, is_rounded] = _rounded(rows[:, is_rounded], decimals[is_rounded])
    columns = None if state["columns"] is None else list(map(str, state["columns"]))
    if columns is not None and len(columns) != rows.shape[1]:
        raise ValueError("its column names do not fit its rows")
    names, label = (
        Column.from_state(state[name], len(rows)) if name in state else None
        for name in ("names", "label")
    )
    return Table(rows.astype(np.float32) if state["is_single"] else rows, columns, names, label)


def _as_media(state: State, rows: Floats) -> Media:
    shape, size = (tuple(as_count(n, name) for n in state[name]) for name in ("shape", "block"))
    if (len(shape), len(size)) != {"image": (3, 2), "sound": (2, 1)}[state["source"]]:
        raise ValueError("its shape does not fit its kind")
    means = stored_array(state, "means", "f", (len(rows),))
    signal = Blocks(rows, means, shape, size).assemble()
    if not np.isfinite(signal).all():
        raise ValueError("it holds NaN or inf")
    kept = stored_array(state, "kept_values", "iuf", (None,))
    if kept.dtype.kind != "f":
        limits = np.iinfo(kept.dtype)
        np.rint(signal, out=signal).clip(limits.min, limits.max, out=signal)
    values = signal.astype(kept.dtype, order="C")
    if len(kept):
        places = stored_array(state, "kept_places", "u", (-(-math.prod(shape) // 8),))
        values[np.unpackbits(places, count=values.size).view(bool).reshape(shape)] = kept
    return Media(state["source"], values, dict(state["details"]))
