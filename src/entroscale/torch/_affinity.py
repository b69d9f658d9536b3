"""From points to their entropic affinities, in one differentiable step."""

from typing import Any, NamedTuple

from torch import Tensor

from entroscale.affinity import Settings
from entroscale.calibration import TOLERANCE
from entroscale.device import choose_backend
from entroscale.torch._calibrate import plain_perplexity, solve
from entroscale.torch._inputs import as_points, not_traced
from entroscale.torch._neighbors import find_neighbors


class Affinity(NamedTuple):
    """Each point's distribution over its nearest neighbours, p ∝ exp(−precision · distance²).

    Attributes:
        indices: The neighbours' row numbers, of shape (n, k), nearest first.
        distances: Their distances, not squared, in float64.
        probabilities: Rows sum to 1. They are float32 for floats of up to 32 bits, else float64.
        precision: The precision of each row.
        status: The [`Status`][entroscale.Status] of each row, as small integers.
    """

    indices: Tensor
    distances: Tensor
    probabilities: Tensor
    precision: Tensor
    status: Tensor


@not_traced
def entropic_affinity(
    x: Tensor,
    perplexity: Any = None,
    *,
    n_neighbors: int | str | None = None,
    backend: str = "auto",
) -> Affinity:
    """Give each row of `x` the Gaussian kernel over its neighbours that has a chosen perplexity.

    The distances, probabilities and precisions are differentiable in `x`, with the choice of
    neighbours held fixed.

    Args:
        x: One point a row, on any device.
        perplexity: The effective number of neighbours: a number, or one for each row. By default
            it is 30, or a third of the neighbours to be had if that is less.
        n_neighbors: How many to take: by default three times the perplexity, or "all".
        backend: As in [`nearest_neighbors`][entroscale.torch.nearest_neighbors].

    Warns:
        PerplexityWarning: Once, if some rows have more tied neighbours than the perplexity.
    """
    rows = as_points(x, "x", min_rows=2)
    chosen = choose_backend(backend, rows.device)
    settings = Settings(perplexity=plain_perplexity(perplexity), n_neighbors=n_neighbors)
    k = settings.plan(len(rows) - 1)
    target = settings.target(k, len(rows)).value
    indices, distances = find_neighbors(rows, None, k, chosen)
    perplexity = perplexity if isinstance(perplexity, Tensor) else target
    solved: Any = solve(
        distances, perplexity, chosen, squared=False, dtype=rows.dtype, tol=TOLERANCE
    )
    return Affinity(indices, distances, solved.probabilities, solved.precision, solved.status)
