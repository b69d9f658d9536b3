import math
import time
from functools import partial

import psutil

from benchmarks.harness import Case, Peer, compare


def table_of(capsys, case, **options):
    """Run a case whose data is the number 600, and 0 in the warm-up."""
    before = set(psutil.Process().children())
    is_met = compare(Case("job", partial(int, 600), warm_up=partial(min, 0), **case), **options)
    left = set(psutil.Process().children()) - before
    assert not [child for child in left if "spawn_main" in " ".join(child.cmdline())]
    lines = capsys.readouterr().out.splitlines()
    return is_met, [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_a_slow_or_broken_peer_costs_only_its_own_row(capsys):
    peers = [
        Peer("slow", time.sleep, limit=1),
        Peer("broken", math.asin),
        Peer("level", abs, floor=0),
    ]
    is_met, (slow, broken, level) = table_of(capsys, {"ours": abs, "peers": peers, "runs": 3})
    assert not is_met
    assert (slow[0], slow[4], slow[6], slow[7]) == ("job", "more than 1 s", "", "3")
    assert slow[5].startswith("more than")
    assert broken[6].startswith("**FAILED: ValueError")
    assert level[5].endswith(")")
    assert not level[6]


def test_a_missed_floor_or_memory_limit_fails_the_case(capsys):
    case = {"ours": abs, "peers": [Peer("the same", abs, floor=1e6)], "memory_limit_gib": 1e-6}
    is_met, [row] = table_of(capsys, case, once=True)
    assert not is_met
    assert "BELOW THE FLOOR" in row[6]
    assert "OVER 1e-06 GiB" in row[6]


def test_our_own_failure_is_a_row(capsys):
    is_met, [row] = table_of(capsys, {"ours": math.asin})
    assert not is_met
    assert row[6].startswith("**FAILED: ValueError")
