"""Which columns the user's choices and the header leave as candidates for features."""

import difflib
import re
import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count

from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.warnings import warn_caller
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._roles import ROW_NAMES

DROPPED = "dropped"
_LABEL, _NAMES, _DROP = Parameter("label"), Parameter("names"), Parameter("drop")
_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__")


@dataclass(frozen=True)
class Selection:
    """Positions of columns, and why each that is no candidate was set aside.

    `undecided` holds the candidates that no choice names, which may yet turn out to have a role.
    """

    candidates: list[int]
    labels: list[int]
    names: int | None
    set_aside: dict[int, str]
    categories: list[int]
    undecided: list[int]

    def places(self, positions: Iterable[int]) -> dict[int, int]:
        """Give each of some columns, unless it is dropped, by its place among those not dropped."""
        dropped = sorted(position for position, why in self.set_aside.items() if why == DROPPED)
        kept = (position for position in positions if self.set_aside.get(position) != DROPPED)
        return {position - bisect(dropped, position): position for position in kept}


def select(header: Sequence[str], choices: Choices, index: Sequence[int] = ()) -> Selection:
    """Apply the choices.

    Row names are in the columns of `index`, and in unnamed first ones, as R and pandas write them.
    """
    titles = distinct_titles(header)
    labels = list(dict.fromkeys(find_column(titles, name, _LABEL) for name in choices.labels))
    names = None if choices.names is None else find_column(titles, choices.names, _NAMES)
    picked = find_all(titles, choices.columns, Parameter("columns"))
    dropped = find_all(titles, choices.drop, _DROP)
    categories = find_all(titles, choices.categories or (), Parameter("categories"))
    if both := [position for position in categories if position in dropped]:
        raise bad_parameter("categories", f"names {titles[both[0]]!r}, but so does ", _DROP)
    for chosen, option in (names, _NAMES), *((label, _LABEL) for label in labels):
        if chosen is not None and chosen in dropped:
            raise dropped_but_carried(titles[chosen], option)
    n_unnamed = next((position for position, name in enumerate(header) if name), 1)
    unnamed = [
        position
        for position, name in enumerate(header)
        if _UNNAMED.fullmatch(name) and (name or position < n_unnamed) and len(header) > 1
    ]
    naming = [each for each in (*index, *unnamed) if each not in picked and each not in dropped]
    names = naming[0] if names is None and naming else names
    set_aside = {each: "not picked" for each in range(len(header)) if picked and each not in picked}
    set_aside |= dict.fromkeys(naming, ROW_NAMES) | dict.fromkeys(dropped, DROPPED)
    for chosen, role in (names, ROW_NAMES), *((label, "label") for label in labels):
        if chosen is not None:
            set_aside[chosen] = role
    set_aside = {each: why for each, why in set_aside.items() if each not in categories}
    candidates = [
        position
        for position in picked or range(len(header))
        if position not in set_aside and position not in categories
    ]
    features = set(map(_fold, choices.features))
    undecided = (
        [] if picked else [each for each in candidates if _fold(titles[each]) not in features]
    )
    return Selection(candidates, labels, names, set_aside, list(categories), undecided)


def dropped_but_carried(title: str, option: Parameter) -> ValueError:
    """Give the refusal of a column that one option keeps from the output and another puts in it."""
    conflict = Message(_DROP, f" keeps {title!r} out of the output, but ", option, " would put it")
    return ValueError(Message(conflict, " there. ", option, " alone keeps it out of the features"))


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


def find_column(titles: Sequence[str], wanted: str, option: Parameter, noun: str = "column") -> int:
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
    raise ValueError(Message(option, f": there is no {noun} {wanted!r}. {advice}"))


def unused_name(name: str, taken: Container[str]) -> str:
    """Give `name`, or `name_2` and so on, so that a result never replaces what the user had."""
    candidates = chain([name], (f"{name}_{number}" for number in count(2)))
    unused = next(candidate for candidate in candidates if candidate not in taken)
    if unused != name:
        warn_caller(
            f"the input has a {name!r} of its own, so the result is {unused!r}", UserWarning
        )
    return unused


def _fold(name: str) -> str:
    """Give the form in which names that look alike are equal."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def find_all(titles: Sequence[str], patterns: Sequence[str], option: Parameter) -> dict[int, None]:
    """Resolve names, lists `a,b` and ranges `a:c`, in order. A name that exists is taken whole."""
    known = set(map(_fold, titles)) if patterns else set()
    positions: list[int] = []
    for pattern in patterns:
        for item in [pattern] if _fold(pattern) in known else pattern.split(","):
            ends = [item] if _fold(item) in known else item.split(":", 1)
            found = [find_column(titles, end, option) for end in ends]
            positions += range(min(found), max(found) + 1)
    return dict.fromkeys(positions)
