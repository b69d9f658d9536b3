"""What the transformers share: whiten a row, then multiply it by a function of its length."""

from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.arrays import read_only
from entroscale._core.memory import require_memory
from entroscale._core.state import State, stored_array
from entroscale._core.threads import thread_count
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count, as_rows, check_finite, column_names
from entroscale.radial._checks import are_finite, check_lengths
from entroscale.radial._products import Lengths, Projection, all_lengths, over_blocks
from entroscale.radial._student import MultivariateT

T = TypeVar("T")

_MATRICES = ("whitening", "colouring")


class _Fixed(Generic[T]):
    """A fitted attribute that can only be read, since the kernels' tables are made from it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value: Any = getattr(instance, "__dict__", {}).get(self._name, self)
        if value is self and instance is not None:
            raise AttributeError(f"{self._name} exists only after fit or use_model")
        return read_only(value) if isinstance(value, np.ndarray) else value  # type: ignore[return-value]

    def __set__(self, instance: object, value: T) -> None:
        raise AttributeError(f"{self._name} cannot be set: pass a MultivariateT to use_model")


class RadialTransformer:
    """The work of an estimator, without scikit-learn, whose import outlasts most commands."""

    KIND: ClassVar[str]
    """The estimator as which it is saved."""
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
        self.check_parameters()
        rows = as_rows(X, finite=False)
        if model := self._fit_model(rows):
            model._names = column_names(X)
        self._adopt(model, rows.shape[1])
        return self

    def use_model(self, model: MultivariateT) -> Self:
        """Take a model that is known or fitted already, in place of `fit`."""
        self.check_parameters()
        if not isinstance(model, MultivariateT):
            raise ValueError(f"model must be an entroscale.MultivariateT; got {model!r}")
        if not (self.whiten or _is_about_zero(model)):
            raise ValueError("with whiten=False the model must be isotropic about 0")
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if model.feature_names:
            self.feature_names_in_ = np.array(model.feature_names, dtype=object)
        self._adopt(model, model.dim)
        return self

    def check_parameters(self) -> None:
        """Refuse a bad argument of the constructor, as `fit` would."""
        thread_count(self.n_jobs)
        if not isinstance(self.whiten, bool | np.bool_):
            raise ValueError(f"whiten must be True or False; got {self.whiten!r}")

    def _fit_model(self, rows: Array) -> MultivariateT | None:
        if self.whiten:
            return MultivariateT.fit(rows, n_jobs=self.n_jobs)
        return MultivariateT.fit_isotropic(rows, tied=False, n_jobs=self.n_jobs)

    def _adopt(self, model: Any, dim: int) -> None:
        self._set_frame(model, dim, model.whitening() if self.whiten else None)

    def _set_frame(self, model: Any, dim: int, whitening: Any) -> None:
        if self.whiten:
            mean, rank, (matrix, inverse, log_det) = np.array(model.loc), model.rank, whitening
            self._measure: Any = Projection(mean, matrix)
            self._colour = Projection(np.zeros(dim), inverse)
        else:
            mean, rank, (matrix, inverse, log_det) = np.zeros(dim), dim, (None, None, 0.0)
            self._measure = Lengths(mean)
        self.n_features_in_ = dim
        vars(self).update(model_=model, mean_=mean, rank_=rank)
        vars(self).update(whitening_=matrix, colouring_=inverse, whitening_log_det_=log_det)

    def _whitens(self) -> bool:
        """Tell what `whiten` was at the fit."""
        return isinstance(self._measure, Projection)

    def _variance(self) -> float:
        """Give the model's shape after any whitening, as a multiple of the identity."""
        return 1.0 if self._whitens() else float(self.model_.scale_unit)

    def _by_name(self, X: Any, name: str = "X") -> Any:
        """Put a data frame's columns in the fitted order."""
        if isinstance(X, np.ndarray) or not self.model_:
            return X
        # scikit-learn calls the output's columns x0, x1 and so on, if numbers label the input's.
        if name == "Y" and set(column_names(X) or ()).isdisjoint(self.model_.feature_names or ()):
            return X
        return self.model_._by_name(X, name)

    def _rows(self, X: Any, name: str = "X") -> Array:
        """Check the columns, leaving NaN and inf to be found by the lengths."""
        rows = as_rows(self._by_name(X, name), name, finite=False)
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return rows

    def _radii(self, rows: Array) -> Floats:
        radii = all_lengths(self._measure, rows, self.n_jobs)
        check_lengths(radii, rows, most=self._most_radius())
        return radii

    def _most_radius(self) -> float:
        """Give the largest squared radius at which nothing overflows."""
        raise NotImplementedError

    def _scale(self, rows: Array, gains: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """Whiten the rows and multiply each by `gains(radii)`. Give the squared radii too."""
        out, radii = np.empty(rows.shape), np.empty(len(rows))
        most = self._most_radius()

        def work(part: slice) -> None:
            if not self._whitens():
                white, radii[part] = rows[part], self._measure(rows[part])
            else:
                white, radii[part] = out[part], self._measure(rows[part], out[part])
            if are_finite(radii[part], most):
                np.multiply(white, gains(radii[part])[:, None], out=out[part])

        over_blocks(work, rows, self.n_jobs)
        check_lengths(radii, rows, most=most)
        return out, radii

    def _output_lengths(self, rows: Array) -> Floats:
        lengths = all_lengths(Lengths(np.zeros(rows.shape[1])), rows, self.n_jobs)
        if not are_finite(lengths):
            check_finite(rows, "Y")
        return lengths

    def _unscale(self, rows: Array, gains: Callable[[slice], Floats]) -> Floats:
        out = np.empty(rows.shape)

        def work(part: slice) -> None:
            with np.errstate(over="raise"):
                if not self._whitens():
                    np.multiply(rows[part], gains(part)[:, None], out=out[part])
                else:
                    self._colour(rows[part], out[part])
                    out[part] *= gains(part)[:, None]
                    out[part] += self.mean_

        try:
            over_blocks(work, rows, self.n_jobs)
        except FloatingPointError:
            raise ValueError("a row of Y has an inverse that is too large for a float") from None
        return out

    def log_det_jacobian(self, X: ArrayLike) -> Floats:
        """Give log |det ∂y/∂x| at each row, whitening included, within the model's span."""
        return self._log_det(self._radii(self._rows(X))) + float(self.whitening_log_det_)

    def _log_det(self, radii: Floats) -> Floats:
        raise NotImplementedError

    def to_state(self) -> State:
        """Give what `save` writes."""
        state: State = {"whiten": self._whitens(), "n_features": self.n_features_in_}
        if self.model_ is not None:
            state["model"] = self.model_.to_state()
        if self._whitens():  # Stored, so that every machine undoes the same rotation.
            state |= {"whitening": self.whitening_, "colouring": self.colouring_}
            state["whitening_log_det"] = np.array(self.whitening_log_det_)
        if hasattr(self, "feature_names_in_"):
            state["feature_names"] = self.feature_names_in_.astype(str)
        return state

    def _restore(self, state: State, needs_model: bool) -> Self:
        self.check_parameters()
        dim, model, whitening = as_count(state.get("n_features"), "n_features"), None, None
        if needs_model or "model" in state:
            if not isinstance(state.get("model"), dict):
                raise ValueError("its model is missing")
            model = MultivariateT.from_state(state["model"])
            if model.dim != dim or not (self.whiten or _is_about_zero(model)):
                raise ValueError("its model does not fit the rest")
        require_memory(24 * dim, f"a transform of {dim:,} columns", "the file must be damaged")
        if self.whiten:
            matrices = [stored_array(state, name, "f", (dim, dim)) for name in _MATRICES]
            log_det = float(stored_array(state, "whitening_log_det", "f", ()))
            probe = np.linspace(1, 2, dim)
            with np.errstate(over="ignore", invalid="ignore"):
                if not abs(probe @ matrices[1] @ matrices[0] - probe).max() < 1e-3:
                    raise ValueError("its colouring does not undo its whitening")
            whitening = (*matrices, log_det)
        if "feature_names" in state:
            names = stored_array(state, "feature_names", "U", (dim,))
            self.feature_names_in_ = names.astype(object)
            if model:
                model._names = names.tolist()
        self._set_frame(model, dim, whitening)
        return self


def _is_about_zero(model: MultivariateT) -> bool:
    return model.is_isotropic and not model.loc.any()
