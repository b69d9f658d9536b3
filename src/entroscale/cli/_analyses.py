"""`entroscale embed`, `cluster`, `spread` and `outliers`: one row out for each row in."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from entroscale.cli._neighborhood import Neighborhood
from entroscale.cli._options import Source, output_option
from entroscale.cli._pictures import Pictures
from entroscale.cli._scales import Scales
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale._core.typing import Array

_Output = Annotated[
    Path,
    output_option(
        "--output",
        "-o",
        help="A .csv, .tsv, .parquet, .npy or .h5ad file, or - for standard output.",
    ),
]


def embed(
    source: Source,
    output: _Output,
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
    from entroscale.io import check_result, check_row_format, write_rows

    check_row_format(output)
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
    check_result(divergence, "kl_divergence")
    coordinates = {f"tsne_{number}": axis for number, axis in enumerate(embedding.T, 1)}
    write_rows(output, job.table, coordinates, key="tsne")
    pictures.draw(job, graph, source.path.name, embedding=embedding)
    return job.describe(graph) | {"kl_divergence": divergence}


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
    from entroscale.io import check_row_format, write_rows, write_segments

    is_picture = output.suffix.lower() == ".png"
    if not is_picture:
        check_row_format(output)
    job = options.job(source)
    shape = job.table.image_shape
    if is_picture and shape is None:
        raise ValueError("-o can be a .png only for an image: for a picture of rows, use --plot")
    graph = job.graph(CLUSTERING)
    labels = spectral_clusters(graph, clusters, options.seed, options.jobs)
    if is_picture:
        write_segments(output, labels.reshape(shape))
    else:
        write_rows(output, job.table, {"cluster": labels})
    pictures.draw(job, graph, source.path.name, ("cluster", labels))
    sizes = np.bincount(labels)
    return job.describe(graph) | {"clusters": len(sizes), "cluster_sizes": sizes}


def spread(
    source: Source,
    output: _Output,
    options: Neighborhood,
    pictures: Pictures,
    unlabelled: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="What stands for no label, if not an empty cell, NA, ? or -1.",
        ),
    ] = None,
    alpha: Annotated[
        float | None,
        typer.Option(metavar="A", help="How far labels travel, between 0 and 1."),
    ] = None,
) -> Summary:
    """Give every row a label, from the few that the --label column has."""
    import numpy as np

    from entroscale.inference import ALPHA, SPREADING, spread_labels
    from entroscale.io import check_row_format, write_rows

    check_row_format(output)
    job = options.job(source)
    if job.table.label is None:
        raise ValueError("spread needs --label: the column with the labels that are known")
    classes, codes = _known_labels(job.table.label.values, unlabelled)
    graph = job.graph(SPREADING)
    alpha = ALPHA if alpha is None else alpha
    shares, _ = spread_labels(graph, codes, alpha, n_jobs=options.jobs)
    predicted, confidence = classes[shares.argmax(axis=1)], shares.max(axis=1)
    if n_unreached := np.count_nonzero(confidence == 0):
        predicted = np.where(confidence == 0, "", predicted.astype(str))
        warnings.warn(f"{n_unreached:,} rows have no path to a label, and get none", stacklevel=1)
    write_rows(output, job.table, {"predicted": predicted, "confidence": confidence})
    pictures.draw(job, graph, source.path.name, ("predicted", predicted))
    return job.describe(graph) | {"classes": classes, "labelled_rows": (codes >= 0).sum()}


def outliers(
    source: Source,
    output: _Output,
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
    from entroscale.io import check_row_format, write_rows

    check_row_format(output)
    share = inference.as_contamination(
        inference.CONTAMINATION if contamination is None else contamination
    )
    job = options.job(source)
    graph = job.graph(OUTLIERS)
    probability, _ = inference.outlier_probabilities(graph, options.jobs)
    is_outlier = probability > inference.outlier_threshold(probability, share)
    write_rows(output, job.table, {"outlier_probability": probability, "outlier": is_outlier})
    pictures.draw(job, graph, source.path.name, ("outlier probability", probability))
    return job.describe(graph, OUTLIERS) | {"outliers": is_outlier.sum()}


def _known_labels(labels: "Array", unlabelled: str | None) -> tuple["Array", "Array"]:
    """Give the classes, and each row's position among them, or −1."""
    from entroscale.inference import encode_labels

    classes, codes = encode_labels(labels, unlabelled)
    if not len(classes):
        raise ValueError("the --label column has no labels to spread")
    if (codes >= 0).all():
        warnings.warn("every row has a label. --unlabelled says what stands for none", stacklevel=1)
    return classes, codes
