"""Loading snapshots with history, and small writes, against hand-written SQL and snapshot tools.

Parts: snapshot, large, shapes, first_loads, small_writes, postgres.
"""

import json
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import tablewright as tw
from benchmarks.by_hand import ByHand
from benchmarks.harness import (
    Figure,
    Options,
    environment,
    peer_python,
    postgres_url,
    scratch_folder,
    timed,
)
from benchmarks.snapshots import NARROW, SIX_KEYS, TEXT_KEYS, WIDE, Shape, outcome, snapshots

BY_HAND = "hand-written SQL"
PEERS = {
    "dlt": ("dlt[duckdb,parquet]",),
    "sqlmesh": ("sqlmesh",),
    # Later releases fetch a binary from outside the package index while they install.
    "dbt": ("dbt-duckdb", "dbt-core<1.12"),
}


def run(options: Options) -> Iterator[Figure]:
    for part in (snapshot, shapes, first_loads, small_writes, postgres):
        yield from part(options)
    if options.large:
        yield from large(options)


def snapshot(options: Options) -> Iterator[Figure]:
    rows = 20_000 if options.quick else 5_000_000
    name = f"Snapshot of {rows:,} rows"
    ours, by_hand = _reload(SIX_KEYS, rows, repeats=1 if options.quick else 5)
    yield Figure(name, ours, by_hand, "a hand-written full-join diff", at_most=1.3)
    for peer in () if options.quick else PEERS:
        yield Figure(name, ours, *_peer(peer, rows), at_least=3)


def large(options: Options) -> Iterator[Figure]:
    rows = 20_000 if options.quick else 5_000_000
    small, _ = _reload(SIX_KEYS, rows, repeats=3, limit="2GiB")
    ours, by_hand = _reload(SIX_KEYS, 10 * rows, repeats=3, limit="2GiB")
    name = f"Snapshot of {10 * rows:,} rows under 2 GiB"
    yield Figure(name, ours, small, "a tenth of the rows", at_most=12)
    yield Figure(name, ours, by_hand, "a hand-written full-join diff")


def shapes(options: Options) -> Iterator[Figure]:
    for shape, rows, suffix, what in [
        (TEXT_KEYS, 2_000_000, "parquet", "with text keys"),
        (TEXT_KEYS, 2_000_000, "csv", "with text keys, from CSV"),
        (WIDE, 50_000, "parquet", "of 750 columns"),
    ]:
        rows = 1_000 if options.quick else rows
        seconds = _reload(shape, rows, suffix, repeats=1 if options.quick else 3)
        yield Figure(f"Snapshot of {rows:,} rows {what}", *seconds, BY_HAND)


def first_loads(options: Options) -> Iterator[Figure]:
    for shape, rows, suffix in [(SIX_KEYS, 5_000_000, "parquet"), (TEXT_KEYS, 2_000_000, "csv")]:
        rows = 1_000 if options.quick else rows
        first, _ = snapshots(shape, rows, suffix)
        with scratch_folder() as folder:
            urls = str(folder / "ours.duckdb"), str(folder / "hand.duckdb")
            seconds = _first_load(shape, first, *urls)
            _verify(shape, *urls, outcome(shape, first, first))
        yield Figure(f"First load of {rows:,} rows from {suffix}", *seconds, BY_HAND)


def small_writes(options: Options) -> Iterator[Figure]:
    with scratch_folder() as folder:
        for rows in (1_000, 2_000 if options.quick else 5_000_000):
            urls = str(folder / f"ours-{rows}.duckdb"), str(folder / f"hand-{rows}.duckdb")
            yield from _one_row_writes("DuckDB", rows, *urls, 3 if options.quick else 40)


def postgres(options: Options) -> Iterator[Figure]:
    rows = 1_000 if options.quick else 1_000_000
    first, second = snapshots(SIX_KEYS, rows)
    with postgres_url() as ours, postgres_url() as hand:
        seconds = _first_load(SIX_KEYS, first, ours, hand)
        yield Figure(f"PostgreSQL, first load of {rows:,} rows", *seconds, BY_HAND)
        seconds = _second_load(SIX_KEYS, second, ours, hand)
        _verify(SIX_KEYS, ours, hand, outcome(SIX_KEYS, first, second))
        yield Figure(f"PostgreSQL, snapshot of {rows:,} rows", *seconds, BY_HAND)
    with postgres_url() as ours, postgres_url() as hand:
        yield from _one_row_writes("PostgreSQL", rows, ours, hand, 3 if options.quick else 40)


