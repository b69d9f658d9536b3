"""Arguments and options that several commands take."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale.affinity import Graph
    from entroscale.io import Choices, Table


def output_option(*flags: str, help: str, **details: Any) -> Any:
    """Declare a path that the command writes. It is checked before the work starts."""
    return typer.Option(*flags, writable=True, readable=False, metavar="FILE", help=help, **details)


def _reading(*flags: str, **details: Any) -> Any:
    return typer.Option(*flags, rich_help_panel="Reading the input", show_default=False, **details)


Output = Annotated[Path, output_option("--output", "-o", help="The file to write.")]
OptionalOutput = Annotated[Path | None, output_option("--output", "-o", help="The file to write.")]
RowsOutput = Annotated[
    Path,
    output_option(
        "--output",
        "-o",
        help="A .csv, .tsv, .parquet, .npy or .h5ad file, or - for standard output.",
    ),
]
Jobs = Annotated[
    int, typer.Option("--jobs", "-j", metavar="N", help="Threads to use; -1 is every CPU.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS|local", help="Work on a Dask cluster, from Parquet into a folder."
    ),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seed for every random choice.")]


@dataclass(frozen=True)
class Source:
    """The input file, and how to read it."""

    path: Annotated[
        Path, typer.Argument(metavar="INPUT", help="The file to read, or - for standard input.")
    ]
    label: Annotated[
        list[str] | None,
        _reading(metavar="COLUMN", help="Carry this column along, as no feature. May be repeated."),
    ] = None
    names: Annotated[
        str | None, _reading(metavar="COLUMN", help="The column that names the rows.")
    ] = None
    metadata: Annotated[
        Path | None, _reading(metavar="FILE", help="Take the rows' names and labels from here.")
    ] = None
    columns: Annotated[
        list[str] | None,
        _reading(metavar="A,B,C:F", help="Use only these columns. C:F is a range."),
    ] = None
    drop: Annotated[
        list[str] | None,
        _reading(metavar="A,B,C:F", help="Keep these columns out of every output."),
    ] = None
    header: Annotated[
        bool | None,
        _reading("--header/--no-header", help="Whether the first row names the columns."),
    ] = None
    decimal: Annotated[
        str | None, _reading(metavar=".|,", help="The decimal mark, where 1,234 could be either.")
    ] = None
    transpose: Annotated[
        bool, _reading("--transpose", help="Each column is a point, as in a table of genes.")
    ] = False
    encoding: Annotated[
        str | None, _reading(metavar="NAME", help="The text's encoding, if it is not Unicode.")
    ] = None
    sheet: Annotated[str | None, _reading(metavar="NAME", help="The sheet of a workbook.")] = None
    use_rep: Annotated[
        str | None,
        _reading(metavar="NAME", help="The array of an .npz or .h5ad (there X_pca, or else X)."),
    ] = None

    def choices(self) -> "Choices":
        """Give the options in the reader's terms."""
        from entroscale.io import Choices

        return Choices(
            names=self.names,
            columns=self.columns or (),
            drop=self.drop or (),
            header=self.header,
            decimal=self.decimal,
            encoding=self.encoding,
            part=self.use_rep or self.sheet,
            transpose=self.transpose,
            metadata=self.metadata,
        ).labelling(self.label or ())

    def choices_on_cluster(self) -> "Choices":
        """Give the options for a table that no machine reads whole."""
        if given := [name for name in ("transpose", "metadata") if getattr(self, name)]:
            raise ValueError(f"--{given[0]} does not apply to --scheduler")
        return self.choices()

    def read(self, gaps: bool = True, **choices: Any) -> "Table":
        """Read the file for a graph, with any further fields of `Choices`."""
        from entroscale.io import read_table

        return read_table(self.path, replace(self.choices(), gaps=gaps, **choices))

    def read_for(self, graph: "Graph") -> "Table":
        """Read new rows, whose columns are what they were for a fitted graph."""
        from entroscale.io import numbered

        steps, names = graph.source.steps, graph.feature_names or numbered(graph.n_features or 0)
        categories = [names[each.place] for each in steps.indicators] if steps else None
        return self.read(
            gaps=graph.rows is not None,
            features=names,
            categories=categories or None,
            skips_unfitted=True,
        )


def describe(table: "Table") -> Summary:
    """Give the part of a summary that says what was read."""
    whole, summary = table.whole, {}
    if table.origin:
        is_usable, n_gaps = table.origin.gaps
        summary = {"filled_cells": n_gaps[is_usable].sum(), "rows_left_out": (~is_usable).sum()}
    return {
        "rows": whole.rows.shape[0],
        "features": table.rows.shape[1] + len(table.categories) or None,
        "columns_used": table.feature_names,
        "columns_set_aside": table.set_aside,
        "notes": table.notes,
    } | summary
