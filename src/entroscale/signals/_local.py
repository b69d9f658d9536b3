"""Divisive normalization over sliding neighbourhoods of band-pass responses."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.blas import serial_blas
from entroscale._core.memory import require_memory
from entroscale._core.messages import bad_parameter
from entroscale._core.state import State, stored_array
from entroscale._core.threads import Workers, map_blocks, thread_count
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count, as_floats
from entroscale.signals._pool import Grid, Pool, window

_RESPONSES_FITTED = 16_384
_RESPONSES_PER_WEIGHT = 4  # With fewer, fitted weights are mostly noise.
_MOST_NEIGHBORS = 1000
_MOST_OWN_SHARE = 0.1
_ROUNDING = 1e-9  # Of the largest response. A filter's rounded taps leave as much of a flat area.


class LocalDivisive:
    """`LocalNormalization` without scikit-learn, whose import outlasts most commands."""

    constants_: Floats
    weights_: Floats
    df_: Floats

    def __init__(self, radius: int = 2, band_radius: int = 2, *, n_jobs: int | None = -1) -> None:
        self.radius = radius
        self.band_radius = band_radius
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike) -> Self:
        """Fit each band's constant and weights."""
        from entroscale.signals._pool_fit import BandFit, fit_band

        responses = _as_responses(X, "X")
        marks = self._window(responses.ndim - 1)
        grid = Grid(responses.shape, self.radius)
        # Along a short axis, such as colour, a response is its own mirror image and best predictor.
        marks[len(marks) // 2] &= grid.own_shares() <= _MOST_OWN_SHARE
        energies = _energies(grid, responses)
        if not np.isfinite(largest := energies.max()):
            raise _not_finite(responses, "X")
        if largest < 1e-250 and responses.any():
            raise ValueError("X's values are too small to square: use other units")
        size, parts = responses[0].size, 2 if np.iscomplexobj(responses) else 1
        flat = math.sqrt(largest) * max(_ROUNDING, 16 * float(np.finfo(responses.dtype).eps))

        def fit(band: int, _: int) -> BandFit:
            # A flat area says nothing of the pool, and its zeros would draw the constant to 0.
            live = np.flatnonzero(abs(responses[band]) > flat)
            if len(live) > _RESPONSES_FITTED:
                rng = np.random.default_rng(0x5CA1E)
                live = np.sort(rng.choice(live, _RESPONSES_FITTED, replace=False))
            places = grid.places(band * size + live)
            entries, offsets = grid.offsets(marks, band)
            weights = np.zeros(marks.size)
            if len(live) == 0:
                return BandFit(float(largest) or 1.0, weights, math.inf)
            own, neighbors = energies[places], energies[places[:, None] + offsets]
            if len(live) < _RESPONSES_PER_WEIGHT * len(offsets):  # They share one weight.
                neighbors = neighbors.sum(axis=1, keepdims=True)
            found = fit_band(own, neighbors, parts)
            weights[entries] = found.weights
            return found._replace(weights=weights)

        with serial_blas():
            fits = map_blocks(fit, len(responses), 1, self.n_jobs)
        self.constants_, weights, self.df_ = map(np.array, zip(*fits, strict=True))
        self.weights_ = weights.reshape(-1, *marks.shape)
        return self

    def transform(self, X: ArrayLike, return_divisors: bool = False) -> Any:
        """Normalize the responses.

        Args:
            X: Responses of the fitted bands. Their other axes may have any length.
            return_divisors: Also give each response's divisor, which makes `inverse_transform`
                one product.
        """
        responses = _as_responses(X, "X")
        pool, constants = self._pool(responses, "X")
        energies = _energies(pool.grid, responses)
        with Workers(self.n_jobs) as workers:
            if not return_divisors and not np.iscomplexobj(responses):
                values = responses.astype(np.float64, copy=False)
                normalized, is_finite = pool.divide(values, energies, constants, workers)
                if not is_finite:
                    raise _not_finite(responses, "X")
                return normalized
            divisors = pool.sums(energies, constants, workers)
        if not np.isfinite([energies.max(), divisors.max()]).all():
            raise _not_finite(responses, "X")
        normalized = responses / np.sqrt(divisors, out=divisors)
        return (normalized, divisors) if return_divisors else normalized

    def inverse_transform(self, Y: ArrayLike, divisors: ArrayLike | None = None) -> Array:
        """Give back the responses that were normalized.

        Without the divisors it solves for them, which takes some hundreds of passes.

        Raises:
            ValueError: No divisors are given, and no responses normalize to `Y`, or they span so
                wide a range that its digits do not determine them.
        """
        normalized = _as_responses(Y, "Y")
        pool, constants = self._pool(normalized, "Y")
        gains = abs(normalized).astype(np.float64) ** 2
        if not np.isfinite(gains.max()):
            raise _not_finite(normalized, "Y")
        if divisors is None:
            from entroscale.signals._pool_inverse import squared_divisors

            with Workers(self.n_jobs) as workers, serial_blas():
                given = np.sqrt(squared_divisors(pool, constants, gains, workers))
        else:
            given = as_floats(divisors, "divisors")
            if given.shape != normalized.shape or not 0 < given.min() <= given.max() < math.inf:
                raise ValueError("divisors must be positive numbers, in the shape of Y")
        return np.asarray(normalized * given)

    def _window(self, n_axes: int) -> Array:
        thread_count(self.n_jobs)
        radius = as_count(self.radius, "radius", 0)
        band_radius = as_count(self.band_radius, "band_radius", 0)
        size = (2 * radius + 1) ** n_axes + 2 * band_radius * (radius // 2 * 2 + 1) ** n_axes - 1
        if size > _MOST_NEIGHBORS:
            raise bad_parameter(
                "radius",
                f"gives {size:,} neighbours in {n_axes} axes, and at most 1,000 are fitted",
            )
        return window(n_axes, radius, band_radius)

    def _pool(self, responses: Array, name: str) -> tuple[Pool, Floats]:
        """Check the fitted arrays too, which a user may have set: the kernel checks no index."""
        weights, constants = (
            np.array(each, np.float64) for each in (self.weights_, self.constants_)
        )
        if len(responses) != len(weights) or responses.ndim != weights.ndim - 1:
            raise ValueError(
                f"{name} must have {len(weights)} bands and {weights.ndim - 2} further axes, as "
                f"in the fit, but its shape is {responses.shape}"
            )
        _check_fitted(constants, weights)
        return Pool(responses.shape, weights), constants

    def to_state(self) -> State:
        """Give what `save` writes."""
        return {
            "radius": self.radius,
            "band_radius": self.band_radius,
            "constants": self.constants_,
            "weights": self.weights_,
            "df": self.df_,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a transformer from what `load` read."""
        restored = cls(state["radius"], state["band_radius"])
        restored.constants_ = stored_array(state, "constants", "f", (None,))
        n_bands, marks = len(restored.constants_), restored._window(np.ndim(state["weights"]) - 2)
        restored.weights_ = stored_array(state, "weights", "f", (n_bands, *marks.shape))
        restored.df_ = stored_array(state, "df", "f", (n_bands,))
        _check_fitted(restored.constants_, restored.weights_)
        return restored


def _check_fitted(constants: Floats, weights: Floats) -> None:
    is_window = len(set(weights.shape[2:])) == 1 and all(n % 2 for n in weights.shape[1:])
    if not is_window or constants.shape != weights.shape[:1]:
        raise ValueError("each band needs one constant, and a window with equal, odd sides")
    if not (constants > 0).all() or not (weights >= 0).all():
        raise ValueError("the constants must be above 0, and the weights at least 0")


def _as_responses(values: Any, name: str) -> Array:
    if isinstance(values, list | tuple) and len(set(map(np.shape, values))) > 1:
        raise ValueError(f"the bands of {name} differ in shape: normalize each level by itself")
    is_complex = np.iscomplexobj(values)
    responses = np.ascontiguousarray(values) if is_complex else as_floats(values, name)
    if responses.ndim < 2 or responses.size == 0:
        raise ValueError(
            f"{name} must have the shape (bands, ...), with an axis for time or several for space, "
            f"and must not be empty; its shape is {responses.shape}"
        )
    require_memory(32 * responses.size, f"normalizing {name}", "cut it into pieces")
    return responses


def _energies(grid: Grid, responses: Array) -> Floats:
    sizes = abs(responses) if np.iscomplexobj(responses) else responses
    return grid.padded_product(sizes, sizes)


def _not_finite(responses: Array, name: str) -> ValueError:
    if len(places := np.argwhere(~np.isfinite(responses))):
        return ValueError(f"{name} holds NaN or inf, first at {places[0].tolist()}")
    return ValueError(f"{name}'s values are too large to square: use smaller units")
