"""The command that fits a t model, or a mixture of them."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from entroscale.cli._flags import meaning
from entroscale.cli._normalization import (
    Block,
    Transform,
    describe_samples,
    describe_transformer,
    require_npz,
)
from entroscale.cli._options import Jobs, Seed, Source, output_option
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale._core.typing import Array
    from entroscale.io import Table
    from entroscale.radial import Mixture, MultivariateT

_WILDEST_SHOWN = 3


def fit(
    source: Source,
    transform: Transform,
    output: Annotated[
        Path | None, output_option("--output", "-o", "--model", help="Save the model as this .npz.")
    ] = None,
    scales: Annotated[
        Path | None, output_option("--scales", help="Write each row's hidden scale to this table.")
    ] = None,
    returns: Annotated[
        bool, typer.Option("--returns", help="The table holds prices: fit their simple returns.")
    ] = False,
    components: Annotated[
        int, typer.Option(min=1, metavar="N", help="Fit a mixture of so many t models.")
    ] = 1,
    df: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="Hold the degrees of freedom at this.")
    ] = None,
    shrinkage: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Shrink correlations. By default only few rows' are."),
    ] = None,
    block: Block = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
) -> Summary:
    """Fit a multivariate t model, or a mixture of them, to a table, an image or a sound."""
    from entroscale import io
    from entroscale.radial import Mixture, MultivariateT

    require_npz(output, "a model")
    if scales:
        io.check_row_format(scales)
    is_table = io.media_kind(source.path) is None
    if not is_table and (returns or scales):
        raise ValueError("--returns and --scales are for tables")
    if components > 1 and (transform != Transform() or shrinkage is not None):
        raise ValueError("a mixture takes neither --shrinkage nor the options of a normalization")
    if not transform.whiten and (df, shrinkage) != (None, None):
        raise ValueError("--no-whiten fits an isotropic model, with no --df or --shrinkage")

    transformer = transform.transformer(jobs)
    choices = replace(source.choices(), gaps=is_table and transform.whiten, keep_others=returns)
    samples = io.read_samples(source.path, choices, block=block)
    table = samples.table if isinstance(samples, io.TableSamples) else None
    if table and returns:
        samples = io.TableSamples(table := io.as_returns(table))
    rows, names = samples.training_rows(), table.columns if table else None
    summary = describe_samples(samples, len(rows))

    if components > 1:
        mixture = Mixture(components, df=df, random_state=seed, n_jobs=jobs)
        with meaning(n_components="components"):
            mixture.fit_columns(rows, names)
        summary |= _describe_mixture(mixture, rows)
        results = {"component": mixture.predict(rows), "scale": mixture.latent_scale(rows)}
    else:
        if transform.whiten:
            share = shrinkage if shrinkage is not None else "auto" if is_table else 0
            model = MultivariateT.fit(rows, df=df, shrinkage=share, n_jobs=jobs).with_names(names)
            has_gaps = model.report and model.report.n_missing
            transformer.use_model(model, model.impute(rows) if has_gaps else rows)
        else:
            transformer.fit_columns(rows, names)
        summary |= describe_transformer(transformer)
        results = {}
        if model := transformer.model_:  # With --no-whiten and a number for --alpha, none need fit.
            summary |= _describe_fit(model, is_table)
            summary["mean_log_density"] = model.logpdf(rows, n_jobs=jobs).mean()
            results = {"scale": model.latent_scale(rows)} if table else {}
        elif scales:
            raise ValueError("these rows admit no isotropic t model, so they have no hidden scales")

    if table and scales:
        io.write_rows(scales, table, results)
    if output:
        io.write_transformer(output, mixture if components > 1 else transformer)
    wildest = _wildest(table, results["scale"]) if table and results else None
    return summary | {"largest_hidden_scales": wildest, "output": output}


def _describe_fit(model: "MultivariateT", is_table: bool) -> Summary:
    summary: Summary = {}
    if model.report:
        summary["df_standard_error"] = model.report.df_standard_error
        summary["missing_cells"] = model.report.n_missing or None
        summary["shrinkage"] = model.report.shrinkage or None
    if is_table:
        summary["centre"] = _by_column(model, model.loc)
        summary["spread"] = _by_column(model, model.shape.diagonal() ** 0.5)
    return summary


def _describe_mixture(mixture: "Mixture", rows: "Array") -> Summary:
    summary: Summary = {"components": mixture.n_components, "weights": mixture.weights_}
    summary["df"] = mixture.df_
    for k, component in enumerate(mixture.components_):
        summary[f"centre_{k}"] = _by_column(component, component.loc)
    if mixture.report_:
        summary["missing_cells"] = mixture.report_.n_missing or None
        summary["rows_left_out_of_fit"] = mixture.report_.n_left_out
    return summary | {"mean_log_density": mixture.score(rows), "bic": mixture.bic(rows)}


def _by_column(model: "MultivariateT", values: "Array") -> object:
    names = model.feature_names
    return dict(zip(names, values, strict=True)) if names else values


def _wildest(table: "Table", scales: "Array") -> dict[str, float]:
    numbers = (-scales).argsort(kind="stable")[:_WILDEST_SHOWN]
    names = table.names.values[numbers] if table.names else [f"row {i}" for i in numbers]
    return dict(zip(map(str, names), scales[numbers], strict=True))
