"""The part of a summary that says what was done to the columns."""

from typing import TYPE_CHECKING

from entroscale import io

if TYPE_CHECKING:
    from entroscale.affinity import Graph
    from entroscale.preparation import Steps

_N_HEAVIEST = 3


def describe_steps(steps: "Steps") -> list[str]:
    """Name the steps, in order."""
    names = steps.columns or io.numbered(steps.n_columns)
    said = []
    if steps.counts:
        said += [
            "counts brought to one depth",
            f"log of {len(steps.counts.genes):,} variable genes",
        ]
    if steps.scaling:
        said.append("standardized")
    if steps.indicators:
        said.append(f"categories of {' and '.join(names[each.place] for each in steps.indicators)}")
    if steps.normalization:
        said.append("divisive normalization")
    if steps.projection:
        said.append(f"{len(steps.projection.axes):,} principal components")
    return said or ["none"]


def heaviest_columns(steps: "Steps", graph: "Graph") -> dict[str, float] | None:
    """Give the largest shares that columns have in the squared distances, where those add up."""
    if steps.normalization or graph.settings.metric != "euclidean":
        return None
    shares, names = steps.shares(graph.rows), steps.columns or io.numbered(steps.n_columns)
    order = (-shares.round(6)).argsort(kind="stable")[:_N_HEAVIEST]
    return {names[place]: round(float(shares[place]), 3) for place in order}
