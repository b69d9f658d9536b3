"""Check and time the exact graph on a GPU, beside TorchDR and plain matmul and topk.

It runs the PyTorch tests, and then prints a Markdown table. It fails if a test does, if one of our
graphs is wrong, or if on an H100 none of our back ends meets a floor.
"""

import argparse
import gc
import math
import subprocess
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks import datasets
from entroscale.device._arrays import as_device
from entroscale.torch import entropic_affinity

K, PERPLEXITY = 90, 30
FLOORS_ON_AN_H100 = {70_000: (0.015, 1.0), 1_000_000: (1.0, 6.0)}
"""For a number of rows, the most seconds and GiB that we accept."""
N_CHECKED, REPEATS = 500, 5
PLAIN_BLOCK_ENTRIES = 1 << 28


class Outcome(NamedTuple):
    seconds: float
    peak_gib: float
    n_wrong: int
    entropy_error: float

    @property
    def is_right(self):
        # The probabilities are rounded to float32.
        return self.n_wrong == 0 and self.entropy_error < 1e-6


def ours(x, backend="auto"):
    graph = entropic_affinity(x, PERPLEXITY, backend=backend)
    return graph.indices, graph.probabilities


def matmul_and_topk(x):
    """The search that most people write. It does not calibrate."""
    halves, found = x.square().sum(dim=1) / 2, []
    for start in range(0, len(x), step := max(1, PLAIN_BLOCK_ENTRIES // len(x))):
        scores = torch.addmm(-halves, x[start : start + step], x.T)
        scores.diagonal(start).fill_(-math.inf)
        found.append(scores.topk(K).indices)
    return torch.cat(found), None


def torchdr(x):
    from torchdr import EntropicAffinity

    probabilities, indices = EntropicAffinity(PERPLEXITY)(x)
    return indices.long(), probabilities


def check(x, indices, probabilities):
    """Count the sampled rows whose neighbours are wrong, and give the worst error in an entropy."""
    exact, n_wrong = x.double(), 0
    for row in range(0, len(x), -(-len(x) // N_CHECKED)):
        distances = (exact - exact[row]).norm(dim=1)
        distances[row] = math.inf
        true = distances.topk(K, largest=False).values
        found = distances[indices[row].unique()].sort().values
        n_wrong += len(found) != K or not torch.allclose(found, true, rtol=1e-12, atol=0)
    if probabilities is None:
        return n_wrong, math.nan
    shares = probabilities.double() / probabilities.sum(dim=1, keepdim=True, dtype=torch.float64)
    entropies = torch.special.entr(shares).sum(dim=1)
    return n_wrong, float((entropies - math.log(PERPLEXITY)).abs().max())


def measure(run, x):
    """Give the best time after a warm-up, with the device's peak memory and the answer's faults."""
    on_gpu = x.is_cuda
    wait = partial(torch.cuda.synchronize, x.device) if on_gpu else lambda: None
    faults = check(x, *run(x))
    gc.collect()  # What an earlier contender left must not count towards this one's peak.
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(x.device)
    times = []
    for _ in range(REPEATS):
        wait()
        start = time.perf_counter()
        run(x)
        wait()
        times.append(time.perf_counter() - start)
    peak = torch.cuda.max_memory_allocated(x.device) / 2**30 if on_gpu else math.nan
    return Outcome(min(times), peak, *faults)


def compare(x, backends, floors):
    """Print a row for each contender, and give what we missed."""
    runs = {f"entroscale, {backend}": partial(ours, backend=backend) for backend in backends}
    peers = {"matmul and topk, search only": matmul_and_topk, "TorchDR": torchdr}
    missed, n_within = [], 0
    for name, run in (runs | peers).items():
        try:
            outcome = measure(run, x)
        except Exception as error:  # One contender's failure must not cost the others' figures.
            if name in runs:
                traceback.print_exc()
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:60]}"
            print(f"| {len(x):,} | {name} | | | | | {cause} |", flush=True)
            missed += [f"{name} did not run on {len(x):,} rows"] * (name in runs)
            continue
        verdict = ""
        if name in runs and not outcome.is_right:
            verdict = "WRONG"
            missed.append(f"{name} is wrong on {len(x):,} rows")
        elif name in runs and floors:
            is_within = outcome.seconds <= floors[0] and outcome.peak_gib <= floors[1]
            n_within += is_within
            verdict = (
                f"{'within' if is_within else 'OVER'} {1000 * floors[0]:g} ms, {floors[1]} GiB"
            )
        figures = f"{1000 * outcome.seconds:,.1f} | {outcome.peak_gib:.2f} | {outcome.n_wrong}"
        row = f"| {len(x):,} | {name} | {figures} | {outcome.entropy_error:.0e} | {verdict} |"
        print(row.replace("| nan ", "| "), flush=True)
    return missed + [f"the floor for {len(x):,} rows"] * bool(floors and not n_within)


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, nargs="+", default=list(FLOORS_ON_AN_H100))
    parser.add_argument("--backends", nargs="+", default=["torch", "triton"])
    parser.add_argument("--noise", action="store_true", help="use noise, not Fashion-MNIST")
    parser.add_argument("--no-tests", action="store_true")
    arguments = parser.parse_args(argv)
    try:
        device = as_device(arguments.device)
    except ValueError as error:
        parser.error(str(error))

    missed = []
    tests = [sys.executable, "-m", "pytest", "-q", "tests/torch"]
    if not arguments.no_tests and subprocess.call(tests, cwd=Path(__file__).parent.parent):
        missed.append("the tests")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    has_floors = "H100" in name and not arguments.noise
    print(f"\n{name}, PyTorch {torch.__version__}; 50 columns, {K} neighbours\n")
    print("| Rows | Who | ms | Peak GiB | Wrong sampled rows | Entropy error | Note |")
    print("|---" * 7 + "|")
    for n in arguments.rows:
        fashion = datasets.fashion if n <= 70_000 else datasets.shifted_fashion
        x = torch.tensor(datasets.noise(n) if arguments.noise else fashion(n), device=device)
        missed += compare(x, arguments.backends, FLOORS_ON_AN_H100.get(n) if has_floors else None)
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
