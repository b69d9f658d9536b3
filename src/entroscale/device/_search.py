"""Exact search on any device, in rounds that each settle most of the queries still open.

A round picks candidates by their scores and ranks them by float64 differences. The first round's
scores are coarse and quick. The later ones are float64, with ever more candidates.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from entroscale._core import progress
from entroscale._core.arrays import round_up
from entroscale.device._scores import DOUBLE, SINGLE, Format, Points, Scorer
from entroscale.device._tensors import blocks

# With fewer queries than this, a product's time goes into reading the rows.
_LEAST_QUERIES = 128


class Answers(NamedTuple):
    """What a round found for a block of queries."""

    asked: Tensor
    indices: Tensor
    distances: Tensor
    """In the scaled units of `Points`."""
    is_sure: Tensor


def coarse_round(points: Points, asked: Tensor, k: int) -> Iterator[Answers]:
    """Answer the queries `asked` from single-precision scores."""
    ids = torch.arange(len(points.rows), device=asked.device)
    return _round(points, asked, ids, k, _n_candidates(k), SINGLE)


def search(
    rows: Tensor,
    queries: Tensor | None,
    k: int,
    first_round: Callable[[Points, Tensor, int], Iterator[Answers]] = coarse_round,
) -> tuple[Tensor, Tensor]:
    """Give the indices and distances of the k nearest rows."""
    points = Points.of(rows, queries)
    n_queries, device = len(points.queries), rows.device
    indices = torch.empty((n_queries, k), dtype=torch.int64, device=device)
    distances = torch.empty((n_queries, k), dtype=torch.float64, device=device)

    def settle(round_: Iterator[Answers]) -> Tensor:
        """Keep a round's answers, and give the queries whose answers may be wrong."""
        unsure = []
        for answers in round_:
            indices[answers.asked], distances[answers.asked] = answers.indices, answers.distances
            unsure.append(answers.asked[~answers.is_sure])
            advance(len(answers.asked) - len(unsure[-1]))
        return torch.cat(unsure)

    n_candidates = _n_candidates(k)
    with (
        progress.task("Searching neighbours", n_queries) as advance,
        torch.autocast(device.type, enabled=False),
    ):
        asked = settle(first_round(points, torch.arange(n_queries, device=device), k))
        if len(asked):
            ids = _without_spare_copies(points, k + 1)
        while len(asked):
            n_candidates *= 2
            asked = settle(_round(points, asked, ids, k, n_candidates, DOUBLE))
    return indices, distances.div_(points.scale)


def _n_candidates(k: int) -> int:
    return k + k // 2 + 16


def _round(
    points: Points, asked: Tensor, ids: Tensor, k: int, n_candidates: int, form: Format
) -> Iterator[Answers]:
    """Answer the queries `asked` from among the rows `ids`."""
    if n_candidates >= len(ids):
        for block in blocks(len(asked), 16 * len(ids), ids.device):
            part = asked[block]
            nearest = _rank(points, part, ids.expand(len(part), -1), k)
            yield Answers(part, *nearest, torch.ones_like(part, dtype=torch.bool))
        return

    group_size = math.isqrt(len(ids) // n_candidates)
    scorer = Scorer(points, ids, round_up(len(ids), 8 * group_size), form)
    row_bytes = max(16 * n_candidates, 8 * points.rows.shape[1])
    for block in blocks(len(asked), row_bytes, ids.device, _LEAST_QUERIES):
        part = asked[block]
        queries = scorer.queries(part)
        places, cutoff = _highest_scores(queries.factor, scorer.factor, n_candidates, group_size)
        indices, distances = _rank(points, part, scorer.ids[places].sort().values, k)
        yield Answers(
            part, indices, distances, cutoff < scorer.least_score(queries, distances[:, -1])
        )


def _highest_scores(
    left: Tensor, right: Tensor, count: int, group_size: int
) -> tuple[Tensor, Tensor]:
    """Give the places of each query's highest scores, and a score that none of the others passes.

    They lie in the groups with the highest maxima, so `topk`, which is slow, sees few scores.
    """
    n_groups = len(right) // group_size
    places = left.new_empty((len(left), count), dtype=torch.int64)
    cutoff = left.new_empty(len(left))
    # The scores have no temporaries of their own size, so their blocks can be larger than others.
    parts = list(blocks(len(left), len(right) * right.itemsize // 4, left.device, _LEAST_QUERIES))
    room = left.new_empty((parts[0].stop, len(right)))
    for part in parts:
        scores = torch.mm(left[part], right.T, out=room[: part.stop - part.start])
        scores = scores.view(-1, group_size, n_groups)
        groups = scores.amax(dim=1).topk(count, sorted=False).indices
        members = scores.gather(2, groups[:, None].expand(-1, group_size, -1))
        highest, chosen = members.flatten(1).topk(count, sorted=False)
        places[part] = chosen // count * n_groups + groups.gather(1, chosen % count)
        cutoff[part] = highest.amin(dim=1)
    return places, cutoff


def _rank(points: Points, asked: Tensor, candidates: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Give the nearest k of each query's candidates. Those ascend, so ties go to the lower row."""
    distances = candidates.new_empty(candidates.shape, dtype=torch.float64)
    n_columns = points.rows.shape[1]
    # On a GPU the order of a sum follows its address, and copies of a row must tie to the last bit.
    width = round_up(n_columns, 8)
    for block in blocks(len(asked), 8 * candidates.shape[1] * width, asked.device):
        chosen = candidates[block]
        padded = distances.new_empty((*chosen.shape, width))
        near, padded[..., n_columns:] = padded[..., :n_columns], 0
        near.copy_(points.rows.index_select(0, chosen.flatten()).view(near.shape))
        query = points.queries[asked[block], None].double() * -points.scale
        torch.add(query, near, alpha=points.scale, out=near)
        distances[block] = vector_norm(padded, dim=2)
    if points.are_same:
        distances.masked_fill_(candidates == asked[:, None], torch.inf)
    distances, order = distances.sort(stable=True)
    return candidates.gather(1, order[:, :k]), distances[:, :k]


def _without_spare_copies(points: Points, n_kept: int) -> Tensor:
    """Give the rows that have fewer than `n_kept` earlier copies. No other is ever a neighbour."""
    rows = points.rows
    random = torch.Generator(rows.device).manual_seed(0)
    weights = torch.rand(rows.shape[1], generator=random, dtype=torch.float64, device=rows.device)
    parts = list(blocks(len(rows), 8 * rows.shape[1], rows.device))
    keys = torch.cat([(points.centred(rows[part]) * weights).sum(dim=1) for part in parts])
    order = keys.argsort(stable=True)
    before = order.roll(1)
    repeats = torch.cat([(rows[order[part]] == rows[before[part]]).all(dim=1) for part in parts])
    places = torch.arange(len(rows), device=rows.device)
    run_starts = places.masked_fill(repeats & (before < order), 0).cummax(dim=0).values
    return order[places - run_starts < n_kept].sort().values
