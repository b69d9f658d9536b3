import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import joblib
import pytest
from threadpoolctl import threadpool_info

from entroscale._core import progress
from entroscale._core.blas import serial_blas
from entroscale._core.threads import map_blocks, thread_count


@pytest.mark.parametrize("n_jobs", [None, 1, 3, -1])
def test_blocks_come_back_in_order_and_no_thread_outlives_the_call(n_jobs):
    before = threading.active_count()
    assert map_blocks(lambda *block: block, 10, 4, n_jobs) == [(0, 4), (4, 8), (8, 10)]
    assert threading.active_count() <= before


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_stops_the_remaining_blocks(error):
    started = []

    def work(start, _):
        started.append(start)
        raise error

    with pytest.raises(error):
        map_blocks(work, 1000, 1, 4)
    assert len(started) <= 4


def test_progress_is_heard_from_every_thread():
    class Counter(progress.Reporter):
        def task(self, label, total):
            return nullcontext(heard.append)

    heard = []
    with progress.reporting_to(Counter()):
        map_blocks(lambda *_: None, 1001, 10, 4, "Counting")
    assert sum(heard) == 1001


def test_negative_counts_follow_scikit_learn():
    assert thread_count(-2) == max(1, thread_count(-1) - 1)
    assert thread_count(-1000) == 1


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"])
def test_every_cpu_means_the_share_that_was_granted(name, monkeypatch):
    monkeypatch.setenv(name, "1")
    assert (thread_count(-1), thread_count(3)) == (1, 3)


def test_joblibs_workers_take_their_share():
    n_workers = max(2, joblib.cpu_count())
    assert joblib.Parallel(n_workers)([joblib.delayed(thread_count)(-1)]) == [1]


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_blas_limit_is_lifted_by_another_thread_than_set_it():
    def outlast():
        with serial_blas():
            entered.set()
            left.wait()
            return blas_threads()

    with serial_blas():  # Loads SciPy's BLAS.
        entered, left = threading.Event(), threading.Event()
    before = blas_threads()
    with ThreadPoolExecutor(1) as pool:
        with serial_blas():
            later = pool.submit(outlast)
            entered.wait()
        left.set()
        assert later.result() == {1}
    assert blas_threads() == before


def test_a_blas_limit_holds_on_our_own_threads():
    with serial_blas():
        assert map_blocks(lambda *_: blas_threads(), 8, 1, 4) == [{1}] * 8
