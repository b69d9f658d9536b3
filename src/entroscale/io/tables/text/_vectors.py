"""Vectors in cells of text, as pandas writes a column of lists or of arrays."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from entroscale.io.tables._arrow import Cells, is_text, map_columns, may_hold, to_numpy

_SCALAR = r"np\.(?:float|u?int)\d+\("  # As NumPy 2 prints the members of a list.
_CELLS_SAMPLED = 100
_ROWS_AT_ONCE = 1024

VECTOR = rf"\[\s*(?:{_SCALAR})?(?:[-+]?\.?\d|nan)(?:[-+\d.eE,\s)]++|nan|inf|{_SCALAR})*+\]"
is_vector = re.compile(VECTOR).fullmatch


def with_vectors(
    columns: list[Cells], header: list[str], candidates: Iterable[int], locate: Callable[[int], str]
) -> list[Cells]:
    """Turn the columns of vectors into lists of numbers. Lists of many lengths stay text."""
    columns = list(columns)
    for position in candidates:
        cells = columns[position]
        if not (is_text(cells) and may_hold(cells, "[") and _are_vectors(cells)):
            continue
        starts = range(0, len(cells), _ROWS_AT_ONCE)
        try:
            lists = pa.chunked_array(
                map_columns(_lists, [cells.slice(i, starts.step) for i in starts])
            )
        except pa.ArrowInvalid as error:
            raise _bad_vector(cells, header[position], locate) from error
        lengths = to_numpy(lists.combine_chunks().value_lengths().drop_null())
        if np.bincount(lengths).max() >= 0.9 * len(lengths):
            columns[position] = lists
    return columns


def _are_vectors(cells: Cells) -> bool:
    sample = [cell.strip() for cell in cells[:_CELLS_SAMPLED].to_pylist() if cell]
    return 2 * sum(1 for cell in sample if is_vector(cell)) > len(sample)


def _lists(cells: Cells) -> Cells:
    from pyarrow import compute

    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if bool(compute.any(compute.starts_with(cells, "[np.")).as_py()):
        cells = compute.replace_substring_regex(cells, rf"{_SCALAR}|\)", "")
    inner = compute.ascii_trim(compute.replace_substring(cells, ",", " "), "[] \t\r\n")
    inner = compute.if_else(
        compute.binary_length(inner).cast(pa.bool_()), inner, pa.nulls(len(inner))
    )
    return compute.ascii_split_whitespace(inner).cast(pa.list_(pa.float64()))


def _bad_vector(cells: Cells, title: str, locate: Callable[[int], str]) -> ValueError:
    for row in range(len(cells)):
        try:
            _lists(cells.slice(row, 1))
        except pa.ArrowInvalid:
            break
    cell, place = cells[row].as_py(), f"{locate(row)}, column {title!r}"
    if "..." in cell:
        return ValueError(
            f"{place} has ... in place of most of its numbers, as NumPy prints a long array. "
            "Save the table again as Parquet, or with lists in place of arrays"
        )
    return ValueError(f"{place} holds {cell[:60]!r}, which is not a vector of numbers")
