"""S12: loading and reading a vintage, against the same file in a table without vintages."""

import statistics
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import date, timedelta
from pathlib import Path

import duckdb

import tablewright as tw
from benchmarks.harness import Figure, Options, postgres_url, scratch_folder, timed

COLUMNS = {"place": "text", "week": "date", "cases": "integer", "rate": "double"}
PLACES = 50
REPEATS = 5


def run(options: Options) -> Iterator[Figure]:
    yield from duck(options)
    if not options.quick:
        yield from postgres(options)


def duck(options: Options) -> Iterator[Figure]:
    sizes = [(500, 2)] if options.quick else [(5_000, 10), (5_000, 300), (1_000_000, 10)]
    for rows, stored in sizes:
        yield from _measure("DuckDB", rows, stored)


def postgres(options: Options) -> Iterator[Figure]:
    for rows, stored in [(5_000, 10), (5_000, 300), (200_000, 10)]:
        yield from _measure("PostgreSQL", rows, stored)


def _published(folder: Path, rows: int, number: int) -> Path:
    """One day's file. Each day revises 1% of the rows, adds a week and leaves out the oldest."""
    path = folder / "vintage.csv"
    duckdb.execute(
        f"""copy (
            select 'p' || i % {PLACES} as place,
                date '1900-01-06' + 7 * (i // {PLACES})::int as week,
                (hash(i) % 1000 + ({number} + hash(i, 1) % 100) // 100)::int as cases,
                cases / 8 as rate
            from range({PLACES * number}, {rows + PLACES * number}) r(i)
        ) to '{path}'"""
    )
    return path


def _day(number: int) -> date:
    return date(2020, 1, 1) + timedelta(days=number)


def _measure(engine: str, rows: int, stored: int) -> Iterator[Figure]:
    """Load every other day's file in order, then some days in between, then earlier ones."""
    server = postgres_url() if engine == "PostgreSQL" else nullcontext()
    with scratch_folder() as folder, server as url, tw.open(url or folder / "s.duckdb") as store:
        declared = {"columns": COLUMNS, "key": ["place", "week"]}
        ours, plain = (
            store.table("ours", **declared, vintages=True),
            store.table("plain", **declared),
        )

        def load(number: int) -> tuple[float, float]:
            path = _published(folder, rows, number)
            return (
                timed(lambda: ours.replace(path, as_of=_day(number))),
                timed(lambda: plain.replace(path)),
            )

        def read(number: int) -> tuple[float, float]:
            return timed(lambda: ours.read(as_of=_day(number))), timed(plain.read)

        def figure(
            name: str, pairs: list[tuple[float, float]], against: str, limit: float
        ) -> Figure:
            name = f"S12 {name}, {rows:,} rows, {stored} vintages, {engine}"
            medians = map(statistics.median, zip(*pairs, strict=True))
            return Figure(name, *medians, against, at_most=limit)

        def compare_reads(name: str, number: int) -> Figure:
            order = [("place", "ascending"), ("week", "ascending")]
            assert ours.read(as_of=_day(number)).sort_by(order) == plain.read().sort_by(order)
            return figure(name, [read(number) for _ in range(2 * REPEATS)], "a plain read", 2)

        days = range(REPEATS, REPEATS + 2 * (stored + REPEATS), 2)
        at_the_end = [load(number) for number in days][stored:]
        yield figure("load at the end", at_the_end, "a plain replace", 1.5)
        yield compare_reads("read the latest", days[-1])
        in_the_middle = []
        for number in days[stored // 2 :][:REPEATS]:
            plain.replace(_published(folder, rows, number))
            in_the_middle.append(load(number + 1))
        yield figure("load in the middle", in_the_middle, "a plain replace", 1.5)
        yield compare_reads("read one in the middle", number + 1)
        # Each of these moves the `known_from` of nearly every row.
        plain.replace(_published(folder, rows, days[0]))
        at_the_start = [load(number) for number in reversed(range(days[0]))]
        yield figure("load before the first", at_the_start, "a plain replace", 1.5)
