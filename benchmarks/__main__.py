"""`python -m benchmarks [NAME ...]` prints each measurement as a ratio against its baseline."""

import argparse
import importlib
import os

from benchmarks.harness import NO_TELEMETRY, Options

NAMES = (
    "refresh",
    "loading",
    "files",
    "scheduling",
    "plans",
    "contracts",
    "masters",
    "delta",
    "folders",
    "vintages",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME[:PART]", help=", ".join(NAMES))
    parser.add_argument("--quick", action="store_true", help="tiny inputs and no peers")
    parser.add_argument("--large", action="store_true", help="also the ten-times sizes")
    arguments = parser.parse_args()
    os.environ.update(NO_TELEMETRY)
    for chosen in arguments.names or NAMES:
        name, _, part = chosen.partition(":")
        run = getattr(importlib.import_module(f"benchmarks.{name}"), part or "run")
        for figure in run(Options(arguments.quick, arguments.large)):
            print(figure, flush=True)


if __name__ == "__main__":
    main()
