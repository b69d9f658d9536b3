"""The command that measures dependence."""

from entroscale.cli._normalization import Block, Model, Transform, describe_model, describe_samples
from entroscale.cli._options import Jobs, OptionalOutput, Source
from entroscale.cli._terminal import Summary


def dependence(
    source: Source,
    output: OptionalOutput = None,
    model: Model = None,
    block: Block = None,
    jobs: Jobs = -1,
) -> Summary:
    """Measure the dependence, in nats, that whitening, DN and radial Gaussianization remove."""
    from entroscale import io

    if output and output.suffix.lower() != ".json":
        io.check_row_format(output)
    saved = io.read_transformer(model, Transform().transformer(jobs)) if model else None
    samples = io.read_samples(source.path, source.choices(), block=block, model=saved)
    found = io.Dependence.of(samples, saved.model_ if saved else None, n_jobs=jobs)
    if output:
        found.write(output)
    beyond = found.beyond_whitening()
    del beyond["whitening"]
    return {
        **describe_samples(samples, found.n_rows),
        **describe_model(found.model),
        "multi_information_at_least": found.multi_information,
        "nats_removed": found.removed,
        "per_dimension_beyond_whitening": beyond,
        "output": output,
    }
