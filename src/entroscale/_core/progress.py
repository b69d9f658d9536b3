"""How long work reports on itself. It is silent outside `shown`."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeAlias

Advance: TypeAlias = Callable[[int], None]


class Reporter:
    """Hears of progress, from any thread. This base class says nothing."""

    def task(self, label: str, total: int | None) -> AbstractContextManager[Advance]:
        """Open a step of `total` units, or of unknown length, and give its counter."""
        return nullcontext(lambda units: None)

    def compiling(self) -> None:
        """Hear that a kernel is being compiled. A first run calls this many times."""


class _Console(Reporter):
    """Shows steps on standard error: as bars on a terminal, and as lines in a log or a notebook."""

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._said_compiling = False
        self._lock = threading.Lock()
        self._bars: Any = None

    @contextmanager
    def task(self, label: str, total: int | None) -> Iterator[Advance]:
        done, bar, is_open, is_logged, began = 0, None, True, False, time.perf_counter()
        logged_at = 0.0

        def show() -> None:
            nonlocal bar, is_logged
            with self._lock:
                if is_open and sys.stderr.isatty():
                    bar = self._running_bars().add_task(label, total=total, completed=done)
                elif is_open:
                    is_logged = True
                    say(f"{label}...")

        def advance(units: int) -> None:
            nonlocal done, logged_at
            with self._lock:
                before, done = done, done + units
                if bar is not None:
                    self._bars.update(bar, completed=done)
                elif is_logged and total and 10 * done // total > 10 * before // total:
                    # After a wait for the compiler, all ten lines would come at once.
                    seconds = time.perf_counter() - began
                    if seconds >= logged_at + self._delay:
                        logged_at = seconds
                        say(f"{label}: {done / total:.0%} in {seconds:.1f} s")

        timer = threading.Timer(self._delay, show)
        timer.daemon = True
        if self._delay:
            timer.start()
        else:
            show()
        try:
            yield advance
        finally:
            timer.cancel()
            with self._lock:
                is_open = False
                if bar is not None:
                    self._bars.remove_task(bar)
                    bar = None
                    if not self._bars.tasks:
                        self._bars.stop()

    def compiling(self) -> None:
        with self._lock:
            if not self._said_compiling:
                self._said_compiling = True
                say("Compiling for this machine. Later runs skip this step.")

    def _running_bars(self) -> Any:
        from rich import console, progress

        if self._bars is None:
            self._bars = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
        self._bars.start()
        return self._bars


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


def shown(enabled: bool, delay: float = 0) -> AbstractContextManager[None]:
    """If enabled, show each step of the enclosed work once it has lasted `delay` seconds."""
    return reporting_to(_Console(delay)) if enabled else nullcontext()


def task(label: str | None, total: int | None = None) -> AbstractContextManager[Advance]:
    """Report a step to the current reporter. A step with no label is not shown."""
    return _reporter.get().task(label, total) if label else _SILENT.task("", total)


def compiling() -> None:
    """Tell the current reporter that a kernel is being compiled."""
    _reporter.get().compiling()


def say(line: str) -> None:
    """Print a line on standard error."""
    print(printable(line), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Escape control characters, so that a file's or a column's name cannot command a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
