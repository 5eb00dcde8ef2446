"""What every benchmark shares: options, timing, figures, data and the peers' environments."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

WORK = Path(os.environ.get("TABLEWRIGHT_BENCH_DIR") or Path(__file__).parent / ".work")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "HAMILTON_TELEMETRY_ENABLED": "false",
}


@dataclass(frozen=True)
class Options:
    quick: bool = False  # tiny inputs and no peers: shows that the benchmark works
    large: bool = False  # also the ten-times sizes


@dataclass(frozen=True)
class Figure:
    """Our measurement against a baseline's, with a target for their ratio if there is one."""

    name: str
    ours: float
    baseline: float
    against: str
    at_least: float | None = None  # times faster: baseline / ours
    at_most: float | None = None  # times the cost: ours / baseline
    unit: str = "s"

    def __str__(self) -> str:
        if self.at_least is not None:
            ratio = self.baseline / self.ours
            verdict = f"{ratio:.2f}x faster, target {self.at_least:g}x"
            verdict += " met" if ratio >= self.at_least else " MISSED"
        else:
            ratio = self.ours / self.baseline
            verdict = f"{ratio:.2f}x the cost"
            if self.at_most is not None:
                verdict += f", limit {self.at_most:.3g}x"
                verdict += " met" if ratio <= self.at_most else " MISSED"
        ours, baseline = f"{self.ours:.4g} {self.unit}", f"{self.baseline:.4g} {self.unit}"
        return f"{self.name}: {ours} against {baseline} for {self.against}; {verdict}"


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_time(work: Callable[[], object], repeats: int = 5) -> float:
    return statistics.median(timed(work) for _ in range(repeats))


def environment() -> dict[str, str]:
    """For child processes: telemetry off, and bytecode cached as in any normal install."""
    inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return inherited | NO_TELEMETRY


@contextmanager
def scratch_folder() -> Iterator[Path]:
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


@contextmanager
def postgres_url() -> Iterator[str]:
    """An empty database on a throwaway server that syncs its commits."""
    from tests.postgres_server import PostgresServer, find_binaries

    with PostgresServer(find_binaries(), durable=True) as server:
        yield server.create_database("benchmark")


def peer_python(name: str, *requirements: str) -> Path:
    """The interpreter of a peer's own environment, which is built on first use."""
    folder = WORK / "peers" / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = [python, "-m", "pip", "install", "--quiet", *requirements]
        subprocess.run(install, check=True, env=environment())
        (folder / "ready").touch()
    return python


def tpch(scale: float) -> Path:
    """A folder with one Parquet file for each TPC-H table."""
    folder = WORK / f"tpch-{scale:g}"
    if not folder.exists():
        program = shutil.which("tpchgen-cli", path=Path(sys.executable).parent) or "tpchgen-cli"
        with scratch_folder() as scratch:
            made = scratch / "data"
            subprocess.run([program, "parquet", "-s", f"{scale:g}", "-o", made], check=True)
            made.rename(folder)
    return folder
