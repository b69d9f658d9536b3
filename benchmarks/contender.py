"""A contender's own process, which is stopped between its turns so that no idle thread spins."""

import multiprocessing
import os
import resource
import time
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import psutil

_here = SimpleNamespace()


def peak_gib():
    # getrusage would report the parent's peak, which a child inherits on Linux.
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**20


class Contender:
    """It starts to load its data and to warm up at once. `times` has the seconds of each run."""

    def __init__(self, load, warm_up, run):
        self.times, self.is_over_time, self.error = [], False, None
        self._pool = ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))
        self._pid = self._pool.submit(os.getpid)
        self._warmed = self._pool.submit(_warm_up, load, warm_up, run)

    @property
    def seconds(self):
        return min(self.times)

    @property
    def is_live(self):
        return not (self.is_over_time or self.error)

    def await_warm_up(self, limit):
        with self._turn():
            self._warmed.result(limit)

    def take_turn(self, n_runs, limit):
        """Time some runs in a row. Passing the limit ends the contender."""
        wanted = len(self.times) + n_runs
        with self._turn():
            try:
                while missing := wanted - len(self.times):
                    self.times += self._pool.submit(_time, missing).result(limit)
            except TimeoutError:
                self.times.append(limit)
                self.is_over_time = True

    def outcome(self):
        """Give the peak memory and the last result."""
        with self._turn():
            return self._pool.submit(_outcome).result()
        return None, None

    def close(self):
        is_idle = self.is_live and self._warmed.done()
        self._signal(psutil.Process.resume if is_idle else psutil.Process.kill)
        self._pool.shutdown(cancel_futures=True)

    @contextmanager
    def _turn(self):
        self._signal(psutil.Process.resume)
        try:
            yield
        except Exception as error:  # One contender's failure must not cost the others' figures.
            self.error = error
        except BaseException as interruption:
            self.error = interruption
            raise
        finally:
            self._signal(psutil.Process.suspend if self.is_live else psutil.Process.kill)

    @cached_property
    def _process(self):
        return psutil.Process(self._pid.result())

    def _signal(self, send):
        with suppress(psutil.NoSuchProcess, BrokenExecutor):
            for member in [*self._process.children(recursive=True), self._process]:
                with suppress(psutil.NoSuchProcess):
                    send(member)


def _warm_up(load, warm_up, run):
    os.dup2(2, 1)  # What a library prints must not land in the table.
    warnings.simplefilter("ignore")
    _here.data, _here.run, _here.is_first = load(), run, True
    run(warm_up(_here.data))


def _time(n_runs):
    """Give the times of so many runs. The very first comes alone, and not at all if it compiled."""
    from numba.core.event import install_timer  # noqa: TID251

    if not _here.is_first:
        return [_time_once() for _ in range(n_runs)]
    # Large data can reach code that the warm-up did not.
    _here.is_first, compiling = False, []
    with install_timer("numba:compiler_lock", compiling.append):
        seconds = _time_once()
    return [seconds] if sum(compiling) < 0.02 * seconds else []


def _time_once():
    _here.result = None  # The last result must not count towards this run's memory.
    start = time.perf_counter()
    _here.result = _here.run(_here.data)
    return time.perf_counter() - start


def _outcome():
    of_commands = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    return max(peak_gib(), of_commands), _here.result
