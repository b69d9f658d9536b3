"""Arrow's rarer types as plain ones: tensors and list views as lists, and names as text."""

import json
from typing import Any
from uuid import UUID

import pyarrow as pa

from entroscale._core.extras import needs_extra
from entroscale.io.tables._arrow import Cells


def with_plain_types(table: pa.Table) -> pa.Table:
    """Convert each column whose stored values are not what it means."""
    for position, field in enumerate(table.schema):
        cells = table.column(position)
        if (plain := _plain(cells, field)) is not cells:
            table = table.set_column(position, field.name, plain)
    return table


def _plain(cells: Cells, field: pa.Field) -> Cells:
    # An extension that no library has registered leaves its name in the field's metadata.
    metadata, kind = field.metadata or {}, field.type
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    details = metadata.get(b"ARROW:extension:metadata", b"")
    if isinstance(kind, pa.BaseExtensionType):
        if isinstance(kind, pa.ExtensionType):
            details = kind.__arrow_ext_serialize__()
        name, kind = kind.extension_name, kind.storage_type
        cells = pa.chunked_array([chunk.storage for chunk in cells.chunks], kind)
    if name in ("pandas.period", "pandas.interval"):
        return _pandas_texts(cells.to_pylist(), json.loads(details))
    if kind == pa.binary(16):
        return pa.array([each and str(UUID(bytes=each)) for each in cells.to_pylist()], pa.string())
    if isinstance(kind, pa.ListViewType | pa.LargeListViewType):
        return pa.chunked_array(map(_listed, cells.chunks), pa.large_list(kind.value_type))
    return cells


def _listed(views: Cells) -> Cells:
    """Arrow's own cast takes the views to lie end to end."""
    from pyarrow import compute

    ends = compute.cumulative_sum(compute.list_value_length(views).fill_null(0).cast(pa.int64()))
    offsets = pa.concat_arrays([pa.array([0]), ends])
    return pa.LargeListArray.from_arrays(offsets, views.flatten(), mask=views.is_null())


def _pandas_texts(values: list[Any], details: dict[str, str]) -> Cells:
    with needs_extra("interop"):
        import pandas as pd

    def text(value: Any) -> str:
        if "freq" in details:
            return str(pd.Period(ordinal=value, freq=details["freq"]))
        ends = pd.Index([value["left"], value["right"]])
        return str(pd.Interval(*ends, closed=details["closed"]))

    return pa.array([None if value is None else text(value) for value in values], pa.string())