def _reload(
    shape: Shape, rows: int, suffix: str = "parquet", *, repeats: int, limit: str = ""
) -> tuple[float, float]:
    """The median seconds of the second load, ours and by hand, each time on fresh copies."""
    first, second = snapshots(shape, rows, suffix)
    with scratch_folder() as folder:
        loaded = str(folder / "ours.duckdb"), str(folder / "hand.duckdb")
        _first_load(shape, first, *loaded, limit)
        times = []
        for _ in range(repeats):
            copies = [shutil.copy(path, path.replace(".duckdb", "-copy.duckdb")) for path in loaded]
            times.append(_second_load(shape, second, *copies, limit))
        _verify(shape, *copies, outcome(shape, first, second))
    ours, by_hand = map(statistics.median, zip(*times, strict=True))
    return ours, by_hand


def _first_load(
    shape: Shape, path: Path, ours: str, hand: str, limit: str = ""
) -> tuple[float, float]:
    def by_hand() -> None:
        with closing(ByHand(hand, shape.columns, shape.key, limit)) as table:
            table.create(path)

    return timed(partial(_replace, shape, path, ours, limit)), timed(by_hand)


def _second_load(
    shape: Shape, path: Path, ours: str, hand: str, limit: str = ""
) -> tuple[float, float]:
    def by_hand() -> None:
        with closing(ByHand(hand, shape.columns, shape.key, limit)) as table:
            table.replace(path, 2)

    return timed(partial(_replace, shape, path, ours, limit)), timed(by_hand)


def _replace(shape: Shape, path: Path, url: str, limit: str) -> None:
    """Opening, committing and closing are all timed, on both sides."""
    with tw.open(url, memory_limit=limit or None) as store:
        store.table("t", columns=shape.columns, key=shape.key).replace(path)


def _verify(shape: Shape, ours: str, hand: str, expected: tuple | None = None) -> None:
    totals = "select count(*) as n, sum(value) as total from t"
    with closing(ByHand(hand, shape.columns, shape.key)) as table:
        past = table.run("select count(*) from t_past").fetchall()[0]
        by_hand = (*table.run(totals).fetchall()[0], *past)
    with tw.open(ours) as store:
        left = sum(sum(commit.tables["t"][1:]) for commit in store.log())
        found = (*store.sql(totals).to_pylist()[0].values(), left)
    assert found == by_hand == (expected or by_hand), (found, by_hand, expected)


def _one_row_writes(engine: str, rows: int, ours: str, hand: str, count: int) -> Iterator[Figure]:
    _first_load(NARROW, snapshots(NARROW, rows)[0], ours, hand)
    writes = {"insert": range(rows, rows + count), "upsert": range(0, rows, rows // count)}
    with tw.open(ours) as store, closing(ByHand(hand, NARROW.columns, NARROW.key)) as by_hand:
        for verb, ids in writes.items():
            records = [{"id": n, "ward": "new", "value": 0.5} for n in ids]
            write = getattr(store.table("t"), verb)
            our_times = [timed(partial(write, [row])) for row in records]
            hand_times = [timed(partial(getattr(by_hand, verb), row, 2)) for row in records]
            medians = (1000 * statistics.median(times) for times in (our_times, hand_times))
            name = f"{engine}, one-row {verb} into {rows:,} rows"
            yield Figure(name, *medians, BY_HAND, unit="ms")
    _verify(NARROW, ours, hand)


def _peer(name: str, rows: int) -> tuple[float, str]:
    """The seconds of a peer's second load in its own warm process, and its name with version."""
    first, second = snapshots(SIX_KEYS, rows)
    script = Path(__file__).with_name("loading_peers.py")
    with scratch_folder() as folder:
        command = [peer_python(name, *PEERS[name]), "-P", script, name, first, second]
        command += SIX_KEYS.key
        done = subprocess.run(
            command, cwd=folder, env=environment(), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
        result = json.loads((folder / "result.json").read_text())
    assert tuple(result["outcome"]) == outcome(SIX_KEYS, first, second), result
    return result["seconds"], result["name"]
