"""What sets groups of rows apart, in a form that holds no row's own values."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix, issparse
from scipy.spatial import KDTree

from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import as_floats
from entroscale.inference import marking_columns
from entroscale.plot._coloring import Categories
from entroscale.plot._geometry import sample

FEWEST_ROWS = 10
"""The summary of a smaller group would say too much about each of its rows."""

_MARKERS = 5
_GREATEST_EFFECT = 99.0
_MOST_PATCHES = 256
_MOST_COLUMNS = 200
_SAMPLE_ROWS = 20_000
_ROUNDS = 8
_SENTENCE_WORDS = 4


class Patches(NamedTuple):
    """Small parts of the map, from which the page describes any selection.

    Attributes:
        codes: Each row's patch.
        sizes: The number of rows in each patch.
        columns: The names of the columns that mark any patch.
        means: Each patch's mean in each of those columns, once it is standardized.
        squares: Its mean square.
    """

    codes: Array
    sizes: Array
    columns: list[str]
    means: Array
    squares: Array


@dataclass(frozen=True)
class Features:
    """The rows that were mapped, and their columns' names."""

    rows: Array | Sparse
    names: list[str]

    @classmethod
    def of(cls, rows: Any, names: Sequence[str] | None, n: int) -> "Features":
        """Take an array, a sparse matrix or a data frame."""
        matrix = csr_matrix(rows) if issparse(rows) else as_floats(rows, "features")
        if matrix.ndim != 2 or matrix.shape[0] != n:
            raise ValueError(f"features must have the map's {n} rows; got shape {matrix.shape}")
        numbered = [f"column {number}" for number in range(matrix.shape[1])]
        texts = list(map(str, getattr(rows, "columns", numbered) if names is None else names))
        if len(texts) != len(numbered):
            raise ValueError(f"feature_names must name {len(numbered)} columns; got {len(texts)}")
        return cls(matrix, texts)

    def markers(self, categories: Categories, listed: Array) -> dict[int, list[tuple[str, float]]]:
        """Give the columns that mark each listed category, with Cohen's d, by its code."""
        counts = categories.counts[listed]
        listed = listed[np.minimum(counts, len(categories.codes) - counts) >= FEWEST_ROWS]
        if not len(listed):
            return {}
        groups = np.full(len(categories.names), -1)
        groups[listed] = np.arange(len(listed))
        found = marking_columns(self.rows, self.names, groups[categories.codes], _MARKERS)
        limits = -_GREATEST_EFFECT, _GREATEST_EFFECT
        return {
            code: [(each.name, round(float(np.clip(each.effect, *limits)), 1)) for each in markers]
            for code, markers in zip(listed.tolist(), found, strict=True)
        }

    def patches(self, points: Floats) -> Patches | None:
        """Summarize the columns over small parts of the map, if it has the rows for that."""
        if len(points) < 2 * FEWEST_ROWS:
            return None
        codes = _patch_codes(points)
        sizes, columns = np.bincount(codes), self._telling_columns(codes)
        by_column = csc_matrix(self.rows[:, columns]) if issparse(self.rows) else None
        moments = np.zeros((2, len(sizes), len(columns)))
        for place, column in enumerate(columns):
            values = self.rows[:, column] if by_column is None else by_column[:, [place]].toarray()
            scores = _standardized(values.ravel().astype(np.float64))
            moments[:, :, place] = [np.bincount(codes, scores**power) / sizes for power in (1, 2)]
        means, squares = moments.round(3).astype(np.float32)
        return Patches(codes, sizes, [self.names[column] for column in columns], means, squares)

    def _telling_columns(self, codes: Array) -> list[int]:
        """Give all of a few columns. Of many, give each patch's best, then its second, and on."""
        if len(self.names) <= _MOST_COLUMNS:
            return list(range(len(self.names)))
        found = marking_columns(self.rows, list(map(str, range(len(self.names)))), codes, _MARKERS)
        ranked = [int(marker.name) for rank in zip_longest(*found) for marker in rank if marker]
        return list(dict.fromkeys(ranked))[:_MOST_COLUMNS]


def stop_words(names: list[str] | None) -> list[str] | None:
    """Give the words that are never keywords, if the names are sentences."""
    lengths = [len(name.split()) for name in (names or [""])[:: len(names or ()) // 1000 + 1]]
    if np.median(lengths) < _SENTENCE_WORDS:
        return None
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return sorted(ENGLISH_STOP_WORDS)


def _standardized(values: Floats) -> Floats:
    """Give each value's distance from the mean in standard deviations, and 0 for a gap."""
    is_known = np.isfinite(values)
    known = values[is_known]
    if not len(known) or known.min() == known.max():
        return np.zeros(len(values))
    return np.where(is_known, (values - known.mean()) / known.std(), 0)


def _patch_codes(points: Floats) -> Array:
    """Split a map by k-means. Patches with too few rows give them to their neighbours."""
    some = points[sample(np.arange(len(points)), _SAMPLE_ROWS)]
    centres = some[sample(np.arange(len(some)), min(_MOST_PATCHES, len(some) // (2 * FEWEST_ROWS)))]
    for _ in range(_ROUNDS):
        codes = np.unique(KDTree(centres).query(some)[1], return_inverse=True)[1]
        centres = np.column_stack([np.bincount(codes, axis) for axis in some.T])
        centres /= np.bincount(codes)[:, None]
    while True:
        sizes = np.bincount(KDTree(centres).query(some)[1], minlength=len(centres))
        if sizes.min() >= FEWEST_ROWS:
            return np.asarray(KDTree(centres).query(points)[1])
        centres = np.delete(centres, sizes.argmin(), axis=0)
