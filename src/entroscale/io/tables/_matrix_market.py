"""The matrix of a Matrix Market file."""

import io
import re
from pathlib import Path
from typing import Any

from scipy.io import mminfo, mmread

from entroscale.io.tables._matrices import check_sparse_shape
from entroscale.io.tables.text._bytes import reopenable


def read_entries(path: Path) -> tuple[Any, bytes]:
    """Read a sparse or a dense matrix, and give its first two lines too."""
    content = reopenable(path)().read()
    try:
        n_rows, n_columns, n_entries, _, field, _ = mminfo(io.BytesIO(content))
        if n_entries > len(content):
            raise ValueError(f"it claims {n_entries:,} entries, but holds {len(content):,} bytes")
        check_sparse_shape(n_rows, n_columns)
        _check_entries(content, field)
        # SciPy's parser runs off the end of a last line that was cut short.
        matrix = mmread(
            io.BytesIO(content if content.endswith(b"\n") else content + b"\n"), spmatrix=False
        )
    except (OverflowError, ValueError) as error:
        raise ValueError(f"it cannot be read as Matrix Market: {error}") from error
    return matrix, b"".join(content[:1000].splitlines()[:2])


def _check_entries(content: bytes, field: str) -> None:
    """SciPy's parser would take 1,5 for 1, and 1.5 too where the header says "integer"."""
    start = re.match(rb"(?:\s*%.*)*", content).end()  # type: ignore[union-attr]
    for mark in (b",", b".") if field == "integer" else (b",",):
        if (found := content.find(mark, start)) >= 0:
            line = content.count(b"\n", 0, found) + 1
            raise ValueError(
                f"line {line} has a {mark.decode()!r}, which no {field} entry can have"
            )
