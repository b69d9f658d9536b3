"""Where the table stands among the first lines of a text file or a sheet, and what heads it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import NamedTuple

from entroscale._core.messages import Message, Parameter
from entroscale.io.tables._cells import (
    BOOLEAN,
    NUMBER,
    is_missing,
    is_number,
    is_spreadsheet_error,
    undressed,
)
from entroscale.io.tables._selection import numbered
from entroscale.io.tables.text._number_headers import is_header_of_numbers
from entroscale.io.tables.text._vectors import VECTOR

MARK = re.compile(r"[!%;@*'/\\$&^~]+|--+")
"""What starts a comment in files that do not use #."""

is_value = re.compile(f"{NUMBER}|(?i:{BOOLEAN})|{VECTOR}").fullmatch
"""Tell a cell that a feature may hold: a number, True or False, or a vector."""

_MARKED = "line(s) of one cell that start with a mark such as ! or %"
_COMMENTS, _EMPTY_ROWS = "line(s) that start with #", "row(s) of empty cells"
_HEAD_RECORDS = 20
_HEAD_CHARACTERS = 20_000
_PREAMBLE_RECORDS = 1000
_PREAMBLE_CHARACTERS = 2_000_000


class Record(NamedTuple):
    """The fields of one row, and the line on which it starts, counted from 1."""

    line: int
    fields: list[str]


@dataclass(frozen=True)
class Layout:
    """The columns' names, the first records of data, what was assumed, and where the rows start."""

    header: list[str]
    sample: list[Record]
    notes: list[str]
    first_line: int


def _is_blank(fields: Sequence[str]) -> bool:
    """Tell an empty row."""
    return not any(map(str.strip, fields))


def _is_comment(fields: Sequence[str], width: int) -> bool:
    """Tell a comment from a row whose name starts with #, and from a cell such as #N/A."""
    if not fields[0].startswith("#") or is_spreadsheet_error(fields[0]):
        return False
    if len(fields) != width:
        return True
    is_overflow = width > 1 and all(cell.startswith("#") for cell in fields)  # #####, or #NV.
    return not is_overflow and not any(is_value(cell.strip()) for cell in fields[1:])


def is_skipped(fields: Sequence[str], width: int, skipped: Counter[str]) -> bool:
    """Tell an empty row or a comment, and count it if a user could miss it."""
    if _is_blank(fields):
        skipped[_EMPTY_ROWS] += len(fields) == width
    elif _is_comment(fields, width):
        skipped[_COMMENTS] += 1
    elif len(fields) == 1 < width and MARK.match(fields[0]):
        skipped[_MARKED] += 1
    else:
        return False
    return True


def data_records(
    records: Iterable[Record], layout: Layout, skipped: Counter[str]
) -> Iterator[Record]:
    """Pass over the head, comments and empty rows."""
    below = (record for record in records if record.line >= layout.first_line)
    return (each for each in below if not is_skipped(each.fields, len(layout.header), skipped))


def skip_notes(skipped: Counter[str]) -> list[str]:
    """Say what was skipped among the rows."""
    return [f"skipped {count:,} {what}" for what, count in sorted(skipped.items()) if count]


def head_of(records: Iterable[Record]) -> list[Record]:
    """Take enough records to see the table's shape, with their cells stripped."""
    head: list[Record] = []
    n_with_numbers = n_characters = 0
    for line, fields in records:
        if _is_blank(fields):
            continue
        head.append(Record(line, [cell.strip() for cell in fields]))
        n_with_numbers += _holds_numbers(head[-1].fields)
        n_characters += len(fields) + sum(map(len, fields))
        if n_with_numbers >= _HEAD_RECORDS and n_characters >= _HEAD_CHARACTERS:
            break
        is_long = len(head) >= _PREAMBLE_RECORDS or (
            len(head) > _HEAD_RECORDS and n_characters >= _PREAMBLE_CHARACTERS
        )
        if is_long and not fields[0].startswith("#"):
            break
    return head


