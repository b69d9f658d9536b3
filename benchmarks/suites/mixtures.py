"""The mixture of t models, beside studenttmixture."""

from functools import partial

import entroscale as es
from benchmarks.accuracy.mixtures import peer_fit, planted
from benchmarks.harness import Case, Peer


def our_fit(k, rows):
    return es.StudentMixture(k).fit(rows)


def is_no_less_likely(rows, ours, theirs):
    gain = ours.score(rows) - theirs.score(rows)
    assert gain >= 0, f"our log likelihood is {-gain:.1e} a row lower"
    return f"our log likelihood is {gain:.0e} a row higher"


def first_rows(rows):
    return rows[:10_000]


def case(n, d, k, spread, floor):
    return Case(
        f"mixture of {k} t, {n:,}×{d}",
        partial(planted, n, d, k, spread, 2, (3, 10)),
        partial(our_fit, k),
        [Peer("studenttmixture", partial(peer_fit, k), floor)],
        is_no_less_likely,
        first_rows,
    )


CASES = [case(100_000, 20, 8, spread=3, floor=3)]
