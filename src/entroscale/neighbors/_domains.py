"""The data to which each metric applies. Outside them it would give wrong neighbours in silence."""

import numpy as np
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

from entroscale._core.typing import Array

# Float32 rounds π upwards.
_HALF_TURN = np.pi * (1 + 1e-6)


def check_domain(rows: Array, metric: object, name: str) -> None:
    """Name the first value of some dense rows that the metric cannot take."""
    if metric in PAIRWISE_BOOLEAN_FUNCTIONS:
        # Any value but 0 counts as present, which suits counts and not measurements.
        wrong = rows != 0 if name == "X" and rows.all() else rows < 0
        need = f"0 for absent and a positive value for present: pass, for example, {name} > 0"
    elif metric == "braycurtis":
        wrong, need = rows < 0, "amounts, which are not negative"
    elif metric == "haversine":
        if rows.shape[1] != 2:
            raise ValueError(
                f"{name} has {rows.shape[1]} column(s), but the metric 'haversine' takes two: "
                "latitude and longitude, in radians"
            )
        wrong = np.abs(rows) > [_HALF_TURN / 2, 2 * _HALF_TURN]
        need = f"latitude and then longitude, in radians: for degrees, pass np.radians({name})"
    else:
        return
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise ValueError(
            f"{name} holds {rows[row, column]:g} at row {row}, column {column} (counted from 0), "
            f"but the metric {metric!r} takes {need}"
        )


def check_categories(rows: Array) -> None:
    """Refuse measurements under the Hamming metric, which only asks whether values are equal."""
    if len(rows) > 2 and all(len(np.unique(column)) == len(rows) for column in rows.T):
        raise ValueError(
            "no two rows of X share a value, so the metric 'hamming' puts them all equally far "
            "apart: it is for categories, and measurements need another metric"
        )
