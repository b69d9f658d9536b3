"""`entroscale graph`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from entroscale._core import progress
from entroscale.cli._neighborhood import Neighborhood, graph_option
from entroscale.cli._options import Source, describe, output_option
from entroscale.cli._pictures import Pictures
from entroscale.cli._scales import Scales
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale.affinity import Graph
    from entroscale.io import Table

_Output = Annotated[
    Path,
    output_option(
        "--output",
        "-o",
        help="A saved graph (.npz), Matrix Market (.mtx), an edge list (.csv, .tsv, .parquet) "
        "or scanpy's neighbours (.h5ad).",
    ),
]


def graph(
    source: Source,
    output: _Output,
    options: Neighborhood,
    scales: Scales,
    pictures: Pictures,
    conditional: Annotated[
        bool,
        typer.Option("--conditional", help="Write C, whose rows sum to 1, not (C + Cᵀ)/2."),
    ] = False,
    solver: Annotated[
        Literal["halley", "euler", "newton", "brent", "ridders", "bisection"] | None,
        graph_option(metavar="NAME", help="halley, euler, newton, brent, ridders or bisection."),
    ] = None,
    onto: Annotated[
        Path | None,
        graph_option(metavar="GRAPH", help="Link INPUT's rows to the points of this saved graph."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS|local", help="Build on a Dask cluster, from Parquet into a folder."
        ),
    ] = None,
) -> Summary:
    """Build the graph in which every point has the same effective number of neighbours."""
    from entroscale.io import GRAPH_SUFFIXES, MATRIX_SUFFIXES, output_format, write_graph

    if onto or scheduler:
        extras = vars(scales) | vars(pictures) | {"solver": solver}
        extras |= {"onto": onto, "conditional": conditional} if scheduler else {}
        if given := [name.replace("_", "-") for name, value in extras.items() if value]:
            raise ValueError(
                f"--{given[0]} does not go with --{'scheduler' if scheduler else 'onto'}"
            )
    if scheduler:
        return _on_cluster(source, output, options, scheduler)
    if onto:
        output_format(output, MATRIX_SUFFIXES)
        return _link(source, output, options, onto)
    if output_format(output, GRAPH_SUFFIXES) == ".h5ad" and conditional:
        raise ValueError("--conditional does not apply to .h5ad, which takes scanpy's weights")
    job = scales.job(source, options)
    if job.table.graph is not None:
        job = job.asking(n_neighbors=job.table.graph.n_neighbors)
    built = (job.asking(solver=solver) if solver else job).graph()
    n_components = _count_components(built)
    write_graph(output, built, job.table, conditional)
    pictures.draw(job, built, source.path.name)
    return job.describe(built) | {
        "evaluations_per_row": built.calibration.n_evaluations.mean() if solver else None,
        "connected_components": n_components,
    }


def _count_components(graph: "Graph") -> int:
    from scipy.sparse.csgraph import connected_components

    # The matrix is symmetric, so its strong components serve, and need no transpose.
    with progress.task("Counting components"):
        return int(connected_components(graph.affinity, connection="strong", return_labels=False))


def _link(source: Source, output: Path, options: Neighborhood, onto: Path) -> Summary:
    from entroscale.affinity import conditional_matrix
    from entroscale.calibration import Status, count_rows
    from entroscale.io import read_table, write_matrix

    fitted, new = read_table(onto), source.read()
    if fitted.graph is None or new.graph is not None:
        raise ValueError("--onto takes a saved graph, and INPUT is then the new points")
    job = replace(options, squared=False).job_of(fitted)
    points: Any
    if fitted.graph.rows is not None and new.neighbors is None:
        options.refuse("rows", "squared")
        points = _in_fitted_order(new, fitted.columns)
    else:
        points = options.distances(new, fitted)
    neighbors, calibration = job.asking(perplexity=None).graph().query(points, options.perplexity)
    weights = calibration.probabilities
    matrix = conditional_matrix(neighbors.indices, weights, fitted.graph.n_points, options.jobs)
    write_matrix(output, matrix, new, fitted)
    return describe(new) | {
        "points_in_graph": fitted.graph.n_points,
        "neighbors": neighbors.indices.shape[1],
        "recall": neighbors.recall,
        "tied_rows": count_rows(calibration.status, Status.TIED),
    }


def _in_fitted_order(new: "Table", wanted: list[str] | None) -> Any:
    if wanted is None or new.columns is None or new.columns == wanted:
        return new.rows
    positions = {name: position for position, name in enumerate(new.columns)}
    if missing := [name for name in wanted if name not in positions]:
        raise ValueError(f"the new rows have no column {missing[0]!r}, which the graph used")
    if unknown := positions.keys() - set(wanted):
        raise ValueError(f"the graph did not use the column {min(unknown)!r}: --drop it")
    return new.rows[:, [positions[name] for name in wanted]]


def _on_cluster(source: Source, output: Path, options: Neighborhood, scheduler: str) -> Summary:
    from entroscale.affinity import Settings
    from entroscale.distributed import parquet_graph, parquet_schema
    from entroscale.io import ROW_NAMES, naming_errors, sample_parquet

    options.refuse("--scheduler", "squared", "normalize", "pca", "device")
    if options.search == "approximate":
        raise ValueError("--scheduler always searches exactly")
    if source.transpose:
        raise ValueError("--transpose does not apply to --scheduler")
    settings = Settings(**options.parameters())
    schema = parquet_schema(source.path)
    with naming_errors(str(source.path)):
        sample = sample_parquet(source.path, schema, source.choices())
    kept = [title for title, why in sample.set_aside.items() if why in (ROW_NAMES, "label")]
    summary = parquet_graph(
        source.path, sample.columns or [], output, settings, scheduler, keep=kept
    )
    del summary["columns"]
    summary["worst_perplexity_error"] = summary.pop("worst_error")
    return describe(sample) | summary
