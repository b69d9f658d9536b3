"""Run suites of accuracy. Each is a module here whose `report()` says if its floors are met."""

import argparse
import importlib
import pkgutil
import sys

from benchmarks import accuracy


def main():
    names = [m.name for m in pkgutil.iter_modules(accuracy.__path__) if not m.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of {', '.join(names)}; all by default")
    missed = []
    for name in parser.parse_args().suite or names:
        print(f"\n## {name}\n", flush=True)
        if not importlib.import_module(f"{accuracy.__name__}.{name}").report():
            missed.append(name)
    if missed:
        sys.exit("Below a floor: " + ", ".join(missed))


if __name__ == "__main__":
    main()
