"""`entroscale spread`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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

_KINDS = ("LabelSpreading",)


def spread(
    source: Source,
    output: RowsOutput,
    options: Neighborhood,
    pictures: Pictures,
    models: Models,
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
    balance: Annotated[
        float,
        typer.Option(metavar="B", help="At 0 all labels weigh the same, and at 1 all classes do."),
    ] = 0.5,
) -> Summary:
    """Give every row a label, from the few that the --label column has."""
    if models.scheduler:
        done = models.apply_on_cluster(source, output, options, _KINDS, _label, "predicted")
        _warn_of_unreached(done.counts[None])
        return done.summary | {"classes": done.fitted.classes_}
    io.check_row_format(output)
    if models.model:
        fitted, job = models.apply(source, options, _KINDS)
        _write(job, output, *fitted.predict_with_confidence(job.points))
        return models.describe(fitted, job) | {"classes": fitted.classes_}
    spreading = inference.SpreadingOptions(alpha, balance)
    job = options.job(source)
    if job.table.label is None:
        raise ValueError("spread needs --label: the column with the labels that are known")
    classes, codes = _known_labels(job.table.label.values, unlabelled)
    if (codes >= 0).all() and not models.save_model:
        warnings.warn("every row has a label. --unlabelled says what stands for none", stacklevel=1)
    graph = job.graph(inference.SPREADING)
    found = inference.spread_labels(graph, codes, spreading, options.jobs)
    predicted = _write(job, output, classes[found.shares.argmax(axis=1)], found.shares.max(axis=1))
    if models.save_model:
        models.save(inference.LabelSpreading.from_spread(graph, classes, found, spreading), job)
    pictures.draw(
        job,
        graph,
        source.path.name,
        ("predicted", predicted),
        others={"confidence": found.shares.max(axis=1)},
    )
    return job.describe(graph) | {"classes": classes, "labelled_rows": (codes >= 0).sum()}


def _label(fitted: Any, points: Any) -> Results:
    """Every block's labels must have one type, so a row that none reaches has a masked one."""
    import numpy as np

    predicted, confidence = fitted.predict_with_confidence(points)
    is_unreached = confidence == 0
    labels = np.where(is_unreached, fitted.classes_[0], predicted).astype(fitted.classes_.dtype)
    return {"predicted": np.ma.masked_array(labels, is_unreached), "confidence": confidence}


def _warn_of_unreached(n_rows: int) -> None:
    if n_rows:
        warnings.warn(f"{n_rows:,} rows have no path to a label, and get none", stacklevel=1)


def _write(job: Job, output: Path, predicted: "Array", confidence: "Array") -> "Array":
    """Write the results, and give the labels as they were written."""
    import numpy as np

    if n_unreached := int(np.count_nonzero(confidence == 0)):
        predicted = np.where(confidence == 0, "", predicted.astype(str))
    _warn_of_unreached(n_unreached)
    job.write(output, {"predicted": predicted, "confidence": confidence})
    return predicted


def _known_labels(labels: "Array", unlabelled: str | None) -> tuple["Array", "Array"]:
    """Give the classes, and each row's position among them, or −1."""
    classes, codes = inference.encode_labels(labels, unlabelled)
    if not len(classes):
        raise ValueError("the --label column has no labels to spread")
    return classes, codes
