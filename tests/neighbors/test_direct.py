import numpy as np
import pytest

import entroscale as es


@pytest.mark.parametrize("n_columns", [3, 50, 1024, 1100])
def test_a_lone_query_gets_the_bits_that_it_gets_among_many(n_columns):
    X, queries = np.random.default_rng(0).normal(size=(2, 600, n_columns))
    many, one = (es.nearest_neighbors(X, 10, queries=asked) for asked in (queries, queries[:1]))
    np.testing.assert_array_equal(one.indices, many.indices[:1])
    np.testing.assert_array_equal(one.distances, many.distances[:1])
