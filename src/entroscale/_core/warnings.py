"""Warnings that point at the user's own line."""

import sys
import warnings

_WRAPPERS = ("entroscale.", "sklearn.", "torch._dynamo.")


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn from the first line that is neither ours nor a library's wrapper around ours."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_WRAPPERS):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