def usual_width(head: Sequence[Record]) -> int:
    """Give the number of fields in most rows that hold a number, or 0 if none does."""
    widths = Counter(len(fields) for _, fields in head if _holds_numbers(fields))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _layout_of_words(head: list[Record], has_header: bool | None) -> Layout:
    """Lay out a table of categories. Its first row is data if most of its words come again.

    A table whose numbers all have units comes here too, and its first row is data if it has one.
    """
    width = Counter(len(fields) for _, fields in head).most_common(1)[0][0]
    first, *rest = [record for record in head if len(record.fields) == width]
    if not rest:
        raise ValueError("it has no rows of data")
    n_again = sum(any(row[i] == first.fields[i] for _, row in rest) for i in range(width))
    is_data = 2 * n_again > width or any(
        all(is_number(undressed(row[i])) for _, row in (first, *rest)) for i in range(width)
    )
    if has_header or (has_header is None and not is_data):
        return Layout(first.fields, rest, [], rest[0].line)
    note = f"no header: line {first.line} is data, and columns are numbered from 1"
    return Layout(numbered(width), [first, *rest], [note], first.line)


def find_layout(head: list[Record], has_header: bool | None, takes_words: bool = False) -> Layout:
    """Tell titles, the header and data apart by what stands in the columns of numbers."""
    if takes_words and head and not usual_width(head):
        return _layout_of_words(head, has_header)
    if not usual_width(head):
        raise ValueError("it has no rows of numbers" if head else "it is empty")
    shape = _Shape(head)
    top = None if has_header is False else shape.line_of_names()
    if top is None:
        top = next(i for i, record in enumerate(head) if not shape.is_title(record.fields))
        if has_header is None:
            has_header = _is_header_of_numbers(head[top], shape)
            if top and not has_header and _may_be_names(head[top - 1], head[top], shape):
                raise _misfit_header(head[top - 1], shape)
    else:
        has_header = True
    notes = [f"skipped the text above line {head[top].line}"] if top else []
    rest = head[top + 1 :] if has_header else head[top:]
    sample = [record for record in rest if not _is_comment(record.fields, shape.width)]
    if not sample:
        raise ValueError("it has no rows of data")
    is_words = shape.is_words(sample[0].fields)  # Otherwise it is a row of gaps.
    if is_words and not _holds_numbers(sample[0].fields) and len(shape.numeric) > 1:
        raise ValueError(
            f"line {sample[0].line} holds no numbers: {', '.join(sample[0].fields)[:60]!r}. "
            "If it gives units or more names, delete it or start it with #"
        )
    if not has_header:
        notes.append(f"no header: line {head[top].line} is data, and columns are numbered from 1")
        # With nothing else above them, empty rows are the first rows.
        return Layout(numbered(shape.width), sample, notes, sample[0].line if top else 1)
    header = _checked_header(head[top], sample, shape)
    if _is_second_level(header, sample, shape):
        raise ValueError(
            f"line {sample[0].line} looks like a second row of names, under the repeated ones of "
            f"line {head[top].line}. Delete it, or if it is data, give each column its own name"
        )
    is_one_line = not any("\n" in name or "\r" in name for name in header)
    return Layout(header, sample, notes, head[top].line + 1 if is_one_line else sample[0].line)


def _holds_numbers(fields: Sequence[str]) -> bool:
    return not fields[0].startswith(("# ", "##")) and any(map(is_value, fields))


