"""Coded files: normalized rows, with all that it takes to give back the original."""

import zipfile
from pathlib import Path
from typing import TypeAlias

import numpy as np

from entroscale._core.state import State, stored_array
from entroscale._core.threads import thread_count
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count
from entroscale.io.media._media import Media
from entroscale.io.saved._archive import read_state, restoring, write_state
from entroscale.io.tables._table import Column, Table
from entroscale.io.tables._write import check_result
from entroscale.radial import Divisive, Gaussianization
from entroscale.signals import DITHER, Bands, Blocks

Transformer: TypeAlias = Divisive | Gaussianization

CODED_KIND = "normalized data"
TRANSFORMERS: dict[str, type[Transformer]] = {
    each.METHOD: each for each in (Divisive, Gaussianization)
}
_LOCAL = "local"
_MOST_DECIMALS = 12
_UNROUNDED = -1
# Another machine will round otherwise, so a value comes back for sure only if its error here is
# this many times below its last place. The others, such as the zeros among floats, are kept whole.
_MARGIN = 32
_RELATIVE_UNIT = _MARGIN * 1e-12  # Stands for the last place in a column that uses every digit.


def write_coded_table(path: Path, table: Table, transformer: Transformer) -> None:
    """Write a table's normalized rows, with all its other columns."""
    rows = table.rows
    state, decimals = _encode(rows, transformer), _decimals(rows)
    if rows.dtype.kind != "f":
        units = np.ones(rows.shape[1])
    elif rows.dtype.itemsize < 8:
        units = abs(rows) * np.float64(np.finfo(rows.dtype).eps / 4)
    else:
        units = np.where(decimals == _UNROUNDED, abs(rows) * _RELATIVE_UNIT, 10.0**-decimals)
    # Whitening mixes a row's cells, so a huge one takes digits from the others.
    errors = abs(_decode(state, transformer) - rows) + abs(rows * np.finfo(np.float64).eps)
    state |= _kept(rows, ~(_MARGIN * errors < units)) | {
        "source": "table",
        "columns": table.columns,
        "decimals": decimals,
        "others": {str(place): column.to_state() for place, column in table.others.items()},
    }
    carried = {"names": table.names, "label": table.label}
    state |= {name: column.to_state() for name, column in carried.items() if column}
    write_state(path, CODED_KIND, state)


def write_coded_media(path: Path, media: Media, blocks: Blocks, transformer: Transformer) -> None:
    """Write an image's or a sound's normalized blocks, so that each sample comes back exactly."""
    state = _encode(blocks.rows, transformer)
    state |= _media_state(media, blocks.assemble(_decode(state, transformer)), 0.0)
    write_state(path, CODED_KIND, state | {"block": list(blocks.size), "means": blocks.means})


def write_coded_bands(path: Path, media: Media, bands: Bands, divisors: list[Floats]) -> None:
    """Write an image's or a sound's normalized bands, so that each sample comes back exactly."""
    state: State = {
        "method": _LOCAL,
        "normalized": {str(k): level / divisors[k] for k, level in enumerate(bands.levels)},
        "divisors": {str(k): each for k, each in enumerate(divisors)},
        "rest": bands.rest,
    }
    dither = 0.0 if media.values.dtype.kind == "f" else DITHER
    state |= _media_state(media, bands.assemble(), dither, bands.noise)
    write_state(path, CODED_KIND, state)


def _media_state(
    media: Media, decoded: Floats, dither: float, noise: Floats | None = None
) -> State:
    """Describe the file, and keep the samples that might not round back. `decoded` is used up."""
    decoded -= media.values
    margin = _MARGIN * (max(decoded.max(), -decoded.min()) - dither)
    del decoded
    if media.values.dtype.kind == "f":
        is_kept = ~(np.spacing(abs(media.values)) > margin) | (media.values == 0)
        is_kept |= noise is not None and noise != 0  # The file does not hold the noise.
    else:
        is_kept = np.full(media.values.shape, not margin < 1 - 2 * dither)
    described = {"source": media.kind, "details": media.details, "shape": list(media.values.shape)}
    return _kept(media.values, is_kept) | described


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
        if has_bands(state):
            return _as_media(state, _from_bands(state, _media_shape(state)))
        transformer = stored_transformer(state)
        transformer.n_jobs = n_jobs
        rows = _decode(state, transformer)
        if state["source"] == "table":
            return _as_table(state, rows)
        return _as_media(state, _from_blocks(state, rows))


