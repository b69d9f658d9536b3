"""The coordinates in which a transformer measures a row: whitened, or the row's own."""

import numpy as np

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Floats
from entroscale.radial._products import Lengths, Projection
from entroscale.radial._shape import Measure
from entroscale.radial._student import MultivariateT


def is_about_zero(model: MultivariateT) -> bool:
    """Tell whether a model needs neither centring nor whitening."""
    return model.is_isotropic and not model.loc.any()


class Frame:
    """The rows' own coordinates, for a model that is isotropic about 0, or for none.

    Attributes:
        variance: The model's shape in this frame, as a multiple of the identity.
        measure: The function from rows to their squared lengths in this frame.
    """

    whitening: Floats | None = None
    colouring: Floats | None = None
    whitening_log_det = 0.0

    def __init__(self, model: MultivariateT | None, dim: int) -> None:
        if model and not is_about_zero(model):
            raise ValueError("with whiten=False the model must be isotropic about 0")
        self.model, self.mean, self.rank = model, np.zeros(dim), dim
        self.variance = model.scale_unit if model else 1.0
        self.measure: Measure = Lengths(self.mean)

    def enter(self, rows: Array, scratch: Floats) -> tuple[Array, Floats]:
        """Give rows in this frame, in `scratch` if they change, and their squared lengths."""
        return rows, self.measure(rows)

    def leave(self, rows: Array, gains: Floats, out: Floats) -> None:
        """Multiply each row by its gain, and take it out of this frame."""
        np.multiply(rows, gains[:, None], out=out)

    def to_state(self) -> State:
        return {"whiten": False}


class WhiteFrame(Frame):
    """Coordinates that are centred and whitened by a model."""

    def __init__(
        self, model: MultivariateT, whitening: Floats, colouring: Floats, log_det: float
    ) -> None:
        self.model, self.mean, self.rank = model, np.array(model.loc), model.rank
        self.whitening, self.colouring, self.whitening_log_det = whitening, colouring, log_det
        self.variance = 1.0
        self.measure = self._whiten = Projection(self.mean, whitening)
        self._colour = Projection(np.zeros(model.dim), colouring)

    def enter(self, rows: Array, scratch: Floats) -> tuple[Array, Floats]:
        return scratch, self._whiten(rows, scratch)

    def leave(self, rows: Array, gains: Floats, out: Floats) -> None:
        self._colour(rows, out)
        out *= gains[:, None]
        out += self.mean

    def to_state(self) -> State:
        # The matrices are stored, so that every machine undoes the same rotation.
        return {
            "whiten": True,
            "whitening": self.whitening,
            "colouring": self.colouring,
            "whitening_log_det": np.array(self.whitening_log_det),
        }

    @classmethod
    def from_state(cls, state: State, model: MultivariateT) -> "WhiteFrame":
        whitening = stored_array(state, "whitening", "f", (model.dim, model.dim))
        colouring = stored_array(state, "colouring", "f", (model.dim, model.dim))
        log_det = float(stored_array(state, "whitening_log_det", "f", ()))
        probe = np.linspace(1, 2, model.dim)
        with np.errstate(over="ignore", invalid="ignore"):
            if not abs(probe @ colouring @ whitening - probe).max() < 1e-3:
                raise ValueError("its colouring does not undo its whitening")
        return cls(model, whitening, colouring, log_det)
