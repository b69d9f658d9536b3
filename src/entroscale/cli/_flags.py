"""The library names its parameters as Python does. Here they become the running command's flags."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import typer

from entroscale import io
from entroscale._core.messages import Message, Parameter, spelled

# Any other parameter has the name of its option.
_OPTIONS = {
    "n_clusters": "clusters",
    "n_components": "dimensions",
    "n_jobs": "jobs",
    "n_neighbors": "neighbors",
    "random_state": "seed",
}


def with_flags(text: object, context: typer.Context) -> str:
    """Write a message, an error or a warning. A parameter that has no flag stays as it is."""
    options = {option.name: option for option in context.command.params}

    def flag(parameter: Parameter) -> str:
        name = parameter.name
        option = options.get(_part_option(context) if name == "part" else _OPTIONS.get(name, name))
        if option is None or not option.opts[0].startswith("--"):
            return str(parameter)
        if parameter.value is False and option.secondary_opts:
            return option.secondary_opts[0]
        is_bare = parameter.value is None or parameter.value is True
        return option.opts[0] if is_bare else f"{option.opts[0]} {parameter.value}"

    return spelled(text, flag)


@contextmanager
def meaning(**options: str) -> Iterator[None]:
    """Say which option a parameter stands for in the enclosed call, where it could be another."""

    def renamed(part: object) -> object:
        if isinstance(part, Exception) and len(part.args) == 1:
            part = part.args[0]
        if isinstance(part, Parameter):
            return part._replace(name=options.get(part.name, part.name))
        return Message(*map(renamed, part.parts)) if isinstance(part, Message) else part

    try:
        yield
    except ValueError as error:
        raise ValueError(renamed(error)) from error


def _part_option(context: typer.Context) -> str:
    if given := [name for name in ("use_rep", "sheet") if context.params.get(name)]:
        return given[0]
    with suppress(OSError, ValueError):
        if io.format_of(Path(context.params.get("path", ""))) == "excel":
            return "sheet"
    return "use_rep"
