"""A fitted model, made ready to answer blocks of rows on any worker."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, TypeAlias

import numpy as np

from entroscale import affinity, io, signals
from entroscale._core.atomic import PathLike
from entroscale._core.messages import Message, bad_parameter
from entroscale._core.validation import is_sparse
from entroscale.distributed._urls import StorageOptions, Url, local_copy, locate
from entroscale.preparation import Steps

Method: TypeAlias = str | Callable[[Any, Any], Any] | None

BLOCK_ROWS = 1 << 16
"""The most rows that a model is given at once. Their neighbours take more memory than they do."""

_USUAL_METHODS = "transform", "predict", "logpdf"


def load(name: PathLike | Url, storage_options: StorageOptions = None) -> Any:
    """Read a saved model from a path or an fsspec URL, as `entroscale.load` does from a path."""
    with local_copy(locate(name, storage_options)) as path:
        return io.load(path)


class RowModel:
    """A method of a copy of a model, which gives a row the same answer in any block.

    Attributes:
        columns: The names of the fitted columns, if they had any.
        steps: What prepares new rows, if anything does.
    """

    def __init__(self, model: Any, method: Method) -> None:
        if isinstance(model, signals.LocalNormalization):
            raise ValueError("LocalNormalization takes a whole signal, and not rows one by one")
        self.model, self.method = copy(model), _checked_method(model, method)
        parts = [self.model]
        if hasattr(model, "named_steps"):  # It is a scikit-learn pipeline.
            self.model.steps = [(name, copy(step)) for name, step in model.steps]
            parts = [step for _, step in self.model.steps if hasattr(step, "fit")]
        graphs = [_for_one_task(part) for part in parts]
        first = vars(parts[0])
        # Blocks come in the fitted order of columns, so scikit-learn need not look for names.
        names = first.pop("feature_names_in_", getattr(parts[0], "feature_names", None))
        self.columns = None if names is None else list(map(str, names))
        self.steps: Steps | None = graphs[0].source.steps if graphs[0] else first.get("steps_")

    def __call__(self, rows: Any) -> Any:
        if callable(self.method):
            return self.method(self.model, rows)
        answer = getattr(self.model, self.method)(rows)
        return answer.to_numpy() if hasattr(answer, "to_numpy") else answer

    def example(self, row: Any) -> Any:
        """Answer one of the user's rows, which shows the answers' form."""
        with warnings.catch_warnings(action="ignore"):  # The row's block will give them again.
            answer = self(row)
        for each in answer.values() if isinstance(answer, dict) else [answer]:
            if not (isinstance(each, np.ndarray) or is_sparse(each)) or each.shape[:1] != (1,):
                raise bad_parameter("method", "must give an array, with an answer for each row")
        return answer


@contextmanager
def from_row(start: int) -> Iterator[None]:
    """A model counts rows from the start of what it was given, so its errors must say where."""
    try:
        yield
    except ValueError as error:
        if not start:
            raise
        raise ValueError(Message(f"counting from row {start:,} as row 0: ", error)) from error


def _checked_method(model: Any, method: Method) -> str | Callable[[Any, Any], Any]:
    if callable(method):
        return method
    names = _USUAL_METHODS if method is None else [method]
    found = next((name for name in names if callable(getattr(model, name, None))), None)
    if found is None or found.startswith("fit"):
        kind = type(model).__name__
        raise ValueError(f"a {kind} does not answer new rows by {' or '.join(names)}")
    return found


def _for_one_task(part: Any) -> "affinity.Graph | None":
    """Give an estimator one thread and an exact search, and give its graph if it has one."""
    if not isinstance(part, affinity.GraphEstimator):
        if hasattr(part, "n_jobs"):
            part.n_jobs = 1
        return None
    graph = part._use_threads(1)
    if graph.index is not None:
        graph.index.method = "exact"  # An approximate search tunes itself to each batch.
    return graph
