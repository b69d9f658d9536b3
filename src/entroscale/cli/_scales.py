"""Several perplexities averaged, or one for each point."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Annotated

from entroscale.cli._neighborhood import Job, Neighborhood, graph_option
from entroscale.cli._options import Source


@dataclass(frozen=True)
class Scales:
    """The other ways to give a perplexity."""

    perplexities: Annotated[
        str | None,
        graph_option(metavar="P,Q", help="Average several perplexities, such as 30,300."),
    ] = None
    perplexity_column: Annotated[
        str | None, graph_option(metavar="COLUMN", help="Take each row's perplexity from here.")
    ] = None

    def job(self, source: Source, options: Neighborhood) -> Job:
        """Read the input, and settle its perplexity."""
        if sum(each is not None for each in (options.perplexity, *vars(self).values())) > 1:
            raise ValueError("give one of --perplexity, --perplexities and --perplexity-column")
        if self.perplexity_column is not None:
            return _job_per_row(source, options, self.perplexity_column)
        try:
            averaged = self.perplexities and [float(p) for p in self.perplexities.split(",")]
        except ValueError:
            raise ValueError("--perplexities takes numbers with commas between: 30,300") from None
        return options.job(source).asking(perplexities=averaged or None)


def _job_per_row(source: Source, options: Neighborhood, name: str) -> Job:
    from entroscale.io import column_of, find_column, numbered

    if source.columns:
        source = replace(source, columns=[*source.columns, name])
    with warnings.catch_warnings():  # Its few values would be pointed out as those of a label.
        warnings.filterwarnings("ignore", re.escape(f"column {name!r} looks like"))
        table = source.read()
    if table.graph is not None:
        raise ValueError("--perplexity-column does not apply to a saved graph")
    titles = table.columns or numbered(table.rows.shape[1])
    chosen = find_column(titles, name, "--perplexity-column", "column of numbers")
    others = [position for position in range(len(titles)) if position != chosen]
    job = options.job_of(
        replace(
            table,
            rows=table.rows[:, others],
            columns=[titles[position] for position in others],
            set_aside=table.set_aside | {titles[chosen]: "perplexity"},
        )
    )
    return job.asking(perplexity=column_of(table.rows, chosen))
