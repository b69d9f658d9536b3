"""`--plot` and `--report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from entroscale._core import progress
from entroscale.cli._neighborhood import Job
from entroscale.cli._options import output_option

if TYPE_CHECKING:
    from entroscale._core.typing import Array
    from entroscale.affinity import Graph


_USUAL_NEIGHBORS = 90


@dataclass(frozen=True)
class Pictures:
    """The pictures that were asked for. Their needs are checked before the work starts."""

    plot: Annotated[
        Path | None,
        output_option(help="Draw the result on a map, or on the image, as .png, .pdf or .svg."),
    ] = None
    report: Annotated[
        Path | None, output_option(help="Write an interactive .html page that works offline.")
    ] = None

    def __post_init__(self) -> None:
        if self.plot and self.plot.suffix.lower() not in (".png", ".pdf", ".svg"):
            raise ValueError(f"--plot must end in .png, .pdf or .svg; got {self.plot}")
        if self.plot or self.report:
            import entroscale.plot  # noqa: F401

    def draw(
        self,
        job: Job,
        graph: "Graph",
        title: str,
        result: tuple[str, "Array"] | None = None,
        embedding: "Array | None" = None,
        *,
        others: "dict[str, Array] | None" = None,
        flags: "Array | None" = None,
    ) -> None:
        """Show a named result: numbers if it is of floats, and otherwise categories.

        With no result, the colours are those of the input's label, or else of the bandwidths.
        `others` are further results for the report, and `flags` marks the outliers.
        """
        if not self.plot and not self.report:
            return
        from entroscale import plot

        table = job.table
        results = dict([result] if result else []) | (others or {})
        given = {
            f"{label.name} (input)" if label.name in results else label.name: label.values
            for label in table.labels
        }
        shown = [*([result] if result else []), *given.items(), *(others or {}).items()]
        ramps = {name for name, each in results.items() if each.dtype.kind == "f"}
        ramps |= {name for name, each in given.items() if plot.holds_amounts(each)}
        bandwidth = graph.bandwidth.reshape(graph.n_points, -1).mean(axis=1)
        name, colors = shown[0] if shown else ("bandwidth", bandwidth)
        is_ramp = name in ramps or not shown
        image_shape = table.image_shape if embedding is None else None
        if embedding is None and (self.report or image_shape is None):
            embedding = _map_of(job, graph)
        with progress.task("Drawing"):
            if self.plot and image_shape and is_ramp:
                plot.draw_pixel_values(colors.reshape(image_shape), self.plot, legend=name)
            elif self.plot and image_shape:
                plot.draw_segmentation(
                    colors.reshape(image_shape), self.plot, image=table.lightness()
                )
            elif self.plot:
                coloring: Any = {"values" if is_ramp else "labels": colors}
                plot.draw_map(embedding, self.plot, flags=flags, legend=name, **coloring)
            if self.report:
                rows, columns = job.features() or (None, None)
                plot.write_report(
                    self.report,
                    embedding,
                    graph,
                    names=table.names and table.names.values,
                    labels={name: each for name, each in shown if name not in ramps},
                    values={name: each for name, each in shown if name in ramps},
                    flags=None if flags is None else {"outlier": flags},
                    features=rows,
                    feature_names=columns,
                    row_numbers=table.places()[0],
                    color_by=name,
                    title=title,
                )


def _map_of(job: Job, graph: "Graph") -> "Array":
    from entroscale.embedding import Options, embed

    # The few neighbours that suit clusters and outliers would break a map into crumbs.
    if graph.n_neighbors < min(_USUAL_NEIGHBORS, graph.n_points - 1):
        graph = job.asking(perplexity=None, perplexities=None, n_neighbors=None).graph()
    seed, n_jobs = job.settings.random_state, job.settings.n_jobs
    return embed(graph, Options(), seed, n_jobs)[0]
