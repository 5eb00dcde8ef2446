"""Sets up `.venv` on first use, then runs a task in it. Needs nothing but Python 3.11 or later.

python3 dev.py demo [DIR]     play the demo, by default in ./demo
python3 dev.py test [ARGS]    run the tests
python3 dev.py lowest [ARGS]  run a quick part of them at the lowest declared versions
python3 dev.py lint           run ruff, mypy and import-linter
python3 dev.py bench [ARGS]   run the benchmarks
"""

import hashlib
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTEST = ("pytest", "--quiet", "--numprocesses=auto", "--dist=worksteal")
# Between them, these use every dependency.
QUICK_TESTS = (
    "tests/cli/test_tables.py",
    "tests/contracts/test_proofs.py",
    "tests/formats",
    "tests/schedule",
    "tests/sql",
    "tests/api/delta",
    "tests/masters/test_snapshot.py",
    "tests/pipelines/calls/test_notify.py",
    "tests/pipelines/workers/test_executors.py::test_plain_dask_starts_a_local_cluster",
    "tests/refresh/test_meaning.py::test_duckdbs_shorthands_are_maintained",
    "tests/report/test_content.py",
)


def run(program: str, *arguments: str, folder: Path = ROOT) -> None:
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=folder):
        sys.exit(status)


def set_up(extras: str) -> None:
    wanted = (ROOT / "pyproject.toml").read_bytes() + extras.encode()
    done = ENVIRONMENT / f"installed-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if not done.exists():
        print(f"Installing into {ENVIRONMENT} ...", flush=True)
        venv.create(ENVIRONMENT, with_pip=True)
        run("python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}")
        done.touch()


def use_lowest_versions() -> None:
    """Install each dependency at its lower bound, in a folder that Python then looks in first."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"].values()
    declared = [*project["dependencies"], *(each for extra in extras for each in extra)]
    pins = [each.split(",")[0].replace(">=", "==") for each in declared if ">=" in each]
    # Other tools bring in the compiled sqlglot, which is stricter, so it gets a run here too.
    pins = [pin.replace("sqlglot", "sqlglot[c]") for pin in pins if "linter" not in pin]
    folder = ENVIRONMENT / f"lowest-{hashlib.sha256(repr(pins).encode()).hexdigest()[:12]}"
    if not folder.exists():
        run("python", "-m", "pip", "install", "-q", "--no-compile", f"--target={folder}", *pins)
    os.environ["PYTHONPATH"] = str(folder)


def main(task: str = "", *arguments: str) -> None:
    if task not in ("demo", "test", "lowest", "lint", "bench"):
        sys.exit(__doc__)
    set_up("" if task == "demo" else "[dev]")
    if task == "demo":
        run("tablewright", "demo", *arguments or ["demo"], folder=Path.cwd())
    elif task == "test":
        run(*PYTEST, *arguments)
    elif task == "lowest":
        use_lowest_versions()
        run(*PYTEST, *arguments or QUICK_TESTS)
    elif task == "bench":
        run("python", "-m", "benchmarks", *arguments)
    else:
        run("ruff", "check", ".")
        run("ruff", "format", "--check", ".")
        run("mypy")
        run("lint-imports")


if __name__ == "__main__":
    main(*sys.argv[1:])
