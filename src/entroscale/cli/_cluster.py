"""`entroscale cluster`."""

from pathlib import Path
from typing import Annotated

import typer

from entroscale import io
from entroscale.cli._neighborhood import Neighborhood
from entroscale.cli._options import Source, output_option
from entroscale.cli._pictures import Pictures
from entroscale.cli._terminal import Summary


def cluster(
    source: Source,
    output: Annotated[
        Path,
        output_option(
            "--output",
            "-o",
            help="A .csv, .tsv, .parquet, .npy or .h5ad file, - for standard output, "
            "or a .png for an image's segmentation.",
        ),
    ],
    options: Neighborhood,
    pictures: Pictures,
    clusters: Annotated[
        int, typer.Option("--clusters", "-n", min=1, metavar="N", help="Number of clusters.")
    ] = 8,
) -> Summary:
    """Split the rows into clusters, or an image into segments, by spectral clustering."""
    import numpy as np

    from entroscale.inference import CLUSTERING, spectral_clusters

    is_picture = output.suffix.lower() == ".png"
    if not is_picture:
        io.check_row_format(output)
    job = options.job(source)
    shape = job.table.image_shape
    if is_picture and shape is None:
        raise ValueError("-o can be a .png only for an image: for a picture of rows, use --plot")
    graph = job.graph(CLUSTERING)
    labels = spectral_clusters(graph, clusters, options.seed, options.jobs)
    if is_picture:
        io.write_segments(output, labels.reshape(shape))
    else:
        job.write(output, {"cluster": labels})
    pictures.draw(job, graph, source.path.name, ("cluster", labels))
    sizes = np.bincount(labels)
    return job.describe(graph) | {"clusters": len(sizes), "cluster_sizes": sizes}
