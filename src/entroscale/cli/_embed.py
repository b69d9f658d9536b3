"""`entroscale embed`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer

from entroscale import affinity, embedding, io
from entroscale._core.messages import bad_parameter
from entroscale.cli._models import Models
from entroscale.cli._neighborhood import Job, Neighborhood
from entroscale.cli._on_cluster import Results
from entroscale.cli._options import RowsOutput, Source
from entroscale.cli._pictures import Pictures
from entroscale.cli._scales import Scales
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale._core.typing import Floats
    from entroscale.affinity import Graph
    from entroscale.embedding import Options, UMAPOptions

_KINDS = "TSNE", "UMAP"
_MOST_TSNE_DIMS = 3
_OF_PERPLEXITY = "perplexity", "worst_perplexity_error", "tied_rows", "rows_short_of_neighbors"


def _option(panel: str, text: str) -> Any:
    return typer.Option(metavar="X", help=text, rich_help_panel=panel, show_default=False)


class _Map(NamedTuple):
    """A finished map. It has an `estimator` only if one is to be saved."""

    graph: "Graph"
    points: "Floats"
    summary: Summary
    estimator: Any


def embed(
    source: Source,
    output: RowsOutput,
    options: Neighborhood,
    scales: Scales,
    pictures: Pictures,
    models: Models,
    method: Annotated[
        Literal["tsne", "umap"], typer.Option(metavar="NAME", help="tsne or umap.")
    ] = "tsne",
    dimensions: Annotated[
        int, typer.Option(min=1, metavar="N", help="Up to 3 for t-SNE, and 100 for UMAP.")
    ] = 2,
    max_iter: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Steps: 750 for t-SNE, and 500 or 200 for UMAP."),
    ] = None,
    init: Annotated[
        str, typer.Option(metavar="START", help="auto, pca, spectral or random.")
    ] = "auto",
    exaggeration: Annotated[
        float | None, _option("t-SNE", "2 to 4 keeps the clusters of a huge map apart; usually 1.")
    ] = None,
    dof: Annotated[
        float | None, _option("t-SNE", "Below the usual 1, heavier tails show finer clusters.")
    ] = None,
    min_dist: Annotated[
        float | None, _option("UMAP", "How closely neighbours pack: usually 0.1, or 0 to cluster.")
    ] = None,
    spread: Annotated[float | None, _option("UMAP", "The scale of the map; usually 1.")] = None,
) -> Summary:
    """Make a t-SNE or UMAP map, on which each row lies near its neighbours, and score it."""
    if models.scheduler:
        return models.apply_on_cluster(source, output, options, _KINDS, _place).summary
    io.check_row_format(output)
    if models.model:
        fitted, job = models.apply(source, options, _KINDS)
        job.write(output, _place(fitted, job.points), key=type(fitted).__name__.lower())
        return models.describe(fitted, job)
    shared: dict[str, Any] = {"n_components": dimensions, "init": init}
    tsne = _given(exaggeration=exaggeration, dof=dof)
    umap = _given(min_dist=min_dist, spread=spread)
    if strays := list(umap if method == "tsne" else tsne):
        raise bad_parameter(strays[0], f"does not go with --method {method}")
    if method == "tsne" and dimensions > _MOST_TSNE_DIMS:
        raise ValueError(f"--dimensions is {dimensions}: take 1, 2 or 3, or --method umap")
    is_saved = models.save_model is not None
    if method == "tsne":
        lay_out = partial(_tsne, embedding.Options(**shared, **tsne, **_given(max_iter=max_iter)))
    else:
        lay_out = partial(_umap, embedding.UMAPOptions(**shared, **umap, n_epochs=max_iter))
    job = scales.job(source, options)
    made = lay_out(job, is_saved)
    job.write(output, _axes(method, made.points), key=method)
    if is_saved:
        models.save(made.estimator, job)
    pictures.draw(job, made.graph, source.path.name, embedding=made.points)
    scores = embedding.map_quality(made.graph, made.points, n_jobs=options.jobs)
    return made.summary | {
        "neighbors_kept": scores.neighbors_kept,
        "trustworthiness": scores.trustworthiness,
        "distance_correlation": scores.distance_correlation,
    }


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _tsne(layout: "Options", job: Job, is_saved: bool) -> _Map:
    if size := job.planned_size():
        layout.check_size(*size)
    graph = job.graph(layout.graph_defaults)
    seed, n_jobs = job.settings.random_state, job.settings.n_jobs
    if is_saved:
        fitted = _estimator(embedding.TSNE, job, layout).fit(graph)
        points, divergence = fitted.embedding_, fitted.kl_divergence_
    else:
        fitted, (points, divergence) = None, embedding.embed(graph, layout, seed, n_jobs)
    io.check_result(divergence, "kl_divergence")
    return _Map(graph, points, job.describe(graph) | {"kl_divergence": divergence}, fitted)


def _umap(layout: "UMAPOptions", job: Job, is_saved: bool) -> _Map:
    """Lay out a saved graph, or that of a perplexity; and otherwise UMAP's own fuzzy graph."""
    settings = job.settings
    is_entropic = bool(affinity.graph_in(job.points) or settings.named_target())
    if not is_entropic:
        layout = replace(layout, **_given(n_neighbors=settings.n_neighbors))
        job = job.asking(n_neighbors=None)
    if size := job.planned_size():
        layout.check_size(size[0], size[1] if is_entropic else min(size[0], layout.n_neighbors) - 1)
    if is_saved:
        fitted = _estimator(embedding.UMAP, job, layout)
        fitted.fit(job.graph() if is_entropic else job.points)
        graph, points = fitted.neighbor_graph_, fitted.embedding_
    else:
        fitted, graph = None, job.graph(None if is_entropic else layout.graph_defaults)
        seed, n_jobs = settings.random_state, settings.n_jobs
        points = embedding.umap_of_graph(graph, layout, seed, n_jobs, is_entropic=is_entropic)
    summary = job.describe(graph)
    if not is_entropic:
        summary = {name: value for name, value in summary.items() if name not in _OF_PERPLEXITY}
        summary["neighbors"] = graph.n_neighbors + 1
    return _Map(graph, points, summary, fitted)


def _estimator(kind: Any, job: Job, layout: "Options | UMAPOptions") -> Any:
    names = "metric", "search", "device", "random_state", "n_jobs"
    return kind(**layout.to_state(), **{name: getattr(job.settings, name) for name in names})


def _place(fitted: Any, points: Any) -> Results:
    return _axes(type(fitted).__name__.lower(), fitted.transform(points))


def _axes(method: str, points: "Floats") -> Results:
    return {f"{method}_{number}": axis for number, axis in enumerate(points.T, 1)}
