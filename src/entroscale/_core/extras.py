"""The message for a missing optional dependency."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that a missing one gives its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, which comes with entroscale's '{extra}' extra. "
            f'In the entroscale checkout, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
