"""A model's answers to the rows of a Parquet table, written as a Parquet folder."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from entroscale._core.atomic import PathLike
from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Array
from entroscale._core.validation import is_sparse
from entroscale.distributed._folder import ANSWERS, check_output, replacing_folder, write_part
from entroscale.distributed._model import BLOCK_ROWS, Method, RowModel, from_row, load
from entroscale.distributed._rows import Carried
from entroscale.distributed._tasks import Span, Tasks, shared, worker_threads
from entroscale.distributed._urls import Location, StorageOptions, locate
from entroscale.io import (
    Choices,
    ParquetTable,
    Table,
    check_result,
    find_column,
    numbered,
    row_from_zero,
    unused_name,
)
from entroscale.preparation import Columns

_BLOCK_CELLS = 1 << 23
_ROWS_TRIED = 1000
_FILLED = "filled_cells"


class Applied(NamedTuple):
    """What `apply_to_parquet` did.

    Attributes:
        n_rows: The number of rows, in the input and in the output.
        n_left_out: The number that had too little to go on, and whose answers are empty.
        n_filled: The number of gaps that were filled in the others.
        counts: How many rows have each value of the `counted` result.
        sample: The input's first rows, which tell the columns that were used and set aside.
    """

    n_rows: int
    n_left_out: int
    n_filled: int
    counts: Counter[Any]
    sample: Table


def apply_to_parquet(
    model: Any,
    source: PathLike,
    output: PathLike,
    method: Method = None,
    *,
    keep: Sequence[str] = (),
    choices: Choices | None = None,
    counted: str | None = None,
    storage_options: StorageOptions = None,
) -> Applied:
    """Do as `apply` does for a Parquet table, and write a row for each of its rows, in order.

    Columns are matched to the model's by name, and prepared as the fitted ones were. The work is
    done at once, by the current `distributed.Client` or else by Dask's threads.

    Args:
        model: As for `apply`.
        source: The path or URL of a Parquet file, or of a folder of them.
        output: The path or URL of a folder. It gets `row`, the rows' names, the columns to `keep`
            and the answers. A path may hold earlier answers, and a URL must hold nothing.
        method: As for `apply`. A function may also give a dictionary of named columns.
        keep: More columns to copy to the output. One that the model used is still used.
        choices: Which columns to use, as for `read_table`.
        counted: A result whose values are counted, such as "predict".
        storage_options: The arguments of the URLs' fsspec file system, such as credentials.
    """
    inputs, target = [locate(source, storage_options)], locate(output, storage_options)
    if isinstance(model, str | os.PathLike):
        inputs.append(locate(model, storage_options))
        model = load(inputs[-1])
    check_output(target, ANSWERS, inputs)
    ready, table = RowModel(model, method), ParquetTable.open(inputs[0])
    job = _Job.plan(ready, table, choices or Choices(), keep, counted)

    n_rows, threads = job.table.n_rows, worker_threads()
    size = min(BLOCK_ROWS, 1 + _BLOCK_CELLS // len(job.features), -(-n_rows // len(threads)))
    # Python's record of warnings is the whole process's, so threads cannot each keep one.
    is_alone = len({thread.address for thread in threads}) == len(threads)
    with replacing_folder(target, ANSWERS) as folder:
        tasks, written = Tasks(threads, [held := shared(job)]), []
        digits = max(5, len(str(n_rows // size)))
        for at, start in enumerate(range(0, n_rows, size)):
            span, path = (start, min(start + size, n_rows)), folder / f"rows-{at:0{digits}}.parquet"
            write = partial(_Job.write, span=span, path=path, records_warnings=is_alone)
            written.append(tasks.add("answers", (at,), write, held.key))
        reports = tasks.results(written, "Answering rows")
    n_left_out, n_filled, counts, warned = zip(*reports, strict=True)
    first_of_kind = {kind: text for block in reversed(warned) for kind, text in block}
    for kind, text in first_of_kind.items():
        warnings.warn(text, kind, stacklevel=2)
    return Applied(n_rows, sum(n_left_out), sum(n_filled), sum(counts, Counter()), job.sample)


class _Report(NamedTuple):
    n_left_out: int
    n_filled: int
    counts: Counter[Any]
    warnings: list[tuple[type[Warning], str]]


@dataclass(frozen=True)
class _Job:
    """All that a worker needs for any block. `empty` holds the result columns, with no rows."""

    model: RowModel
    table: ParquetTable
    sample: Table
    features: list[str]
    carried: Carried
    empty: dict[str, Array]
    titles: dict[str, str]
    counted: str | None

    @classmethod
    def plan(
        cls,
        model: RowModel,
        table: ParquetTable,
        choices: Choices,
        keep: Sequence[str],
        counted: str | None,
    ) -> "_Job":
        """Settle the columns from the first rows, so that no block decides for itself."""
        stored = table.schema.names
        keep = [stored[find_column(stored, name, Parameter("keep"))] for name in keep]
        # A column of vectors holds the features v[0], v[1] and so on.
        fitted = {n if n in stored else n.rpartition("[")[0] for n in model.columns or ()}
        labels = [*choices.labels, *(name for name in keep if name not in fitted)]
        sample = _sample_for(model, table, choices.labelling(labels))
        features = model.columns or sample.feature_names or []
        example = _named(model, features, _example(model, table, sample, features))
        if counted is not None and counted not in example:
            raise ValueError(f"counted must be one of the results: {', '.join(example)}")
        both = [name for name in keep if name in fitted]
        carried = Carried.of(table, sample, choices.keep_others, both).with_named_index()
        titles: dict[str, str] = {}
        for name in [*example, _FILLED] if model.steps else example:
            titles[name] = unused_name(name, [*carried.titles, *titles.values()])
        empty = {name: values[:0] for name, values in example.items()}
        return cls(model, table, sample, features, carried, empty, titles, counted)

    def write(self, *, span: Span, path: Location, records_warnings: bool) -> _Report:
        """Answer a block, and write its file."""
        points = self.table.points(self.sample, self.features, *span, gaps=True)
        recording = warnings.catch_warnings(record=True) if records_warnings else nullcontext()
        with recording as caught, _located(self.table, self.features, points, span[0]):
            results, is_usable = self._answer(points)
        # A row that was left out takes no row of the results, which leaves its cells empty.
        places = pa.array(np.cumsum(is_usable) - 1, mask=~is_usable)
        cells = {name: _cells(values, name) for name, values in results.items()}
        placed = {self.titles[name]: each.take(places) for name, each in cells.items()}
        write_part(self.carried.read(*span) | placed, path, ANSWERS)
        where = f"among rows {span[0]:,} to {span[1] - 1:,}, "
        return _Report(
            int(np.count_nonzero(~is_usable)),
            int(np.sum(results.get(_FILLED, 0))),
            Counter(cells[self.counted].to_pylist() if self.counted else ()),
            [(each.category, Message(where, each.message)) for each in caught or ()],
        )

    def _answer(self, points: Any) -> tuple[dict[str, Array], Array]:
        """Give the results for the rows that have enough to go on, and say which those are."""
        is_usable, filled = np.ones(len(points), bool), {}
        if self.model.steps:
            is_usable, n_gaps = self.model.steps.gaps(points)
            filled = {_FILLED: n_gaps[is_usable]}
            points = points.take(is_usable) if isinstance(points, Columns) else points[is_usable]
        if not is_usable.any():
            return self.empty | filled, is_usable
        return _named(self.model, self.features, self.model(points)) | filled, is_usable


def _example(model: RowModel, table: ParquetTable, sample: Table, features: list[str]) -> Any:
    """Answer the first row, or the first near it that has enough to go on."""
    first = 0
    if model.steps:
        points = table.points(sample, features, 0, min(table.n_rows, _ROWS_TRIED), gaps=True)
        first = int(model.steps.gaps(points).is_usable.argmax())
    row = table.points(sample, features, first, first + 1, gaps=True)
    with _located(table, features, row, first):
        return model.example(row)


@contextmanager
def _located(table: ParquetTable, features: list[str], points: Any, start: int) -> Iterator[None]:
    """Only the model knows whether it takes gaps, and only the table knows where one is."""
    try:
        with from_row(start):
            yield
    except ValueError as error:
        if "NaN" not in str(error) or isinstance(points, Columns) or not np.isnan(points).any():
            raise
        row, column = np.argwhere(np.isnan(points))[0]
        place = f"{table.name}: {row_from_zero(start + row)}, column {features[column]!r}"
        raise ValueError(Message(f"{place} is empty, and the model says: ", error)) from error


def _sample_for(model: RowModel, table: ParquetTable, choices: Choices) -> Table:
    """Read the first rows, with any column that the model was not fitted on set aside."""
    wanted, steps = model.columns or [], model.steps
    names = wanted or numbered(steps.n_columns if steps else 0)
    categories = [names[each.place] for each in steps.indicators] if steps else []
    choices = replace(choices, features=wanted, categories=categories or None, skips_unfitted=True)
    sample = table.sample(replace(choices, gaps=True, keep_others=False))
    if not wanted:
        return sample
    sample.check_has(wanted, "model")
    needed = set(wanted)
    unused = [name for name in sample.columns or () if name not in needed]
    # Columns that only have numbers for names may have shifted.
    if unknown := [name for name in unused if name.isdecimal()]:
        fault = f"the model did not use the column {unknown[0]!r}: "
        raise ValueError(Message(fault, Parameter("drop"), " it"))
    used = [name for name in sample.columns or () if name in needed]
    set_aside = sample.set_aside | dict.fromkeys(unused, "not fitted")
    return replace(sample, rows=sample.features(used), columns=used, set_aside=set_aside)


def _named(model: RowModel, features: list[str], answer: Any) -> dict[str, Array]:
    """Split an answer into columns, with the model's own names for them where it has any."""
    if isinstance(answer, dict):
        return answer
    if is_sparse(answer) or answer.ndim > 2:
        raise ValueError("these answers are no table of columns: use apply on a Dask array")
    method = model.method if isinstance(model.method, str) else "answer"
    if answer.ndim == 1:
        return {method: answer}
    names = [f"{method}_{number}" for number in range(answer.shape[1])]
    if method == "transform" and hasattr(model.model, "get_feature_names_out"):
        with suppress(AttributeError):  # A pipeline has the method even if a step lacks it.
            names = list(model.model.get_feature_names_out(features))
    elif method in ("transform", "inverse_transform", "impute") and len(features) == len(names):
        names = features
    elif method == "predict_proba" and hasattr(model.model, "classes_"):
        names = list(map(str, model.model.classes_))
    return dict(zip(names, answer.T, strict=True))


def _cells(values: Array, name: str) -> Any:
    """Give a result for Arrow, with a type that is the same in every block."""
    data, mask = np.ma.getdata(values), np.ma.getmaskarray(values)
    check_result(data[~mask], name)
    return pa.array(data if data.dtype.kind in "biuf" else data.astype(str), mask=mask)
