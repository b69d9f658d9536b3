"""From a few labels to each row's share of each class, for fitted rows and for new ones."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import as_probabilities
from entroscale.affinity import Graph, calibrated, conditional_matrix, symmetric_matrix
from entroscale.inference import _familiarity
from entroscale.inference._diffusion import diffuse
from entroscale.inference._distinct import without_copies
from entroscale.inference._gaps import nearest_across_gaps
from entroscale.inference._locality import is_large, local_numbers
from entroscale.inference._plateaus import on_plateau, own_plateaus, without_edges
from entroscale.inference._radii import probabilities_in, radii_of
from entroscale.spectral import normalized

_TABLES_HELD = 9
# Past this, the solver slows down and the answers gain little.
_LARGEST_USUAL_ALPHA = 0.95


@dataclass(frozen=True)
class SpreadingOptions:
    """The parameters of `LabelSpreading`, which describes them. They are checked on creation."""

    alpha: float | None = None
    balance: float = 0.5
    discount_unlike: bool = True
    tol: float = 1e-3

    def __post_init__(self) -> None:
        if self.alpha is not None:
            _check_fraction(self.alpha, "alpha")
        _check_fraction(self.tol, "tol")
        if not isinstance(self.balance, Real) or not 0 <= self.balance <= 1:
            raise bad_parameter("balance", f"must be from 0 to 1; got {self.balance!r}")
        if not isinstance(self.discount_unlike, bool | np.bool_):
            got = self.discount_unlike
            raise bad_parameter("discount_unlike", f"must be True or False; got {got!r}")


@dataclass(frozen=True, eq=False)
class Spread:
    """Each point's share of each class, all 0 where none reaches; and the iterations taken."""

    shares: Floats
    n_iterations: int


def spread_labels(
    graph: Graph, codes: Array, options: SpreadingOptions, n_jobs: int | None = -1
) -> Spread:
    """Spread class numbers from 0 up to the points that have −1."""
    n_classes = int(codes.max()) + 1
    require_memory(
        8 * len(codes) * n_classes * _TABLES_HELD,
        f"spreading {n_classes:,} classes over {len(codes):,} rows",
        "check that the labels are classes, and not names or measurements",
    )
    distinct, _, copies = without_copies(graph)
    labelled, places = np.unique(copies[codes >= 0], return_inverse=True)
    given = np.zeros((len(labelled), n_classes))
    np.add.at(given, (places, codes[codes >= 0]), 1)
    given /= given.sum(axis=1, keepdims=True)

    n, is_cut = distinct.n_points, own_plateaus(calibrated(distinct))
    alpha = options.alpha or _usual_alpha(len(labelled) / n)
    seeds = given / np.maximum(given.sum(axis=0), 1) ** float(options.balance)
    numbers = local_numbers(distinct) if is_large(distinct) else None
    shares, n_iterations = diffuse(
        normalized(_affinity(distinct, is_cut, numbers, n_jobs))[0],
        labelled if numbers is None else numbers[labelled],
        seeds,
        float(alpha),
        float(options.tol),
        n_jobs,
    )
    shares = shares if numbers is None else shares[numbers]
    shares[labelled] = given
    is_stranded = shares.sum(axis=1) == 0
    if is_stranded.any() and distinct.rows is not None:
        affinity = _affinity(distinct, is_cut, None, n_jobs)
        nearest = nearest_across_gaps(distinct, affinity, is_stranded)
        shares[is_stranded] = np.where(nearest[:, None] < 0, 0, shares[nearest])
    if options.discount_unlike and len(labelled) < n:
        shares = _familiarity.discounted(shares, _familiarity.of_fitted(distinct, is_cut, labelled))
    return Spread(shares[copies], n_iterations)


def _affinity(graph: Graph, is_cut: Array, numbers: Array | None, n_jobs: int | None) -> Sparse:
    """Give the affinity without the cut edges, and in the order of `numbers` if given."""
    indices, weights = graph.neighbors.indices, graph.calibration.probabilities
    if is_cut.any():
        weights = without_edges(weights, is_cut)
    elif numbers is None:
        return graph.new_affinity()
    if numbers is not None:
        order = np.empty_like(numbers)
        order[numbers] = np.arange(len(numbers))
        indices, weights = numbers[indices[order]], weights[order]
    return symmetric_matrix(indices, weights, n_jobs)


def shares_of_new(
    graph: Graph, X: Any, fitted: Floats, is_unreached: Array, discount_unlike: bool
) -> tuple[Floats, Array]:
    """Give new rows their neighbours' `fitted` shares, and mark those that no label reaches."""
    (neighbors, dtype), n_jobs = graph.neighbors_of(X), graph.settings.n_jobs
    probabilities = probabilities_in(graph, neighbors, dtype)
    weights = without_edges(probabilities, on_plateau(graph, neighbors, X))
    matrix = conditional_matrix(neighbors.indices, weights, graph.n_points, n_jobs)
    shares = as_probabilities(matrix @ fitted, "label_distributions_")
    if discount_unlike:
        radii = radii_of(neighbors.distances, probabilities, n_jobs)
        shares = _familiarity.discounted(shares, _familiarity.of_new(graph, radii, matrix))
    shares[~shares.any(axis=1)] = 1
    shares /= shares.sum(axis=1, keepdims=True)
    return shares, matrix @ ~is_unreached == 0


def _usual_alpha(labelled_share: float) -> float:
    """Let a label travel one step for each row per label, or a large class swallows a small."""
    return min(1 / (1 + labelled_share), _LARGEST_USUAL_ALPHA)


def _check_fraction(value: object, name: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise bad_parameter(name, f"must be a number above 0 and below 1; got {value!r}")
