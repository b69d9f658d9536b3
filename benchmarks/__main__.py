"""Run suites of benchmarks. A suite is a module of `benchmarks.suites` with a list `CASES`."""

import argparse
import importlib
import pkgutil
import sys

from benchmarks import harness, suites


def main():
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("-k", default="", help="run only the jobs whose name holds this text")
    arguments = parser.parse_args()

    missed = []
    for name in arguments.suite or names:
        print(f"\n## {name}\n")
        harness.print_header()
        cases = importlib.import_module(f"{suites.__name__}.{name}").CASES
        missed += [c.name for c in cases if arguments.k in c.name and not harness.compare(c)]
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