def has_bands(state: State) -> bool:
    """Tell whether a coded file holds locally normalized bands, and so no transformer."""
    return state.get("method") == _LOCAL


def stored_transformer(state: State) -> Transformer:
    """Give the transformer with which a coded file was made."""
    return TRANSFORMERS[state["method"]].from_state(state["transformer"])


def _encode(rows: Array, transformer: Transformer) -> State:
    if isinstance(transformer, Gaussianization):
        results = {"normalized": transformer.transform(rows)}
    else:
        normalized, divisors = transformer.transform(rows, return_divisors=True)
        results = {"normalized": normalized, "divisors": divisors}
    for name, values in results.items():
        check_result(values, name)
    return {"transformer": transformer.to_state(), "method": transformer.METHOD, **results}


def _decode(state: State, transformer: Transformer) -> Floats:
    normalized = stored_array(state, "normalized", "f", (None, transformer.n_features_in_))
    if isinstance(transformer, Gaussianization):
        return transformer.inverse_transform(normalized)
    return transformer.inverse_transform(normalized, stored_array(state, "divisors", "f", (None,)))


def _decimals(rows: Array) -> Array:
    """Find the decimals to which each column is rounded, so that 5.1 can come back as 5.1."""
    decimals = np.full(rows.shape[1], _UNROUNDED)
    for places in range(_MOST_DECIMALS + 1 if rows.dtype == np.float64 else 0):
        head = rows[:64]
        open_columns = (decimals == _UNROUNDED) & (_rounded(head, places) == head).all(axis=0)
        columns = rows[:, open_columns]
        is_exact = (_rounded(columns, places) == columns).all(axis=0)
        decimals[np.flatnonzero(open_columns)[is_exact]] = places
    return decimals


def _rounded(values: Array, places: Array | int) -> Array:
    powers = 10.0 ** np.asarray(places)
    return np.asarray(np.rint(values * powers) / powers + 0.0)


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
    others = {int(k): Column.from_state(each, len(rows)) for k, each in state["others"].items()}
    return Table(_with_kept(state, rows), columns, names, label, others=others)


def _media_shape(state: State) -> tuple[int, ...]:
    shape = tuple(as_count(n, "shape") for n in state["shape"])
    if len(shape) != {"image": 3, "sound": 2}[state["source"]]:
        raise ValueError("its shape does not fit its kind")
    return shape


def _from_blocks(state: State, rows: Floats) -> Floats:
    shape, size = _media_shape(state), tuple(as_count(n, "block") for n in state["block"])
    if len(size) != len(shape) - 1:
        raise ValueError("its block does not fit its kind")
    return Blocks(rows, stored_array(state, "means", "f", (len(rows),)), shape, size).assemble()


def _from_bands(state: State, shape: tuple[int, ...]) -> Floats:
    levels = []
    for name in map(str, range(len(state["normalized"]))):
        level = stored_array(state["normalized"], name, "f", (None,) * (len(shape) + 1))
        levels.append(level * stored_array(state["divisors"], name, "f", level.shape))
    rest_shape = (shape[-1], *levels[-1].shape[2:]) if len(shape) == 3 else (0,)
    return Bands(levels, stored_array(state, "rest", "f", rest_shape), shape).assemble()


def _as_media(state: State, signal: Floats) -> Media:
    return Media(state["source"], _with_kept(state, signal), dict(state["details"]))


def _kept(values: Array, is_kept: Array) -> State:
    return {"kept_places": np.packbits(is_kept), "kept_values": values[is_kept]}


def _with_kept(state: State, decoded: Floats) -> Array:
    """Give decoded values their own type again, and put in those that were kept whole."""
    if not np.isfinite(decoded).all():
        raise ValueError("it holds NaN or inf")
    kept = stored_array(state, "kept_values", "biuf", (None,))
    if kept.dtype.kind != "f":
        np.rint(decoded, out=decoded)
    if kept.dtype.kind in "iu":
        decoded.clip(np.iinfo(kept.dtype).min, np.iinfo(kept.dtype).max, out=decoded)
    with np.errstate(over="ignore", invalid="ignore"):  # Such values were kept.
        values = decoded.astype(kept.dtype, order="C", copy=False)
    if len(kept):
        places = stored_array(state, "kept_places", "u", (-(-values.size // 8),))
        values[np.unpackbits(places, count=values.size).view(bool).reshape(values.shape)] = kept
    return values
