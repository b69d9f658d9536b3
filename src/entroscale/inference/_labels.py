"""Which labels are classes, and which stand for none. The estimator and the command share this."""

from numbers import Real
from typing import Any

import numpy as np

from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Array

UNLABELLED = -1
# How NumPy and pandas write a gap or −1 when they turn an array into text.
_SPELLINGS = {"nan": "", "NaN": "", "<NA>": "", "NaT": "", "-1.0": "-1"}
_USUAL_MARKS = {"", "-1", "na", "n/a", "#n/a", "nan", "?"}


def encode_labels(
    labels: Array, unlabelled: Any = None, *, reserved: Any = ""
) -> tuple[Array, Array]:
    """Give the sorted classes, and each row's place among them or −1.

    A gap is never a class. One of the usual marks stands for none if it is the only one. Of two,
    one may be a class, as NA is among continents, so they are refused.

    Args:
        labels: One for each row, of any type.
        unlabelled: The mark for none, in place of the usual ones.
        reserved: A label that counts as a gap.
    """
    if labels.dtype.kind in "biuf":
        values, places = np.unique(labels, return_inverse=True)
    else:
        seen: dict[Any, int] = {}
        numbers = [seen.setdefault(_plain(label), len(seen)) for label in labels.tolist()]
        values, places = np.array(list(seen), object), np.array(numbers, np.intp)
    gap = _spelling(reserved)
    texts = ["" if text == gap else text for text in map(_spelling, values.tolist())]
    marks = _USUAL_MARKS.intersection(texts) if unlabelled is None else {"", _spelling(unlabelled)}
    if unlabelled is None and len(marks) > 1:
        found = [value for value, text in zip(values.tolist(), texts, strict=True) if text in marks]
        both = " and ".join(sorted(repr(str(each)) for each in found))
        advice = " which stands for no label, or give it '' if only empty cells do"
        raise ValueError(
            Message(f"the labels hold both {both}: say with ", Parameter("unlabelled"), advice)
        )
    is_class = np.array([text not in marks for text in texts], bool)
    known = values[is_class]
    if known.dtype == object:
        if len({isinstance(label, str) for label in known}) > 1:
            raise ValueError("y mixes text and numbers: give labels of one kind, and −1 for none")
        known = np.array(known.tolist())
    codes = np.full(len(values), UNLABELLED)
    classes, codes[is_class] = np.unique(known, return_inverse=True)
    return classes.astype(object) if classes.dtype.kind == "U" else classes, codes[places]


def decode_labels(classes: Array, codes: Array) -> Array:
    """Give the class at each place, and −1 at −1, in a type that can hold it."""
    labels: Array = classes[codes]
    if (codes < 0).any():
        if labels.dtype.kind not in "if":
            labels = labels.astype(np.int64 if np.can_cast(labels.dtype, np.int64) else object)
        labels[codes < 0] = UNLABELLED
    return labels


def _plain(label: object) -> object:
    """Give text or a number, with "" for None, NaN and pandas' NA."""
    if isinstance(label, str):
        return label
    if isinstance(label, bytes):
        return label.decode()
    if isinstance(label, Real | np.bool_):
        return label if label == label else ""
    if label is None or str(label) in _SPELLINGS:
        return ""
    raise ValueError(f"y holds {label!r}, but a label is a whole number or text: convert it")


def _spelling(label: object) -> str:
    """Write a label so that all the forms of one mark are equal."""
    label = _plain(label)
    text = str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()
    return text if text == "Na" else _SPELLINGS.get(text, text).casefold()  # Sodium is a class.
