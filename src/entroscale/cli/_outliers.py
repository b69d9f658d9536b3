"""`entroscale outliers`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from entroscale import inference, io
from entroscale.cli._models import Models
from entroscale.cli._neighborhood import Job, Neighborhood
from entroscale.cli._on_cluster import Results
from entroscale.cli._options import RowsOutput, Source
from entroscale.cli._pictures import Pictures
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale._core.typing import Array
    from entroscale.inference import Radii

_KINDS = "RadiusOutliers", "StochasticOutlierSelection"
_STRANGEST_SHOWN = 5


def outliers(
    source: Source,
    output: RowsOutput,
    options: Neighborhood,
    pictures: Pictures,
    models: Models,
    method: Annotated[
        Literal["radius", "sos"],
        typer.Option(metavar="NAME", help="radius, or sos for stochastic outlier selection."),
    ] = "radius",
    contamination: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Flag this share of the rows. By default the data decide; with sos it is 0.1.",
        ),
    ] = None,
) -> Summary:
    """Score each row by how far away its neighbours are, and flag those that stand out."""
    if models.scheduler:
        done = models.apply_on_cluster(source, output, options, _KINDS, _score, "outlier")
        return done.summary | {"threshold": -done.fitted.offset_, "outliers": done.counts[True]}
    io.check_row_format(output)
    if models.model:
        fitted, job = models.apply(source, options, _KINDS)
        found = _write(job, output, _score(fitted, job.points), -fitted.offset_)
        return models.describe(fitted, job) | found
    share = None if contamination is None else inference.as_contamination(contamination)
    job = options.job(source)
    if method == "sos":
        return _select(job, source, output, pictures, models, share or inference.CONTAMINATION)
    names = None if options.metric == "precomputed" else job.table.columns
    radii = inference.fit_radii(job.points, job.settings, names)
    threshold = inference.radius_threshold(radii, share or "auto")
    found = _write(job, output, _of_radii(radii, threshold), threshold)
    if models.save_model:
        models.save(inference.RadiusOutliers.from_radii(radii, share or "auto"), job)
    if pictures.plot or pictures.report:
        graph = job.asking(perplexity=None, n_neighbors=None).graph()
        pictures.draw(
            job,
            graph,
            source.path.name,
            ("outlier score", radii.scores),
            flags=radii.scores > threshold,
        )
    return job.describe(radii.reference) | {"rows_compared_with": radii.reference.n_points} | found


def _select(
    job: Job, source: Source, output: Path, pictures: Pictures, models: Models, share: float
) -> Summary:
    graph, n_jobs = job.graph(inference.OUTLIERS), job.settings.n_jobs
    probability, _ = inference.outlier_probabilities(graph, n_jobs)
    threshold = inference.outlier_threshold(probability, share)
    found = _write(job, output, _of_probabilities(probability, threshold), threshold)
    if models.save_model:
        selection = inference.StochasticOutlierSelection(graph.perplexity, contamination=share)
        models.save(selection.set_params(n_jobs=n_jobs).fit(graph), job)
    pictures.draw(
        job,
        graph,
        source.path.name,
        ("outlier probability", probability),
        flags=probability > threshold,
    )
    return job.describe(graph, inference.OUTLIERS) | found


def _score(fitted: Any, points: Any) -> Results:
    if isinstance(fitted, inference.RadiusOutliers):
        return _of_radii(inference.radii_in(fitted.graph_, points), -fitted.offset_)
    return _of_probabilities(-fitted.score_samples(points), -fitted.offset_)


def _of_probabilities(probability: "Array", threshold: float) -> Results:
    return {"outlier_probability": probability, "outlier": probability > threshold}


def _of_radii(radii: "Radii", threshold: float) -> Results:
    import numpy as np

    is_outlier = radii.scores > threshold
    results = {"outlier_score": radii.scores, "outlier": is_outlier}
    if inference.can_name_columns(radii.reference):
        flagged, apart = np.flatnonzero(is_outlier), np.full(len(is_outlier), "", object)
        named = inference.columns_apart(radii.reference, radii.rows[flagged], io.numbered)
        apart[flagged] = [", ".join(columns) for columns in named]
        results["set_apart_by"] = apart
    return results


def _write(job: Job, output: Path, results: Results, threshold: float) -> Summary:
    scores, apart = next(iter(results.values())), results.get("set_apart_by")
    if io.check_row_format(output) == ".npy":  # One column of text would make all of it text.
        results.pop("set_apart_by", None)
    job.write(output, results)
    return _findings(job, scores, threshold, apart)


def _findings(job: Job, scores: "Array", threshold: float, apart: "Array | None") -> Summary:
    """Count the outliers, and list the strangest with the columns that set them `apart`."""
    import numpy as np

    flagged = np.flatnonzero(scores > threshold)
    strangest = flagged[np.argsort(-scores[flagged], kind="stable")[:_STRANGEST_SHOWN]]
    names, (numbers, _) = job.table.names, job.table.places()

    def line(row: int) -> str:
        title = f"row {numbers[row]}"
        if names and (name := str(names.values[row])):
            is_unique = np.count_nonzero(names.values == names.values[row]) == 1
            title = name if is_unique else f"{name} in {title}"
        return f"{title} ({apart[row]})" if apart is not None and apart[row] else title

    return {"threshold": threshold, "outliers": len(flagged), "strangest": [*map(line, strangest)]}
