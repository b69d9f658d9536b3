"""The command that fits a t model."""

from pathlib import Path
from typing import Annotated

from entroscale.cli._normalization import (
    Block,
    Transform,
    describe_samples,
    describe_transformer,
    require_npz,
)
from entroscale.cli._options import Jobs, Source, output_option
from entroscale.cli._terminal import Summary


def fit(
    source: Source,
    transform: Transform,
    output: Annotated[
        Path | None, output_option("--output", "-o", "--model", help="Save the model as this .npz.")
    ] = None,
    block: Block = None,
    jobs: Jobs = -1,
) -> Summary:
    """Fit a multivariate t model to a table, an image or a sound."""
    from entroscale import io

    require_npz(output, "a model")
    transformer = transform.transformer(jobs)
    samples = io.read_samples(source.path, source.choices(), block=block)
    rows = samples.fit(transformer)
    if output:
        io.write_transformer(output, transformer)
    summary = describe_samples(samples, len(rows)) | describe_transformer(transformer)
    if transformer.model_:
        summary["mean_log_density"] = transformer.model_.logpdf(rows, n_jobs=jobs).mean()
    return summary | {"output": output}
