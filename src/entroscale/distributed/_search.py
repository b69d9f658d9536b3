"""The steps of the search. Each is one task, and changes none of its arguments.

A group first searches itself, which gives each row a radius: its k-th distance so far. A row is
then sent to just those groups whose planes are within that radius, and only nearer rows come back.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.compile import strict_kernel
from entroscale._core.typing import Array, Floats
from entroscale.distributed._groups import Group, Planes


class Found(NamedTuple):
    """The nearest rows so far to the rows `ids`, padded with −1 and inf."""

    ids: Array
    indices: Array
    distances: Floats


class Question(NamedTuple):
    """Rows that may have neighbours in another group, with their positions in their own."""

    positions: Array
    rows: Array
    radii: Floats


class Answer(NamedTuple):
    """The row at `positions[i]` is offered the neighbours from `starts[i]` to `starts[i + 1]`."""

    positions: Array
    starts: Array
    indices: Array
    distances: Floats


def search_own(group: Group, *, k: int) -> Found:
    """Find each row's nearest within its group."""
    n_rows = len(group.ids)
    if group.index is not None and n_rows > k:
        found = group.index.search(k)
        _renumber(found.indices.reshape(-1), read_only(group.ids))
        return Found(group.ids, found.indices, found.distances)
    indices, distances = np.full((n_rows, k), -1, np.int32), np.full((n_rows, k), np.inf)
    if n_rows > 1:
        _, indices[:, : n_rows - 1], distances[:, : n_rows - 1] = search_own(group, k=n_rows - 1)
    return Found(group.ids, indices, distances)


def ask(group: Group, found: Found, planes: Planes) -> Question:
    """Pick the rows that the group with these planes must see."""
    positions = group.near(planes, found.distances[:, -1])
    return Question(positions, group.rows[positions], found.distances[positions, -1])


def answer(group: Group, question: Question, *, k: int) -> Answer:
    """Find the group's rows that lie within the radius of each row in the question."""
    indices, distances = np.empty((0, 0), np.int32), np.empty((0, 0))
    if group.index is not None and len(question.rows):
        found = group.index.search(min(k, len(group.ids)), question.rows, within=question.radii)
        indices, distances = found.indices, found.distances
    starts = np.zeros(len(indices) + 1, np.int64)
    _pack(indices, distances, starts)
    offered = np.flatnonzero(np.diff(starts))
    return Answer(
        question.positions[offered],
        np.append(starts[offered], starts[-1]),
        group.ids[indices.ravel()[: starts[-1]]],
        distances.ravel()[: starts[-1]].copy(),
    )


def merge(found: Found, answers: Sequence[Answer], *, span: tuple[int, int]) -> Found:
    """Take up the neighbours on offer to the rows whose numbers lie in `span`, and give those."""
    start, stop = np.searchsorted(found.ids, np.array(span, found.ids.dtype))
    merged = Found(*(array[start:stop].copy() for array in found))
    for positions, starts, indices, distances in answers:
        first, last = np.searchsorted(positions, [start, stop])
        # What came from another worker may be read-only, and Numba compiles for each kind.
        offers = map(read_only, (starts[first : last + 1], indices, distances))
        _take_up(merged.indices, merged.distances, positions[first:last] - start, *offers)
    return merged


def gather(parts: Sequence[Found], start: int, stop: int) -> tuple[Array, Floats]:
    """Put a block's neighbours back in the order of its rows."""
    ids = np.sort(np.concatenate([part.ids for part in parts]))
    if not np.array_equal(ids, np.arange(start, stop)):
        raise ValueError("x gave other values when a lost part of it was computed again")
    shape = len(ids), parts[0].indices.shape[1]
    indices, distances = np.empty(shape, np.int32), np.empty(shape)
    for part in parts:
        places = part.ids - start
        indices[places], distances[places] = part.indices, part.distances
    return indices, distances


@strict_kernel
def _renumber(indices: Array, ids: Array) -> None:
    """Turn positions in a group into row numbers."""
    for at in range(len(indices)):
        indices[at] = ids[np.uint32(indices[at])]  # Unsigned, so that no wrapping is compiled in.


@strict_kernel
def _pack(indices: Array, distances: Floats, starts: Array) -> None:
    """Move the entries that are not padding to the front, and note where each row's begin."""
    flat_indices, flat_distances, end = indices.reshape(-1), distances.reshape(-1), 0
    for row in range(len(indices)):
        for at in range(indices.shape[1]):
            if indices[row, at] < 0:
                break
            flat_indices[end], flat_distances[end] = indices[row, at], distances[row, at]
            end += 1
        starts[row + 1] = end


@strict_kernel
def _take_up(
    indices: Array, distances: Floats, rows: Array, starts: Array, ids: Array, lengths: Floats
) -> None:
    """Merge two sorted lists for each row, from the far end, and keep the nearest k in place."""
    k = indices.shape[1]
    for at in range(len(rows)):
        row, first = rows[at], starts[at]
        own, offer = k - 1, starts[at + 1] - 1
        while offer >= first:
            index, distance, place = ids[offer], lengths[offer], own + 1 + offer - first
            if own >= 0 and (distances[row, own], indices[row, own]) > (distance, index):
                index, distance = indices[row, own], distances[row, own]
                own -= 1
            else:
                offer -= 1
            if place < k:
                indices[row, place], distances[row, place] = index, distance
