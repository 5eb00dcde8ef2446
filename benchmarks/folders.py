"""What a folder of 5,000 files costs: an idle tick, a busy one, one new file and the first load.

Times are of whole processes.
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import tablewright as tw
from benchmarks import scheduling
from benchmarks.harness import Figure, Options, scratch_folder, timed
from benchmarks.scheduling import call, interleaved, write

ROWS = 20
DECLARATIONS = """import tablewright as tw
columns = {"batch": "integer", "id": "integer", "day": "date", "n": "integer"}
tw.Table("visits", columns=columns, key=["batch", "id"], source=tw.folder("in/{batch}.csv"))
tw.Table("sites", key="id", source=tw.file("sites.csv"), sink=tw.file("share/sites.parquet"))
"""
BY_HAND = """import duckdb
duckdb.connect("hand.duckdb").sql("create table t as from read_csv('in/*.csv', filename = true)")
"""


def run(options: Options) -> Iterator[Figure]:
    repeats, files = (1, 50) if options.quick else (5, 5_000)
    with scratch_folder() as scratch:
        plain = scheduling.project_at_rest(scratch / "plain")
        # Both tables have as many rows, so that only the number of files differs.
        small = with_files(scheduling.project_at_rest(scratch / "small"), 10, files * ROWS // 10)
        large = with_files(scheduling.project_at_rest(scratch / "large"), files)
        tick(small, "10 files loaded")
        first = tick(large, f"{files:,} files loaded")
        by_hand = timed(lambda: call([sys.executable, "-c", BY_HAND], large))
        yield Figure(f"First load of {files:,} files", first, by_hand, "DuckDB's read_csv")

        idle = {
            "plain": lambda: tick(plain, "200 not due."),
            "ours": lambda: tick(large, "200 not"),
        }
        if not options.quick:
            idle["SQLMesh"] = scheduling.sqlmesh(scratch)
        times = interleaved(idle, repeats)
        name = f"S5 idle tick with {files:,} files"
        yield Figure(name, times["ours"], times["plain"], "no sources", at_most=2)
        if "SQLMesh" in times:
            yield Figure(name, times["ours"], times["SQLMesh"], "SQLMesh", at_least=15)

        numbers = itertools.count(files)
        times = interleaved(
            {folder.name: lambda f=folder: add_file(f, next(numbers)) for folder in (small, large)},
            repeats,
        )
        name = f"One new file among {files:,}"
        yield Figure(name, times["large"], times["small"], "one among ten", at_most=1.2)
        with tw.load(large).open_store() as store:
            assert store.table("visits").count() == (files + repeats + 1) * ROWS

        for count in (10, files):
            busy = scheduling.tablewright_project(scratch / f"busy{count}", "1 second")
            tick(with_files(busy, count), "files loaded")
            remark = f" with {count:,} files"
            yield from scheduling.against_peers(busy, remark, scratch, options, repeats)


def text(rows: int = ROWS) -> str:
    return "id,day,n\n" + "".join(f"{i},2026-01-{i % 28 + 1:02},{i * i}\n" for i in range(rows))


def with_files(project: Path, count: int, rows: int = ROWS) -> Path:
    files = dict.fromkeys((f"in/{number}.csv" for number in range(count)), text(rows))
    return write(project, files | {"sites.csv": text(), "pipelines/files.py": DECLARATIONS})


def add_file(project: Path, number: int) -> float:
    write(project, {f"in/{number}.csv": text()})
    return tick(project, "1 file loaded")


def tick(project: Path, expected: str) -> float:
    return timed(lambda: call([sys.executable, "-m", "tablewright", "run"], project, expected))
