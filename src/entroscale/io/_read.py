"""The one reader that all commands share. Each format's libraries load only when it is met."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from entroscale._core import progress
from entroscale._core.atomic import STANDARD_STREAM, PathLike
from entroscale._core.messages import Message, bad_parameter
from entroscale.io._conversions import not_read
from entroscale.io._signatures import format_of
from entroscale.io.saved._graphs import GraphTable
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._matrices import selected, without_roles
from entroscale.io.tables._table import ImageTable, Table

_READERS = {
    "text": ("tables.text._text", "read_text"),
    "parquet": ("tables._parquet", "read_parquet"),
    "excel": ("tables._excel", "read_excel"),
    "h5ad": ("tables._anndata", "read_anndata"),
    "npy": ("_numpy", "read_npy"),
    "npz": ("_numpy", "read_archive"),
    "mtx": ("tables._tenx", "read_mtx"),
    "10x": ("tables._tenx", "read_folder"),
    "10x.h5": ("tables._tenx", "read_h5"),
}
_WITH_PARTS = "excel", "h5ad", "npz", "10x.h5"


def read_table(path: PathLike, choices: Choices | None = None) -> Table:
    """Read the points of a file, and account for every column that is not one of their features.

    Args:
        path: Delimited text, word vectors, Parquet, Excel, `.npy`, `.npz`, Matrix Market, `.h5ad`,
            10x data, an image or a saved graph. "-" is text on standard input.
        choices: Which columns to use, and whatever else the file alone does not say.

    Raises:
        ValueError: The file is damaged, ambiguous or too large. The message names the place.
    """
    path, choices = Path(path), choices or Choices()
    if choices.metadata is not None:
        from entroscale.io._metadata import with_metadata

        return with_metadata(lambda rest: read_table(path, rest), choices)
    name = "standard input" if path == STANDARD_STREAM else str(path)
    if path != STANDARD_STREAM:
        path.stat()  # A missing file gets the same error in every format.
    with naming_errors(name), progress.task(f"Reading {name}"):
        kind = "text" if path == STANDARD_STREAM else format_of(path, choices.encoding)
        read = _reader_for(kind, path)
        if choices.part and kind not in _WITH_PARTS:
            raise bad_parameter("part", "does not apply, because it holds one table")
        table = read(path, choices)
        if "pyarrow" in sys.modules:  # Arrow keeps what it has freed, where NumPy cannot use it.
            sys.modules["pyarrow"].default_memory_pool().release_unused()
        return without_roles(table.transposed(), choices) if choices.transpose else table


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


def _reader_for(kind: str, path: Path) -> Callable[[Path, Choices], Table]:
    if kind == "image":
        return _read_image
    if kind == "sound":
        raise ValueError("points are not read from sound: only its blocks are, to normalize them")
    if kind not in _READERS:
        raise not_read(kind, path)
    module, function = _READERS[kind]
    read: Callable[[Path, Choices], Table] = getattr(
        import_module(f"entroscale.io.{module}"), function
    )
    return read


def _read_image(path: Path, choices: Choices) -> Table:
    from entroscale.io.media._image import read_pixel_rows

    pixels, shape = read_pixel_rows(path)
    header = ["row", "column", "L", "u", "v"][: pixels.shape[1]]
    return ImageTable(**vars(selected(pixels, header, choices)), image_shape=shape)
