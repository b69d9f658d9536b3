"""Divisive normalization."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.state import State
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_floats, check_choice
from entroscale.radial._checks import LARGEST, as_positive, check_lengths, output_lengths
from entroscale.radial._copies import smooth_sample
from entroscale.radial._entropy import marginal_entropies
from entroscale.radial._frame import WhiteFrame
from entroscale.radial._measured import LINEAR, measured_constant
from entroscale.radial._optimal import optimal_ratio
from entroscale.radial._products import divide_rows
from entroscale.radial._student import MultivariateT
from entroscale.radial._tails import CollapseError
from entroscale.radial._transformer import RadialTransformer

# The inverse's relative error is 1e-16 over 1 − |y|², so this leaves it about seven digits.
_LEAST_ROOM = 1e-9
_MOST_CONSTANT = LARGEST / 2
_VALUES_MEASURED = 1 << 18
_ROWS_AT_A_GLANCE = 1024
_LEAST_ROWS_TO_JUDGE = 50


class DivisorsNeededError(ValueError):
    """A row cannot be inverted without its divisor. The argument says which, and why."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]}: get the divisors with transform(X, return_divisors=True), "
            "and pass them to inverse_transform"
        )


class Divisive(RadialTransformer):
    """`DivisiveNormalization` for plain arrays."""

    KIND = "DivisiveNormalization"
    METHOD = "dn"

    def __init__(
        self, alpha: str | float = "auto", *, whiten: bool = True, n_jobs: int | None = -1
    ) -> None:
        self.alpha = alpha
        self.whiten = whiten
        self.n_jobs = n_jobs

    def check_parameters(self) -> None:
        super().check_parameters()
        if isinstance(self.alpha, str):
            check_choice(self.alpha, "alpha, unless it is a number,", ("auto", "optimal", "ml"))
        else:
            as_positive(self.alpha, "alpha")

    def _needs_model(self) -> bool:
        return self.whiten or isinstance(self.alpha, str)

    def _fit_model(self, rows: Array) -> MultivariateT | None:
        try:
            return super()._fit_model(rows)
        except CollapseError:
            if self._needs_model():
                raise
            return None

    def _adopt(self, model: Any, dim: int, rows: Array | None) -> None:
        super()._adopt(model, dim, rows)
        if not isinstance(self.alpha, str):
            self.alpha_ = float(self.alpha)
        elif self.alpha == "auto" and rows is not None:
            self._measure(rows)
        elif model.df == math.inf:
            self.alpha_ = min(LINEAR * self._frame.rank * self._frame.variance, _MOST_CONSTANT)
        else:
            ratio = 1 if self.alpha == "ml" else optimal_ratio(model.beta, self._frame.rank)
            self.alpha_ = min(ratio * model.df * self._frame.variance, _MOST_CONSTANT)

    def _measure(self, rows: Array) -> None:
        """Take the best constant. If whitening adds more than DN removes, only scale."""
        model = self.model_
        few = smooth_sample(rows, _n_rows(_VALUES_MEASURED // 4, model.dim))
        self._take_best_constant(few)
        if self.whiten and model.rank == model.dim and self._surely_adds_dependence(rows):
            scales = np.sqrt(model.shape.diagonal())
            log_det = -float(np.log(scales).sum())
            self._frame = WhiteFrame(model, np.diag(1 / scales), np.diag(scales), log_det)
            self._take_best_constant(few)
            # The histograms that chose it are too coarse to see it smear tight clumps of values.
            if self._surely_adds_dependence(rows):
                self.alpha_ = min(LINEAR * self.alpha_, _MOST_CONSTANT)

    def _take_best_constant(self, rows: Array) -> None:
        constant = measured_constant(self._standardized(rows), self._frame.rank)
        self.alpha_ = min(constant * self._frame.variance, _MOST_CONSTANT)

    def _surely_adds_dependence(self, rows: Array) -> bool:
        """Stop at a glance if that shows a sure gain, as it mostly does."""
        for size in _ROWS_AT_A_GLANCE, _n_rows(_VALUES_MEASURED, rows.shape[1]):
            n, d = (sample := smooth_sample(rows, size)).shape
            if n < _LEAST_ROWS_TO_JUDGE:
                return False
            out, radii = self._scale(sample, lambda radii: 1 / np.sqrt(self.alpha_ + radii))
            after, before = (marginal_entropies(each, np.arange(d), 1) for each in (out, sample))
            added = after - before - self._log_det(radii).mean() - self._frame.whitening_log_det
            noise = 2 * math.sqrt(d / n)  # Three standard errors.
            if added < -noise:
                return False
        return bool(added > noise)

    def _constant(self) -> float:
        """Give `alpha_`, which a user may have set."""
        return as_positive(self.alpha_, "alpha_")

    def _most_radius(self) -> float:
        return LARGEST - self._constant()

    def transform(self, X: ArrayLike, return_divisors: bool = False) -> Any:
        """Normalize the rows, and perhaps give their divisors too."""
        rows, constant = self._rows(X), self._constant()
        if self._frame.whitening is None:
            out, divisors = divide_rows(rows, constant, self.n_jobs)
            check_lengths(divisors, rows)
            return (out, divisors) if return_divisors else out
        out, radii = self._scale(rows, lambda radii: 1 / np.sqrt(constant + radii))
        return (out, np.sqrt(constant + radii)) if return_divisors else out

    def inverse_transform(self, Y: ArrayLike, divisors: ArrayLike | None = None) -> Floats:
        """Give back the rows that were normalized (Lemma 3).

        Raises:
            ValueError: A row is outside the unit ball; or no divisors are given, and it is so near
                the sphere that fewer than about seven digits would be right (three, in float32).
        """
        rows = self._rows(Y, "Y")
        room = 1 - output_lengths(rows, self.n_jobs)
        rounding, least = (1e-6, 1e-4) if rows.dtype == np.float32 else (1e-12, _LEAST_ROOM)
        if divisors is not None:
            least = -rounding
        if room.min() < least:
            row = int(np.argmax(room < least))
            fault = f"row {row} of Y has length {math.sqrt(1 - room[row]):.12g}"
            if room[row] < -rounding:
                raise ValueError(f"{fault}, but normalized rows are shorter than 1")
            raise DivisorsNeededError(f"{fault}, too near 1 to be inverted from its digits alone")
        if divisors is None:
            root = math.sqrt(self._constant())
            return self._unscale(rows, lambda part: root / np.sqrt(room[part]))
        given = as_floats(divisors, "divisors")
        if given.shape != room.shape or not 0 < given.min() <= given.max() < math.inf:
            raise ValueError(f"divisors must be {len(rows)} positive numbers, one for each row")
        return self._unscale(rows, lambda part: given[part])

    def _log_det(self, radii: Floats) -> Floats:
        constant = self._constant()
        return np.asarray(
            math.log(constant) - (self._frame.rank / 2 + 1) * np.log(constant + radii)
        )

    def to_state(self) -> State:
        """Give what `save` writes."""
        state = super().to_state()
        alpha = self.alpha if isinstance(self.alpha, str) else float(self.alpha)
        return state | {"alpha": alpha, "constant": self._constant()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a transformer from what `load` read."""
        restored = cls(state.get("alpha", ""), whiten=state.get("whiten", ""))
        restored._restore(state, restored._needs_model())
        restored.alpha_ = as_positive(state.get("constant"), "its constant")
        return restored


def _n_rows(n_values: int, dim: int) -> int:
    return min(max(n_values // dim, 2048), 16_384)
