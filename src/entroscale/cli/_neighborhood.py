"""The options that define a graph, and the way from a file to what the library takes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from entroscale import affinity, io, preparation
from entroscale.cli._flags import meaning
from entroscale.cli._options import Jobs, Seed, Source, describe
from entroscale.cli._preparation import describe_steps, heaviest_columns
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale.affinity import Graph, GraphDefaults, Settings
    from entroscale.io import Recipe, Table
    from entroscale.preparation import Steps


def graph_option(*flags: str, **details: Any) -> Any:
    """Declare an option that shapes the graph."""
    return typer.Option(*flags, rich_help_panel="The graph", show_default=False, **details)


@dataclass(frozen=True)
class Job:
    """An input, made ready.

    Attributes:
        table: The rows that have enough to go on, with the names and labels for the output.
        points: What `build_graph` takes from it.
    """

    table: "Table"
    points: Any
    settings: "Settings"

    def asking(self, **changes: Any) -> "Job":
        """Give the same input with some settings changed."""
        return replace(self, settings=replace(self.settings, **changes))

    def planned_size(self) -> tuple[int, int] | None:
        """Give the numbers of points and of neighbours, if a search is to come."""
        if not isinstance(self.points, preparation.Prepared):
            return None
        n_points = self.table.rows.shape[0]
        return n_points, self.settings.plan(n_points - 1)

    def graph(self, defaults: "GraphDefaults | None" = None) -> "Graph":
        """Give the graph that a method with these defaults works on."""
        names = None if self.settings.metric == "precomputed" else self.table.columns
        defaults = defaults or affinity.USUAL
        return affinity.build_graph(self.points, self.settings, names, defaults=defaults)

    @property
    def steps(self) -> "Steps | None":
        """What was done to the rows, here or before their graph was saved."""
        is_prepared = isinstance(self.points, preparation.Prepared)
        return self.points.steps if is_prepared else self.table.preparation

    def features(self) -> tuple[Any, list[str]] | None:
        """Give the prepared rows before any projection, and their columns' names; or None."""
        table, steps = self.table, self.steps
        if steps is None:
            has_rows = table.graph is not None and table.graph.rows is not None
            return (
                (table.rows, table.columns or io.numbered(table.rows.shape[1]))
                if has_rows
                else None
            )
        names = steps.feature_names(steps.columns or io.numbered(steps.n_columns))
        if steps.keeps_features:
            return self.points.rows, names
        return (
            None if table.graph else (steps.features(table.features(), self.settings.n_jobs), names)
        )

    def write(self, output: Path, results: dict[str, Any], key: str | None = None) -> None:
        """Write a result for each point, beside the names and labels of the input's rows."""
        io.write_rows(output, self.table, results, key=key)

    def describe(self, graph: "Graph", defaults: "GraphDefaults | None" = None) -> Summary:
        """Say what was read, how it was prepared, and how well the graph met its target."""
        from entroscale.calibration import Status, count_rows

        target, values = graph.target, graph.target.perplexities
        calibration = graph.weights((defaults and defaults.kind) or affinity.entropic)
        shown = f"{values.min():g} to {values.max():g}" if target.is_per_row else target.value
        return describe(self.table) | {
            "preparation": self.steps and describe_steps(self.steps),
            "heaviest_columns": self.steps and heaviest_columns(self.steps, graph),
            "neighbors": graph.n_neighbors,
            "search": graph.neighbors.method or "given",
            "recall": graph.neighbors.recall,
            "perplexity": shown,
            "worst_perplexity_error": target.worst_error(calibration),
            "tied_rows": count_rows(calibration.status, Status.TIED),
            "rows_short_of_neighbors": count_rows(calibration.status, Status.FEW_NEIGHBORS),
        }


@dataclass(frozen=True)
class Neighborhood:
    """The options of every command that builds a graph."""

    perplexity: Annotated[
        float | None,
        graph_option("--perplexity", "-p", metavar="P", help="Effective number of neighbours."),
    ] = None
    neighbors: Annotated[
        str | None,
        graph_option("--neighbors", "-k", metavar="K|all", help="Neighbours to keep: usually 3P."),
    ] = None
    metric: Annotated[
        str | None,
        graph_option(
            metavar="NAME",
            help="euclidean (the default), cosine, correlation, any of scikit-learn's, "
            "or precomputed if INPUT is a matrix of distances.",
        ),
    ] = None
    squared: Annotated[
        bool, graph_option("--squared", help="INPUT's distances are squared, as FAISS's are.")
    ] = False
    search: Annotated[
        str | None, graph_option(metavar="METHOD", help="auto (the default), exact or approximate.")
    ] = None
    scale: Annotated[
        Literal["auto", "standard", "none"] | None,
        graph_option(
            metavar="HOW",
            help="standard, none, or auto (the default): if a few columns would decide all.",
        ),
    ] = None
    categories: Annotated[
        list[str] | None,
        graph_option(metavar="A,B", help="Use these columns as features that are categories."),
    ] = None
    counts: Annotated[
        bool | None,
        graph_option(
            "--counts/--no-counts",
            help="Treat the rows as raw counts: by default, those of 10x or an .h5ad.",
        ),
    ] = None
    normalize: Annotated[
        bool, graph_option("--normalize", help="Apply divisive normalization first.")
    ] = False
    pca: Annotated[
        int | None, graph_option(min=1, metavar="N", help="Reduce to N principal components first.")
    ] = None
    device: Annotated[
        str, graph_option(metavar="NAME", help="cpu (the default), or a GPU: cuda, cuda+triton.")
    ] = "cpu"
    jobs: Jobs = -1
    seed: Seed = 0

    def recipe(self) -> "Recipe":
        """Give the options in the library's terms, checked."""
        k = self.neighbors
        if k is not None and k != "all" and not k.isdecimal():
            raise ValueError(f"--neighbors must be a whole number or 'all'; got {k!r}")
        settings = {
            "perplexity": self.perplexity,
            "n_neighbors": int(k) if k and k != "all" else k,
            "metric": self.metric,
            "search": self.search,
            "random_state": self.seed,
            "n_jobs": self.jobs,
            "device": None if self.device == "cpu" else self.device,
        }
        named = {name: value for name, value in settings.items() if value is not None}
        return io.Recipe(named, self.squared, self.normalize, self.pca, self.scale, self.counts)

    def read(self, source: Source, **choices: Any) -> "Table":
        """Read the input, once the options have passed their checks."""
        self.recipe()
        if self.metric != "precomputed":
            return source.read(categories=self.categories or (), **choices)
        if self.categories:
            raise ValueError("--categories does not apply to distances")
        return source.read(gaps=False, **choices)

    def job(self, source: Source) -> Job:
        """Read the input, and prepare it."""
        return self.job_of(self.read(source))

    def job_of(self, table: "Table") -> Job:
        """Prepare a table."""
        recipe = self.recipe()
        with meaning(n_components="pca"):
            points = table.points(recipe)
        if isinstance(points, preparation.Prepared):
            table = table.usable(points.gaps)
        return Job(table, points, recipe.settings())
