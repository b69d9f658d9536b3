"""Which columns the user's choices and the header leave as candidates for features."""

import difflib
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import chain, count

from entroscale.io._table import Choices

ROW_NAMES = "row names"
_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__")


@dataclass(frozen=True)
class Selection:
    """Positions of columns, and why each that is no candidate was set aside."""

    candidates: list[int]
    label: int | None
    names: int | None
    set_aside: dict[int, str]


def select(header: Sequence[str], choices: Choices) -> Selection:
    """Apply the choices. Unnamed first columns hold row names, as R and pandas write them."""
    titles = distinct_titles(header)
    label = None if choices.label is None else find_column(titles, choices.label, "--label")
    names = None if choices.names is None else find_column(titles, choices.names, "--names")
    picked = _find_all(titles, choices.columns, "--columns")
    n_unnamed = next((position for position, name in enumerate(header) if name), 1)
    set_aside = {}
    for position, name in enumerate(header):
        is_index = _UNNAMED.fullmatch(name) and (name or position < n_unnamed) and len(header) > 1
        if is_index and position not in picked:
            set_aside[position] = ROW_NAMES
            names = position if names is None else names
        elif picked and position not in picked:
            set_aside[position] = "not picked"
    set_aside |= dict.fromkeys(_find_all(titles, choices.drop, "--drop"), "dropped")
    for chosen, role in (names, ROW_NAMES), (label, "label"):
        if chosen is not None:
            set_aside[chosen] = role
    candidates = [
        position for position in picked or range(len(header)) if position not in set_aside
    ]
    return Selection(candidates, label, names, set_aside)


def numbered(n_columns: int) -> list[str]:
    """Name the columns of a file that has no header: 1, 2, 3 and so on."""
    return [str(number) for number in range(1, n_columns + 1)]


def distinct_titles(header: Sequence[str]) -> list[str]:
    """Give each column a name of its own, for those with none or with another's."""
    counts = Counter(header)
    return [
        name if name and counts[name] == 1 else f"{name} #{number}".lstrip()
        for number, name in enumerate(header, 1)
    ]


def find_column(titles: Sequence[str], wanted: str, option: str, noun: str = "column") -> int:
    """Find a name as it is written or, failing that, in any letter case."""
    if wanted in titles:
        return titles.index(wanted)
    found = [position for position, title in enumerate(titles) if _fold(title) == _fold(wanted)]
    if len(found) == 1:
        return found[0]
    near = [titles[position] for position in found] or difflib.get_close_matches(wanted, titles)
    listed = ", ".join(map(repr, near or titles[:12])) + (
        "" if near or len(titles) <= 12 else "..."
    )
    advice = f"Did you mean {listed}?" if near else f"There are: {listed or 'none'}"
    raise ValueError(f"{option}: there is no {noun} {wanted!r}. {advice}")


def unused_name(name: str, taken: Container[str]) -> str:
    """Give `name`, or `name_2` and so on, so that a result never replaces what the user had."""
    candidates = chain([name], (f"{name}_{number}" for number in count(2)))
    unused = next(candidate for candidate in candidates if candidate not in taken)
    if unused != name:
        warnings.warn(
            f"the input has a {name!r} of its own, so the result is {unused!r}", stacklevel=1
        )
    return unused


def _fold(name: str) -> str:
    """Give the form in which names that look alike are equal."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _find_all(titles: Sequence[str], patterns: Sequence[str], option: str) -> dict[int, None]:
    """Resolve names, lists `a,b` and ranges `a:c`, in order. A name that exists is taken whole."""
    known = set(map(_fold, titles)) if patterns else set()
    positions: list[int] = []
    for pattern in patterns:
        for item in [pattern] if _fold(pattern) in known else pattern.split(","):
            ends = [item] if _fold(item) in known else item.split(":", 1)
            found = [find_column(titles, end, option) for end in ends]
            positions += range(min(found), max(found) + 1)
    return dict.fromkeys(positions)
