"""`entroscale outliers`."""

from typing import Annotated

import typer

from entroscale import io
from entroscale.cli._neighborhood import Neighborhood
from entroscale.cli._options import RowsOutput, Source
from entroscale.cli._pictures import Pictures
from entroscale.cli._terminal import Summary


def outliers(
    source: Source,
    output: RowsOutput,
    options: Neighborhood,
    pictures: Pictures,
    contamination: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Flag this share of the rows: by default 0.1."),
    ] = None,
) -> Summary:
    """Give each row's probability of being an outlier, by stochastic outlier selection."""
    from entroscale import inference
    from entroscale.inference import OUTLIERS

    io.check_row_format(output)
    share = inference.as_contamination(
        inference.CONTAMINATION if contamination is None else contamination
    )
    job = options.job(source)
    graph = job.graph(OUTLIERS)
    probability, _ = inference.outlier_probabilities(graph, options.jobs)
    is_outlier = probability > inference.outlier_threshold(probability, share)
    job.write(output, {"outlier_probability": probability, "outlier": is_outlier})
    pictures.draw(job, graph, source.path.name, ("outlier probability", probability))
    return job.describe(graph, OUTLIERS) | {"outliers": is_outlier.sum()}
