"""`--save-model` and `--model`: keep a fitted estimator, and apply it to new rows.

A command that takes `models: Models` uses it so:

    if models.scheduler:
        return models.apply_on_cluster(source, output, options, KINDS, answer).summary
    if models.model:
        fitted, job = models.apply(source, options, KINDS)
        job.write(output, answer(fitted, job.points))
        return models.describe(fitted, job)
    ...
    if models.save_model:
        models.save(fitted, job)
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from entroscale import affinity, io
from entroscale.cli._neighborhood import Job, Neighborhood
from entroscale.cli._on_cluster import Answer, Answered, answer_on_cluster
from entroscale.cli._options import Scheduler, Source, describe, output_option
from entroscale.cli._terminal import Summary

_PANEL = "New rows"
# A model settles all but how the new rows are read, and where the results go.
_FOR_NEW_ROWS = {field.name for field in fields(Source)}
_FOR_NEW_ROWS |= {"model", "scheduler", "output", "squared", "jobs", "as_json", "quiet"}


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
    scheduler: Scheduler = None

    def save(self, fitted: Any, job: Job) -> None:
        """Write an estimator. One that was fitted on a job's points or graph holds their steps."""
        assert self.save_model is not None
        graph, names = affinity.as_graph(fitted), job.table.names
        if graph.rows is None and graph.n_features and names:
            # The columns of a matrix of distances are the fitted points.
            fitted._keep_graph(replace(graph, feature_names=list(map(str, names.values))))
        io.save(fitted, self.save_model)

    def apply(self, source: Source, options: Neighborhood, kinds: Sequence[str]) -> tuple[Any, Job]:
        """Give the saved estimator, of one of these classes, and a job whose `points` it takes."""
        import numpy as np

        recipe, fitted = options.recipe(), self._load(kinds)
        graph = fitted._use_threads(options.jobs)
        # The table matches its columns by name, so scikit-learn need not look for names again.
        vars(fitted).pop("feature_names_in_", None)
        table = source.read_for(graph)
        names = graph.feature_names and io.Column("name", np.array(graph.feature_names, object))
        table, points = table.usable_new_points(graph, io.Table(table.rows, names=names), recipe)
        return fitted, Job(table, points, graph.settings)

    def apply_on_cluster(
        self,
        source: Source,
        output: Path,
        options: Neighborhood,
        kinds: Sequence[str],
        answer: Answer,
        counted: str | None = None,
    ) -> Answered:
        """Write the saved estimator's `answer` to each row, and count the values of one result."""
        assert self.scheduler is not None
        if self.model is None:
            raise ValueError("--scheduler needs --model: fit on one machine, with --save-model")
        options.recipe().refuse("--scheduler", "squared")
        choices, fitted = source.choices_on_cluster(), self._load(kinds)
        return answer_on_cluster(
            fitted, answer, source.path, output, choices, self.scheduler, options.jobs, counted
        )

    def describe(self, fitted: Any, job: Job) -> Summary:
        """Say what was read, and which model was applied to it."""
        return describe(job.table) | {"model": type(fitted).__name__}

    def _load(self, kinds: Sequence[str]) -> Any:
        assert self.model is not None
        for option in self.context.command.params:
            origin = self.context.get_parameter_source(option.name or "")
            if option.name not in _FOR_NEW_ROWS and origin and origin.name == "COMMANDLINE":
                raise ValueError(f"{option.opts[0]} does not go with --model, which is fitted")
        name: object = self.model
        if self.scheduler:
            from entroscale.distributed import load, locate

            fitted = load(name := locate(self.model))
        else:
            fitted = io.load(self.model)
        if (kind := type(fitted).__name__) not in kinds:
            raise ValueError(
                f"{name} holds a saved {kind}, but {self.context.info_name} takes a "
                f"{' or a '.join(kinds)}: write one with its --save-model"
            )
        return fitted
