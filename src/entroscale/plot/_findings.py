"""The rows that need a look, and why."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale.affinity import Graph
from entroscale.calibration import Status
from entroscale.plot._coloring import Categories, Scale
from entroscale.plot._geometry import bounds

_NEAREST = 10
_ISOLATED = 2.0  # Times the neighbours' distance from their own neighbours.
_DENSEST = 0.1  # Of the rows. Their distances count as the greatest among them.
_MISPLACED = 0.25  # Of the map's width.
_OUTVOTED = 0.9  # Of the neighbours.
_MISSES = {
    Status.TIED: "More neighbours are tied at the nearest distance than the perplexity allows, "
    "as happens with copies of a row. They share its weight equally.",
    Status.FEW_NEIGHBORS: "These rows have fewer neighbours than the perplexity.",
}


@dataclass(frozen=True)
class Finding:
    """All the rows of one kind, the worst first, and their figures by some `measure`.

    The measure is None where the page already has a column for the figures.
    """

    heading: str
    explanation: str
    measure: str | None
    rows: Array
    figures: Floats


def find(
    points: Floats,
    graph: Graph | None,
    labels: Mapping[str, Categories],
    values: Mapping[str, Scale],
    flags: Mapping[str, Array],
    result: Categories | Scale | None = None,
) -> list[Finding]:
    """Give every kind of finding that has a row. Flagged rows are ranked by `result`'s numbers."""
    scores = result.values if isinstance(result, Scale) else np.zeros(len(points))
    findings = [
        Finding(f"Flagged as {name}", "They have red rings.", None, *_worst(scores, flagged))
        for name, flagged in flags.items()
    ]
    findings += [_extreme(name, numbers) for name, numbers in values.items()]
    if graph:
        indices = np.ascontiguousarray(graph.neighbors.indices[:, :_NEAREST])
        # A row with too few neighbours stands in for the rest itself.
        own = np.arange(len(indices), dtype=indices.dtype)[:, None]
        nearest = np.where(indices < 0, own, indices)
        findings += [
            _isolated(graph, nearest),
            *(_outvoted(name, categories, nearest) for name, categories in labels.items()),
            _misplaced(points, nearest),
            *_missed_targets(graph),
        ]
    return [finding for finding in findings if len(finding.rows)]


def _worst(scores: Array, flagged: Array) -> tuple[Array, Floats]:
    rows = np.flatnonzero(flagged)
    rows = rows[np.argsort(-scores[rows], stable=True)]
    return rows, scores[rows].astype(np.float64)


def _missed_targets(graph: Graph) -> Iterator[Finding]:
    statuses = graph.calibration.status.reshape(graph.n_points, -1)
    reached = graph.calibration.perplexity.reshape(graph.n_points, -1)[:, 0]
    for status, cause in _MISSES.items():
        rows = _worst(reached, (statuses == status).any(axis=1))
        yield Finding("Missed the perplexity", cause, "perplexity", *rows)


def _extreme(name: str, numbers: Scale) -> Finding:
    """Give the top hundredth, or the bottom one if the long tail is there, as for a confidence."""
    finite = numbers.values[np.isfinite(numbers.values)]
    least, low, middle, high, greatest = np.quantile(
        finite if len(finite) else [0.0], [0, 0.01, 0.5, 0.99, 1]
    )
    if middle - least > 2 * (greatest - middle):
        rows = _worst(-numbers.values, numbers.values < low)
        return Finding(f"Lowest {name}", "The bottom hundredth of the rows.", None, *rows)
    rows = _worst(numbers.values, numbers.values > high)
    return Finding(f"Highest {name}", "The top hundredth of the rows.", None, *rows)


def _isolated(graph: Graph, nearest: Array) -> Finding:
    distances, middle = graph.neighbors.distances, (nearest.shape[1] - 1) // 2
    reach = distances[:, middle].astype(np.float64)
    # Copies of a row say nothing of how dense the data are around it, so they are passed over.
    around, copies = reach.copy(), np.flatnonzero(reach == 0)
    beyond = (distances[copies] == 0).sum(axis=1) + middle
    around[copies] = distances[copies, np.minimum(beyond, distances.shape[1] - 1)]
    is_known = (around > 0) & (around < np.inf)
    least, typical = np.quantile(around[is_known], [_DENSEST, 0.5]) if is_known.any() else (1, 1)
    ratios = reach / np.where(is_known, np.maximum(around, least), typical)[nearest].mean(axis=1)
    explanation = (
        f"They lie over {_ISOLATED:g} times as far from their neighbours as those do from "
        "theirs. A map hides that."
    )
    rows = _worst(ratios, (ratios > _ISOLATED) & (ratios < np.inf))
    return Finding("Far from every other row", explanation, "times as far", *rows)


def _outvoted(name: str, categories: Categories, nearest: Array) -> Finding:
    is_labelled = np.arange(len(categories.names)) != categories.unlabelled
    # A category with few rows cannot fill a neighbourhood, whatever the data.
    can_agree = is_labelled & (categories.counts > nearest.shape[1])
    codes = categories.codes.astype(np.int32)
    votes = np.where(is_labelled[codes], codes, -1)[nearest]
    shares = ((votes != codes[:, None]) & (votes >= 0)).mean(axis=1)
    explanation = (
        f"At least {_OUTVOTED:.0%} of their {nearest.shape[1]} nearest neighbours have another "
        f"{name}."
    )
    rows = _worst(100 * shares, can_agree[codes] & (shares >= _OUTVOTED))
    return Finding(f"Unlike their neighbours in {name}", explanation, "% that differ", *rows)


def _misplaced(points: Floats, nearest: Array) -> Finding:
    lows, highs = bounds(points)
    axes = ((points - lows) / ((highs - lows).max() or 1)).T.astype(np.float32, order="C")
    squares = np.sum([(axis[nearest] - axis[:, None]) ** 2 for axis in axes], axis=0)
    shares = np.sqrt(np.sort(squares, axis=1)[:, (nearest.shape[1] - 1) // 2])
    explanation = (
        f"Most of their nearest neighbours are drawn over {_MISPLACED:.0%} of the map's width "
        "away, so their places say little."
    )
    # On a map of a few rows, everyone's neighbours are most of the map.
    rows = _worst(100 * shares, shares > max(_MISPLACED, 4 * np.median(shares)))
    return Finding("Drawn away from their neighbours", explanation, "% of the width", *rows)
