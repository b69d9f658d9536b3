"""The options that define a graph, and the way from a file to what the library takes."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from entroscale.cli._flags import meaning
from entroscale.cli._options import Jobs, Seed, Source, describe
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale.affinity import Graph, GraphDefaults
    from entroscale.io import Table

_FEWEST_DOUBTED = 5


def graph_option(*flags: str, **details: Any) -> Any:
    """Declare an option that shapes the graph."""
    return typer.Option(*flags, rich_help_panel="The graph", show_default=False, **details)


@dataclass(frozen=True)
class Job:
    """An input, made ready.

    Attributes:
        table: The table as it was read, whose names and labels the output carries.
        points: Rows, prepared rows, distances, neighbours or a saved graph.
        parameters: The fields of `Settings`.
    """

    table: "Table"
    points: Any
    parameters: dict[str, Any]

    def asking(self, **changes: Any) -> "Job":
        """Give the same input with some parameters changed."""
        return replace(self, parameters=self.parameters | changes)

    def planned_size(self) -> tuple[int, int] | None:
        """Give the numbers of points and of neighbours, if a search is to come."""
        from entroscale.affinity import Settings

        if self.points is not self.table.rows or self.parameters["metric"] == "precomputed":
            return None
        n_points = self.table.rows.shape[0]
        return n_points, Settings(**self.parameters).plan(n_points - 1)

    def graph(self, defaults: "GraphDefaults | None" = None) -> "Graph":
        """Give the graph that a method with these defaults works on."""
        from entroscale.affinity import USUAL, Settings, build_graph

        settings = Settings(**self.parameters)
        names = None if settings.metric == "precomputed" else self.table.columns
        return build_graph(self.points, settings, names, defaults=defaults or USUAL)

    def describe(self, graph: "Graph", defaults: "GraphDefaults | None" = None) -> Summary:
        """Say what was read, and how well the graph met its target."""
        from entroscale.affinity import entropic
        from entroscale.calibration import Status, count_rows

        target, values = graph.target, graph.target.perplexities
        calibration = graph.weights((defaults and defaults.kind) or entropic)
        shown = f"{values.min():g} to {values.max():g}" if target.is_per_row else target.value
        return describe(self.table) | {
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
    normalize: Annotated[
        bool, graph_option("--normalize", help="Apply divisive normalization first.")
    ] = False
    pca: Annotated[
        int | None, graph_option(min=1, metavar="N", help="Reduce to N principal components first.")
    ] = None
    device: Annotated[
        str, graph_option(metavar="NAME", help="cpu (the default), or a GPU such as cuda.")
    ] = "cpu"
    jobs: Jobs = -1
    seed: Seed = 0

    def parameters(self) -> dict[str, Any]:
        """Give the options in the library's terms, checked."""
        from entroscale.affinity import Settings

        k = self.neighbors
        if k is not None and k != "all" and not k.isdecimal():
            raise ValueError(f"--neighbors must be a whole number or 'all'; got {k!r}")
        parameters: dict[str, Any] = {
            "perplexity": self.perplexity,
            "n_neighbors": int(k) if k and k != "all" else k,
            "metric": self.metric or "euclidean",
            "search": self.search or "auto",
            "random_state": self.seed,
            "n_jobs": self.jobs,
            "device": self.device,
        }
        Settings(**parameters)
        return parameters

    def job(self, source: Source) -> Job:
        """Read the input, once the options have passed their checks."""
        self.parameters()
        return self.job_of(source.read())

    def job_of(self, table: "Table") -> Job:
        """Prepare a table."""
        from entroscale.preparation import prepare

        parameters = self.parameters()
        if table.graph is not None:
            settled = "neighbors", "metric", "squared", "search", "normalize", "pca", "device"
            self.refuse("a saved graph", *settled)
            return Job(table, table.graph, parameters)
        if table.neighbors is not None or self.metric == "precomputed":
            self.refuse("distances", "search", "normalize", "pca")
            return Job(table, self.distances(table, table), parameters)
        self.refuse("rows, without --metric precomputed", "squared")
        _point_out_distances(table.rows)
        if not self.normalize and self.pca is None:
            return Job(table, table.rows, parameters)
        steps: dict[str, Any] = {"normalize": self.normalize, "n_components": self.pca}
        with meaning(n_components="pca"):
            prepared = prepare(table.rows, table.columns, random_state=self.seed, **steps)
        return Job(table, prepared, parameters)

    def distances(self, table: "Table", points: "Table") -> Any:
        """Give the neighbours among `points`, or the distances to them, that a table holds."""
        if (neighbors := table.neighbors) is None:
            matrix = _in_order_of(points, table)
            return _root(matrix) if self.squared else matrix
        return (
            replace(neighbors, distances=_root(neighbors.distances)) if self.squared else neighbors
        )

    def refuse(self, what: str, *names: str) -> None:
        """Refuse the first of some options that was given, rather than ignore it."""
        for name in names:
            if getattr(self, name) != getattr(Neighborhood, name):
                raise ValueError(f"--{name} does not apply to {what}")


def _in_order_of(points: "Table", table: "Table") -> Any:
    """Give a table's matrix. Columns that bear the points' names are put in the points' order."""
    names = [] if points.names is None else list(map(str, points.names.values))
    if not table.columns or names == table.columns or sorted(names) != sorted(table.columns):
        return table.rows
    positions = {name: position for position, name in enumerate(table.columns)}
    return table.rows[:, [positions[name] for name in names]]


def _point_out_distances(rows: Any) -> None:
    if rows.shape[0] == rows.shape[1] >= _FEWEST_DOUBTED and not rows.diagonal().any():
        warnings.warn(
            "the input is square with zeros on its diagonal, but its columns are used as features. "
            "If it holds distances, pass --metric precomputed",
            stacklevel=1,
        )


def _root(squares: Any) -> Any:
    """A negative number stays as it is, for the library to refuse or to take as padding."""
    import numpy as np

    from entroscale._core.validation import is_sparse

    roots = squares.astype(np.result_type(squares.dtype, np.float32))
    values = roots.data if is_sparse(roots) else roots
    np.sqrt(values, out=values, where=values > 0)
    return roots
