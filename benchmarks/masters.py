"""Corrections on a wide table, and a master's way from a SAS file into the store."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import tablewright as tw
from benchmarks.harness import Figure, Options, environment, median_time, scratch_folder, timed

COLUMNS = 750
TEXT_EVERY = 10
MEMORY_GIB = 2
EVIDENCE = {"evidence_type": "chart_review", "evidence_ref": "benchmark"}


def run(options: Options) -> Iterator[Figure]:
    yield from corrections(*((2_000, 100) if options.quick else (200_000, 10_000)))
    rows = 200 if options.quick else 100_000 if options.large else 20_000
    yield from snapshot_and_lift(rows)


def wide_rows(first: int, count: int) -> dict[str, np.ndarray]:
    """A text key, then codes, measurements and short texts, as a registry has them."""
    chance = np.random.default_rng(first)
    columns = {"id": np.char.mod("K%07d", np.arange(first, first + count)).astype("S8")}
    words = np.array([b"yes     ", b"no      ", b"unknown "])
    for number in range(1, COLUMNS):
        if number % TEXT_EVERY == 0:
            columns[f"v{number}"] = words[chance.integers(0, 3, count)]
        elif number % 3:
            columns[f"v{number}"] = chance.integers(0, 5, count).astype(float)
        else:
            columns[f"v{number}"] = chance.normal(80, 15, count).round(1)
    return columns


def corrections(rows: int, corrected: int) -> Iterator[Figure]:
    with scratch_folder() as folder, tw.open(folder / "store.duckdb") as store:
        source = folder / "rows.parquet"
        cells = _write_parquet(source, rows, corrected + 3)
        plain = store.table("plain", key="id")
        load = timed(lambda: plain.replace(source))
        master = store.table("master", key="id", corrections=True)
        load_corrected = timed(lambda: master.replace(source))

        ledger = store.corrections("master")
        pq.write_table(pa.Table.from_pylist(cells), folder / "proposals.parquet")
        ids = ledger.propose_file(folder / "proposals.parquet", **EVIDENCE).ids
        ledger.decide(ids[:corrected], "accept")
        waiting = list(ids[corrected:])
        accept = median_time(lambda: ledger.decide(waiting.pop(), "accept"), repeats=3)
        read, read_plain = (median_time(table.read, repeats=3) for table in (master, plain))
        _verify(master.read(), plain.read(), cells)

    name = f"{rows:,} x {COLUMNS} with {corrected:,} corrections"
    yield Figure(f"S7 read {name}", read, read_plain, "a plain table", at_most=1.1)
    yield Figure("S7 accept one more", accept, load, "loading a plain table", at_most=0.1)
    yield Figure("First load with corrections on", load_corrected, load, "a plain table")


def _write_parquet(path: Path, rows: int, wanted: int) -> list[dict[str, str]]:
    """Write the rows, and give a proposal for a number in each of `wanted` scattered rows."""
    chance, cells, writer = random.Random(1), [], None
    chosen = chance.sample(range(rows), wanted)
    numeric = [f"v{number}" for number in range(1, COLUMNS) if number % TEXT_EVERY]
    for first in range(0, rows, 20_000):
        columns = wide_rows(first, min(20_000, rows - first))
        table = pa.table(
            {n: c.astype(str) if c.dtype.kind == "S" else c for n, c in columns.items()}
        )
        writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table)
        for row in (row for row in chosen if first <= row < first + table.num_rows):
            variable = chance.choice(numeric)
            prior = str(columns[variable][row - first])
            cells.append({"id": f"K{row:07}", "variable": variable, "prior": prior, "value": "-1"})
    writer.close()
    return cells


def _verify(master: pa.Table, plain: pa.Table, cells: list[dict[str, str]]) -> None:
    order, plain_order = (pc.sort_indices(table["id"]) for table in (master, plain))
    differing = set()
    for name in plain.column_names:
        ours, theirs = master[name].take(order), plain[name].take(plain_order)
        rows = pc.indices_nonzero(pc.not_equal(ours, theirs)).to_pylist()
        differing |= {(f"K{row:07}", name, ours[row].as_py()) for row in rows}
    assert differing == {(cell["id"], cell["variable"], -1) for cell in cells}


def snapshot_and_lift(rows: int) -> Iterator[Figure]:
    small, large = (_measure(count) for count in (rows, 10 * rows))
    size = f"{10 * rows:,} x {COLUMNS}"
    for step in ("snapshot", "lift"):
        name = f"{step.capitalize()} of {size}"
        seconds = large[step]["seconds"], small[step]["seconds"]
        yield Figure(name, *seconds, "a tenth of the rows", at_most=12)
        peak = large[step]["peak_gib"]
        yield Figure(f"{name}, peak memory", peak, MEMORY_GIB, "the bound", at_most=1, unit="GiB")
    stages = large["lift"]
    yield Figure(f"Full parity of {size}", stages["parity"], stages["load"], "the load", at_most=2)


def _measure(rows: int) -> dict[str, dict[str, float]]:
    """Each step in a process of its own, so that its peak memory is its own."""
    with scratch_folder() as folder:
        (folder / "master.yml").write_text(
            "name: master\nkey: id\nsnapshots: .\ncurrent: built.sas7bdat\nbuild_program: b.sas\n"
        )
        measured = {}
        for step in ("build", "snapshot", "lift"):
            command = [sys.executable, "-m", "benchmarks.masters", step, str(folder), str(rows)]
            done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment())
            measured[step] = json.loads(done.stdout)
        return measured


def _build(folder: Path, rows: int) -> None:
    from tests.masters.sas_files import write_sas7bdat

    packed = []
    for first in range(0, rows, 20_000):
        columns = wide_rows(first, min(20_000, rows - first))
        records = np.column_stack([values.view("<u8") for values in columns.values()])
        packed += [record.tobytes() for record in records]
    described = [
        (name, 8 if values.dtype.kind == "S" else None, "DATE" if name.endswith("01") else None)
        for name, values in wide_rows(0, 1).items()
    ]
    write_sas7bdat(folder / "built.sas7bdat", described, packed, page_size=65_536)


def _step(step: str, folder: Path, rows: int) -> dict[str, float]:
    master, started = tw.Master.load(folder / "master.yml"), time.perf_counter()
    ended: dict[str, float] = {}

    def note(stage: str, done: int, total: int) -> None:
        ended[stage.split()[0]] = time.perf_counter()

    stages = {}
    if step == "build":
        _build(folder, rows)
    elif step == "snapshot":
        [taken] = master.snapshot(folder / "out")
        assert (taken.n_rows, taken.key_verdict) == (rows, "unique")
    else:
        with tw.open(folder / "store.duckdb") as store:
            result = master.lift(store, folder / "out/built.parquet", dry_run=False, progress=note)
        assert (result.verdict, result.write.added) == ("pass", rows)
        stages["load"] = ended["Loading"] - ended["Hashing"]
        stages["parity"] = ended["Comparing"] - ended["Loading"]
    return {"seconds": time.perf_counter() - started, "peak_gib": _peak_bytes() / 2**30} | stages


def _peak_bytes() -> int:
    if sys.platform == "linux":  # where getrusage would count the parent's peak too
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    print(json.dumps(_step(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))))
