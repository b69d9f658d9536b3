"""Local normalization as a scikit-learn transformer."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from entroscale._core.state import State
from entroscale._core.typing import Array, Floats
from entroscale.signals._local import LocalDivisive
from entroscale.signals._pool import Pool


class LocalNormalization(TransformerMixin, BaseEstimator, LocalDivisive):  # type: ignore[misc]
    """Divide each band-pass response by a pool of its neighbours: y = x/√(c + Σ wⱼ|xⱼ|²).

    The responses have the shape (bands, ...), with one further axis for sound and two for an image.
    They may come from any filter bank, and may be complex. Each band's c and w ≥ 0 are those under
    which it is likeliest as a t with that scale. The edges are mirrored.

    Args:
        radius: How far the pool reaches along each axis in a response's own band. In the other
            bands it reaches half as far, rounded down.
        band_radius: How many bands before and after a response's own are pooled.
        n_jobs: The number of threads.

    Attributes:
        constants_: Each band's c.
        weights_: Each band's w, as a window centred on the response. For an image its shape is
            (bands, 2·band_radius + 1, 2·radius + 1, 2·radius + 1).
        df_: The degrees of freedom of each band once it is normalized. A Gaussian has many.
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit each band's constant and weights. `y` is ignored."""
        return super().fit(X)

    def _pool(self, responses: Array, name: str) -> tuple[Pool, Floats]:
        check_is_fitted(self)
        return super()._pool(responses, name)

    def to_state(self) -> State:
        """Give what `save` writes."""
        check_is_fitted(self)
        return super().to_state()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # The first axis holds bands, which are no samples.
        tags.input_tags.three_d_array = True
        return tags
