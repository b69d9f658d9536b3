import numba
import numpy as np
import pytest

from entroscale.neighbors._sort import SortSpace, sort_pairs

KEYS = {
    "spread": lambda random, n: random.normal(size=n),
    "tied": lambda random, n: random.integers(5, size=n) - 2.0,
    "equal": lambda random, n: np.full(n, 3.0),
    "a hair apart beside a far one": lambda random, n: np.append(1 + 1e-15 * random.random(n), 9)[
        1:
    ],
    "infinite": lambda random, n: random.choice([-np.inf, 0, 1e-310, 1, 1.7e308, np.inf], n),
    "tiny": lambda random, n: 1e-320 * random.integers(50, size=n),
}


@numba.njit
def sort(keys, ids, n, space):
    sort_pairs(keys, ids, n, space)


@pytest.mark.parametrize("kind", KEYS)
def test_pairs_are_sorted_by_key_and_then_by_id(kind):
    random = np.random.default_rng(0)
    for n in *range(70), 127, 128, 129, 1000, 5000:
        keys, ids = KEYS[kind](random, n), random.permutation(n).astype(np.int32)
        order, padded = np.lexsort([ids, keys]), [np.pad(each, (0, 16)) for each in (keys, ids)]
        sort(*padded, n, SortSpace.for_pairs(n))
        np.testing.assert_array_equal(padded[0][:n], keys[order])
        np.testing.assert_array_equal(padded[1][:n], ids[order])
