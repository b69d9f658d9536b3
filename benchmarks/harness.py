"""Time contenders side by side: the same warm-up, and then the same runs, taken in turns."""

import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from benchmarks import table
from benchmarks.contender import Contender, peak_gib

__all__ = [
    "Case",
    "Growth",
    "Peer",
    "compare",
    "first_rows",
    "on_warm_up_data",
    "peak_gib",
    "whole",
]

WARM_UP_LIMIT = 300.0
SECONDS_OF_A_TURN = 0.1
MOST_RUNS_OF_A_TURN, MOST_ROUNDS = 100, 10
# Rounds go on until there are so many runs, or until the next would pass so many seconds in all.
USUAL_EFFORTS = (1000, 2.0), (3, 12.0)
# A figure within this factor of its floor or limit might be on the wrong side of it by chance.
CLOSE_CALL = 1.15
CLOSE_CALL_EFFORTS = (1000, 10.0), (5, 120.0)


def first_rows(data):
    return data[:3000]


def whole(data):
    return data


@dataclass(frozen=True)
class Peer:
    """Another way to do a job.

    Attributes:
        floor: The least ratio of its time to ours that we accept. One below 1 claims no lead: it
            only guards a known tie or loss against getting worse.
        limit: The seconds after which a run is stopped, if that is enough to clear the floor.
        tune: Gives further arguments of `run` by name, untimed. The table shows them.
    """

    name: str
    run: Callable[..., Any]
    floor: float = 1.0
    limit: float = 150.0
    tune: Callable[[], dict[str, Any]] = dict


@dataclass(frozen=True)
class Growth:
    """The same job on the smaller data that `load()` gives, and how much longer ours may take."""

    name: str
    load: Callable[[], Any]
    at_most: float


@dataclass(frozen=True)
class Case:
    """One job. Its callables cross to another process: top-level functions, or partials of them.

    `load()` gives the data, untimed. `ours(data)` and each peer's `run(data)` are timed, at least
    `runs` times in a row, after a warm-up on `warm_up(data)`. `agree(data, our_result,
    peer_result)` describes how well the answers agree, and raises AssertionError if they do not.
    `check(data, our_result)` does the same for our answer alone.
    """

    name: str
    load: Callable[[], Any]
    ours: Callable[[Any], Any]
    peers: list[Peer] = field(default_factory=list)
    agree: Callable[[Any, Any, Any], str] | None = None
    warm_up: Callable[[Any], Any] = first_rows
    memory_limit_gib: float | None = None
    growth: Growth | None = None
    runs: int = 1
    check: Callable[[Any, Any], str] | None = None


def compare(case, *, once=False):
    """Run a case, print its rows of a Markdown table, and say whether it met its floors."""
    try:
        rows = _race(case, once)
    except Exception as error:
        rows = [_failure(table.Row(job=case.name), error)]
    for row in rows:
        print(row, flush=True)
    return not any(row.faults for row in rows)


def on_warm_up_data(case):
    """Give a quick case with no floors, which shows only that all of this one's code runs."""
    return replace(
        case,
        load=partial(_warm_up_data, case),
        peers=[replace(peer, floor=0) for peer in case.peers],
        agree=case.agree and partial(_without_verdict, case.agree),
        warm_up=whole,
        growth=None,
        runs=1,
    )


def _warm_up_data(case):
    return case.warm_up(case.load())


def _without_verdict(agree, *answers):
    try:
        return agree(*answers)
    except AssertionError as error:
        return str(error)


