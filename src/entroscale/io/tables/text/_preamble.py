"""Lines above a table that start with a mark such as %, ! or //."""

import csv
from dataclasses import replace
from itertools import islice

from entroscale.io.tables._cells import is_missing
from entroscale.io.tables.text._dialect import find_delimiter
from entroscale.io.tables.text._layout import MARK, is_value, usual_width
from entroscale.io.tables.text._lines import Text

_LONGEST = 10_000


def below_preamble(text: Text, decimal: str | None) -> Text:
    """Pass over the marked lines, but for a header or rows whose names start with such a mark."""
    lines = []
    for line in islice(text.lines(), _LONGEST):
        if (bare := line.strip()) and not bare.startswith("#") and not MARK.match(bare):
            break
        lines.append(bare)
    else:
        return text
    if not any(map(MARK.match, lines)):
        return text
    delimiter, head = find_delimiter(replace(text, n_skipped=len(lines)), decimal)
    if not (width := usual_width(head)):
        return text
    first = head[0].fields
    has_names = not any(map(is_value, first)) and not all(map(is_missing, first[1:] or first))

    def is_of_table(line: str) -> bool:
        if not line or line.startswith("#"):
            return True
        if has_names and not line.startswith(delimiter):
            return False
        spaced = line.replace("\t", " ") if delimiter == " " else line
        fields = next(csv.reader([spaced], delimiter=delimiter, skipinitialspace=True))
        are_names = not any(map(is_value, fields))
        if MARK.fullmatch(fields[0]) and len(fields) == width + 1:
            return are_names and line is lines[-1]
        return len(fields) == width and (not is_value(first[0]) or line is lines[-1])

    n_skipped = len(lines)
    while n_skipped and is_of_table(lines[n_skipped - 1]):
        n_skipped -= 1
    return replace(text, n_skipped=n_skipped)
