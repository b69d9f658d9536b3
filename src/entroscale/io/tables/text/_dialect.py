"""The look at a file's first lines that settles its delimiter and how its numbers are written."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from entroscale._core.messages import Message
from entroscale._core.typing import Floats
from entroscale.io.tables._cells import (
    EITHER_MARK,
    GAPS,
    is_number,
    is_number_with,
    is_plain,
    undressed,
)
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._roles import suspected_roles
from entroscale.io.tables._selection import select
from entroscale.io.tables.text._layout import Layout, Record, head_of, is_value, usual_width
from entroscale.io.tables.text._lines import Text
from entroscale.io.tables.text._vectors import is_vector

_DELIMITERS = ",\t;| "
_LINES_SCANNED = 200
_ROWS_SAMPLED = 10


def find_delimiter(text: Text, decimal: str | None) -> tuple[str, list[Record]]:
    """Choose the delimiter that makes the most of the text into a table of numbers."""
    lines = islice(text.lines(), text.n_skipped, None)
    first_lines = islice((line for line in lines if not line.startswith("#")), _LINES_SCANNED)
    seen = "".join(line[:200] for line in first_lines)
    # One column needs a delimiter too, and one that its cells lack.
    absent = "\t" if decimal == "," else ",\t" if "[" in seen else ","
    faults: dict[str, ValueError] = {}

    def records(delimiter: str) -> Iterator[Record]:
        try:
            yield from text.records(delimiter)
        except UnicodeError:
            raise
        except ValueError as error:  # Under the wrong delimiter, a quote may never close.
            faults[delimiter] = error

    heads = {
        delimiter: head_of(records(delimiter))
        for delimiter in _DELIMITERS
        if delimiter in seen or delimiter in absent
    }
    rows = {delimiter: _usual_rows(head) for delimiter, head in heads.items()}
    scores = {delimiter: _digits_in(rows[delimiter], decimal) for delimiter in heads}
    has_rival = any(score for delimiter, score in scores.items() if delimiter != " ")
    spaced = rows.get(" ", [])
    if has_rival and 2 * sum(map(_is_spaced_numbers, spaced)) < len(spaced):
        del scores[" "]  # The spaces are inside cells, as in "Sample 12".
    if not any(scores.values()) and not faults:  # Words alone: take what gives the most cells.
        scores = {
            each: len(head[-1].fields) for each, head in heads.items() if head and each != " "
        }
    best = max(scores, key=scores.__getitem__, default=absent[0])
    if best in faults:
        raise faults[best]
    return best, heads[best]


def plain_numbers(layout: Layout, choices: Choices) -> tuple[str, set[int]]:
    """Give the decimal mark and the features, if the first rows write all their numbers plainly.

    A column that may be carried to the output is left as text, since a float would lose the zeros
    of 02134 and the last digits of a long identifier.
    """
    rows = [fields for _, fields in layout.sample[:_ROWS_SAMPLED]]
    selection = select(layout.header, choices)
    candidates = selection.candidates
    if any(len(fields) != len(layout.header) for fields in rows):
        return ".", set()
    numbers = {i: [row[i] for row in rows if is_number(row[i])] for i in candidates}
    cells = list(chain.from_iterable(numbers.values()))
    telling = cells
    if not any("." in cell for cell in cells):  # Then numbers with units may show the mark.
        telling = list(filter(is_number, (undressed(row[i]) for i in candidates for row in rows)))
    has_commas = any("," in cell and not is_number_with["."](cell) for cell in telling)
    mark = choices.decimal or ("," if has_commas else ".")
    if not all(map(is_plain[mark], cells)):
        return mark, set()
    gaps = {*GAPS, "nan", "NaN"} if choices.gaps else set()
    plain = {
        i
        for i, found in numbers.items()
        if found and len(found) + sum(row[i] in gaps for row in rows) == len(rows)
    }

    def values_of(i: int) -> Floats:
        return np.array([cell.replace(mark, ".").replace("−", "-") for cell in numbers[i]], float)

    undecided = {i: layout.header[i] for i in selection.undecided if i in plain}
    return mark, plain - suspected_roles(undecided, values_of)


def check_points(layout: Layout) -> None:
    """Semicolons mostly come from lands where 1.234 is a thousand and more, so do not guess."""
    cells = ((line, undressed(cell)) for line, fields in layout.sample for cell in fields)
    numbers = [(line, cell) for line, cell in cells if is_number(cell)]
    if all("," not in cell and is_number_with[","](cell) for _, cell in numbers):
        for line, cell in numbers:
            if "." in cell:
                doubt = f"line {line}: the point in {cell!r} may be a decimal mark or a thousands "
                raise ValueError(Message(doubt, "separator. ", EITHER_MARK))


def _usual_rows(head: list[Record]) -> list[list[str]]:
    width = usual_width(head)
    return [fields for _, fields in head if len(fields) == width][-_ROWS_SAMPLED:]


def _digits_in(rows: list[list[str]], decimal: str | None) -> int:
    numbers = list(filter(is_value, chain.from_iterable(rows)))
    if rows and len(rows[0]) == 1 and decimal != ",":  # Then 1,5 is two columns.
        numbers = [cell for cell in numbers if is_vector(cell) or not {",", " "} & set(cell)]
    return sum(len(cell.rstrip(",")) for cell in numbers)  # In "1, 2" the comma separates.


def _is_spaced_numbers(fields: list[str]) -> bool:
    may_be_named = len(fields) > 2 and "," in "".join(fields[1:])
    return all(map(is_value, fields[may_be_named:]))
