"""Every estimator gives the same bits from threads, forks and workers, and after pickling."""

import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

import entroscale as es
from entroscale.io import Table, read_table, write_rows
from tests.io.examples import EXAMPLES, ROWS

MANY_ROWS = np.random.default_rng(0).standard_t(4, (3000, 20))


def results(path):
    """Use every class, a job of several blocks, and the files."""
    found = [use(make()) for make, use in EXAMPLES.values()]
    found.append(es.EntropicAffinity(5, n_jobs=2).fit(MANY_ROWS).bandwidth_)
    write_rows(path, Table(ROWS), {"x": ROWS[:, 0], "y": ROWS[:, 1]})
    return [*found, read_table(path).rows]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return results(tmp_path_factory.mktemp("alone") / "rows.csv")


def test_eight_threads_that_write_one_file(expected, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(list(pool.map(results, [tmp_path / "a.csv"] * 8)), [expected] * 8)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_fork_after_use(expected, tmp_path):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(results, [tmp_path / "a.csv"]).get(timeout=600)
    np.testing.assert_equal(found, expected)


def test_joblib_with_mapped_input():
    jobs = [joblib.delayed(es.EntropicAffinity(5).fit)(MANY_ROWS)] * 2
    alone = es.EntropicAffinity(5).fit(MANY_ROWS)
    for graph in joblib.Parallel(2, max_nbytes=1000)(jobs):
        np.testing.assert_array_equal(graph.bandwidth_, alone.bandwidth_)


@pytest.mark.parametrize("name", EXAMPLES)
def test_pickling(name):
    make, use = EXAMPLES[name]
    fitted = make()
    np.testing.assert_array_equal(use(pickle.loads(pickle.dumps(fitted))), use(fitted))
