"""Label spreading as a scikit-learn estimator."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from entroscale._state import State, stored_array
from entroscale._typing import Array, Floats
from entroscale._validation import as_count
from entroscale._warnings import warn_caller
from entroscale.inference._base import GraphEstimator
from entroscale.inference._defaults import SPREADING
from entroscale.inference._diffusion import ALPHA, TOLERANCE, as_fraction, spread_labels

UNLABELLED = -1
_NO_LABEL = ("", "-1", "-1.0")  # NumPy writes a number among text as text.


class LabelSpreading(ClassifierMixin, GraphEstimator):  # type: ignore[misc]
    """Labels for all the rows, spread from a few along the entropic-affinity graph.

    This solves F = α·S·F + Y, where S is the normalized affinity and Y marks the given labels
    (Zhou et al., 2004). Labelled rows keep their labels, and copies of a row share one.

    A connected component with no label takes the shares of the nearest row outside it. Where
    there are only distances, it stays at −1, with a warning.

    Args:
        perplexity: The effective number of neighbours. By default it is 5, or the one that was
            named for a fitted graph.
        n_neighbors: The number of neighbours, or "all". By default, three times the perplexity.
        alpha: How far labels travel: between 0, for the nearest label alone, and 1.
        tol: Roughly the largest error in a row's shares.
        metric: As in `EntropicAffinity`.
        search: As in `EntropicAffinity`.
        random_state: The seed of an approximate search.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        device: "cpu", or a PyTorch device such as "cuda" on which to build the graph.

    Attributes:
        classes_: The labels that were given, sorted.
        transduction_: Each fitted row's label.
        label_distributions_: Each fitted row's share of each class. Rows sum to 1.
        n_iter_: The number of the linear solver's steps.
        graph_: The `Graph` along which the labels spread.
    """

    _defaults = SPREADING

    classes_: Array
    transduction_: Array
    label_distributions_: Floats
    n_iter_: int

    def __init__(
        self,
        *,
        perplexity: Any = None,
        n_neighbors: int | str | None = None,
        alpha: float = ALPHA,
        tol: float = TOLERANCE,
        metric: str | Callable[..., float] = "euclidean",
        search: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: Any = "cpu",
    ) -> None:
        self.perplexity = perplexity
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.tol = tol
        self.metric = metric
        self.search = search
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        """Label every row.

        Args:
            X: A fitted `EntropicAffinity`, or anything that one can be fitted on.
            y: Each row's label, a whole number or text, or −1 if it has none. None, NaN and
                "" also mean none.
        """
        alpha, tol = as_fraction(self.alpha, "alpha"), as_fraction(self.tol, "tol")
        classes, codes = _encode(y)
        graph = self._fit_graph(X)
        if len(codes) != graph.n_points:
            raise ValueError(
                f"y has {len(codes)} labels, but X has {graph.n_points} rows: "
                "give −1 for each unlabelled row"
            )
        shares, self.n_iter_ = spread_labels(graph, codes, alpha, tol, self.n_jobs, X)
        is_unreached = shares.sum(axis=1) == 0
        if is_unreached.any():
            warn_caller(
                f"{is_unreached.sum()} of {len(codes)} rows have no path to a labelled row, and "
                "stay at −1: label one in each part of the graph, or give more neighbours",
                UserWarning,
            )
        self.graph_, self.classes_ = graph, classes
        self._adopt(_uniform_where_empty(shares), is_unreached)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Give new rows' shares of each class: their neighbours', weighted by affinity."""
        return _uniform_where_empty(self._graph_for(X).transform(X) @ self.label_distributions_)

    def predict(self, X: Any) -> Array:
        """Give new rows' labels. Those of the fitted rows are in `transduction_`."""
        codes = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[codes]
        return labels

    def to_state(self) -> State:
        """Give what `save` writes."""
        return {
            **self._graph_state(),
            "alpha": float(self.alpha),
            "tol": float(self.tol),
            "classes": np.array(self.classes_.tolist()),
            "label_distributions": self.label_distributions_,
            "is_unreached": ~np.isin(self.transduction_, self.classes_),
            "n_iter": self.n_iter_,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        parameters = {name: as_fraction(state[name], name) for name in ("alpha", "tol")}
        model = cls._from_graph_state(state, **parameters)
        classes, n = stored_array(state, "classes", "biufU", (None,)), model.graph_.n_points
        model.classes_ = classes.astype(object) if classes.dtype.kind == "U" else classes
        model.n_iter_ = as_count(state["n_iter"], "n_iter", minimum=0)
        shares = stored_array(state, "label_distributions", "f", (n, len(classes)))
        model._adopt(shares, stored_array(state, "is_unreached", "b", (n,)))
        return model

    def _adopt(self, shares: Floats, is_unreached: Array) -> None:
        self.label_distributions_ = shares
        self.transduction_ = self.classes_[shares.argmax(axis=1)]
        if is_unreached.any():
            self.transduction_[is_unreached] = UNLABELLED


def _encode(y: Any) -> tuple[Array, Array]:
    """Give the sorted classes, and each row's place among them or −1."""
    if y is None:
        raise ValueError("LabelSpreading requires y to be passed, but the target y is None")
    if isinstance(y, list | tuple):
        y = np.asarray(y, dtype=object)  # Otherwise −1 and NaN among text would become text.
    labels = np.asarray(y)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8")
    if labels.dtype.kind in "OU":
        is_labelled = np.array([_is_label(label) for label in labels.tolist()], bool)
        if len({isinstance(label, str) for label in labels[is_labelled]}) > 1:
            raise ValueError("y mixes text and numbers: give labels of one kind, and −1 for none")
        known = np.array(labels[is_labelled].tolist())
    else:
        is_labelled = (labels != UNLABELLED) & (labels == labels)
        known = labels[is_labelled]
    if not is_labelled.any():
        raise ValueError(
            f"none of the {len(labels)} sample(s) has a label in y: label at least one"
        )
    if known.dtype.kind not in "biuU":
        assert_all_finite(known, input_name="y")
        check_classification_targets(known)
    codes = np.full(len(labels), UNLABELLED)
    classes, codes[is_labelled] = np.unique(known, return_inverse=True)
    is_plain = classes.dtype.kind in "if" or labels.dtype.kind not in "OU"
    return classes if is_plain else classes.astype(object), codes


def _is_label(value: object) -> bool:
    """Tell a label from −1, empty text, None, NaN and pandas' NA."""
    if isinstance(value, str):
        return value not in _NO_LABEL
    if isinstance(value, Real | np.bool_):
        return bool(value == value and value != UNLABELLED)
    if value is None or str(value) in ("<NA>", "NaT"):
        return False
    raise ValueError(f"y holds {value!r}, but a label is a whole number or text: convert it")


def _uniform_where_empty(shares: Floats) -> Floats:
    shares[~shares.any(axis=1)] = 1
    shares /= shares.sum(axis=1, keepdims=True)
    return shares
