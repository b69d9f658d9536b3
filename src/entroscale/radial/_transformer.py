"""What the transformers share: whiten a row, then multiply it by a function of its length."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.arrays import read_only
from entroscale._core.memory import require_memory
from entroscale._core.state import State, stored_array
from entroscale._core.threads import thread_count
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count, as_rows, column_names, name_inputs
from entroscale.radial._checks import (
    are_finite,
    by_name,
    check_lengths,
    checked_lengths,
)
from entroscale.radial._frame import Frame, WhiteFrame, is_about_zero
from entroscale.radial._products import over_blocks
from entroscale.radial._student import MultivariateT

T = TypeVar("T")


class _Fixed(Generic[T]):
    """An attribute of the fitted frame. It can only be read: the kernels' tables come from it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value: Any = self
        if instance is not None:
            if (frame := getattr(instance, "_frame", None)) is None:
                raise AttributeError(f"{self._name} exists only after fit or use_model")
            value = getattr(frame, self._name.removesuffix("_"))
        return cast(T, read_only(value) if isinstance(value, np.ndarray) else value)

    def __set__(self, instance: object, value: T) -> None:
        raise AttributeError(f"{self._name} cannot be set: pass a MultivariateT to use_model")


class RadialTransformer:
    """The work of an estimator, without scikit-learn, whose import outlasts most commands."""

    KIND: ClassVar[str]
    """The estimator as which it is saved."""
    METHOD: ClassVar[str]
    """Its short name."""
    whiten: bool
    n_jobs: int | None
    feature_names_in_: Array
    model_ = _Fixed[Any]()
    mean_ = _Fixed[Floats]()
    rank_ = _Fixed[int]()
    whitening_ = _Fixed[Floats | None]()
    colouring_ = _Fixed[Floats | None]()
    whitening_log_det_ = _Fixed[float]()

    def fit(self, X: ArrayLike) -> Self:
        """Fit the t model to the rows of `X`."""
        return self.fit_columns(X, column_names(X))

    def fit_columns(self, X: ArrayLike, names: Sequence[str] | None) -> Self:
        """Fit as if `X` were a data frame with these names."""
        self.check_parameters()
        rows = as_rows(X)
        model = self._fit_model(rows)
        self._adopt(model and model.with_names(names), rows.shape[1], rows)
        name_inputs(self, names)
        return self

    def use_model(self, model: MultivariateT, X: ArrayLike | None = None) -> Self:
        """Take a model that is known or fitted already, in place of `fit`.

        Args:
            model: The model.
            X: Rows on which to measure what `fit` would: DN's constant, or RG's radii. Without
                them, the model stands for the data.
        """
        self.check_parameters()
        if not isinstance(model, MultivariateT):
            raise ValueError(f"model must be an entroscale.MultivariateT; got {model!r}")
        rows = None if X is None else as_rows(by_name(X, model.feature_names))
        if rows is not None and rows.shape[1] != model.dim:
            raise ValueError(f"X has {rows.shape[1]} columns, but the model has {model.dim}")
        self._adopt(model, model.dim, rows)
        name_inputs(self, model.feature_names)
        return self

    def check_parameters(self) -> None:
        """Refuse a bad argument of the constructor, as `fit` would."""
        thread_count(self.n_jobs)
        if not isinstance(self.whiten, bool | np.bool_):
            raise ValueError(f"whiten must be True or False; got {self.whiten!r}")

    def _fit_model(self, rows: Array) -> MultivariateT | None:
        if self.whiten:
            return MultivariateT.fit(rows, shrinkage=0, n_jobs=self.n_jobs)
        return MultivariateT.fit_isotropic(rows, tied=False, n_jobs=self.n_jobs)

    def _adopt(self, model: Any, dim: int, rows: Array | None) -> None:
        self._frame = WhiteFrame(model, *model.whitening()) if self.whiten else Frame(model, dim)
        self.n_features_in_ = dim

    def _standardized(self, rows: Array) -> Floats:
        """Give the rows in this frame, in the units of the model's scale."""
        white = self._frame.enter(rows, np.empty(rows.shape))[0]
        return np.asarray(white / np.sqrt(np.float64(self._frame.variance)))

    def checked_table(self, X: Any) -> Any:
        """Refuse columns that `transform` would, and give `X` with its own in the fitted order."""
        self._rows(X)
        return self._by_name(X)

    def _by_name(self, X: Any, name: str = "X") -> Any:
        """Put a data frame's columns in the fitted order."""
        if isinstance(X, np.ndarray) or not self.model_:
            return X
        # scikit-learn calls the output's columns x0, x1 and so on, if numbers label the input's.
        if name == "Y" and set(column_names(X) or ()).isdisjoint(self.model_.feature_names or ()):
            return X
        return by_name(X, self.model_.feature_names, name)

    def _rows(self, X: Any, name: str = "X") -> Array:
        """Check the columns, leaving NaN and inf to be found by the lengths."""
        rows = as_rows(self._by_name(X, name), name, finite=False)
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return rows

    def _most_radius(self) -> float:
        """Give the largest squared radius at which nothing overflows."""
        raise NotImplementedError

    def _scale(self, rows: Array, gains: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """Whiten the rows and multiply each by `gains(radii)`. Give the squared radii too."""
        out, radii = np.empty(rows.shape), np.empty(len(rows))
        most = self._most_radius()

        def work(part: slice) -> None:
            white, radii[part] = self._frame.enter(rows[part], out[part])
            if are_finite(radii[part], most):
                np.multiply(white, gains(radii[part])[:, None], out=out[part])

        over_blocks(work, rows, self.n_jobs)
        check_lengths(radii, rows, most)
        return out, radii

    def _unscale(self, rows: Array, gains: Callable[[slice], Floats]) -> Floats:
        out = np.empty(rows.shape)

        def work(part: slice) -> None:
            with np.errstate(over="raise"):
                self._frame.leave(rows[part], gains(part), out[part])

        try:
            over_blocks(work, rows, self.n_jobs)
        except FloatingPointError:
            raise ValueError("a row of Y has an inverse that is too large for a float") from None
        return out

    def log_det_jacobian(self, X: ArrayLike) -> Floats:
        """Give log |det ∂y/∂x| at each row, whitening included, within the model's span."""
        rows = self._rows(X)
        radii = checked_lengths(self._frame.measure, rows, self.n_jobs, self._most_radius())
        return self._log_det(radii) + self._frame.whitening_log_det

    def _log_det(self, radii: Floats) -> Floats:
        raise NotImplementedError

    def to_state(self) -> State:
        """Give what `save` writes."""
        state = self._frame.to_state() | {"n_features": self.n_features_in_}
        if self.model_ is not None:
            state["model"] = self.model_.to_state()
        if hasattr(self, "feature_names_in_"):
            state["feature_names"] = self.feature_names_in_.astype(str)
        return state

    def _restore(self, state: State, needs_model: bool) -> Self:
        self.check_parameters()
        dim, model = as_count(state.get("n_features"), "n_features"), None
        require_memory(24 * dim, f"a transform of {dim:,} columns", "the file must be damaged")
        if needs_model or "model" in state:
            if not isinstance(state.get("model"), dict):
                raise ValueError("its model is missing")
            model = MultivariateT.from_state(state["model"])
            if model.dim != dim or not (self.whiten or is_about_zero(model)):
                raise ValueError("its model does not fit the rest")
        if "feature_names" in state:
            names = stored_array(state, "feature_names", "U", (dim,)).tolist()
            name_inputs(self, names)
            model = model and model.with_names(names)
        self._frame = (
            WhiteFrame.from_state(state, model) if model and self.whiten else Frame(model, dim)
        )
        self.n_features_in_ = dim
        return self
