"""The one reader that all commands share. Each format's libraries load only when it is met."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from entroscale._core import progress
from entroscale._core.atomic import STANDARD_STREAM, PathLike
from entroscale._core.messages import Message, bad_parameter
from entroscale.io._numpy import read_archive, read_npy
from entroscale.io.media._media import media_kind
from entroscale.io.saved._graphs import GraphTable
from entroscale.io.tables._matrices import selected
from entroscale.io.tables._table import Choices, ImageTable, Table

_NOT_READ = (".xls", ".ods", ".zip", ".xz", ".bmp", ".gif", ".webp", ".flac", ".mp3", ".ogg")


def read_table(path: PathLike, choices: Choices | None = None) -> Table:
    """Read the points of a file, and account for every column that is not one of their features.

    Args:
        path: Delimited text, Parquet, Excel, `.npy`, `.npz`, Matrix Market, `.h5ad`, an image or
            a saved graph, as its suffix says. "-" is text on standard input.
        choices: Which columns to use, and whatever else the file alone does not say.

    Raises:
        ValueError: The file is damaged, ambiguous or too large. The message names the place.
    """
    path, choices = Path(path), choices or Choices()
    name = "standard input" if path == STANDARD_STREAM else str(path)
    if path != STANDARD_STREAM:
        path.stat()  # A missing file gets the same error in every format.
    with naming_errors(name), progress.task(f"Reading {name}"):
        if choices.part and path.suffix.lower() not in (".xlsx", ".xlsm", ".h5ad", ".npz"):
            raise bad_parameter("part", "does not apply, because it holds one table")
        table = _reader_for(path)(path, choices)
        if "pyarrow" in sys.modules:  # Arrow keeps what it has freed, where NumPy cannot use it.
            sys.modules["pyarrow"].default_memory_pool().release_unused()
        return table.transposed() if choices.transpose else table


def read_graph(path: PathLike) -> GraphTable:
    """Read a saved graph, with the names and the label of its points."""
    if not isinstance(table := read_table(path), GraphTable):
        raise ValueError(f"{path} is not a saved graph, which new points could be linked to")
    return table


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Start each complaint about a file's content with the file's name."""
    try:
        yield
    except (OSError, ValueError) as error:
        if getattr(error, "filename", None) or str(error).startswith(f"{name} "):
            raise
        raise ValueError(Message(f"{name}: ", error)) from error


def _reader_for(path: Path) -> Callable[[Path, Choices], Table]:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq") or (path != STANDARD_STREAM and path.is_dir()):
        from entroscale.io.tables._parquet import read_parquet

        return read_parquet
    if suffix in (".xlsx", ".xlsm"):
        from entroscale.io.tables._excel import read_excel

        return read_excel
    if suffix == ".h5ad":
        from entroscale.io.tables._anndata import read_anndata

        return read_anndata
    if suffix in (".npy", ".npz"):
        return read_npy if suffix == ".npy" else read_archive
    if ".mtx" in (each.lower() for each in path.suffixes[-2:]):
        from entroscale.io.tables._matrix_market import read_matrix_market

        return read_matrix_market
    if suffix in _NOT_READ or media_kind(path) == "sound":
        raise ValueError(
            f"points are not read from {suffix} files: convert it, as to CSV, .xlsx or PNG"
        )
    if media_kind(path) == "image":
        return _read_image
    from entroscale.io.tables.text._text import read_text

    return read_text


def _read_image(path: Path, choices: Choices) -> Table:
    from entroscale.io.media._image import read_pixel_rows

    pixels, shape = read_pixel_rows(path)
    header = ["row", "column", "L", "u", "v"][: pixels.shape[1]]
    return ImageTable(**vars(selected(pixels, header, choices)), image_shape=shape)
