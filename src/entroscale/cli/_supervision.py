"""Stopping at once, whatever the work is doing.

Python hears a signal only in its main thread, between its own steps. A main thread that only
waits would not do: SciPy's `eigh` and `svd` hold the GIL from start to end, for minutes on a
large matrix. So the work runs in a child process, and the process that the user started waits.
"""

import os
import signal
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from entroscale._core.drafts import remove_drafts
from entroscale.cli._terminal import Terminal

_SECONDS_TO_UNWIND = 1.0
INTERRUPTED = 130
CAN_SUPERVISE = hasattr(os, "fork")


def supervise(outputs: Sequence[Path], terminal: Terminal) -> None:
    """Return in a child process. The parent ends when it does, and removes what it left.

    The parent reports an interruption, since the child may be killed at any moment.
    """
    # Under nohup, or in the background, a signal that was ignored stays so.
    usual = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    stops = {number for number in usual if signal.getsignal(number) != signal.SIG_IGN}
    lifeline, held_by_parent = os.pipe()
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)  # Until each process has its handlers.
    if worker := os.fork():
        os._exit(_outlive(worker, stops, outputs, terminal))
    os.close(held_by_parent)
    _obey(stops, lifeline, terminal)


def _obey(stops: set[signal.Signals], lifeline: int, terminal: Terminal) -> None:
    """Unwind at the first signal, or when the parent is killed."""

    def unwind(*_: object) -> None:
        for number in stops:  # Ctrl-C comes from the terminal, and again from the parent.
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    def watch() -> None:
        os.read(lifeline, 1)
        with suppress(OSError):  # The parent cannot say it now, and the stream may have closed.
            terminal.fail("interrupted")
        os.kill(os.getpid(), signal.SIGTERM)

    for number in stops:
        signal.signal(number, unwind)
    threading.Thread(target=watch, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stops)


def _outlive(
    worker: int, stops: set[signal.Signals], outputs: Sequence[Path], terminal: Terminal
) -> int:
    """Wait for the worker, and give the exit status. Once told to stop, it has a second."""
    awaited = stops | {signal.SIGALRM, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, lambda *_: None)  # Some systems drop it if it has no handler.
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    stopped_by = 0
    while not (ended := os.waitpid(worker, os.WNOHANG))[0]:
        number = signal.sigwait(awaited)
        if number == signal.SIGALRM:
            os.kill(worker, signal.SIGKILL)
        elif number in stops and not stopped_by:
            stopped_by = number
            os.kill(worker, number)
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_TO_UNWIND)
    status = os.waitstatus_to_exitcode(ended[1])
    if status < 0:
        remove_drafts(outputs, worker)
        terminal.restore()
    if stopped_by or status == INTERRUPTED:
        terminal.fail("interrupted")
    elif status < 0:
        cause = ", as happens when memory runs out" if -status == signal.SIGKILL else ""
        terminal.fail(f"ended by signal {-status}{cause}")
    return 128 + (stopped_by or -status) if stopped_by or status < 0 else status