def _race(case, once):
    # Loading here fills the data cache, so that its making is no race and nobody's peak memory.
    case.warm_up(data := case.load())
    data = data if case.agree or case.check else None
    if case.growth:
        case.growth.load()
    peers = [_tuned(peer) for peer in case.peers]
    with ExitStack() as stack:

        def start(run, load=case.load):
            return stack.enter_context(closing(Contender(load, case.warm_up, run)))

        ours = start(case.ours)
        smaller = case.growth and start(case.ours, case.growth.load)
        rivals = [(peer, start(peer.run)) for peer in peers]
        _take_turns(case, ours, smaller, rivals, once)

        peak, result = ours.outcome() if ours.is_live else (None, None)
        if ours.error:
            raise ours.error
        rows = [_peer_row(case, data, ours, result, *rival) for rival in rivals]
        rows += [_growth_row(case.growth, ours, smaller)] if smaller else []
    if case.check:
        rows.append(_judged(table.Row(), case.check, data, result))
    first, *others = rows or [table.Row()]
    if case.memory_limit_gib and peak > case.memory_limit_gib:
        first = first.with_fault(f"OVER {case.memory_limit_gib:g} GiB")
    figures = {"ours": table.duration(ours.seconds), "peak": f"{peak:.2f}"}
    return [first._replace(job=case.name, runs=f"{len(ours.times):,}", **figures), *others]


def _tuned(peer):
    options = peer.tune()
    name = ", ".join([peer.name, *(f"{key} {value}" for key, value in options.items())])
    return replace(peer, name=name, run=partial(peer.run, **options))


def _take_turns(case, ours, smaller, rivals, once):
    own = [ours, smaller] if smaller else [ours]
    for contender in own:
        contender.await_warm_up(None)
    for _, rival in rivals:
        rival.await_warm_up(WARM_UP_LIMIT)
    n_runs = case.runs
    for _ in range(1 if once else MOST_ROUNDS):
        for contender in own:
            if contender.is_live:
                contender.take_turn(n_runs, None)
        if not all(contender.is_live for contender in own):
            return
        for peer, rival in rivals:
            if rival.is_live:
                rival.take_turn(n_runs, max(peer.limit, 1.5 * peer.floor * ours.seconds))
        if any(rival.is_over_time for _, rival in rivals):
            return

        live = [(peer, rival) for peer, rival in rivals if rival.is_live]
        is_close = any(its.seconds < CLOSE_CALL * peer.floor * ours.seconds for peer, its in live)
        if smaller:
            is_close |= CLOSE_CALL * ours.seconds > case.growth.at_most * smaller.seconds
        everyone = own + [rival for _, rival in live]
        slowest = max(contender.seconds for contender in everyone)
        # A turn's first run finds cold caches, and memory that the system has taken back.
        n_runs = max(1 + is_close, min(int(SECONDS_OF_A_TURN / slowest), MOST_RUNS_OF_A_TURN))
        after_next = sum(sum(each.times) + n_runs * each.seconds for each in everyone)
        efforts = CLOSE_CALL_EFFORTS if is_close else USUAL_EFFORTS
        if not any(len(ours.times) < runs and after_next < seconds for runs, seconds in efforts):
            return


def _peer_row(case, data, ours, our_result, peer, rival):
    row = table.Row(peer=peer.name)
    their_result = rival.outcome()[1] if case.agree and rival.is_live else None
    if rival.error or not rival.times:
        return _failure(row, rival.error or RuntimeError("it had no turn"))
    lead = rival.seconds / ours.seconds
    bound = "more than " if rival.is_over_time and len(rival.times) == 1 else ""
    row = row._replace(
        its_time=bound + table.duration(rival.seconds), lead=bound + table.lead(lead, peer.floor)
    )
    if case.agree and rival.is_live:
        row = _judged(row, case.agree, data, our_result, their_result)
    return row if lead >= peer.floor else row.with_fault(f"BELOW THE FLOOR OF {peer.floor:g}×")


def _judged(row, judge, *answers):
    try:
        return row._replace(answers=judge(*answers))
    except AssertionError as error:
        return row.with_fault(f"DISAGREE: {error}")
    except Exception as error:
        return _failure(row, error)


def _growth_row(growth, ours, smaller):
    row = table.Row(peer=f"ours, on {growth.name}")
    if smaller.error:
        return _failure(row, smaller.error)
    ratio = ours.seconds / smaller.seconds
    row = row._replace(its_time=table.duration(smaller.seconds), answers=f"time grows {ratio:.1f}×")
    return row if ratio <= growth.at_most else row.with_fault(f"OVER {growth.at_most:g}×")


def _failure(row, error):
    traceback.print_exception(error)
    return row.with_fault(f"FAILED: {type(error).__name__}: {str(error)[:80]}")
