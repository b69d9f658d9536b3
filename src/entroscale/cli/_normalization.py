"""The commands of divisive normalization."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from entroscale.cli._options import Jobs, OptionalOutput, Output, Source, describe, output_option
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale._core.typing import Array
    from entroscale.io import Table, Transformer
    from entroscale.radial import MultivariateT

_Block = Annotated[
    int | None,
    typer.Option(min=2, help="A block's side in an image (8), or its length in a sound (16)."),
]
_Model = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use this saved model, and fit none.")
]


@dataclass(frozen=True)
class _Settings:
    method: Annotated[
        Literal["dn", "rg"],
        typer.Option(help="Divisive normalization, or radial Gaussianization."),
    ] = "dn"
    alpha: Annotated[
        str,
        typer.Option(metavar="optimal|ml|NUMBER", help="The constant; ml is the paper's."),
    ] = "optimal"
    whiten: Annotated[bool, typer.Option(help="Centre and whiten by the fitted shape.")] = True

    def transformer(self, jobs: int) -> "Transformer":
        from entroscale.radial import Divisive, Gaussianization

        if self.method == "rg":
            if self.alpha != "optimal":
                raise ValueError("--alpha is for --method dn")
            return Gaussianization(whiten=self.whiten, n_jobs=jobs)
        try:
            alpha: str | float = float(self.alpha)
        except ValueError:
            alpha = self.alpha
        transformer = Divisive(alpha, whiten=self.whiten, n_jobs=jobs)
        transformer.check_parameters()
        return transformer


def fit(
    source: Source,
    settings: _Settings,
    output: Annotated[
        Path | None, output_option("--output", "-o", "--model", help="Save the model as this .npz.")
    ] = None,
    block: _Block = None,
    jobs: Jobs = -1,
) -> Summary:
    """Fit a multivariate t model to a table, an image or a sound."""
    from entroscale.cli._normalization_inputs import fit_to, read_input

    _require_npz(output, "a model")
    transformer = settings.transformer(jobs)
    rows, summary = fit_to(transformer, read_input(source, block, None))
    if output:
        _save_model(transformer, output)
    summary |= _describe_transformer(transformer)
    if (model := transformer.model_) is not None:
        summary["mean_log_density"] = model.logpdf(rows, n_jobs=jobs).mean()
    return summary | {"output": output}


def normalize(
    source: Source,
    output: Output,
    settings: _Settings,
    model: _Model = None,
    save_model: Annotated[Path | None, output_option(help="Also save the model.")] = None,
    block: _Block = None,
    jobs: Jobs = -1,
) -> Summary:
    """Divide each row or block by its own scale. An .npz output can be undone by itself."""
    from entroscale.cli import _normalization_inputs as inputs
    from entroscale.io import (
        Table,
        check_row_format,
        media_kind,
        write_coded_media,
        write_coded_table,
    )

    _require_npz(save_model, "a model")
    if media_kind(source.path):
        _require_npz(output, "a normalized image or sound")
    elif not _is_npz(output):
        check_row_format(output)
    transformer = settings.transformer(jobs)
    saved = inputs.read_model(model, transformer, settings != _Settings()) if model else None
    transformer = saved or transformer
    data = inputs.read_input(source, block, saved, keep_others=True)
    if isinstance(data, Table):
        summary = describe(data) if saved else inputs.fit_to(transformer, data)[1]
        if _is_npz(output):
            write_coded_table(output, data, transformer)
        else:
            _write_table(output, data, transformer.transform(data.rows), "normalized")
    else:
        summary = data.describe() if saved else inputs.fit_with_fallback(transformer, data)
        write_coded_media(output, data.media, data.blocks, transformer)
    if save_model:
        _save_model(transformer, save_model)
    return summary | _describe_transformer(transformer) | {"output": output}


def denormalize(
    source: Source,
    output: Output,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The model, if the input is a table of normalized rows."),
    ] = None,
    jobs: Jobs = -1,
) -> Summary:
    """Give back the table, the image or the sound that was normalized."""
    from entroscale.cli._normalization_inputs import read_model, read_normalized
    from entroscale.io import Table, is_coded, media_kind, read_coded, write_media

    if is_coded(source.path):
        if source.drop:
            raise ValueError(f"{source.path} comes back whole: pass --drop to normalize instead")
        original = read_coded(source.path, jobs)
        if not isinstance(original, Table):
            write_media(original, output)
            return {"restored": original.kind, "shape": original.values.shape, "output": output}
    elif model is None or media_kind(source.path):
        raise ValueError(
            f"{source.path} is not an .npz that normalize wrote. "
            "For a table of normalized rows, name its model with --model"
        )
    else:
        saved = read_model(model, _Settings().transformer(jobs), has_settings=False)
        table = read_normalized(source, saved)
        try:
            original = replace(table, rows=saved.inverse_transform(table.rows))
        except ValueError as error:
            cure = "normalize to an .npz, which keeps the divisors"
            cause, has_cure, _ = str(error).partition("get the divisors")
            raise ValueError(cause + cure if has_cure else cause) from error
    _write_table(output, original, original.rows, "denormalized")
    return describe(original) | {"output": output}


def dependence(
    source: Source,
    output: OptionalOutput = None,
    model: _Model = None,
    block: _Block = None,
    jobs: Jobs = -1,
) -> Summary:
    """Measure the dependence, in nats, that whitening, DN and radial Gaussianization remove."""
    import numpy as np

    from entroscale._core.atomic import replacing
    from entroscale.cli._normalization_inputs import read_input, read_model, rows_to_fit
    from entroscale.io import Column, Table, check_result, check_row_format, write_rows
    from entroscale.radial import compare_transforms, multi_information

    is_json = output is not None and output.suffix.lower() == ".json"
    if output and not is_json:
        check_row_format(output)
    saved = read_model(model, _Settings().transformer(jobs), has_settings=False) if model else None
    data = read_input(source, block, saved)
    rows, summary = rows_to_fit(data)
    known = saved.model_ if saved else None
    if not isinstance(data, Table):  # A block less its mean sums to 0, so one value is redundant.
        rows = np.ascontiguousarray(rows[:, :-1])
        known = known and known.marginal(range(rows.shape[1]))
    found = compare_transforms(rows, known, n_jobs=jobs)
    names = np.array(["whitening", "dn_paper", "dn_optimal", "rg"], dtype=object)
    removed = np.array([found.whitening, found.paper, found.optimal, found.gaussianization])
    check_result(removed, "nats_removed")
    beyond = (removed - found.whitening) / found.model.rank
    results = {"nats_removed": removed, "nats_per_dimension_beyond_whitening": beyond}
    if output and is_json:
        named = {key: dict(zip(names, values, strict=True)) for key, values in results.items()}
        with replacing(output) as draft:
            draft.write_text(json.dumps(named, indent=2))
    elif output:
        table = Table(removed[:, None], names=Column("transform", names))
        write_rows(output, table, results, "dependence")
    return {
        **summary,
        **_describe_model(found.model),
        "multi_information_at_least": multi_information(rows, n_jobs=jobs),
        "nats_removed": dict(zip(names, removed, strict=True)),
        "per_dimension_beyond_whitening": dict(zip(names[1:], beyond[1:], strict=True)),
        "output": output,
    }


def _is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _require_npz(path: Path | None, content: str) -> None:
    if path and not _is_npz(path):
        raise ValueError(f"cannot write {path}: {content} goes in an .npz file")


def _save_model(transformer: "Transformer", path: Path) -> None:
    from entroscale.io import write_state

    write_state(path, transformer.KIND, transformer.to_state())


def _write_table(path: Path, table: "Table", rows: "Array", key: str) -> None:
    """Write rows in place of a table's features. Its other columns stay where they were."""
    from entroscale.io import TABLE_SUFFIXES, check_row_format, unused_name, write_rows

    names = table.columns or [f"x{j + 1}" for j in range(rows.shape[1])]
    columns = list(zip(names, rows.T, strict=True))
    if table.others and check_row_format(path) in TABLE_SUFFIXES:
        for place, other in sorted(table.others.items()):
            # Row names with no title stay so, or they would next be read as a feature.
            columns.insert(place, ("" if other.name == "#1" else other.name, other.values))
        table = replace(table, names=None, label=None)
    results: dict[str, Array] = {}
    for name, values in columns:
        results[unused_name(name, results)] = values
    write_rows(path, table, results, key)


def _describe_model(model: "MultivariateT") -> Summary:
    summary: Summary = {"dimensions": model.rank, "df": model.df, "beta": model.beta}
    if model.report:
        summary["rows_left_out_of_fit"] = model.report.n_left_out
        summary["columns_dithered"] = len(model.report.dithered_columns)
    return summary


def _describe_transformer(transformer: "Transformer") -> Summary:
    summary = _describe_model(transformer.model_) if transformer.model_ else {}
    alpha = getattr(transformer, "alpha_", None)
    return summary | {
        "method": "dn" if alpha else "rg",
        "alpha": alpha,
        "whitened": transformer.whiten,
    }
