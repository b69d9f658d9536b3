"""Scores that one matrix product gives, and a bound on how far rounding can move them.

For a query q, the score of a row y is q·y − |y|²/2 = (|q|² − |q − y|²)/2, so the nearest rows
score highest. Scores only pick candidates. A query's answer stands once every row left out is
known to score less than a row as near as its k-th neighbour could.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from entroscale._core.arrays import round_up
from entroscale.device._tensors import blocks, to_numpy
from entroscale.neighbors import power_of_two_scale

# No centred point is longer than this, so that float16 holds every score.
_RADIUS = 128.0
_PADDING_SCORE = -2 * _RADIUS**2
# |y|²/2 is split over this many spare columns, which hold it to float32's precision.
_NORM_COLUMNS = 3
_CENTRE_SAMPLE = 256


@dataclass(frozen=True)
class Points:
    """The rows and queries of one search, and the units in which it works.

    Attributes:
        rows: The points to search among.
        queries: The points to answer.
        are_same: Whether the queries are the rows, none of which is then its own neighbour.
        scale: A power of two, by which squares neither overflow nor vanish.
        centre: A point amid the scaled rows.
        zoom: The factor that takes scaled, centred points to within `_RADIUS`.
    """

    rows: Tensor
    queries: Tensor
    are_same: bool
    scale: float
    centre: Tensor
    zoom: float

    @classmethod
    def of(cls, rows: Tensor, queries: Tensor | None) -> Self:
        """Measure finite rows and queries."""
        named = {"x": rows} if queries is None else {"x": rows, "queries": queries}
        boxes = {name: torch.stack(table.aminmax(dim=0)).double() for name, table in named.items()}
        corners = {name: to_numpy(box) for name, box in boxes.items()}
        scales = [power_of_two_scale(box, name) for name, box in corners.items() if box.any()]
        scale = min(scales, default=1.0)
        # One far row would drag a mean away from all the others.
        centre = rows[:: -(-len(rows) // _CENTRE_SAMPLE)].sort(dim=0).values
        centre = centre[len(centre) // 2].double() * scale
        reach = np.abs(np.vstack(list(corners.values())) * scale - to_numpy(centre)).max(axis=0)
        zoom = _RADIUS / max(float(np.linalg.norm(reach)), 1e-150)
        return cls(rows, rows if queries is None else queries, queries is None, scale, centre, zoom)

    def centred(self, points: Tensor) -> Tensor:
        """Give points in float64, in the units of the scores."""
        return (points.double() * self.scale).sub_(self.centre).mul_(self.zoom)


class Format(NamedTuple):
    """How the factors of the product are held."""

    rounded: torch.dtype
    """The type that they are rounded to."""
    stored: torch.dtype
    """The type that they are then kept in."""
    column_multiple: int


# TF32, and PyTorch's other fast modes for float32, round the factors to no less than bfloat16.
# Rounding them that far ourselves leaves those modes nothing to change.
SINGLE = Format(torch.bfloat16, torch.float32, 8)
DOUBLE = Format(torch.float64, torch.float64, 4)
# For Triton's kernels, which sum in float32.
HALF = Format(torch.float16, torch.float16, 64)


class RoundedQueries(NamedTuple):
    """The left factor of the product, with what the bound needs to know of each query."""

    factor: Tensor
    lengths: Tensor
    shifts: Tensor
    """How far rounding moved it."""


class Scorer:
    """The right factor of the product, made from the rows `ids` and padded to `n_padded`.

    Attributes:
        factor: A rounded row, then −|y|²/2 in the spare columns.
        ids: The number of each of its rows, and −1 for padding.
    """

    def __init__(self, points: Points, ids: Tensor, n_padded: int, form: Format) -> None:
        self._points, self._form = points, form
        self._n_columns = n_columns = points.rows.shape[1]
        width = round_up(n_columns + _NORM_COLUMNS, form.column_multiple)
        self.ids = torch.nn.functional.pad(ids, (0, n_padded - len(ids)), value=-1)
        self.factor = points.rows.new_zeros((n_padded, width), dtype=form.stored)
        self.factor[len(ids) :, n_columns] = _PADDING_SCORE
        lengths, shifts = self._round(points.rows, ids, self.factor)
        self._largest_shift = shifts.max()
        rest = lengths.square_().mul_(-0.5)
        for column in range(n_columns, n_columns + _NORM_COLUMNS):
            self.factor[: len(ids), column] = piece = rest.to(form.rounded)
            rest = rest - piece

    def queries(self, asked: Tensor) -> RoundedQueries:
        """Make the left factor from the queries `asked`."""
        factor = self.factor.new_zeros((len(asked), self.factor.shape[1]))
        factor[:, self._n_columns : self._n_columns + _NORM_COLUMNS] = 1
        return RoundedQueries(factor, *self._round(self._points.queries, asked, factor))

    def least_score(self, queries: RoundedQueries, distances: Tensor) -> Tensor:
        """Give the least that the product can score a row within a scaled distance of a query."""
        apart = distances * self._points.zoom
        apart, slack = self._allow_for_rounding(queries, apart)
        return (queries.lengths.square() - apart.square()) / 2 - slack

    def greatest_distance(self, queries: RoundedQueries, scores: Tensor) -> Tensor:
        """Give about the greatest scaled distance at which a row can have a score."""
        apart = (queries.lengths.square() - 2 * scores).clamp_(min=0).sqrt_()
        apart, slack = self._allow_for_rounding(queries, apart)
        return (apart.square() + 2 * slack).sqrt_() / self._points.zoom

    def _allow_for_rounding(self, queries: RoundedQueries, apart: Tensor) -> tuple[Tensor, Tensor]:
        """Give how far apart two points can be once rounded, and the error of their score."""
        rounded = torch.finfo(self._form.rounded)
        summed = torch.finfo(torch.promote_types(self._form.stored, torch.float32))
        width = self.factor.shape[1]
        # A row near the query is about as long as it, so far rows do not loosen the bound.
        length = queries.lengths + queries.shifts + apart
        shift = 0.51 * rounded.eps * length + math.sqrt(width) * rounded.tiny
        shift = shift.minimum(self._largest_shift)
        # This allows for tensor cores, which truncate their sums and may flush tiny terms to 0.
        slack = 2 * (width + 8) * summed.eps * (length + shift).square()
        underflow = rounded.tiny + 2 * _RADIUS * width * summed.tiny
        return apart + queries.shifts + shift, slack + underflow

    def _round(self, points: Tensor, ids: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
        """Write points into `factor`, and give their lengths there and how far they moved."""
        lengths, shifts = points.new_empty((2, len(ids)), dtype=torch.float64)
        for block in blocks(len(ids), 8 * self._n_columns, points.device):
            centred = self._points.centred(points[ids[block]])
            rounded = centred.to(self._form.rounded).double()
            factor[block, : self._n_columns] = rounded
            lengths[block] = vector_norm(rounded, dim=1)
            shifts[block] = vector_norm(centred - rounded, dim=1)
        return lengths, shifts
