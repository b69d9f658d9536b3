"""The command that undoes a normalization."""

from pathlib import Path
from typing import Annotated

import typer

from entroscale.cli._options import Jobs, Output, Source, describe
from entroscale.cli._terminal import Summary


def denormalize(
    source: Source,
    output: Output,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The model, if the input is a table of normalized rows."),
    ] = None,
    jobs: Jobs = -1,
) -> Summary:
    """Give back the table, the image or the sound that was normalized."""
    from entroscale import io

    original = io.denormalize(source.path, output, source.choices(), model=model, n_jobs=jobs)
    if isinstance(original, io.Table):
        return describe(original) | {"output": output}
    return {"restored": original.kind, "shape": original.values.shape, "output": output}
