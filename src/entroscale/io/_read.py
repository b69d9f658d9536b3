"""The one reader that all commands share."""

from pathlib import Path

import numpy as np

from entroscale.io._arrays import map_npy
from entroscale.io._atomic import PathLike
from entroscale.io._table import Choices, Table


def read_table(path: PathLike, choices: Choices | None = None) -> Table:
    """Read the points of a file."""
    path = Path(path)
    if path.suffix == ".npy":
        return Table(map_npy(path))
    columns = path.read_text().partition("\n")[0].split(",")
    return Table(np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2), columns)
