"""The first round of the search, fused so that no score reaches memory.

One pass over the products keeps the maxima of some groups of rows. The (k + 1)-th highest of
those, lowered for rounding, is a threshold that all k neighbours pass, and few other rows. A second
pass lists the rows that pass it. Those are ranked by float64 differences.
"""

from collections.abc import Iterator

import torch
import triton
from torch import Tensor

from entroscale._core.arrays import round_up
from entroscale.device import _triton
from entroscale.device._scores import HALF, Points, Scorer
from entroscale.device._search import Answers, coarse_round
from entroscale.device._tensors import blocks
from entroscale.device._triton import _products, _ranks

_MAX_NEIGHBORS = 1000
# With this many groups for each neighbour, about a tenth more rows than needed pass.
_GROUPS_PER_NEIGHBOR = 5


def fused_round(points: Points, asked: Tensor, k: int) -> Iterator[Answers]:
    """Answer the queries `asked`. One with more candidates than there is room for is unsure."""
    n_rows, device = len(points.rows), asked.device
    # The rows must fill the groups, and a query's candidates must fit one program.
    if k > _MAX_NEIGHBORS or n_rows < _n_groups(k):
        yield from coarse_round(points, asked, k)
        return
    # Shuffling spreads a query's neighbours over the groups, however the rows were sorted.
    ids = torch.randperm(n_rows, generator=torch.Generator(device).manual_seed(0), device=device)
    n_groups, room = _n_groups(k), triton.next_power_of_2(2 * k + 32)
    scorer = Scorer(points, ids, round_up(n_rows, n_groups), HALF)
    # The queries of a block must fill a GPU several times over.
    row_bytes = max(4 * room, scorer.factor.shape[1])
    for block in blocks(len(asked), row_bytes, device, _products.QUERIES.value):
        part = asked[block]
        queries = scorer.queries(part)
        with torch.cuda.device_of(part):  # type: ignore[no-untyped-call]
            maxima = _group_maxima(queries.factor, scorer.factor, n_groups)
            reached = maxima.topk(k + 1, sorted=False).values.amin(dim=1)
            del maxima
            least = scorer.least_score(queries, scorer.greatest_distance(queries, reached)).float()
            threshold = least.nextafter(torch.full_like(least, -torch.inf))
            candidates, counts = _passing(queries.factor, scorer, threshold, room)
            indices, distances = _rank(points, part, candidates, counts, k)
        is_complete = threshold < scorer.least_score(queries, distances[:, -1])
        yield Answers(part, indices, distances, is_complete & (counts <= room))


def _n_groups(k: int) -> int:
    return round_up(_GROUPS_PER_NEIGHBOR * (k + 1), _products.LISTED_AT_ONCE.value)


def _n_stages(factor: Tensor) -> int:
    # Wide queries stream through shared memory too, and three stages would overflow a small GPU's.
    return 3 if factor.shape[1] == HALF.column_multiple else 2


def _group_maxima(left: Tensor, right: Tensor, n_groups: int) -> Tensor:
    maxima = left.new_empty((len(left), n_groups), dtype=torch.float32)
    grid = triton.cdiv(len(left), _products.QUERIES.value), n_groups // _products.GROUPS.value
    _products.keep_maxima[grid](
        left,
        right,
        maxima,
        len(left),
        len(right),
        n_groups,
        left.shape[1],
        num_stages=_n_stages(left),
    )
    return maxima


def _passing(left: Tensor, scorer: Scorer, threshold: Tensor, room: int) -> tuple[Tensor, Tensor]:
    """Give the rows that pass each query's threshold, and their count, or more than `room`."""
    n_queries, right = len(left), scorer.factor
    words = left.new_empty((n_queries, room), dtype=torch.int64)
    n_words = left.new_empty((n_queries, _products.LISTS.value), dtype=torch.int32)
    _products.list_passing[(triton.cdiv(n_queries, _products.QUERIES.value),)](
        left,
        right,
        threshold,
        words,
        n_words,
        n_queries,
        len(right),
        left.shape[1],
        room,
        num_stages=_n_stages(left),
    )
    candidates, counts = torch.full_like(words, -1, dtype=torch.int32), n_words.new_empty(n_queries)
    rows = max(1, _triton.TILE // room)
    _ranks.unpack[(triton.cdiv(n_queries, rows),)](
        words, n_words, scorer.ids, candidates, counts, n_queries, rows, room
    )
    return candidates, counts


def _rank(
    points: Points, asked: Tensor, candidates: Tensor, counts: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    n_queries, room = candidates.shape
    measured = torch.empty_like(candidates, dtype=torch.float64)
    n_columns = points.rows.shape[1]
    columns = min(triton.next_power_of_2(n_columns), 32)
    pairs = _triton.TILE // columns
    _ranks.measure[(triton.cdiv(candidates.numel(), pairs),)](
        points.rows,
        points.queries,
        asked,
        candidates,
        measured.new_full((1,), points.scale),  # A number would be passed as a float32.
        measured,
        candidates.numel(),
        n_columns,
        points.are_same,
        room,
        pairs,
        columns,
    )
    indices = asked.new_full((n_queries, k), -1)
    distances = measured.new_full((n_queries, k), torch.inf)
    rows = max(1, _triton.TILE // room)
    _ranks.keep_nearest[(triton.cdiv(n_queries, rows),)](
        candidates, measured, counts, indices, distances, n_queries, k, rows, room
    )
    return indices, distances
