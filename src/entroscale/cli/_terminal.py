"""What a command prints: warnings and errors to standard error, the summary to the output."""

import json
import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from entroscale._core.progress import printable, say

Summary: TypeAlias = dict[str, Any]
"""Snake-case names mapped to numbers, text, and lists or dictionaries of those."""

_ITEMS_SHOWN = 8
# Each item of these lists has a line to itself.
_LINES = "notes", "marked_by"
# A person is shown these figures only if they lie outside their usual ranges.
_USUAL = {
    "filled_cells": (0, 0),
    "recall": (1, 1),
    "rows_left_out": (0, 0),
    "rows_short_of_neighbors": (0, 0),
    "tied_rows": (0, 0),
    "worst_perplexity_error": (0, 1e-4),
}


class Terminal:
    """Prints for one command. `spell` writes a message with that command's flags."""

    def __init__(self, quiet: bool, spell: Callable[[object], str]) -> None:
        self._quiet = quiet
        self._spell = spell
        self._warnings: list[str] = []

    def warn(self, warning: object) -> None:
        """Print a warning, once, and keep it for the JSON summary."""
        if (message := self._spell(warning)) not in self._warnings:
            self._warnings.append(message)
            say(f"Warning: {message}")

    def fail(self, error: object) -> None:
        """Print the error that ends the command."""
        say(f"Error: {self._spell(error)}")

    def restore(self) -> None:
        """Clear a bar that a killed process left, and show the cursor again."""
        if sys.stderr.isatty():
            print("\r\x1b[K\x1b[?25h", end="", file=sys.stderr)

    def summarize(self, summary: Summary, as_json: bool, beside_data: bool) -> None:
        """Print the summary, on standard error if the data took standard output."""
        stream = sys.stderr if beside_data else sys.stdout
        if "notes" in summary:
            summary = summary | {"notes": list(map(self._spell, summary["notes"]))}
        summary = _plain(summary)
        if as_json:
            print(json.dumps(summary | {"warnings": self._warnings}, indent=2), file=stream)
        elif not self._quiet:
            shown = {name: value for name, value in summary.items() if _is_news(name, value)}
            width = max(map(len, shown)) + 2
            for name, value in shown.items():
                for text in value if name in _LINES else [_as_text(value)]:
                    print(printable(f"{name.replace('_', ' '):{width}}{text}"), file=stream)


def _is_news(name: str, value: Any) -> bool:
    if name in _USUAL and isinstance(value, int | float):
        return not _USUAL[name][0] <= value <= _USUAL[name][1]
    return value not in (None, [], {})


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
