"""When a t-SNE stops: after its last step, by a stopping rule, or because a callback says so."""

from collections.abc import Callable
from typing import Any

import numpy as np

from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Floats
from entroscale.embedding._layout import MapLayout
from entroscale.embedding._tsne_options import Options

Callback = Callable[[int, float, Floats], Any]

_CHECK_EVERY = 50  # Steps, as in scikit-learn.


class Monitor:
    """The watch on one descent. Looking at a map changes no bit of it.

    Attributes:
        n_steps: The steps taken so far.
        learning_rate: That of the last one, in scikit-learn's units.
    """

    def __init__(self, options: Options, callback: Callback | None = None) -> None:
        if callback is not None and not callable(callback):
            usage = "a function of (step, kl_divergence, embedding)"
            raise bad_parameter("callback", f"must be {usage}, or None; got {callback!r}")
        self._options, self._callback = options, callback
        self._least, self._least_at = np.inf, 0
        self.n_steps, self.learning_rate = 0, 0.0

    def stops(self, layout: MapLayout, groups: Array) -> bool:
        """Say whether the steps so far are enough. `groups` gives each row's point."""
        step, options = self.n_steps, self._options
        is_checked = step > options.n_early and step % _CHECK_EVERY == 0
        is_done = step == options.max_iter or (is_checked and self._is_flat(layout))
        is_done = is_done or (is_checked and self._is_stuck(layout))
        if self._callback is not None and step and (is_done or step % options.callback_every == 0):
            divergence = max(0.0, layout.kl_divergence())
            return bool(self._callback(step, divergence, layout.positions()[groups])) or is_done
        return is_done

    def _is_flat(self, layout: MapLayout) -> bool:
        least = self._options.min_grad_norm
        if not least:
            return False
        force = layout.last_force()  # The gradient is −4 times this.
        return bool(4 * np.sqrt(np.square(force, dtype=np.float64).sum()) <= least)

    def _is_stuck(self, layout: MapLayout) -> bool:
        if (patience := self._options.n_iter_without_progress) is None:
            return False
        if (divergence := layout.kl_divergence()) < self._least:
            self._least, self._least_at = divergence, self.n_steps
            return False
        return self.n_steps - self._least_at > patience
