"""The command that measures dependence."""

from typing import Annotated

import typer

from entroscale.cli._normalization import (
    Block,
    Local,
    Model,
    Transform,
    describe_model,
    describe_samples,
    read_bands,
)
from entroscale.cli._options import Jobs, OptionalOutput, Source
from entroscale.cli._terminal import Summary


def dependence(
    source: Source,
    output: OptionalOutput = None,
    model: Model = None,
    block: Block = None,
    local: Local = False,
    ica: Annotated[bool, typer.Option("--ica", help="Also measure ICA, as --local does.")] = False,
    jobs: Jobs = -1,
) -> Summary:
    """Measure the dependence, in nats, that whitening, DN and radial Gaussianization remove."""
    from entroscale import io

    if output and output.suffix.lower() != ".json":
        io.check_row_format(output)
    samples: io.Samples | io.BandSamples
    if local:
        saved, samples = None, read_bands(source, jobs, model=model, block=block)
    else:
        saved = io.read_transformer(model, Transform().transformer(jobs)) if model else None
        samples = io.read_samples(source.path, source.choices(), block=block, model=saved)
    found = io.Dependence.of(
        samples, saved.model_ if saved else None, ica=ica or local, n_jobs=jobs
    )
    summary = {
        **describe_samples(samples, found.n_rows),
        **describe_model(found.model),
        "multi_information_at_least": found.multi_information,
        "nats_removed": found.removed,
        "per_dimension_beyond_whitening": {
            name: nats for name, nats in found.beyond_whitening().items() if name != "whitening"
        },
    }
    if output:
        found.write(output)
    return summary | {"output": output}
