"""Results with one row for each row of the input."""

import colorsys
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from entroscale._core.atomic import STANDARD_STREAM, PathLike, replacing
from entroscale._core.extras import needs_extra
from entroscale._core.typing import Array
from entroscale.io.tables._places import FILLED, placed, unmasked
from entroscale.io.tables._selection import unused_name
from entroscale.io.tables._table import Table

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def output_format(path: PathLike, suffixes: Collection[str]) -> str:
    """Give the one of `suffixes` that a name ends in. A pipe or a device takes CSV."""
    path = Path(path)
    if found := [suffix for suffix in suffixes if path.name.lower().endswith(suffix)]:
        if found[0] == ".h5ad":  # A missing extra must show before the work, not after it.
            with needs_extra("interop"):
                import anndata  # noqa: F401
        return found[0]
    if path == STANDARD_STREAM or (path.exists() and not path.is_file() and not path.is_dir()):
        return ".csv"
    raise ValueError(f"cannot tell how to write {path}: end its name in {', '.join(suffixes)}")


def check_row_format(path: PathLike) -> str:
    """Give the format in which `write_rows` would write `path`, or refuse the name."""
    return output_format(path, (*TABLE_SUFFIXES, ".npy", ".h5ad"))


def check_result(values: Array | float, name: str) -> None:
    """Refuse to write a result that is not finite, which would pass for a success."""
    if np.asarray(values).dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError(f"the result {name!r} came out as NaN or infinite, so it is not written")


def write_rows(
    path: PathLike, table: Table, results: Mapping[str, Array], key: str | None = None
) -> None:
    """Write one row for each row of `table`: its name and its labels, and then the results.

    A row that `Table.usable` left out keeps its place, with empty results. If the input had gaps,
    a last column counts each row's `filled_cells`.

    Args:
        path: A `.csv`, `.tsv`, `.parquet` or `.h5ad` file, or an `.npy` for the results alone.
            "-" is CSV on standard output.
        table: The input.
        results: The name and the values of each column.
        key: For `.h5ad`, the results are the matrix `obsm["X_<key>"]`, or else columns of `obs`.
    """
    path, suffix = Path(path), check_row_format(path)
    for name, values in results.items():
        check_result(values, name)
    if table.origin and suffix != ".npy":
        is_usable, n_gaps = table.origin.gaps
        results = {**results, FILLED: n_gaps[is_usable]} if n_gaps.any() else results
        results = {name: placed(values, is_usable, len(n_gaps)) for name, values in results.items()}
        table = table.whole
    if suffix == ".npy":
        values = np.column_stack(list(results.values()))
        values = unmasked(
            placed(values.astype(str) if values.dtype.hasobject else values, *table.places())
        )
        with replacing(path) as draft, draft.open("wb") as stream:
            np.save(stream, values[:, 0] if key is None and len(results) == 1 else values)
    elif suffix == ".h5ad":
        from entroscale.io.tables._h5ad import write_results

        write_results(path, table, results, key)
    else:
        from entroscale.io.tables._columnar import cells_for, write_columns

        columns = {label.name: label.values for label in table.labels}
        if table.names and not np.array_equal(
            table.names.values, columns.get(table.names.name, ())
        ):
            columns = {unused_name(table.names.name, columns): table.names.values} | columns
        for name, values in results.items():
            columns[unused_name(name, columns)] = values
        write_columns(
            path,
            table.rows.shape[0],
            lambda start, stop: {
                name: cells_for(path, values[start:stop]) for name, values in columns.items()
            },
        )


def write_segments(path: PathLike, segments: Array) -> None:
    """Write a PNG whose pixels are segment numbers. Up to 256 of them each get a colour."""
    with needs_extra("signals"):
        from PIL import Image

    n_segments = int(segments.max()) + 1
    if n_segments > 1 << 16:
        raise ValueError(f"a PNG cannot number {n_segments:,} segments: write a table instead")
    image = Image.fromarray(segments.astype(np.uint8 if n_segments <= 256 else np.uint16))
    if n_segments <= 256:
        colors = [
            colorsys.hsv_to_rgb(i * _GOLDEN_RATIO % 1, 0.6, 255 - 50 * (i % 3)) for i in range(256)
        ]
        image.putpalette(np.array(colors, np.uint8).tobytes())
    with replacing(path) as draft:
        image.save(draft, format="PNG")
