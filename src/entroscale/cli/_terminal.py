"""What a command prints: progress and warnings to standard error, the summary to the output."""

import json
import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from entroscale._core.progress import Advance, Reporter

Summary: TypeAlias = dict[str, Any]
"""Snake-case names mapped to numbers, text, and lists or dictionaries of those."""

_SECONDS_BEFORE_SHOWING = 0.5
_ITEMS_SHOWN = 8


class Terminal(Reporter):
    """Shows each step that lasts: as a bar on a terminal, and as one line in a log."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._said_compiling = False
        self._warnings: list[str] = []
        self._lock = threading.RLock()
        self._bars: Any = None

    @contextmanager
    def task(self, label: str, total: int | None) -> Iterator[Advance]:
        done, bar, is_open = 0, None, not self._quiet

        def show() -> None:
            nonlocal bar
            with self._lock:
                if is_open and sys.stderr.isatty():
                    bar = self._running_bars().add_task(label, total=total, completed=done)
                elif is_open:
                    _say(f"{label}...")

        def advance(units: int) -> None:
            nonlocal done
            with self._lock:
                done += units
                if bar is not None:
                    self._bars.update(bar, completed=done)

        timer = threading.Timer(_SECONDS_BEFORE_SHOWING, show)
        timer.daemon = True
        timer.start()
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
            if not (self._said_compiling or self._quiet):
                self._said_compiling = True
                _say("Compiling for this machine. Later runs skip this step.")

    def warn(self, message: str) -> None:
        """Print a warning, once, and keep it for the JSON summary."""
        if message not in self._warnings:
            self._warnings.append(message)
            _say(f"Warning: {message}")

    def fail(self, message: str) -> None:
        """Print the error that ends the command."""
        _say(f"Error: {message}")

    def restore(self) -> None:
        """Clear a bar that a killed process left, and show the cursor again."""
        if sys.stderr.isatty():
            print("\r\x1b[K\x1b[?25h", end="", file=sys.stderr)

    def summarize(self, summary: Summary, as_json: bool, beside_data: bool) -> None:
        """Print the summary, on standard error if the data took standard output."""
        stream = sys.stderr if beside_data else sys.stdout
        summary = _plain(summary)
        if as_json:
            print(json.dumps(summary | {"warnings": self._warnings}, indent=2), file=stream)
        elif not self._quiet:
            shown = {name: value for name, value in summary.items() if value not in (None, [], {})}
            width = max(map(len, shown)) + 2
            for name, value in shown.items():
                for text in value if name == "notes" else [_as_text(value)]:
                    print(_printable(f"{name.replace('_', ' '):{width}}{text}"), file=stream)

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


def _say(line: str) -> None:
    print(_printable(line), file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    """Escape control characters, so that a column's name cannot command the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _plain(value: Any) -> Any:
    """Give JSON's own types. It has no infinity or NaN, so those become text."""
    if isinstance(value, dict):
        return {str(name): _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, int | str | None) else str(value)


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{name} ({_as_text(each)})" for name, each in value.items()]
    if isinstance(value, list):
        items = [_as_text(each) for each in value]
        if len(items) > _ITEMS_SHOWN:
            return (
                f"{', '.join(items[: _ITEMS_SHOWN - 3])}, ..., {items[-1]} ({len(items):,} in all)"
            )
        return ", ".join(items)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
