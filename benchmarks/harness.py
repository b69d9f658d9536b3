"""Time contenders side by side, each in a fresh process, so that peak memory is its own."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

REPEATS = 5
SECONDS_FOR_REPEATS = 4.0


def first_rows(data):
    return data[:3000]


@dataclass(frozen=True)
class Peer:
    """`floor` is the least ratio of its time to ours that we accept."""

    name: str
    run: Callable[[Any], Any]
    floor: float = 1.0


@dataclass(frozen=True)
class Growth:
    """The same job on the smaller data that `load()` gives, and how much longer ours may take."""

    name: str
    load: Callable[[], Any]
    at_most: float


@dataclass(frozen=True)
class Case:
    """One job. Its callables cross to another process: top-level functions, or partials of them.

    `load()` gives the data, untimed. `ours(data)` and each peer's `run(data)` are timed, after a
    warm-up on `warm_up(data)`. `agree(data, our_result, peer_result)` describes how well the
    answers agree, and raises AssertionError if they do not.
    """

    name: str
    load: Callable[[], Any]
    ours: Callable[[Any], Any]
    peers: list[Peer] = field(default_factory=list)
    agree: Callable[[Any, Any, Any], str] | None = None
    warm_up: Callable[[Any], Any] = first_rows
    memory_limit_gib: float | None = None
    growth: Growth | None = None


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_gib: float
    result: Any


def peak_gib():
    # getrusage would report the parent's peak, which a child inherits on Linux.
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**20


def _measure_here(case, run):
    data = case.load()
    run(case.warm_up(data))
    times = []
    while len(times) < REPEATS and sum(times) < SECONDS_FOR_REPEATS:
        result = None  # The last result must not count towards this run's memory.
        start = time.perf_counter()
        result = run(data)
        times.append(time.perf_counter() - start)
    return Measurement(min(times), peak_gib(), result)


def measure(case, run):
    """Give the best time of `run` on the case's data, the process's peak memory and the result."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure_here, case, run).result()


def compare(case):
    """Run a case, print its rows of a Markdown table, and say whether it met its floors."""
    data = case.load()  # Fills the data cache, whose making is nobody's peak memory.
    ours = measure(case, case.ours)
    fits = not (case.memory_limit_gib and ours.peak_gib > case.memory_limit_gib)
    met = fits
    _print_row(case.name, "entroscale", ours, "", "" if fits else "OVER THE MEMORY LIMIT")
    if growth := case.growth:
        growth.load()
        smaller = measure(replace(case, load=growth.load), case.ours)
        ratio = ours.seconds / smaller.seconds
        met &= ratio <= growth.at_most
        limit = f"{'at most' if ratio <= growth.at_most else 'OVER'} {growth.at_most:g}"
        _print_row("", growth.name, smaller, "", f"time grows {ratio:.1f}× ({limit})")
    for peer in case.peers:
        theirs = measure(case, peer.run)
        ratio = theirs.seconds / ours.seconds
        try:
            agreement = case.agree(data, ours.result, theirs.result) if case.agree else ""
        except AssertionError as error:
            agreement, met = f"DISAGREE: {error}", False
        met &= ratio >= peer.floor
        verdict = f"{ratio:.1f}× ({'floor' if ratio >= peer.floor else 'BELOW'} {peer.floor:g})"
        _print_row("", peer.name, theirs, verdict, agreement)
    return met


def print_header():
    print("| Job | Who | Seconds | Peak GiB | Our lead | Answers |\n|---|---|---|---|---|---|")


def _print_row(job, who, measured, lead, answers):
    figures = f"{measured.seconds:.3g} | {measured.peak_gib:.2f}"
    print(f"| {job} | {who} | {figures} | {lead} | {answers} |", flush=True)
