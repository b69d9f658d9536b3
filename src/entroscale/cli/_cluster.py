"""`entroscale cluster`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from entroscale import inference, io
from entroscale.cli._models import Models
from entroscale.cli._neighborhood import Job, Neighborhood
from entroscale.cli._on_cluster import Results
from entroscale.cli._options import Source, output_option
from entroscale.cli._pictures import Pictures
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale._core.typing import Array

_KINDS = "Leiden", "SpectralClustering"
_MOST_MARKED = 30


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
    models: Models,
    clusters: Annotated[
        int | None,
        typer.Option(
            "--clusters", "-n", min=1, metavar="N", help="Make this many, by spectral clustering."
        ),
    ] = None,
    resolution: Annotated[
        float | None,
        typer.Option(metavar="R", help="Leiden's resolution: a higher one gives more clusters."),
    ] = None,
) -> Summary:
    """Find the clusters of the rows, and how many there are; or an image's segments."""
    if models.scheduler:
        done = models.apply_on_cluster(source, output, options, _KINDS, _assign, "cluster")
        sizes = [done.counts[number] for number in range(done.fitted.labels_.max() + 1)]
        return done.summary | {"clusters": len(sizes), "cluster_sizes": sizes}
    if not _is_picture(output):
        io.check_row_format(output)
    if models.model:
        fitted, job = models.apply(source, options, _KINDS)
        _check_picture(job, output)
        _write(job, output, labels := fitted.predict(job.points))
        return models.describe(fitted, job) | _sizes(labels, fitted.labels_.max() + 1)
    if clusters and resolution is not None:
        raise ValueError("give --clusters or --resolution, not both")
    asked = inference.as_resolution("auto" if resolution is None else resolution)
    _check_picture(job := options.job(source), output)
    levels: dict[str, Array] = {}
    if clusters:
        graph = job.graph(inference.CLUSTERING)
        labels = inference.spectral_clusters(graph, clusters, options.seed, options.jobs)
        method: Summary = {"method": "spectral"}
        if models.save_model:
            models.save(inference.SpectralClustering.from_clusters(graph, labels, clusters), job)
    else:
        graph = job.graph(inference.COMMUNITIES)
        found = inference.leiden_clusters(graph, asked, options.seed, options.jobs)
        labels = found.labels
        levels = {
            f"cluster at resolution {each:.2g}": level
            for each, level in zip(found.level_resolutions, found.levels.T, strict=True)
            if each != found.resolution
        }
        others = {
            f"{each:.2g}": count
            for each, count in zip(found.level_resolutions, found.levels.max(0) + 1, strict=True)
            if each != found.resolution
        }
        method = {"method": "leiden", "resolution": found.resolution, "other_resolutions": others}
        if models.save_model:
            models.save(inference.Leiden.from_clusters(graph, found, asked), job)
    _write(job, output, labels)
    pictures.draw(job, graph, source.path.name, ("cluster", labels), others=levels)
    return job.describe(graph) | method | _sizes(labels) | {"marked_by": _marks(job, labels)}


def _assign(fitted: Any, points: Any) -> Results:
    return {"cluster": fitted.predict(points)}


def _is_picture(output: Path) -> bool:
    return output.suffix.lower() == ".png"


def _check_picture(job: Job, output: Path) -> None:
    if _is_picture(output) and job.table.image_shape is None:
        raise ValueError("-o can be a .png only for an image: for a picture of rows, use --plot")


def _write(job: Job, output: Path, labels: "Array") -> None:
    if _is_picture(output) and job.table.image_shape:
        io.write_segments(output, labels.reshape(job.table.image_shape))
    else:
        job.write(output, {"cluster": labels})


def _sizes(labels: "Array", n_clusters: int = 0) -> Summary:
    import numpy as np

    sizes = np.bincount(labels, minlength=n_clusters)
    return {"clusters": len(sizes), "cluster_sizes": sizes}


def _marks(job: Job, labels: "Array") -> list[str]:
    """Give a line for each of the largest clusters, with its size and the columns that mark it."""
    import numpy as np

    if not labels.any() or (features := job.features()) is None:
        return []
    shown, sizes = np.where(labels < _MOST_MARKED, labels, -1), np.bincount(labels)
    found = inference.marking_columns(*features, shown, n_jobs=job.settings.n_jobs)
    return [
        f"{number} ({sizes[number]:,} rows): {', '.join(map(str, markers)) or 'no single column'}"
        for number, markers in enumerate(found)
    ]
