"""A mixture of t models, without scikit-learn, whose import outlasts most commands."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.arrays import read_only
from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count, as_generator, as_rows, column_names, name_inputs
from entroscale._core.warnings import warn_caller
from entroscale.radial._checks import as_df, as_positive, by_name, labelled_like
from entroscale.radial._fit import fit_general
from entroscale.radial._mixture_ascent import normalize
from entroscale.radial._mixture_fit import MixtureEstimate, MixtureFit
from entroscale.radial._report import FitWarning
from entroscale.radial._sampling import Seed
from entroscale.radial._student import MultivariateT
from entroscale.radial._training import TrainingRows


class Mixture:
    """The work of `StudentMixture`, which describes the arguments and the attributes."""

    KIND = "StudentMixture"
    feature_names_in_: Array

    def __init__(
        self,
        n_components: int = 1,
        *,
        df: float | None = None,
        tol: float = 1e-7,
        max_iter: int = 1000,
        n_init: int = 8,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.df = df
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the mixture to the rows of `X`, in which NaN is a missing cell. `y` is ignored."""
        return self.fit_columns(X, column_names(X))

    def fit_columns(self, X: ArrayLike, names: Sequence[str] | None) -> Self:
        """Fit as if `X` were a data frame with these names."""
        settings, rows = self._settings(), as_rows(X, finite=False)
        training = TrainingRows.of(rows, None, self.n_jobs)
        if settings.n_components == 1:
            single, report = fit_general(training, settings.df, None)
            found = MixtureEstimate(np.ones(1), [single], report, True)
        else:
            found = settings.run(training)
        if not found.is_converged:
            warn_caller(f"The mixture did not converge in {self.max_iter:,} steps.", FitWarning)
        components = [MultivariateT._of_estimate(c, found.report, names) for c in found.components]
        self._adopt(found.weights, components, found.is_converged)
        return self

    def _settings(self) -> MixtureFit:
        return MixtureFit(
            as_count(self.n_components, "n_components"),
            as_df(self.df),
            as_positive(self.tol, "tol"),
            as_count(self.max_iter, "max_iter"),
            as_count(self.n_init, "n_init"),
            as_generator(self.random_state),
        )

    def _adopt(self, weights: Floats, components: list[MultivariateT], is_converged: bool) -> None:
        first = components[0]
        self.weights_, self.components_ = weights, components
        self.converged_, self.n_features_in_, self.report_ = is_converged, first.dim, first.report
        self.n_iter_ = first.report.n_iterations if first.report else 0
        name_inputs(self, first.feature_names)

    @property
    def means_(self) -> Floats:
        """Each component's centre, which is its mean if its df is above 1."""
        return read_only(np.array([each.loc for each in self.components_]))

    @property
    def shapes_(self) -> Floats:
        """Each component's shape matrix."""
        return read_only(np.array([each.shape for each in self.components_]))

    @property
    def df_(self) -> Floats:
        """Each component's degrees of freedom."""
        return read_only(np.array([each.df for each in self.components_]))

    def fit_predict(self, X: ArrayLike, y: object = None) -> Array:
        """Fit the mixture, and give each row's likeliest component."""
        return self.fit(X).predict(X)

    def predict(self, X: ArrayLike) -> Array:
        """Give each row's likeliest component."""
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Give the probability of each component, for each row."""
        rows = self._rows(X)
        shares = np.array(
            [c._log_densities(c._measured(rows, self.n_jobs)) for c in self.components_]
        )
        normalize(np.maximum(shares, -1e300, out=shares), self.weights_)
        return np.ascontiguousarray(shares.T)

    def score_samples(self, X: ArrayLike) -> Floats:
        """Give the log density at each row. With gaps, it is that of the observed cells."""
        rows = self._rows(X)
        densities = np.array([each.logpdf(rows, n_jobs=self.n_jobs) for each in self.components_])
        is_outside = densities.max(axis=0) == -math.inf
        densities[:, is_outside] = 0
        return np.where(is_outside, -math.inf, normalize(densities, self.weights_))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the mean log density of the rows."""
        return float(self.score_samples(X).mean())

    def bic(self, X: ArrayLike) -> float:
        """Give the Bayesian information criterion on the rows. Lower is better."""
        densities = self.score_samples(X)
        return self._n_parameters() * math.log(len(densities)) - 2 * float(densities.sum())

    def aic(self, X: ArrayLike) -> float:
        """Give Akaike's information criterion on the rows. Lower is better."""
        return -2 * float(self.score_samples(X).sum()) + 2 * self._n_parameters()

    def _n_parameters(self) -> int:
        d = self.components_[0].rank
        return len(self.components_) * (1 + d + d * (d + 1) // 2 + (self.df is None)) - 1

    def latent_scale(self, X: ArrayLike, estimator: str = "map") -> Floats:
        """Give `MultivariateT.latent_scale` for each row, under its likeliest component."""
        rows, labels = self._rows(X), self.predict(X)
        scales = np.empty(len(rows))
        for k, component in enumerate(self.components_):
            scales[labels == k] = component.latent_scale(rows[labels == k], estimator)
        return scales

    def impute(self, X: ArrayLike) -> Floats:
        """Fill each NaN with its conditional mean under the mixture, in a copy of X."""
        rows, shares = self._rows(X), self.predict_proba(X)
        means = sum(shares[:, [k]] * each.impute(rows) for k, each in enumerate(self.components_))
        ordered = by_name(X, self.components_[0].feature_names)
        return labelled_like(X, ordered, np.where(np.isnan(rows), means, rows))

    def sample(self, n_samples: int = 1) -> tuple[Floats, Array]:
        """Draw rows with `random_state`. Give them, grouped by component, and their components."""
        self._require_fitted()
        generator = as_generator(self.random_state)
        counts = generator.multinomial(as_count(n_samples, "n_samples"), self.weights_)
        drawn = zip(self.components_, counts.tolist(), strict=True)
        rows = np.vstack([each.rvs(count, generator, n_jobs=self.n_jobs) for each, count in drawn])
        return rows, np.repeat(np.arange(len(counts)), counts)

    def _require_fitted(self) -> None:
        if not hasattr(self, "components_"):
            raise ValueError("this mixture is not fitted yet: call fit first")

    def _rows(self, X: Any) -> Array:
        self._require_fitted()
        return as_rows(by_name(X, self.components_[0].feature_names), finite=False)

    def to_state(self) -> State:
        """Give what `save` writes."""
        self._require_fitted()
        seed = self.random_state if isinstance(self.random_state, int | np.integer) else None
        return {
            "weights": self.weights_,
            "components": {str(k): each.to_state() for k, each in enumerate(self.components_)},
            "converged": self.converged_,
            "is_df_fixed": self.df is not None,
            "settings": {name: getattr(self, name) for name in ("tol", "max_iter", "n_init")}
            | {"random_state": seed},
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a mixture from what `load` read."""
        weights = stored_array(state, "weights", "f", (None,), (1e-300, 1)).astype(np.float64)
        parts = [MultivariateT.from_state(state["components"][str(k)]) for k in range(len(weights))]
        if abs(weights.sum() - 1) > 1e-9 or len({each.dim for each in parts}) != 1:
            raise ValueError("its components do not make a mixture")
        mixture = cls(
            len(parts), df=parts[0].df if state["is_df_fixed"] else None, **state["settings"]
        )
        mixture._settings()
        mixture._adopt(weights, parts, bool(state["converged"]))
        return mixture
