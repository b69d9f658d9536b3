"""`entroscale graph`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from entroscale import io
from entroscale.cli._flags import meaning
from entroscale.cli._neighborhood import Neighborhood, graph_option
from entroscale.cli._options import Scheduler, Source, describe, output_option
from entroscale.cli._pictures import Pictures
from entroscale.cli._scales import Scales
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale.affinity import Graph

_HOLDS_ROWS = "the saved graph holds the rows: to share the links alone, write .csv or .mtx"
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
    symmetric: Annotated[
        bool,
        graph_option(
            "--symmetric", help="Solve for symmetric weights that keep each row's perplexity."
        ),
    ] = False,
    solver: Annotated[
        Literal["halley", "euler", "newton", "brent", "ridders", "bisection"] | None,
        graph_option(metavar="NAME", help="halley, euler, newton, brent, ridders or bisection."),
    ] = None,
    onto: Annotated[
        Path | None,
        graph_option(metavar="GRAPH", help="Link INPUT's rows to the points of this saved graph."),
    ] = None,
    scheduler: Scheduler = None,
) -> Summary:
    """Build the graph in which every point has the same effective number of neighbours."""
    if onto or scheduler:
        extras = vars(scales) | vars(pictures) | {"solver": solver, "symmetric": symmetric}
        extras |= {"onto": onto, "conditional": conditional} if scheduler else {}
        if given := [name.replace("_", "-") for name, value in extras.items() if value]:
            raise ValueError(
                f"--{given[0]} does not go with --{'scheduler' if scheduler else 'onto'}"
            )
    if scheduler:
        return _on_cluster(source, output, options, scheduler)
    if onto:
        return _link(source, output, options, onto)
    if conditional and symmetric:
        raise ValueError("give one of --conditional and --symmetric")
    if io.output_format(output, io.GRAPH_SUFFIXES) == ".h5ad" and (conditional or symmetric):
        flag = "--conditional" if conditional else "--symmetric"
        raise ValueError(f"{flag} does not apply to .h5ad, which takes scanpy's weights")
    job = scales.job(source, options)
    stored = job.table.stored_settings() if job.settings.named_target() else {}
    job = job.asking(symmetric=symmetric, **stored)
    built = (job.asking(solver=solver) if solver else job).graph()
    n_components = io.count_components(built)
    io.write_graph(output, built, job.table, conditional)
    pictures.draw(job, built, source.path.name)
    summary = job.describe(built)
    if output.suffix.lower() == ".npz" and built.rows is not None:
        summary["notes"] = [*summary["notes"], _HOLDS_ROWS]
    return summary | {
        "evaluations_per_row": built.calibration.n_evaluations.mean() if solver else None,
        "rows_by_status": _count_statuses(built) if built.settings.symmetric else None,
        "connected_components": n_components,
    }


def _count_statuses(built: "Graph") -> dict[str, int]:
    from entroscale.calibration import Status, count_rows

    counts = {status.name.lower(): count_rows(built.status, status) for status in Status}
    return {name: count for name, count in counts.items() if count}


def _link(source: Source, output: Path, options: Neighborhood, onto: Path) -> Summary:
    from entroscale.calibration import Status, count_rows

    io.output_format(output, io.MATRIX_SUFFIXES)
    recipe, fitted = options.recipe(), io.read_graph(onto)
    if options.categories:
        raise ValueError("--categories does not go with --onto, whose graph has settled them")
    with meaning(n_components="pca"):
        new, neighbors, calibration, matrix = fitted.link(source.read_for(fitted.graph), recipe)
    io.write_matrix(output, matrix, new, fitted)
    return describe(new) | {
        "points_in_graph": fitted.graph.n_points,
        "neighbors": neighbors.indices.shape[1],
        "recall": neighbors.recall,
        "tied_rows": count_rows(calibration.status, Status.TIED),
    }


def _on_cluster(source: Source, output: Path, options: Neighborhood, scheduler: str) -> Summary:
    from entroscale.distributed import parquet_graph

    recipe = options.recipe()
    with meaning(n_components="pca"):
        recipe.refuse("--scheduler", "squared", "counts", "normalize", "n_components", "device")
    if options.search == "approximate":
        raise ValueError("--scheduler always searches exactly")
    if options.categories:
        raise ValueError("--categories does not apply to --scheduler")
    choices = source.choices_on_cluster()
    sample, summary = parquet_graph(source.path, output, recipe, scheduler, choices)
    return describe(sample) | summary
