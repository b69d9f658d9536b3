import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq

import entroscale as es
from tests.affinity import oracle

HARD = oracle.hard_rows()
TIED_ROW = [[0.0] * 29 + [1.0] * 61]


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("perplexity", [1, 1.01, 2, 4.5, 30, 89.5, 90])
def test_tight_bounds_bracket_the_root(name, perplexity):
    lower, upper = es.precision_bounds(HARD[name], perplexity)
    _, root = oracle.solve(HARD[name], perplexity)
    assert np.all(lower <= root)
    assert np.all(root <= upper)


def test_the_upper_bound_holds_with_ties_where_the_papers_fails():
    assert es.calibrate(TIED_ROW, 30).precision == pytest.approx(6.0808, abs=1e-4)
    assert es.precision_bounds(TIED_ROW, 30)[1] == pytest.approx(9.448096688, abs=1e-9)
    assert es.precision_bounds(TIED_ROW, 30, method="paper")[1] == pytest.approx(5.5872, abs=1e-4)


@pytest.mark.parametrize(("size", "perplexity"), [(90, 30), (90, 4.5), (2, 1.5), (250, 1.01)])
def test_the_papers_bounds_are_its_equations(size, perplexity):
    rows = np.sort(np.random.default_rng(0).chisquare(3, (20, size)), axis=1)
    first, second, last = rows[:, [0, 1, -1]].T
    spare = np.log(size / perplexity)
    low = np.maximum(
        size / (size - 1) * spare / (last - first), np.sqrt(spare / (last**2 - first**2))
    )
    entropy = np.log(min(np.sqrt(2 * size), perplexity))
    p = brentq(lambda p: 2 * (1 - p) * np.log(size / (2 * (1 - p))) - entropy, 0.75, 1 - 1e-12)
    high = np.log(p / (1 - p) * (size - 1)) / (second - first)

    lower, upper = es.precision_bounds(rows[:, ::-1], perplexity, method="paper")
    assert_allclose(lower, low)
    assert_allclose(upper, high)
    _, root = oracle.solve(rows, perplexity)
    assert np.all((lower < root) & (root < upper))


@pytest.mark.parametrize("method", ["tight", "paper"])
def test_both_bounds_are_the_precision_where_it_is_zero_or_infinite(method):
    rows = [[1, 2, np.inf], [1, 1, 2], [1, 1, 1], [np.inf] * 3, [5, 5, 5]]
    for bound in es.precision_bounds(rows, [2, 2, 2, 2, 3], method=method):
        assert_array_equal(bound, [0, np.inf, np.inf, 0, 0])


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="row 0, column 1"):
        es.precision_bounds([[1, -1, 3]], 2)
    with pytest.raises(ValueError, match="method"):
        es.precision_bounds([[1, 2, 3]], 2, method="loose")


@pytest.mark.parametrize("spare", [1e-3, 1e-9, 1e-13])
def test_two_neighbours_with_a_perplexity_just_under_two(spare):
    lower, upper = es.precision_bounds([[0, 1]], 2 - spare)
    assert lower <= es.calibrate([[0, 1]], 2 - spare).precision <= upper
