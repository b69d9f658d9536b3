"""How long work reports on itself. It is silent until a caller installs a `Reporter`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

Advance: TypeAlias = Callable[[int], None]


class Reporter:
    """Hears of progress, from any thread. This base class says nothing."""

    def task(self, label: str, total: int | None) -> AbstractContextManager[Advance]:
        """Open a step of `total` units, or of unknown length, and give its counter."""
        return nullcontext(lambda units: None)

    def compiling(self) -> None:
        """Hear that a kernel is being compiled. A first run calls this many times."""


_SILENT = Reporter()
_reporter: ContextVar[Reporter] = ContextVar("reporter", default=_SILENT)


@contextmanager
def reporting_to(reporter: Reporter) -> Iterator[None]:
    """Send the progress of the enclosed work to `reporter`."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


def task(label: str | None, total: int | None = None) -> AbstractContextManager[Advance]:
    """Report a step to the current reporter. A step with no label is not shown."""
    return _reporter.get().task(label, total) if label else _SILENT.task("", total)


def compiling() -> None:
    """Tell the current reporter that a kernel is being compiled."""
    _reporter.get().compiling()
