"""The text of word2vec, fastText and GloVe, where quotes, # and numbers may be words."""

import re
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv

from entroscale._core.warnings import warn_caller
from entroscale.io.tables._cells import is_number, is_plain
from entroscale.io.tables._features import Grid
from entroscale.io.tables._selection import numbered
from entroscale.io.tables.text._lines import Text

_LINES_SAMPLED = 20
_FEWEST_UNANNOUNCED = 10


def word_vectors(text: Text) -> Grid | None:
    """Give a column of words and one for each dimension, if the text is of that kind."""
    head = [line.rstrip("\r\n") for line in islice(text.lines(), _LINES_SAMPLED)]
    if len(head) < 3:
        return None
    counts = re.fullmatch(r"([0-9]+) ([0-9]+) *", head[0])
    rows = [line.rstrip(" ").split(" ") for line in head[bool(counts) :] if line]
    dim = len(rows[0]) - 1 if rows else 0
    if dim < 2 or not (int(counts[2]) == dim and int(counts[1]) > 1 if counts else _is_glove(rows)):
        return None
    first_line = 2 if counts else 1
    try:
        table = _parse(text.open(), dim, first_line - 1, head[1].endswith(" "))
    except pa.ArrowInvalid:
        try:
            table = _parse_untidy(text, dim, first_line)
        except ValueError:
            if counts:
                raise
            return None  # It is some other table, with gaps or comments.
    if counts and len(table) != int(counts[1]):
        doubt = f"line 1 announces {int(counts[1]):,} words, but {len(table):,} follow"
        warn_caller(doubt, UserWarning)
    return Grid(
        table.column_names, table.columns, lambda row: f"line {row + first_line}", index=[0]
    )


def _is_glove(rows: list[list[str]]) -> bool:
    """No line announces its size, so it is known by distinct words and long, centred vectors."""
    words, first = [row[0] for row in rows], rows[0][1:]
    if len(first) < _FEWEST_UNANNOUNCED or len(set(words)) < len(words):
        return False
    if is_number(words[0]) or words[0].startswith(('"', "#")) or not all(map(is_plain["."], first)):
        return False
    values = [float(cell.replace("−", "-")) for cell in first]
    is_axis = sorted(values) in (values, values[::-1])
    is_even = all(len(row) == len(rows[0]) for row in rows)
    return is_even and min(values) < 0 < max(values) and not is_axis


def _parse(stream: Any, dim: int, n_skipped: int, ends_in_space: bool) -> pa.Table:
    names = numbered(dim + 1 + ends_in_space)
    # As bytes, the words are only names: a last word "total" is no row of totals.
    types = dict.fromkeys(names, pa.float64()) | {"1": pa.binary(), str(dim + 2): pa.null()}
    with stream:
        table = csv.read_csv(
            stream,
            csv.ReadOptions(column_names=names, skip_rows=n_skipped, block_size=1 << 23),
            csv.ParseOptions(delimiter=" ", quote_char=False),
            csv.ConvertOptions(column_types=types, null_values=[""]),
        )
    return table.select(range(dim + 1))


def _parse_untidy(text: Text, dim: int, first_line: int) -> pa.Table:
    """Count the numbers from each line's end, since a few of GloVe's words hold spaces."""
    words, lines = [], []
    for number, line in islice(enumerate(text.lines(), 1), first_line - 1, None):
        if not line.strip():
            continue
        word, *cells = line.rstrip().rsplit(" ", dim)
        _, space, end = word.rpartition(" ")
        if len(cells) < dim or (space and is_number(end)):
            raise ValueError(f"line {number} is not a word and {dim} numbers: {line[:60]!r}")
        words.append(word.encode())
        lines.append(f"_{line[len(word) :].rstrip()}\n".encode())
    table = _parse(pa.BufferReader(b"".join(lines)), dim, 0, False)
    return table.set_column(0, "1", pa.array(words, pa.large_binary()))
