"""What every command shares: groups of options, guarded outputs, errors and the summary.

A command is a function that returns its `Summary`. A parameter whose type is a dataclass stands
for that class's fields. A path marked `writable=True` is an output; any other is an input.
Under `--scheduler`, it may be the text of a URL.
"""

import dataclasses
import inspect
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from entroscale._core import progress
from entroscale._core.messages import Message
from entroscale._core.threads import thread_count
from entroscale.cli._flags import with_flags
from entroscale.cli._supervision import CAN_SUPERVISE, INTERRUPTED, supervise
from entroscale.cli._terminal import Summary, Terminal

OWN_PROCESS = object()
"""Says that the process exists for this command alone, which may then fork and set limits."""

_SECONDS_BEFORE_PROGRESS = 0.5
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_MAY_BE_URLS = {"path", "output", "model"}
_KEYWORD = inspect.Parameter.KEYWORD_ONLY
_Json = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
_Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress and no summary.")]
_SHARED = [
    inspect.Parameter("context", _KEYWORD, annotation=typer.Context),
    inspect.Parameter("as_json", _KEYWORD, default=False, annotation=_Json),
    inspect.Parameter("quiet", _KEYWORD, default=False, annotation=_Quiet),
]


def as_command(function: Callable[..., Summary]) -> Callable[..., None]:
    """Give the function that Typer calls."""
    parameters = list(_flat_parameters(function))
    output_names = {parameter.name for parameter in parameters if _is_output(parameter)}
    path_names = [parameter.name for parameter in parameters if _as_typed(parameter)]

    def command(*, context: typer.Context, as_json: bool, quiet: bool, **values: Any) -> None:
        start = time.perf_counter()
        typed = {name: context.params[name] for name in path_names if values[name] is not None}
        urls = {name: text for name, text in typed.items() if "://" in text}
        paths = {name: Path(text) for name, text in typed.items() if name not in urls}
        outputs = [path for name, path in paths.items() if name in output_names]
        terminal = Terminal(quiet, partial(with_flags, context=context))
        is_supervised = context.obj is OWN_PROCESS and CAN_SUPERVISE
        with (
            _errors_shown(terminal, is_supervised),
            progress.shown(not quiet, _SECONDS_BEFORE_PROGRESS),
        ):
            if is_supervised:
                supervise(outputs, terminal)
            if context.obj is OWN_PROCESS:
                _limit_libraries(values["jobs"])
            from entroscale._core.atomic import STANDARD_STREAM, check_outputs

            if urls.keys() - (_MAY_BE_URLS if values.get("scheduler") else set()):
                raise ValueError("only INPUT, -o and --model may be URLs, under --scheduler")
            check_outputs(outputs, [paths[name] for name in paths.keys() - output_names])
            summary = _call(function, values | paths | urls | {"context": context})
            _check_figures(summary)
        summary["seconds"] = round(time.perf_counter() - start, 3)
        terminal.summarize(summary, as_json, beside_data=STANDARD_STREAM in outputs)

    command.__name__, command.__doc__ = function.__name__, function.__doc__
    command.__annotations__ = {each.name: each.annotation for each in parameters + _SHARED}
    command.__signature__ = inspect.Signature(parameters + _SHARED)  # type: ignore[attr-defined]
    return command


def _check_figures(summary: Summary) -> None:
    """A figure may be infinite, as a Gaussian's degrees of freedom are, but NaN is a failure."""
    for name, value in summary.items():
        if isinstance(value, dict):
            _check_figures(value)
        elif isinstance(value, Real) and math.isnan(value):
            raise ValueError(f"the figure {name!r} came out as NaN, so do not trust the result")


def _limit_libraries(jobs: int) -> None:
    """Give `--jobs` to BLAS, Arrow and PyTorch, which read it as they load."""
    if jobs != -1:
        os.environ.update(dict.fromkeys(_THREAD_LIMITS, str(thread_count(jobs))))


def _flat_parameters(function: Any) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            yield from _flat_parameters(parameter.annotation)
        elif parameter.annotation is not typer.Context:  # Every command has that already.
            yield parameter.replace(kind=_KEYWORD)


def _call(function: Any, values: dict[str, Any]) -> Any:
    arguments = {
        name: _call(each.annotation, values)
        if dataclasses.is_dataclass(each.annotation)
        else values[name]
        for name, each in inspect.signature(function).parameters.items()
    }
    return function(**arguments)


def _as_typed(parameter: inspect.Parameter) -> bool:
    """Tell a path, and have Typer leave it as text, since `Path` would merge a URL's slashes."""
    kind, *details = get_args(parameter.annotation)
    if is_path := Path in (kind, *get_args(kind)):
        details[0].path_type = str
    return is_path


def _is_output(parameter: inspect.Parameter) -> bool:
    return any(getattr(detail, "writable", False) for detail in get_args(parameter.annotation))


@contextmanager
def _errors_shown(terminal: Terminal, is_supervised: bool) -> Iterator[None]:
    """Print warnings as they come, and end on an error with one line and no traceback."""

    def show(message: object, *_: object, **__: object) -> None:
        terminal.warn(message)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    except KeyboardInterrupt:
        if not is_supervised:
            terminal.fail("interrupted")
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError:
        raise  # Typer ends quietly, as `| head` expects.
    except (MemoryError, ModuleNotFoundError, OSError, ValueError) as error:
        terminal.fail(_describe(error))
        raise typer.Exit(1) from None


def _describe(error: Exception) -> object:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return Message("out of memory. ", error) if isinstance(error, MemoryError) else error
