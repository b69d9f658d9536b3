"""Several perplexities averaged, or one for each point."""

from dataclasses import dataclass, replace
from typing import Annotated

from entroscale import io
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
    if source.columns:
        source = replace(source, columns=[*source.columns, name])
    table, values = io.take_perplexities(options.read(source, features=[name]), name)
    job = options.job_of(table)
    origin = job.table.origin
    return job.asking(perplexity=values[origin.gaps.is_usable] if origin else values)
