"""The command that undoes a normalization."""

from pathlib import Path
from typing import Annotated

import typer

from entroscale.cli._normalization import Transform, transform_on_cluster
from entroscale.cli._options import Jobs, Output, Scheduler, Source, describe
from entroscale.cli._terminal import Summary


def denormalize(
    source: Source,
    output: Output,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The model, if the input is a table of normalized rows."),
    ] = None,
    scheduler: Scheduler = None,
    jobs: Jobs = -1,
) -> Summary:
    """Give back the table, the image or the sound that was normalized."""
    from entroscale import io

    if scheduler:
        method = "inverse_transform"
        return transform_on_cluster(method, source, output, model, Transform(), scheduler, jobs)
    original = io.denormalize(source.path, output, source.choices(), model=model, n_jobs=jobs)
    if isinstance(original, io.Table):
        return describe(original) | {"output": output}
    return {"restored": original.kind, "shape": original.values.shape, "output": output}
