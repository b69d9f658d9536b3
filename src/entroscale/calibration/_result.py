"""What a calibration returns, and the warning for rows that miss their target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale._core.warnings import warn_caller


class Status(IntEnum):
    """Whether a row has the perplexity that was asked for.

    Attributes:
        CONVERGED: It has.
        TIED: More neighbours than the perplexity are tied at the nearest distance. The row is
            uniform over them, and its precision is infinite.
        FEW_NEIGHBORS: It has fewer neighbours than the perplexity. The row is uniform over them
            (all zeros if there are none), and its precision is 0.
        ABOVE: In a symmetric graph, so many rows lean on this one that its perplexity is higher.
            That is a solution.
        UNBALANCED: In a symmetric graph, its sum or its perplexity falls short, since its
            neighbours have no more weight to give.
    """

    CONVERGED = 0
    TIED = 1
    FEW_NEIGHBORS = 2
    ABOVE = 3
    UNBALANCED = 4


class PerplexityWarning(UserWarning):
    """Some rows cannot have the perplexity that was asked for. Their `Status` says why."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each point's distribution over its neighbours, p ∝ exp(−precision · distance²).

    Where several perplexities are averaged, `probabilities` is the average, and every other
    field has one column for each perplexity.

    Attributes:
        probabilities: Of shape (n, k), in the order of the distances. Rows sum to 1.
        precision: The precision of each row.
        perplexity: The perplexity that each row reached.
        n_evaluations: How often the row's entropy was computed.
        status: The `Status` of each row, as small integers.
        bandwidth: 1/√(2 · precision), in the units of the distances. It stays right for
            distances so large or small that the precision leaves float64's range.
    """

    probabilities: Array
    precision: Floats
    perplexity: Floats
    n_evaluations: Array
    status: Array
    bandwidth: Floats = field(kw_only=True)


def average(scales: Iterator[Calibration]) -> Calibration:
    """Join the calibrations of several perplexities, adding each into the first one's array."""
    first = next(scales)
    total, kept = first.probabilities, [first]
    for scale in scales:
        total += scale.probabilities
        kept.append(replace(scale, probabilities=total))
    total /= len(kept)
    names = [field.name for field in fields(first) if field.name != "probabilities"]
    columns = {name: np.column_stack([getattr(scale, name) for scale in kept]) for name in names}
    return Calibration(total, **columns)


_CAUSES = {
    Status.TIED: (
        "more neighbours tied at the nearest distance than the perplexity, and are uniform over "
        "those (raise the perplexity{})"
    ),
    Status.FEW_NEIGHBORS: (
        "fewer neighbours than the perplexity, and are uniform over those "
        "(lower the perplexity or give more neighbours)"
    ),
    Status.UNBALANCED: (
        "no symmetric weights that sum to 1 at the perplexity, as when many rows share a few "
        "neighbours (give more neighbours, or drop duplicate rows)"
    ),
}


def count_rows(statuses: Array, status: Status) -> int:
    """Count the rows that have `status`, at any of their perplexities."""
    return int((statuses == int(status)).reshape(len(statuses), -1).any(axis=1).sum())


def warn_of_missed_targets(statuses: Array, distances: Array | None = None) -> None:
    """Give one `PerplexityWarning`, with the counts and causes, if any row missed its target.

    It names duplicates only if the rows' `distances`, squared or not, show a tie at 0.
    """
    if np.any(statuses):
        counts = {status: count_rows(statuses, status) for status in _CAUSES}
        is_tied = (statuses == int(Status.TIED)).reshape(len(statuses), -1).any(axis=1)
        has_copies = distances is not None and not distances.all(where=is_tied[:, None])
        warn_of_counts(counts, len(statuses), has_copies)


def warn_of_counts(counts: Mapping[Status, int], n_rows: int, has_copies: bool = False) -> None:
    """Warn as `warn_of_missed_targets` does, from the number of rows with each status."""
    remedy = " or drop duplicate rows" if has_copies else ""
    causes = [
        f"{counts[status]} of {n_rows} rows ({status.name}) have {cause.format(remedy)}"
        for status, cause in _CAUSES.items()
        if counts.get(status)
    ]
    if causes:
        warn_caller("; ".join(causes), PerplexityWarning)
