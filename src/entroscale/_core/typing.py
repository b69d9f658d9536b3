"""Short names for the array types in annotations."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
# SciPy ships no annotations, so this name is for the reader alone.
Sparse: TypeAlias = Any
