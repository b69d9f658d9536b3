"""The rows that need a look, and why."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale.affinity import Graph
from entroscale.calibration import Status
from entroscale.plot._coloring import MISSING, Categories, Scale

_ROWS_LISTED = 10
_NEAREST = 10
_ISOLATED = 2.0  # Times the neighbours' distance from their own neighbours.
_MISPLACED = 0.25  # Of the map's width.
_OUTVOTED = 0.9  # Of the neighbours.
_MISSES = {
    Status.TIED: "More neighbours are tied at the nearest distance than the perplexity allows, "
    "as happens with copies of a row. They share its weight equally.",
    Status.FEW_NEIGHBORS: "These rows have fewer neighbours than the perplexity.",
}


@dataclass(frozen=True)
class Finding:
    """`count` rows of one kind. `rows` are the worst of them, each with its figure as text."""

    heading: str
    explanation: str
    measure: str
    count: int
    rows: list[tuple[int, str]]


def find(
    points: Floats, graph: Graph, labels: Mapping[str, Categories], values: Mapping[str, Scale]
) -> list[Finding]:
    """Give every kind of finding that has a row."""
    indices = np.ascontiguousarray(graph.neighbors.indices[:, :_NEAREST])
    # A row with too few neighbours stands in for the rest itself.
    nearest = np.where(indices < 0, np.arange(len(indices), dtype=indices.dtype)[:, None], indices)
    findings = [
        *_missed_targets(graph),
        *(_highest(name, numbers) for name, numbers in values.items()),
        _isolated(graph, nearest),
        *(_outvoted(name, categories, nearest) for name, categories in labels.items()),
        _misplaced(points, nearest),
    ]
    return [finding for finding in findings if finding.count]


def _worst(scores: Array, flagged: Array, form: str) -> tuple[int, list[tuple[int, str]]]:
    rows = np.flatnonzero(flagged)
    worst = rows[np.argsort(-scores[rows], stable=True)[:_ROWS_LISTED]]
    return len(rows), [(int(row), form.format(scores[row])) for row in worst]


def _missed_targets(graph: Graph) -> Iterator[Finding]:
    statuses = graph.calibration.status.reshape(graph.n_points, -1)
    reached = graph.calibration.perplexity.reshape(graph.n_points, -1)[:, 0]
    for status, cause in _MISSES.items():
        rows = _worst(reached, (statuses == status).any(axis=1), "{:.3g}")
        yield Finding("Missed the perplexity", cause, "perplexity", *rows)


def _highest(name: str, numbers: Scale) -> Finding:
    rows = _worst(numbers.values, numbers.values >= float(numbers.norm.vmax or 0), "{:.4g}")
    return Finding(f"Highest {name}", "The top hundredth of the rows.", name, *rows)


def _isolated(graph: Graph, nearest: Array) -> Finding:
    reach = graph.neighbors.distances[:, (nearest.shape[1] - 1) // 2].copy()
    usual = reach[nearest].mean(axis=1)
    ratios = np.divide(reach, usual, out=np.ones(len(reach)), where=(usual > 0) & (usual < np.inf))
    explanation = (
        f"These rows lie over {_ISOLATED:g} times as far from their neighbours as those do from "
        "theirs. A map hides that: it draws every row close to its neighbours."
    )
    rows = _worst(ratios, ratios > _ISOLATED, "{:.3g}×")
    return Finding("Far from every other row", explanation, "distance", *rows)


def _outvoted(name: str, categories: Categories, nearest: Array) -> Finding:
    is_labelled = np.array(categories.palette) != MISSING
    # A category with few rows cannot fill a neighbourhood, whatever the data.
    can_agree = is_labelled & (categories.counts > nearest.shape[1])
    codes = categories.codes.astype(np.int32)
    votes = np.where(is_labelled[codes], codes, -1)[nearest]
    shares = ((votes != codes[:, None]) & (votes >= 0)).mean(axis=1)
    explanation = (
        f"At least {_OUTVOTED:.0%} of the {nearest.shape[1]} nearest neighbours of these rows "
        f"have another {name}."
    )
    rows = _worst(shares, can_agree[codes] & (shares >= _OUTVOTED), "{:.0%}")
    return Finding(f"Unlike their neighbours in {name}", explanation, "that differ", *rows)


def _misplaced(points: Floats, nearest: Array) -> Finding:
    places = (points[:, 0] + 1j * points[:, 1]).astype(np.complex64)
    width = max(np.ptp(places.real), np.ptp(places.imag)) or 1.0
    gaps = np.sort(np.abs(places[nearest] - places[:, None]), axis=1)
    shares = gaps[:, (nearest.shape[1] - 1) // 2] / width
    explanation = (
        f"Most of the nearest neighbours of these rows are drawn over {_MISPLACED:.0%} of the "
        "map's width away, so their places say little about them."
    )
    # On a map of a few rows, everyone's neighbours are most of the map.
    rows = _worst(shares, shares > max(_MISPLACED, 4 * np.median(shares)), "{:.0%}")
    return Finding("Drawn away from their neighbours", explanation, "of the width", *rows)
