import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from threadpoolctl import threadpool_info

from entroscale import _progress
from entroscale._threads import map_blocks, serial_blas, thread_count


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
    class Counter(_progress.Reporter):
        def task(self, label, total):
            return nullcontext(heard.append)

    heard = []
    with _progress.reporting_to(Counter()):
        map_blocks(lambda *_: None, 1001, 10, 4, "Counting")
    assert sum(heard) == 1001


def test_negative_counts_follow_scikit_learn():
    assert thread_count(-2) == max(1, thread_count(-1) - 1)
    assert thread_count(-1000) == 1


def test_overlapping_blas_limits_leave_the_threads_as_they_were():
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    def hold(_):
        with serial_blas():
            together.wait()
            return min(counts())

    with serial_blas():  # Loads SciPy's BLAS.
        together = threading.Barrier(4)
    before = counts()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(hold, range(4))) == [1] * 4
    assert counts() == before
