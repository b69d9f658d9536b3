"""Label spreading as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count
from entroscale._core.warnings import warn_caller
from entroscale.affinity import Graph, GraphEstimator
from entroscale.inference._defaults import SPREADING
from entroscale.inference._labels import UNLABELLED, decode_labels, encode_labels
from entroscale.inference._spreading import Spread, SpreadingOptions, shares_of_new, spread_labels

_OPTIONS = [field.name for field in fields(SpreadingOptions)]


class LabelSpreading(ClassifierMixin, GraphEstimator):  # type: ignore[misc]
    """Labels for all the rows, spread from a few along the entropic-affinity graph.

    This solves F = α·S·F + Y, where S is the normalized affinity and Y marks the given labels
    (Zhou et al., 2004). Labelled rows keep their labels, and copies of a row share one.

    A row that is unlike the labelled ones still gets the nearest class, but nearly equal shares.
    So does a connected component with no label. Where there are only distances, that stays at
    −1, with a warning. So does a row or a component that is equally far from all the others.

    Args:
        perplexity: The effective number of neighbours. By default it is 5, or the one that was
            named for a fitted graph.
        n_neighbors: The number of neighbours, or "all". By default, three times the perplexity.
        alpha: How far labels travel: between 0, for the nearest label alone, and 1. By default it
            is 1/(1 + s), where s is the share of rows that have a label, and at most 0.95.
        balance: A label weighs 1 over its class's number of labels, to this power. At 0 all labels
            weigh the same, and at 1 all classes do.
        discount_unlike: Whether to move the shares of unlike rows towards equal ones.
        tol: Roughly the largest error in a row's shares.
        unlabelled: What stands for no label in `y`, beside −1 and gaps. By default it is "NA",
            "N/A" or "?". Give "" if those are classes.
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
        alpha: float | None = None,
        balance: float = SpreadingOptions.balance,
        discount_unlike: bool = True,
        tol: float = SpreadingOptions.tol,
        unlabelled: str | int | None = None,
        metric: str | Callable[..., float] = "euclidean",
        search: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: Any = "cpu",
    ) -> None:
        self.perplexity = perplexity
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.balance = balance
        self.discount_unlike = discount_unlike
        self.tol = tol
        self.unlabelled = unlabelled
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
                "" also mean none, and see `unlabelled`.
        """
        options = self._options()
        classes, codes = _encode(y, self.unlabelled)
        graph = self._build_graph(X)
        if len(codes) != graph.n_points:
            raise ValueError(
                f"y has {len(codes)} labels, but X has {graph.n_points} rows: "
                "give −1 for each unlabelled row"
            )
        spread = spread_labels(graph, codes, options, self.n_jobs)
        if n_unreached := np.count_nonzero(~spread.shares.any(axis=1)):
            warn_caller(
                f"{n_unreached} of {len(codes)} rows have no path to a labelled row, and "
                "stay at −1: label one in each part of the graph, or give more neighbours",
                UserWarning,
            )
        return self._keep(graph, classes, spread)

    @classmethod
    def from_spread(
        cls, graph: Graph, classes: Array, spread: Spread, options: SpreadingOptions
    ) -> Self:
        """Give a fitted estimator around what `spread_labels` gave."""
        return cls._with_settings(graph.settings, **vars(options))._keep(graph, classes, spread)

    def predict_proba(self, X: Any) -> Floats:
        """Give new rows' shares of each class: their neighbours', weighted by affinity."""
        return self._shares_of(X)[0]

    def predict(self, X: Any) -> Array:
        """Give new rows' labels, or −1 where none reaches. For fitted rows, see `transduction_`."""
        return self._labels_of(*self._shares_of(X))

    def predict_with_confidence(self, X: Any) -> tuple[Array, Floats]:
        """Give new rows' labels, and the share of each; that is 0 where no label reaches."""
        shares, is_unreached = self._shares_of(X)
        return self._labels_of(shares, is_unreached), np.where(is_unreached, 0, shares.max(axis=1))

    def to_state(self) -> State:
        """Give what `save` writes."""
        return {
            **self._graph_state(),
            **vars(self._options()),
            "unlabelled": np.asarray(self.unlabelled).item(),
            "classes": np.array(self.classes_.tolist()),
            "label_distributions": self.label_distributions_,
            "is_unreached": self._is_unreached,
            "n_iter": self.n_iter_,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        parameters = vars(SpreadingOptions(**{name: state[name] for name in _OPTIONS}))
        if not isinstance(unlabelled := state.get("unlabelled"), str | int | float | None):
            raise ValueError(f"unlabelled must be text or a number; got {unlabelled!r}")
        model = cls._from_graph_state(state, unlabelled=unlabelled, **parameters)
        classes, n = stored_array(state, "classes", "biufU", (None,)), model.graph_.n_points
        if not 0 < len(classes) == len(np.unique(classes)):
            raise ValueError("classes must hold at least one label, each once")
        model.classes_ = classes.astype(object) if classes.dtype.kind == "U" else classes
        model.n_iter_ = as_count(state["n_iter"], "n_iter", minimum=0)
        shares = stored_array(state, "label_distributions", "f", (n, len(classes)), (0, 1))
        if not np.allclose(shares.sum(axis=1), 1):
            raise ValueError("each row of label_distributions must sum to 1")
        model._adopt(shares, stored_array(state, "is_unreached", "b", (n,)))
        return model

    def _options(self) -> SpreadingOptions:
        return SpreadingOptions(**{name: getattr(self, name) for name in _OPTIONS})

    def _keep(self, graph: Graph, classes: Array, spread: Spread) -> Self:
        self.classes_, self.n_iter_ = classes, spread.n_iterations
        is_unreached = spread.shares.sum(axis=1) == 0
        self._adopt(np.where(is_unreached[:, None], 1 / len(classes), spread.shares), is_unreached)
        return self._keep_graph(graph)

    def _adopt(self, shares: Floats, is_unreached: Array) -> None:
        self.label_distributions_, self._is_unreached = shares, is_unreached
        self.transduction_ = self._labels_of(shares, is_unreached)

    def _shares_of(self, X: Any) -> tuple[Floats, Array]:
        """Give new rows' shares, and mark the rows that no label reaches."""
        graph, discounts = self._graph_for(X), self._options().discount_unlike
        return shares_of_new(graph, X, self.label_distributions_, self._is_unreached, discounts)

    def _labels_of(self, shares: Floats, is_unreached: Array) -> Array:
        codes = np.where(is_unreached, UNLABELLED, shares.argmax(axis=1))
        return decode_labels(self.classes_, codes)


def _encode(y: Any, unlabelled: Any) -> tuple[Array, Array]:
    """Give the sorted classes, and each row's place among them or −1."""
    if y is None:
        raise ValueError("LabelSpreading requires y to be passed, but the target y is None")
    if isinstance(y, np.ma.MaskedArray):
        y = y.tolist()  # It puts None for each masked entry.
    # NumPy would turn the numbers in a list into text, if it holds any.
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if labels.ndim != 1 or labels.dtype.kind == "c":
        labels = column_or_1d(labels, warn=True)
    classes, codes = encode_labels(labels, unlabelled, reserved=UNLABELLED)
    if not len(classes):
        raise ValueError(
            f"none of the {len(labels)} sample(s) has a label in y: label at least one"
        )
    if classes.dtype.kind == "f":
        assert_all_finite(classes, input_name="y")
        check_classification_targets(classes[codes[codes >= 0]])
    return classes, codes
