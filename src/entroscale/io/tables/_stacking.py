"""From Arrow's columns of numbers to the rows of a matrix, with NaN for any gap."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array
from entroscale.io.tables._arrow import Cells, chunks_of, from_numpy, io_threads, to_numpy

_CELLS_AT_ONCE = 1 << 20


def decoded(cells: Cells) -> Cells:
    """Give categories and string views as plain values."""
    if not pa.types.is_dictionary(cells.type):
        return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells
    kind = cells.type.value_type
    if kind not in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return cells.cast(kind)
    from pyarrow import compute

    lengths = (
        compute.binary_length(each.dictionary).take(each.indices) for each in chunks_of(cells)
    )
    n_bytes = sum(compute.sum(each).as_py() or 0 for each in lengths)
    require_memory(2 * n_bytes, "a column of repeated text", "save a copy without it")
    return cells.cast(pa.large_binary() if "binary" in str(kind) else pa.large_string())


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def holds_numbers(kind: pa.DataType) -> bool:
    """Tell a type of numbers, or of lists of them."""
    kind = kind.value_type if _is_list(kind) else kind
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def kind_of(cells: Cells) -> str:
    """Give "numbers", "empty" or the name of the column's type."""
    if cells.null_count == len(cells):
        return "empty"
    return "numbers" if holds_numbers(cells.type) else str(cells.type).partition("<")[0]


def _vectors(title: str, cells: Cells, locate: Callable[[int], str], gaps: bool) -> Array:
    """Give a column of lists, such as embeddings, as a matrix. A null is a row of gaps."""
    from pyarrow import compute

    present = np.flatnonzero(to_numpy(cells.is_valid()))
    lengths = to_numpy(compute.list_value_length(cells).drop_null())
    if (at := int((lengths != lengths[0]).argmax())) or not lengths[0]:
        raise ValueError(
            f"{locate(present[at])}, column {title!r} has {lengths[at]} numbers, "
            "but every row must have as many as the first, and at least one"
        )
    flat = compute.list_flatten(cells)
    if not gaps:
        _check_no_nulls(title, flat, lambda position: locate(position // lengths[0]))
    values = with_nan(as_type(flat, _float_type([flat]))).reshape(len(present), -1)
    if len(present) == len(cells):
        return values
    rows = np.full((len(cells), lengths[0]), np.nan, values.dtype)
    rows[present] = values
    return rows


def as_type(cells: Cells, kind: pa.DataType) -> Cells:
    """Cast only if need be, since any cast imports Arrow's compute functions, which is slow."""
    return cells if cells.type == kind else cells.cast(kind, safe=False)


def with_nan(cells: Cells) -> Array:
    """Give floats, with NaN for a null."""
    if cells.null_count:
        cells = cells.fill_null(from_numpy(np.full(1, np.nan, f"f{cells.type.byte_width}"))[0])
    return to_numpy(cells)


def _check_no_nulls(title: str, cells: Cells, locate: Callable[[int], str]) -> None:
    if cells.null_count:
        raise bad_cell(locate(int(to_numpy(cells.is_null()).argmax())), title, None)


def _float_type(columns: Sequence[Cells]) -> pa.DataType:
    return pa.float32() if all(cells.type == pa.float32() for cells in columns) else pa.float64()


def matrix_of(
    features: dict[str, Cells], locate: Callable[[int], str], gaps: bool = False
) -> tuple[Array, list[str]]:
    """Give the features as rows, and the name of each column of those. `gaps` allows NaN."""
    for title, cells in {} if gaps else features.items():
        _check_no_nulls(title, cells, locate)
    blocks, titles = [], []
    for are_lists, run in groupby(features, key=lambda title: _is_list(features[title].type)):
        if are_lists:
            for title in run:
                blocks.append(_vectors(title, features[title], locate, gaps))
                titles += [f"{title}[{i}]" for i in range(blocks[-1].shape[1])]
        else:
            scalars = {title: features[title] for title in run}
            blocks.append(_stack(scalars))
            titles += scalars
    rows = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
    if not (finite := ~np.isinf(rows) if gaps else np.isfinite(rows)).all():
        row, column = divmod(int(finite.argmin()), len(titles))
        raise bad_cell(locate(row), titles[column], str(rows[row, column]))
    return rows, titles


def _stack(features: dict[str, Cells]) -> Array:
    columns = list(features.values())
    n_rows, kind = len(columns[0]), _float_type(columns)
    advice = Message("pick fewer columns with ", Parameter("columns"))
    require_memory(16 * n_rows * len(columns), "this table", advice)
    table = pa.Table.from_arrays([as_type(cells, kind) for cells in columns], names=list(features))
    rows = np.empty((n_rows, len(columns)), f"f{kind.byte_width}")

    def fill(start: int, stop: int) -> None:
        for batch in table.slice(start, stop - start).to_batches():
            if batch.num_rows:
                rows[start : start + batch.num_rows] = batch.to_tensor(null_to_nan=True).to_numpy()
                start += batch.num_rows

    map_blocks(fill, n_rows, max(256, _CELLS_AT_ONCE // len(columns)), io_threads())
    return rows


def bad_cell(place: str, title: str, cell: str | None) -> ValueError:
    """Give the refusal of a cell that should be a number."""
    found = f"holds {cell[:60]!r}, which is not a finite number" if cell else "is empty"
    complaint = (
        f"{place}, column {title!r} {found}, though the column holds numbers. "
        "Write a plain number there, or set the column aside with "
    )
    return ValueError(Message(complaint, Parameter("drop"), " or ", Parameter("label")))
