"""Fitted objects as `.npz` files, with no pickle.

An archive holds `format_version`, the class's name as `kind`, each array of the object's state as
`state/<name>/...`, and the rest of the state as JSON in `values`. A graph's archive also has the
entries by which SciPy knows a sparse matrix.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from entroscale._core import progress
from entroscale._core.atomic import PathLike, replacing
from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Sparse
from entroscale._core.version import __version__
from entroscale.io._arrays import read_npz
from entroscale.io.saved._migrations import FORMAT_VERSION, migrated

GRAPH_KIND = "EntropicAffinity"
# These have a state only as parts of an estimator.
_PARTS = ("Divisive", "Gaussianization", "Graph", "LocalDivisive", "Mixture", "Settings", "Steps")


def save(fitted: Any, path: PathLike) -> None:
    """Write a fitted estimator or a distribution to an `.npz` file, whole or not at all.

    `scipy.sparse.load_npz` opens a saved `EntropicAffinity` as its `affinity_`.

    Args:
        fitted: Any of entroscale's estimators, once fitted, or one of its distributions.
        path: The file's name, which is used as it is given.
    """
    kind = type(fitted).__name__
    if _saveable_class(kind) is not type(fitted):
        raise ValueError(f"save takes one of entroscale's fitted objects; got a {kind}")
    state = fitted.to_state()
    write_state(path, kind, state, fitted.affinity_ if kind == GRAPH_KIND else None)


def load(path: PathLike) -> Any:
    """Read what `save` or the command line wrote. Nothing in the file is run as code.

    Raises:
        ValueError: The file is damaged, foreign, too large for memory or of a newer format.
    """
    kind, state = read_state(path)
    if (saved_class := _saveable_class(kind)) is None:
        raise ValueError(f"{path} holds {kind!r}, which is not an object that load can give")
    with restoring(path):
        return saved_class.from_state(state)


def write_state(path: PathLike, kind: str, state: State, matrix: Sparse | None = None) -> None:
    """Write a state, and optionally the CSR matrix as which SciPy will open the file."""
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "kind": kind}
    values = _take_arrays(state, "state", arrays)
    arrays["values"] = np.frombuffer(json.dumps(values, default=_plain).encode(), np.uint8)
    if matrix is not None:
        arrays |= {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
        arrays |= {"format": b"csr", "_is_array": type(matrix).__name__.endswith("array")}
    if pickled := [name for name, array in arrays.items() if np.asarray(array).dtype.hasobject]:
        raise ValueError(f"cannot save {pickled[0]}: it holds Python objects, not numbers or text")
    with progress.task(f"Writing {path}"), replacing(path) as draft, draft.open("wb") as stream:
        np.savez(stream, **arrays)


def read_state(path: PathLike) -> tuple[str, State]:
    """Give the kind and the state that `write_state` wrote. The state is not yet checked."""
    return unpack_state(read_npz(Path(path)), path)


def unpack_state(arrays: dict[str, Array], path: PathLike) -> tuple[str, State]:
    """Do the work of `read_state` on an archive that is already read."""
    if "format_version" not in arrays:
        raise ValueError(f"{path} was not saved by entroscale: it has no format_version")
    with restoring(path):
        version = int(stored_array(arrays, "format_version", "iu", ()))
    if not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, but entroscale {__version__} reads "
            f"only up to version {FORMAT_VERSION}: upgrade to a newer entroscale"
        )
    with restoring(path):
        text = stored_array(arrays, "values", "u", (None,)).tobytes()
        root = {"state": json.loads(text, parse_float=_finite, parse_constant=_finite)}
        for key, array in arrays.items():
            if key.startswith("state/"):
                *parents, name = key.split("/")
                branch = root
                for parent in parents:
                    branch = branch[parent]
                branch[name] = array
        return str(stored_array(arrays, "kind", "U", ())), migrated(dict(root["state"]), version)


@contextmanager
def restoring(path: PathLike) -> Iterator[None]:
    """Blame the file for whatever goes wrong while an object is made from its state."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path} is damaged: its entry {error} is missing") from error
    except (
        ArithmeticError,
        AttributeError,
        IndexError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _saveable_class(kind: str) -> Any:
    from entroscale import affinity, embedding, inference, preparation, radial, signals

    homes = (
        package
        for package in (affinity, embedding, inference, preparation, radial, signals)
        if kind in dir(package)
    )
    found = getattr(next(homes, None), kind, None) if kind not in _PARTS else None
    return found if hasattr(found, "from_state") else None


def _take_arrays(state: State, prefix: str, arrays: dict[str, Any]) -> State:
    """Move a state's arrays into `arrays`, and give what is left of it."""
    values: State = {}
    for name, value in state.items():
        if isinstance(value, np.ndarray):
            arrays[f"{prefix}/{name}"] = value
        elif isinstance(value, dict):
            values[name] = _take_arrays(value, f"{prefix}/{name}", arrays)
        else:
            values[name] = value
    return values


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"its values hold {text}")
    return number


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise ValueError(f"cannot save {value!r}: a saved file holds only numbers, text and arrays")
