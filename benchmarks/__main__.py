"""Run suites of benchmarks. A suite is a module of `benchmarks.suites` with a list `CASES`."""

import argparse
import importlib
import pkgutil
import sys
import time
import traceback

from benchmarks import harness, machine, suites, table

ON_REQUEST = {"scale"}


def run_suite(name, text, smoke):
    """Print a suite's table, and give the names of the jobs that missed a floor or failed."""
    print(f"\n## {name}\n\n{table.HEADER}", flush=True)
    try:
        cases = importlib.import_module(f"{suites.__name__}.{name}").CASES
    except Exception:
        traceback.print_exc()
        return [f"the suite {name}"]
    chosen = (harness.on_warm_up_data(c) if smoke else c for c in cases if text in c.name)
    return [case.name for case in chosen if not harness.compare(case, once=smoke)]


def main():
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    every = f"any of {', '.join(names)}; by default all but {', '.join(ON_REQUEST)}"
    parser.add_argument("suite", nargs="*", help=every)
    parser.add_argument("-k", default="", help="run only the jobs whose name holds this text")
    parser.add_argument("--smoke", action="store_true", help="only run each job on a little data")
    arguments = parser.parse_args()
    if unknown := set(arguments.suite) - set(names):
        parser.error(f"there is no suite {', '.join(unknown)}")

    print(machine.describe())
    missed = []
    for name in arguments.suite or [name for name in names if name not in ON_REQUEST]:
        start = time.perf_counter()
        missed += run_suite(name, arguments.k, arguments.smoke)
        print(f"\nThis suite took {time.perf_counter() - start:.0f} s.")
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
