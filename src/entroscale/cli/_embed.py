"""`entroscale embed`."""

from typing import Annotated

import typer

from entroscale import io
from entroscale.cli._neighborhood import Neighborhood
from entroscale.cli._options import RowsOutput, Source
from entroscale.cli._pictures import Pictures
from entroscale.cli._scales import Scales
from entroscale.cli._terminal import Summary


def embed(
    source: Source,
    output: RowsOutput,
    options: Neighborhood,
    scales: Scales,
    pictures: Pictures,
    dimensions: Annotated[int, typer.Option(min=1, max=3, metavar="N", help="1, 2 or 3.")] = 2,
    exaggeration: Annotated[
        float, typer.Option(metavar="X", help="2 to 4 keeps the clusters of a huge map apart.")
    ] = 1.0,
    max_iter: Annotated[int, typer.Option(min=1, metavar="N", help="Number of steps.")] = 750,
    init: Annotated[
        str, typer.Option(metavar="START", help="auto, pca, spectral or random.")
    ] = "auto",
) -> Summary:
    """Make a t-SNE map, on which each row lies near its neighbours."""
    from entroscale.embedding import Options
    from entroscale.embedding import embed as lay_out

    io.check_row_format(output)
    layout = Options(
        n_components=dimensions, exaggeration=exaggeration, max_iter=max_iter, init=init
    )
    if dimensions != 2 and (pictures.plot or pictures.report):
        raise ValueError("--plot and --report show maps of 2 dimensions")
    job = scales.job(source, options)
    if size := job.planned_size():
        layout.check_size(*size)
    graph = job.graph()
    embedding, divergence = lay_out(graph, layout, options.seed, options.jobs)
    io.check_result(divergence, "kl_divergence")
    coordinates = {f"tsne_{number}": axis for number, axis in enumerate(embedding.T, 1)}
    job.write(output, coordinates, key="tsne")
    pictures.draw(job, graph, source.path.name, embedding=embedding)
    return job.describe(graph) | {"kl_divergence": divergence}
