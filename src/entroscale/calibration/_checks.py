"""Checks on perplexities and tolerances, which every back end shares."""

from numbers import Real
from typing import Any

import numpy as np

from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Floats
from entroscale._core.validation import as_floats

_FINEST_TOLERANCE = 1e-14


def as_perplexities(values: Any, name: str = "perplexity") -> Floats:
    """Give a copy of a number or a flat list of numbers, each finite and at least 1."""
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or array.ndim > 1 or array.size == 0:
        raise bad_parameter(name, f"must be a number or a flat list of numbers; got {values!r}")
    if (bad := np.flatnonzero(~((array >= 1) & np.isfinite(array)))).size:
        place = f" at position {bad[0]}" if array.ndim else ""
        raise bad_parameter(name, f"must be finite and at least 1; got {array.flat[bad[0]]}{place}")
    return array.astype(np.float64)


def check_reachable(perplexities: Floats, n_neighbors: int) -> None:
    """Refuse a perplexity above the number of neighbours."""
    if (largest := float(perplexities.max())) > n_neighbors:
        raise bad_parameter(
            "perplexity",
            f"{largest:.15g} is more than the number of neighbours of a point: "
            f"the largest value allowed here is {n_neighbors}",
        )


def as_targets(perplexity: Any, n_rows: int, n_neighbors: int) -> Floats:
    """Give each row's perplexity, from one number or from one for each row."""
    targets = as_perplexities(perplexity)
    if targets.ndim and len(targets) != n_rows:
        raise bad_parameter(
            "perplexity",
            f"must be one number, or one for each of the {n_rows} rows, but it holds "
            f"{len(targets)}. To average several, give them to EntropicAffinity as perplexities",
        )
    check_reachable(targets, n_neighbors)
    return targets if targets.ndim else np.full(n_rows, targets)


def as_precisions(start: Any, n_rows: int) -> Floats:
    """Give each row's starting precision, from one number or from one for each row."""
    precisions = as_floats(start, "start")
    if precisions.shape not in ((), (n_rows,)):
        raise ValueError(
            f"start must be 'bounds' or one precision for each of the {n_rows} rows, "
            f"but its shape is {precisions.shape}"
        )
    if (bad := np.flatnonzero(~(precisions >= 0))).size:
        raise ValueError(
            f"start holds {precisions.flat[bad[0]]} at row {bad[0]}, but a precision is at least 0"
        )
    return np.full(n_rows, precisions, np.float64)


def check_tolerance(tol: Any) -> None:
    """Require a tolerance that float64 can meet."""
    if not isinstance(tol, Real) or not _FINEST_TOLERANCE <= float(tol) < np.inf:
        raise ValueError(f"tol must be a number of at least {_FINEST_TOLERANCE}; got {tol!r}")
