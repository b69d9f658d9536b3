"""`--save-model` and `--model`: keep a fitted estimator, and apply it to new rows.

A command that takes `models: Models` uses it so:

    if models.model:
        fitted, job = models.apply(source, options, "SomeEstimator", "AnotherOne")
        job.write(output, {"result": fitted.predict(job.points)})
        return models.describe(fitted, job)
    ...
    if models.save_model:
        models.save(fitted, job)
"""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from entroscale import affinity, io
from entroscale.cli._neighborhood import Job, Neighborhood
from entroscale.cli._options import Source, describe, output_option
from entroscale.cli._terminal import Summary

_PANEL = "New rows"
# A model settles all but how the new rows are read, and where the results go.
_FOR_NEW_ROWS = {field.name for field in fields(Source)}
_FOR_NEW_ROWS |= {"model", "output", "squared", "jobs", "as_json", "quiet"}


@dataclass(frozen=True)
class Models:
    """The options that save a fitted estimator, or apply one in place of fitting."""

    context: typer.Context
    save_model: Annotated[
        Path | None,
        output_option(help="Save what was fitted, as .npz, for --model.", rich_help_panel=_PANEL),
    ] = None
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Apply this saved model to INPUT's rows.", rich_help_panel=_PANEL
        ),
    ] = None

    def save(self, fitted: Any, job: Job) -> None:
        """Write an estimator. One that was fitted on a job's points or graph holds their steps."""
        assert self.save_model is not None
        graph, names = affinity.as_graph(fitted), job.table.names
        if graph.rows is None and graph.n_features and names:
            # The columns of a matrix of distances are the fitted points.
            fitted._keep_graph(replace(graph, feature_names=list(map(str, names.values))))
        io.save(fitted, self.save_model)

    def apply(
        self, source: Source, options: Neighborhood, *kinds: str, also: Collection[str] = ()
    ) -> tuple[Any, Job]:
        """Give the saved estimator, and a job whose `points` its methods take.

        Args:
            source: The new rows.
            options: The command's options for a graph.
            kinds: The names of the classes that the command can apply.
            also: The command's own options that still apply. Any other is refused.
        """
        import numpy as np

        assert self.model is not None
        self._refuse_all_but(_FOR_NEW_ROWS.union(also))
        recipe, fitted = options.recipe(), io.load(self.model)
        if (kind := type(fitted).__name__) not in kinds:
            raise ValueError(
                f"{self.model} holds a saved {kind}, but {self.context.info_name} takes a "
                f"{' or a '.join(kinds)}: write one with its --save-model"
            )
        graph = fitted._use_threads(options.jobs)
        # The table matches its columns by name, so scikit-learn need not look for names again.
        vars(fitted).pop("feature_names_in_", None)
        table = source.read_for(graph)
        names = graph.feature_names and io.Column("name", np.array(graph.feature_names, object))
        table, points = table.usable_new_points(graph, io.Table(table.rows, names=names), recipe)
        return fitted, Job(table, points, graph.settings)

    def describe(self, fitted: Any, job: Job) -> Summary:
        """Say what was read, and which model was applied to it."""
        return describe(job.table) | {"model": type(fitted).__name__}

    def _refuse_all_but(self, allowed: set[str]) -> None:
        for option in self.context.command.params:
            origin = self.context.get_parameter_source(option.name or "")
            if option.name not in allowed and origin and origin.name == "COMMANDLINE":
                raise ValueError(f"{option.opts[0]} does not go with --model, which is fitted")
