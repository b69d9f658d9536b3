"""Columns that name rows, give the class or hold dates. They are no features, even as numbers."""

import re
from collections.abc import Callable, Mapping

import numpy as np

from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Floats
from entroscale._core.warnings import warn_caller

ROW_NAMES, CLASS, DATES, CODES = "row names", "class", "dates", "codes"

# A title is matched in lower case, with one space between its words.
_THING = (
    "account|animal|case|cell|client|cust|customer|emp|employee|gene|individual|invoice|item|"
    "member|movie|obs|observation|order|participant|passenger|patient|person|product|record|"
    "respondent|row|sample|serial|session|site|specimen|store|student|subject|ticket|transaction|user"
)
_IDENTIFIER = re.compile(
    rf"(.* )?(id|uid|uuid|guid|identifier|barcode)( (no|nr|num|number|code))?|id [a-z].*|"
    rf"seqn|mrn|[ps]id|entrez.*|case|participant|patient|sample|subject|"
    rf"(.* )?({_THING})( code)? ?(id|no|nr|num|number|code|key|index|idx)"
)
# These are no measurements, and are too private or too often shared to name the rows.
_CODE = re.compile(
    r"(.* )?(zip|plz|(post|postal|area)(?= ?code)|(tele)?phone|fax|ssn|fips|sku|isbn|ean|upc)"
    r"( ?(code|no|nr|num|number))?"
)
# A title that ends in a quantity or a unit is believed over what the numbers look like.
_QUANTITY = re.compile(
    r"(.* )?(age|amount|angle|children|concentration|cost|count|depth|distance|dose|duration|"
    r"frequency|height|length|mass|pressure|price|quantity|rank|rating|\w*rooms|score|size|speed|"
    r"temp|temperature|volume|wavelength|weight|width|years|days|hours)( [a-z])?|"
    r".* ([kmcn]m|[km]g|ml|ms|sec|k?hz|pct|percent|usd|eur)|.* (per|to date)( .*)?|"
    r"(n|num|number of) .*"
)
_POSITION = re.compile("index|idx|row|no|nr|obs")  # With repeats, these may be measurements.
_CLASS = re.compile(
    r"(.* )?(labels?|class(es)?|target|digit|clusters?|category|group|batch|species|cultivar|"
    r"variety|diagnosis|outcome|type|kind|truth|celltype|leiden|louvain)( (id|code|no|number))?|y"
)
_DATE = re.compile(
    r"(.* )?(\w*(?<!up)(?<!candi)(?<!vali)(?<!exu)date|datetime|timestamp|datum|fecha|dob)( .*)?"
)
_TIME = re.compile(r"(.* )?(time|day|created|updated|modified|when|ts|epoch)( .*)?|.* (at|on)")
_WORD_BREAKS = re.compile(r"[\W_]+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# From about 1980 to 2040: a spreadsheet's days, then YYYYMMDD, then Unix time in s, ms, µs and ns.
_SERIALS = [(29e3, 52e3), (1980e4, 2041e4), *((3e8 * 1e3**i, 2.3e9 * 1e3**i) for i in range(4))]
_EDGE = 3
_FEWEST_IN_ORDER, _FEWEST_SHUFFLED = 5, 20
_MOST_CLASSES = 30
_LEAST_CODE = 1000


def find_roles(titles: Mapping[int, str], values_of: Callable[[int], Floats]) -> dict[int, str]:
    """Give the role of each column that has one, by its title and its numbers, or by those alone.

    Args:
        titles: The columns to judge, by their positions.
        values_of: Gives the numbers that a column holds, with none for a gap or a word.
    """
    words, roles = _words(titles), {}
    for position, title in words.items():
        is_coordinate = title == "y" and "x" in words.values()
        if not is_coordinate and (role := _named_role(title, position, values_of)):
            roles[position] = role
    rest = [position for position in titles if position not in roles]
    # Row numbers and classes stand near an end. In a square matrix, every column is a point's.
    edges = {at: values_of(at) for at in rest[:_EDGE] + rest[-_EDGE:]}
    edges = {at: values for at, values in edges.items() if values.size}
    if len(edges) < 2 or len(titles) == max(map(len, edges.values())):
        return roles
    measured = {at for at in edges if _QUANTITY.fullmatch(words.get(at, ""))}
    for position in next(iter(edges)), next(reversed(edges)):
        if len(edges) > 1 and position not in measured and _numbers_rows(edges[position]):
            roles[position] = ROW_NAMES
            del edges[position]
    coded = [position for position, values in edges.items() if _is_coded(values)]
    # Among counts or pixels, a column with few values is nothing special.
    stands_out = len(coded) == 1 and len(edges) > 2 and not all(map(_is_whole, edges.values()))
    if stands_out and coded[0] in {min(edges), max(edges)} - measured:
        values, title = edges[coded[0]], titles[coded[0]]
        if np.count_nonzero(np.diff(values)) == np.ptp(values):  # The rows are sorted by it.
            roles[coded[0]] = CLASS
        elif title.isdecimal() or len(title) == 1:
            doubt = f"column {title!r} is used as a feature. If it is the class, name it in "
            warn_caller(Message(doubt, Parameter("label")), UserWarning)
    return roles


def suspected_roles(titles: Mapping[int, str], values_of: Callable[[int], Floats]) -> set[int]:
    """Give the columns that may turn out to be names, codes or dates, from their first few rows."""
    words = _words(titles).items()
    named = {at for at, text in words if _CODE.fullmatch(text) or _named_role(text, at, values_of)}
    rest = [position for position in titles if position not in named]
    ends = {at: values_of(at) for at in rest[:1] + rest[-1:]}
    return named | {at for at, v in ends.items() if _is_whole(v) and len(np.unique(v)) == len(v)}


def _words(titles: Mapping[int, str]) -> dict[int, str]:
    named = ((at, title) for at, title in titles.items() if not title.isdecimal())
    return {at: _WORD_BREAKS.sub(" ", title).strip().lower() for at, title in named}


def _named_role(title: str, position: int, values_of: Callable[[int], Floats]) -> str | None:
    """A title is believed if the numbers allow it. A column with no numbers always does."""
    if title in ("label", "class", "target"):
        return CLASS
    if _CLASS.fullmatch(title) and _is_whole(values := values_of(position)):
        is_few = len(np.unique(values)) <= max(_MOST_CLASSES, len(values) ** 0.5)
        if is_few or title.endswith(" id"):
            return CLASS
    is_quantity = _QUANTITY.fullmatch(title)
    if _CODE.fullmatch(title) and not is_quantity and _is_whole(values := values_of(position)):
        return CODES if values.size and np.median(values) >= _LEAST_CODE else None
    if _IDENTIFIER.fullmatch(title) and not is_quantity and _is_whole(values_of(position)):
        return ROW_NAMES
    if _POSITION.fullmatch(title) and _is_whole(values := values_of(position)):
        return ROW_NAMES if len(np.unique(values)) == len(values) else None
    if _DATE.fullmatch(title):
        spans = _SERIALS if is_quantity else [(1e4, np.inf)]  # Less is a span of days.
    elif title in ("year", "yr"):
        spans = [(1800, 2100)]
    elif _TIME.fullmatch(title):
        spans = _SERIALS[2:] if is_quantity else _SERIALS  # Only Unix time comes with a unit.
    else:
        return None
    values = values_of(position)
    return DATES if any(((low <= values) & (values <= high)).all() for low, high in spans) else None


def _is_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def _numbers_rows(values: Floats) -> bool:
    """No measurement gives distinct whole numbers that fill half of their range."""
    if len(values) < _FEWEST_IN_ORDER or not _is_whole(values) or np.ptp(values) >= 2 * len(values):
        return False
    if (np.diff(values) == 1).all():
        return True
    return len(values) >= _FEWEST_SHUFFLED and len(np.unique(values)) == len(values)


def _is_coded(values: Floats) -> bool:
    """Tell a few whole numbers that start at 0 or 1."""
    is_few = 1 <= np.ptp(values) < min(_MOST_CLASSES, len(values) // 4)
    return bool(values.min() in (0, 1) and is_few) and _is_whole(values)
