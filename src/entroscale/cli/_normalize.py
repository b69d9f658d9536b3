"""The command that normalizes a table, an image or a sound."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from entroscale.cli._normalization import (
    Block,
    Local,
    Model,
    Transform,
    describe_samples,
    describe_transformer,
    read_bands,
    require_npz,
    transform_on_cluster,
)
from entroscale.cli._options import Jobs, Output, Scheduler, Source, output_option
from entroscale.cli._pictures import Pictures
from entroscale.cli._terminal import Summary


def normalize(
    source: Source,
    output: Output,
    transform: Transform,
    model: Model = None,
    save_model: Annotated[Path | None, output_option(help="Also save the model.")] = None,
    block: Block = None,
    local: Local = False,
    plot: Annotated[
        Path | None, output_option(help="With --local, draw the bands as .png, .pdf or .svg.")
    ] = None,
    scheduler: Scheduler = None,
    jobs: Jobs = -1,
) -> Summary:
    """Divide each row or block by its own scale. An .npz output can be undone by itself."""
    from entroscale import io

    if scheduler:
        if save_model or block or local or plot:
            raise ValueError("--scheduler takes none of --save-model, --block, --local and --plot")
        return transform_on_cluster("transform", source, output, model, transform, scheduler, jobs)
    require_npz(save_model, "a model")
    if io.media_kind(source.path):
        require_npz(output, "a normalized image or sound")
    elif output.suffix.lower() != ".npz":
        io.check_row_format(output)
    if local:
        changed = {
            name: value != getattr(Transform, name) for name, value in vars(transform).items()
        }
        others = {"model": model, "save_model": save_model, "block": block, **changed}
        return _normalize_bands(source, output, plot, jobs, others)
    if plot:
        raise ValueError("--plot draws bands, so it needs --local")
    saved = transform.saved(model, jobs) if model else None
    transformer = saved or transform.transformer(jobs)

    choices = replace(source.choices(), keep_others=True)
    samples = io.read_samples(source.path, choices, block=block, model=saved)
    n_fitted = None if saved else samples.fit_for_coding(transformer)
    samples.write_normalized(output, transformer)
    if save_model:
        io.write_transformer(save_model, transformer)
    summary = describe_samples(samples, n_fitted) | describe_transformer(transformer)
    return summary | {"output": output}


def _normalize_bands(
    source: Source, output: Path, plot: Path | None, jobs: int, others: dict[str, object]
) -> Summary:
    Pictures(plot)  # It checks the picture's needs before the work starts.
    bands = read_bands(source, jobs, **others)
    bands.write_normalized(output)
    if plot:
        from entroscale.plot import draw_bands

        draw_bands(*bands.finest(), plot)
    return describe_samples(bands, None) | {"method": "local", "output": output}
