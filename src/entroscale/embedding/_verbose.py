"""The progress that `verbose=True` shows."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from entroscale._core.progress import Advance, Reporter


class Lines(Reporter):
    """Prints a line at each tenth of a step, which suits notebooks and logs alike."""

    @contextmanager
    def task(self, label: str, total: int | None) -> Iterator[Advance]:
        done, began, lock = 0, time.perf_counter(), threading.Lock()

        def advance(units: int) -> None:
            nonlocal done
            with lock:
                before, done = done, done + units
                if total and 10 * done // total > 10 * before // total:
                    seconds = time.perf_counter() - began
                    print(f"{label}: {done / total:.0%} in {seconds:.1f} s", file=sys.stderr)

        yield advance
