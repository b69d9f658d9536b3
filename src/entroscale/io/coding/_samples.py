"""The way from a file to samples, and from a normalized file back to its original."""

from pathlib import Path
from typing import TypeAlias

from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale.io.coding._coded import Transformer, is_coded, read_coded
from entroscale.io.coding._models import read_transformer
from entroscale.io.coding._signals import SignalSamples
from entroscale.io.coding._tables import TableSamples, write_features
from entroscale.io.media._files import write_media
from entroscale.io.media._media import Media, media_kind
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._table import Table
from entroscale.radial import Divisive

Samples: TypeAlias = TableSamples | SignalSamples


def read_samples(
    path: Path,
    choices: Choices | None = None,
    *,
    block: int | None = None,
    model: Transformer | None = None,
) -> Samples:
    """Read a table's rows, or an image's or a sound's blocks, ready to be fitted or normalized.

    Args:
        path: The file.
        choices: How to read a table. With `keep_others`, its other columns are written back too.
        block: A block's side in an image, or its length in a sound.
        model: A fitted transformer, whose columns or blocks the samples must have.
    """
    choices = choices or Choices()
    if media_kind(path) is None:
        if block is not None:
            raise bad_parameter("block", "is for images and sound, but the input is a table")
        return TableSamples.read(path, choices, model)
    if choices != Choices(keep_others=choices.keep_others):
        raise ValueError(f"the options for reading tables do not apply to {path}")
    return SignalSamples.read(path, block, model)


def denormalize(
    source: Path,
    output: Path,
    choices: Choices | None = None,
    *,
    model: Path | None = None,
    n_jobs: int = -1,
) -> Table | Media:
    """Write the table, the image or the sound that was normalized, and give it too.

    Args:
        source: A coded `.npz`, or a plain table of normalized rows.
        output: The file to write.
        choices: How to read a plain table.
        model: The file of a plain table's model.
        n_jobs: The number of threads.
    """
    choices = choices or Choices()
    if is_coded(source):
        if choices.drop:
            fault = f"{source} comes back whole: pass "
            raise ValueError(Message(fault, Parameter("drop"), " to normalize instead"))
        original = read_coded(source, n_jobs)
    elif model is None or media_kind(source):
        fault = f"{source} is not an .npz that normalize wrote. "
        cure = "For a table of normalized rows, name its model with "
        raise ValueError(Message(fault, cure, Parameter("model")))
    else:
        transformer = read_transformer(model, Divisive(n_jobs=n_jobs))
        original = TableSamples.denormalized(source, choices, transformer).table
    if isinstance(original, Media):
        write_media(original, output)
    else:
        write_features(output, original, original.rows, "denormalized")
    return original