class _Shape:
    """The table's width and its columns of numbers, as the later rows of the head show them."""

    def __init__(self, head: Sequence[Record]) -> None:
        self.head = head
        self.width = usual_width(head)
        self.rows = [row for _, row in head if len(row) == self.width and _holds_numbers(row)]
        columns = list(zip(*self.rows[len(self.rows) // 2 :][-10:], strict=True))
        counts = [len(list(filter(is_value, column))) for column in columns]
        enough = max(counts) / 2
        self.numeric = [position for position, count in enumerate(counts) if count >= enough]
        # Some programs end each row with a separator, but not the header.
        self.filled_width = max(i for i, column in enumerate(columns, 1) if any(column))

    def tally(self, fields: Sequence[str]) -> tuple[int, int]:
        """Count the numbers and the words that a record has where numbers belong."""
        cells = [fields[i] for i in self.numeric] if len(fields) == self.width else fields
        others = list(filterfalse(is_value, cells))
        return len(cells) - len(others), sum(1 for cell in others if not is_missing(cell))

    def is_whole(self, fields: Sequence[str]) -> bool:
        fits = len(fields) == self.width and not _is_comment(fields, self.width)
        return fits and all(is_value(fields[i]) for i in self.numeric)

    def is_words(self, fields: Sequence[str]) -> bool:
        numbers, words = self.tally(fields)
        return words > numbers or _is_comment(fields, self.width)

    def is_title(self, fields: Sequence[str]) -> bool:
        if len(fields) != self.width:
            return self.is_words(fields)
        is_padded = self.width > 1 and not any(fields[1:]) and not is_value(fields[0])
        return is_padded or _is_comment(fields, self.width)

    def as_names(self, fields: Sequence[str]) -> list[str] | None:
        """Give a record as one name for each column, if it has the length of a header."""
        names = list(fields)
        if names[0].startswith("#"):  # As numpy.savetxt writes a header.
            is_apart = names[0] == "#" and len(names) == self.width + 1
            names = names[1:] if is_apart else [names[0].lstrip("# ") or "#", *names[1:]]
        elif MARK.fullmatch(names[0]) and len(names) == self.width + 1:
            names = names[1:]
        if len(names) >= self.filled_width and not any(names[self.width :]):
            return (names + [""] * self.width)[: self.width]
        return ["", *names] if len(names) == self.width - 1 else None

    def line_of_names(self) -> int | None:
        """Find the header among the records above the first whole row of numbers."""
        whole_rows = (i for i, record in enumerate(self.head) if self.is_whole(record.fields))
        first = next(whole_rows, len(self.head) - 1)
        ranks = {}
        for i, (line, fields) in enumerate(self.head[:first]):
            names = self.as_names(fields) if self.is_words(fields) else None
            if not names or 2 * sum(map(bool, names)) < self.width or not any(names[1:] or names):
                continue
            is_remark = fields[0].startswith("#")
            if is_remark and (i + 1 < first or len(fields) < self.width):
                continue
            # Titles and rows of group names have fewer distinct cells, and units come later.
            adjoins = self.head[first].line - line == first - i
            n_names = len(set(names) - {""}) + (not fields[0])  # Row names need no heading.
            ranks[i] = (not is_remark, n_names, adjoins, -i)
        return max(ranks, key=ranks.__getitem__, default=None)


def _checked_header(record: Record, sample: Sequence[Record], shape: _Shape) -> list[str]:
    names = shape.as_names(record.fields)
    if names is None or (len(record.fields) < shape.filled_width and not _are_named(sample)):
        raise _misfit_header(record, shape)
    return names


def _is_second_level(header: list[str], sample: Sequence[Record], shape: _Shape) -> bool:
    """Tell numbers that set repeated names apart, as pandas writes two levels of columns."""
    first, *others = (fields for _, fields in sample)
    if len(first) != shape.width:
        return False
    pairs = [(header[i], first[i]) for i in shape.numeric if header[i]]
    if len({name for name, _ in pairs}) == len(pairs) or len(set(pairs)) < len(pairs):
        return False
    lacks_name = not first[0] and all(fields[0] for fields in others)
    later = (fields[i] for fields in others if len(fields) == shape.width for i in shape.numeric)
    are_whole = all(cell.isdecimal() for _, cell in pairs)
    return lacks_name or (are_whole and not all(cell.lstrip("-").isdecimal() for cell in later))


def _may_be_names(above: Record, first: Record, shape: _Shape) -> bool:
    """Tell a header whose numbers were split at their commas from a title."""
    is_remark = above.fields[0].startswith("#") or above.line + 1 < first.line
    has_halves = all(cell.lstrip("-").isdecimal() for cell in first.fields[-2:])
    return not is_remark and has_halves and 1 < sum(map(bool, above.fields)) < shape.width


def _misfit_header(record: Record, shape: _Shape) -> ValueError:
    return ValueError(
        Message(
            f"line {record.line} has {len(record.fields)} name(s), but the rows have {shape.width} "
            "fields and do not start with a name. Name every column, or pass ",
            Parameter("header", False),
            " to skip the line. Commas within numbers need quotes or, in a single column, ",
            Parameter("decimal", ","),
        )
    )


def _are_named(rows: Sequence[Record]) -> bool:
    first = [fields[0] for _, fields in rows]
    if len(set(first)) < len(first):
        return False
    if all(map(str.isdecimal, first)):  # Row numbers, unless they are halves of 1,5 and 2,75.
        return len(rows[0].fields) > 2 or not all(row[-1].isdecimal() for _, row in rows)
    return not all(map(is_number, first))


def _is_header_of_numbers(record: Record, shape: _Shape) -> bool:
    rest = [row for row in shape.rows if row is not record.fields][:_HEAD_RECORDS]
    if len(record.fields) != shape.width or not rest:
        return False
    columns = [i for i in shape.numeric if is_value(record.fields[i])]
    names, *rows = ([row[i] for i in columns] for row in (record.fields, *rest))
    has_index = not record.fields[0] and all(row[0] for row in rest)
    return bool(columns) and is_header_of_numbers(record.line, names, rows, has_index)
