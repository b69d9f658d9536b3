"""The options and the summaries that the commands of divisive normalization share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from entroscale.cli._on_cluster import answer_on_cluster
from entroscale.cli._options import Source, describe
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale.io import BandSamples, Samples, Transformer
    from entroscale.radial import MultivariateT

Block = Annotated[
    int | None,
    typer.Option(min=2, help="A block's side in an image (8), or its length in a sound (16)."),
]
Local = Annotated[
    bool, typer.Option("--local", help="Work on an image's or a sound's bands, not on blocks.")
]
Model = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use this saved model, and fit none.")
]


@dataclass(frozen=True)
class Transform:
    """The options that choose a transformer."""

    method: Annotated[
        Literal["dn", "rg"],
        typer.Option(help="Divisive normalization, or radial Gaussianization."),
    ] = "dn"
    alpha: Annotated[
        str,
        typer.Option(
            metavar="auto|optimal|ml|NUMBER",
            help="DN's constant: measured, the model's best, or the paper's.",
        ),
    ] = "auto"
    radii: Annotated[
        Literal["model", "data"], typer.Option(help="Whose radii RG makes Gaussian.")
    ] = "model"
    whiten: Annotated[bool, typer.Option(help="Centre and whiten by the fitted shape.")] = True

    def transformer(self, jobs: int) -> "Transformer":
        """Give the transformer, not yet fitted."""
        from entroscale.radial import Divisive, Gaussianization

        if self.method == "rg":
            if self.alpha not in ("auto", "optimal"):
                raise ValueError("--alpha is for --method dn")
            return Gaussianization(radii=self.radii, whiten=self.whiten, n_jobs=jobs)
        if self.radii != "model":
            raise ValueError("--radii is for --method rg")
        try:
            alpha: str | float = float(self.alpha)
        except ValueError:
            alpha = self.alpha
        transformer = Divisive(alpha, whiten=self.whiten, n_jobs=jobs)
        transformer.check_parameters()
        return transformer

    def saved(self, model: Path, jobs: int) -> "Transformer":
        """Give a saved transformer, or this one around a saved t model."""
        from entroscale import io

        saved = io.read_transformer(model, asked := self.transformer(jobs))
        if saved is not asked and self != Transform():
            raise ValueError(
                f"{model} fixes --method, --alpha, --radii and --whiten: leave them out"
            )
        return saved


def require_npz(path: Path | None, content: str) -> None:
    """Refuse an output's name before the work starts."""
    if path and path.suffix.lower() != ".npz":
        raise ValueError(f"cannot write {path}: {content} goes in an .npz file")


def transform_on_cluster(
    method: str,
    source: Source,
    output: Path,
    model: Path | None,
    transform: Transform,
    scheduler: str,
    jobs: int,
) -> Summary:
    """Apply a method of a saved transformer to a Parquet table, and keep its other columns."""
    from entroscale.distributed import local_copy, locate

    if model is None:
        raise ValueError("--scheduler needs --model: write one on one machine, with fit")
    choices = replace(source.choices_on_cluster(), keep_others=True)
    with local_copy(locate(model)) as path:
        saved = transform.saved(path, jobs)
    done = answer_on_cluster(saved, method, source.path, output, choices, scheduler, jobs)
    return done.summary | describe_transformer(saved)


def read_bands(source: Source, jobs: int, **others: object) -> "BandSamples":
    """Read the input of `--local`, with which none of the `others` may be given."""
    from entroscale import io

    if given := [f"--{name.replace('_', '-')}" for name, value in others.items() if value]:
        raise ValueError(f"--local fits its own pools to bands: leave out {', '.join(given)}")
    if io.media_kind(source.path) and source.choices() != io.Choices():
        raise ValueError(f"the options for reading tables do not apply to {source.path}")
    return io.BandSamples.read(source.path, n_jobs=jobs)


def describe_samples(samples: "Samples | BandSamples", n_fitted: int | None) -> Summary:
    """Give the part of a summary that says what was read."""
    from entroscale.io import BandSamples, TableSamples

    if isinstance(samples, BandSamples):
        return {
            "input": samples.media.kind,
            "shape": samples.bands.shape,
            "bands": sum(level.shape[1] for level in samples.bands.levels),
            "magnitude_correlation": samples.magnitude_correlations(),
        }
    if isinstance(samples, TableSamples):
        return describe(samples.table)
    return {
        "input": samples.media.kind,
        "shape": samples.blocks.shape,
        "block": samples.blocks.size,
        "blocks": len(samples.blocks.rows),
        "blocks_fitted": n_fitted,
    }


def describe_model(model: "MultivariateT") -> Summary:
    """Give the part of a summary that says what was fitted."""
    summary: Summary = {"dimensions": model.rank, "df": model.df, "beta": model.beta}
    if model.report:
        summary["rows_left_out_of_fit"] = model.report.n_left_out
        summary["columns_dithered"] = len(model.report.dithered_columns)
    return summary


def describe_transformer(transformer: "Transformer") -> Summary:
    """Describe a transformer and its model."""
    return (describe_model(transformer.model_) if transformer.model_ else {}) | {
        "method": transformer.METHOD,
        "alpha": getattr(transformer, "alpha_", None),
        "whitened": transformer.whiten,
    }
