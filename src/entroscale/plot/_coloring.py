"""Colours for labels and for numbers, the same in pictures and in the report."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize, to_hex

from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_floats
from entroscale.preparation import means_gap

MISSING = "#c4c4c4"
COLORMAP = "viridis"
_TAB20 = [to_hex(color) for color in colormaps["tab20"](range(20))]
_DISTINCT = [
    # Grey is kept for the unlabelled rows.
    *({"#7f7f7f": "#1b2a49", "#c7c7c7": "#ffd92f"}.get(c, c) for c in _TAB20[::2] + _TAB20[1::2]),
    *(
        to_hex(colormaps["tab20b"](hue + shade))
        for shade in (0, 2, 1, 3)
        for hue in range(0, 20, 4)
    ),
]
_SHADES = 63
_MOST_CLASSES = 20
_LONGEST_TEXT = 40


@dataclass(frozen=True)
class Categories:
    """Row i has the name `names[codes[i]]` and the colour `palette[codes[i]]`.

    Unlabelled rows, if there are any, make the last category.
    """

    codes: Array
    palette: list[str]
    names: list[str]
    counts: Array

    @property
    def unlabelled(self) -> int | None:
        """The code of the unlabelled rows, if there are any."""
        return len(self.palette) - 1 if self.palette[-1] == MISSING else None

    def largest(self, limit: int) -> Array:
        """Give the codes of the largest categories, in order."""
        return np.sort(np.argsort(-self.counts, stable=True)[:limit])


@dataclass(frozen=True)
class Scale:
    """Row i has the colour `palette[codes[i]]`. The last colour is that of NaN.

    Numbers that came as text keep it in `texts`, so that 12.50 is not shown as 12.5.
    """

    codes: Array
    palette: list[str]
    values: Floats
    norm: Normalize
    texts: list[str] | None = None

    def ticks(self) -> list[str]:
        """Give the numbers at the start, the middle and the end of the colours."""
        places = self.norm.inverse(np.linspace(0, 1, 3))
        return [tick(place, float(np.diff(places).min())) for place in places]


def tick(value: float, step: float = np.inf) -> str:
    """Write a number in three digits, or more if it is large or a `step` is too small for them."""
    if not 0 < abs(value) < np.inf or abs(value) < 1e-9 * step < np.inf:
        return "0" if np.isfinite(value) else str(value)
    decimals = 2 - int(np.floor(np.log10(abs(value))))
    if 0 < step < abs(value):
        decimals = max(decimals, 1 - int(np.floor(np.log10(step))) - (step >= 1))
    if not 1e-5 <= abs(value) < 1e15:
        return f"{value:.3g}"
    return np.format_float_positional(float(value), max(decimals, 0), trim="-")


def per_row(entries: Any, n: int, name: str) -> Array:
    """Require one entry for each row."""
    array = np.asarray(entries, dtype=None if hasattr(entries, "dtype") else object)
    if array.shape != (n,):
        raise ValueError(
            f"{name} must have one entry for each of {n} rows; got shape {array.shape}"
        )
    return array


def as_flags(entries: Any, n: int, name: str) -> Array:
    """Require true or false for each row. A detector's −1 and 1 would both pass for true."""
    flags = per_row(entries, n, name)
    if not np.isin(flags, (0, 1)).all():
        raise ValueError(f"{name} must be true or false for each row")
    return flags.astype(bool)


def categorize(labels: Array) -> Categories:
    """Group labels by their text, in natural order. None, NaN and "" are unlabelled."""
    if labels.dtype.kind in "biuf":
        distinct, codes = np.unique(labels, return_inverse=True)
        texts = [_text(label) for label in distinct.tolist()]
        names = [text for text in texts if text]
    else:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(label, len(seen)) for label in labels.tolist()])
        texts = [_text(label) for label in seen]
        names = sorted(set(texts) - {""}, key=_natural_order)
    numbers = {name: number for number, name in enumerate([*names, ""])}
    codes = np.array([numbers[text] for text in texts])[codes]
    palette = [_DISTINCT[number % len(_DISTINCT)] for number in range(len(names))]
    if "" in texts:
        names, palette = [*names, "(unlabelled)"], [*palette, MISSING]
    return Categories(codes, palette, names, np.bincount(codes))


def scale(values: Any) -> Scale:
    """Colour numbers between their 1st and 99th percentiles, in logarithms if they span 30-fold."""
    given = np.asarray(values)
    texts = given.tolist() if given.size and all(isinstance(v, str) for v in given) else None
    numbers = as_floats(values if texts is None else read_numbers(texts), "values")
    numbers = numbers.astype(np.float64, copy=False)
    finite = numbers[np.isfinite(numbers)] if np.isfinite(numbers).any() else np.zeros(1)
    low, high = np.quantile(finite, [0.01, 0.99])
    if low == high:
        low, high = finite.min(), finite.max()
    if low == high:
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    # Probabilities read best on a plain scale, however small the least of them is.
    is_wide = 0 < 30 * low < high and not 0.1 < finite.max() <= 1
    norm = (LogNorm if is_wide else Normalize)(low, high)
    shares = np.asarray(norm(np.clip(np.nan_to_num(numbers, nan=low), low, high)))
    codes = np.where(np.isnan(numbers), _SHADES, np.rint(shares * (_SHADES - 1))).astype(np.uint8)
    palette = [to_hex(color) for color in colormaps[COLORMAP](np.linspace(0, 1, _SHADES))]
    # The page writes a single-precision number in the digits that it really has.
    kept = given if given.dtype == np.float32 else numbers
    return Scale(codes, [*palette, MISSING], kept, norm, texts)


def read_numbers(texts: list[str]) -> Floats:
    """Give the numbers that some texts stand for, with NaN for the gaps."""
    try:
        return np.array([np.nan if means_gap(text.strip()) else float(text) for text in texts])
    except ValueError as error:
        raise ValueError(f"values must be real numbers: {error}") from None


def holds_amounts(label: Array) -> bool:
    """Tell whether a label suits a ramp: it has fractions, or many numbers that are no codes."""
    texts = list(map(str, set(label.tolist())))
    try:
        numbers = read_numbers(texts)
    except ValueError:
        return False
    distinct = np.unique(numbers[~np.isnan(numbers)])
    is_padded = any(re.match(r"0\d", text) for text in texts)
    if is_padded or len(distinct) < 3 or np.abs(distinct).max() >= 2**53:
        return False
    counts_classes = distinct[0] <= 1 and (np.diff(distinct) == 1).all()
    return bool((distinct % 1).any() or (len(distinct) > _MOST_CLASSES and not counts_classes))


def shortened(text: str, limit: int = _LONGEST_TEXT) -> str:
    """Fit text on one short line."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 2 * limit]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def _text(label: object) -> str:
    if isinstance(label, str):
        return label
    if isinstance(label, float) and label.is_integer():
        return str(int(label))  # Whole numbers turn into floats when a column has gaps.
    return "" if str(label) in ("None", "nan", "<NA>", "NaT") else str(label)


def _natural_order(text: str) -> tuple[list[str], str]:
    return [
        part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text.lower())
    ], text
