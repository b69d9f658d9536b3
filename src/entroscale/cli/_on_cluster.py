"""`--model` under `--scheduler`: the way that every command takes to a cluster's workers."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from entroscale.cli._options import describe
from entroscale.cli._terminal import Summary

if TYPE_CHECKING:
    from entroscale._core.typing import Array
    from entroscale.io import Choices

Results: TypeAlias = "dict[str, Array]"
Answer: TypeAlias = Callable[[Any, Any], Results]
"""Gives a command's columns, from a fitted model and some new points."""


class Answered(NamedTuple):
    """The model, the summary so far, and how many rows have each value of the counted result."""

    fitted: Any
    summary: Summary
    counts: Counter[Any]


def answer_on_cluster(
    fitted: Any,
    answer: Answer | str,
    source: Path,
    output: Path,
    choices: "Choices",
    scheduler: str,
    jobs: int,
    counted: str | None = None,
) -> Answered:
    """Write a model's answer to each row of a Parquet table."""
    from entroscale.distributed import apply_to_parquet, connected

    with connected(scheduler, jobs) as client:
        done = apply_to_parquet(fitted, source, output, answer, choices=choices, counted=counted)
        n_workers = len(client.nthreads())
    summary = describe(done.sample) | {
        "rows": done.n_rows,
        "filled_cells": done.n_filled,
        "rows_left_out": done.n_left_out,
        "model": type(fitted).__name__,
        "workers": n_workers,
    }
    return Answered(fitted, summary, done.counts)
