"""`entroscale spread`."""

import warnings
from typing import TYPE_CHECKING, Annotated

import typer

from entroscale import io
from entroscale.cli._models import Models
from entroscale.cli._neighborhood import Neighborhood
from entroscale.cli._options import RowsOutput, Source
from entroscale.cli._pictures import Pictures
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale._core.typing import Array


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
) -> Summary:
    """Give every row a label, from the few that the --label column has."""
    import numpy as np

    from entroscale.inference import ALPHA, SPREADING, spread_labels

    io.check_row_format(output)
    if models.model:
        fitted, job = models.apply(source, options, "LabelSpreading")
        job.write(output, {"predicted": fitted.predict(job.points)})
        return models.describe(fitted, job)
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
    job.write(output, {"predicted": predicted, "confidence": confidence})
    if models.save_model:
        from entroscale.inference import LabelSpreading

        models.save(LabelSpreading(alpha=alpha).fit(graph, np.append(classes, -1)[codes]))
    pictures.draw(job, graph, source.path.name, ("predicted", predicted))
    return job.describe(graph) | {"classes": classes, "labelled_rows": (codes >= 0).sum()}


def _known_labels(labels: "Array", unlabelled: str | None) -> tuple["Array", "Array"]:
    """Give the classes, and each row's position among them, or −1."""
    from entroscale.inference import encode_labels

    classes, codes = encode_labels(labels, unlabelled)
    if not len(classes):
        raise ValueError("the --label column has no labels to spread")
    if (codes >= 0).all():
        warnings.warn("every row has a label. --unlabelled says what stands for none", stacklevel=1)
    return classes, codes
