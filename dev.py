"""Sets up `.venv` on first use, then runs a task in it. Needs nothing but Python 3.11 or later.

python3 dev.py demo [DIR]     play the demo, by default in ./demo
python3 dev.py test [ARGS]    run the tests
python3 dev.py lint           run ruff, mypy and import-linter
python3 dev.py bench [ARGS]   run the benchmarks
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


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


def main(task: str = "", *arguments: str) -> None:
    if task not in ("demo", "test", "lint", "bench"):
        sys.exit(__doc__)
    set_up("" if task == "demo" else "[dev]")
    if task == "demo":
        run("tablewright", "demo", *arguments or ["demo"], folder=Path.cwd())
    elif task == "test":
        run("pytest", "--quiet", "--numprocesses=auto", "--dist=worksteal", *arguments)
    elif task == "bench":
        run("python", "-m", "benchmarks", *arguments)
    else:
        run("ruff", "check", ".")
        run("ruff", "format", "--check", ".")
        run("mypy")
        run("lint-imports")


if __name__ == "__main__":
    main(*sys.argv[1:])
