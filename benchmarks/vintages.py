"""S12: loading and reading a vintage, against the same file in a table without vintages."""

import os
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import duckdb

import tablewright as tw
from benchmarks.harness import Figure, Options, postgres_url, scratch_folder, timed
from benchmarks.scheduling import call

COLUMNS = {"place": "text", "week": "date", "cases": "integer", "rate": "double"}
DECLARED = {"columns": COLUMNS, "key": ["place", "week"]}
PLACES = 50
REPEATS = 8
Pair = tuple[float, float]


def run(options: Options) -> Iterator[Figure]:
    yield from duck(options)
    if not options.quick:
        yield from postgres(options)


def duck(options: Options) -> Iterator[Figure]:
    sizes = [(5_000, 10), (5_000, 88), (5_000, 300), (200_000, 100), (1_000_000, 10)]
    yield from _figures("DuckDB", [(500, 2)] if options.quick else sizes, options)


def postgres(options: Options) -> Iterator[Figure]:
    yield from _figures("PostgreSQL", [(5_000, 10), (5_000, 300), (200_000, 10)], options)


def _figures(engine: str, sizes: list[tuple[int, int]], options: Options) -> Iterator[Figure]:
    repeats = 2 if options.quick else REPEATS
    for rows, stored in sizes:
        yield from _by_api(engine, rows, stored, repeats)
    rows = sizes[0][0]
    yield _by_command(engine, rows, repeats)
    yield _by_folder(engine, rows, 3 if options.quick else 88, repeats // 2)


def _published(folder: Path, rows: int, number: int, more: int = 0) -> Path:
    """One day's file. Each day revises 1% of the rows, adds a week and leaves out the oldest."""
    path = folder / "vintage.csv"
    duckdb.execute(
        f"""copy (
            select 'p' || i % {PLACES} as place,
                date '1900-01-06' + 7 * (i // {PLACES})::int as week,
                (hash(i) % 1000 + {more} + ({number} + hash(i, 1) % 100) // 100)::int as cases,
                cases / 8 as rate
            from range({PLACES * number}, {rows + PLACES * number}) r(i)
        ) to '{path}'"""
    )
    return path


def _day(number: int) -> date:
    return date(2020, 1, 1) + timedelta(days=number)


@contextmanager
def _place(engine: str) -> Iterator[tuple[Path, str]]:
    """A folder for files, and the address of an empty store."""
    server = postgres_url() if engine == "PostgreSQL" else nullcontext()
    with scratch_folder() as folder, server as url:
        yield folder, url or str(folder / "s.duckdb")


def _in_turn(turn: int, ours: Callable[[], object], plain: Callable[[], object]) -> Pair:
    """Time both. They take turns to go first, since the second finds the caches warm."""
    return (timed(ours), timed(plain)) if turn % 2 else (timed(plain), timed(ours))[::-1]


def _figure(name: str, pairs: list[Pair], against: str, limit: float | None = 1.5) -> Figure:
    medians = map(statistics.median, zip(*pairs, strict=True))
    return Figure(f"S12 {name}", *medians, against, at_most=limit)


def _require_equal(store: tw.Store, number: int, ours: str = "ours", plain: str = "plain") -> None:
    order = [("place", "ascending"), ("week", "ascending")]
    vintage = store.table(ours).read(as_of=_day(number))
    assert vintage.num_rows and vintage.sort_by(order) == store.table(plain).read().sort_by(order)


def _by_api(engine: str, rows: int, stored: int, repeats: int) -> Iterator[Figure]:
    """Load every other day's file in order, then some days in between, then earlier ones."""
    size = f"{rows:,} rows, {stored} vintages, {engine}"
    with _place(engine) as (folder, url), tw.open(url, linger=60) as store:
        ours = store.table("ours", **DECLARED, vintages=True)
        plain = store.table("plain", **DECLARED)

        def load(turn: int, number: int) -> Pair:
            path = _published(folder, rows, number)
            dated = partial(ours.replace, path, as_of=_day(number))
            return _in_turn(turn, dated, partial(plain.replace, path))

        def compare_reads(name: str, number: int) -> Figure:
            _require_equal(store, number)
            dated = partial(ours.read, as_of=_day(number))
            pairs = [_in_turn(turn, dated, plain.read) for turn in range(2 * repeats)]
            return _figure(f"{name}, {size}", pairs, "a plain read", 2)

        days = range(repeats, repeats + 2 * (stored + repeats), 2)
        at_the_end = [load(*each) for each in enumerate(days)][stored:]
        yield _figure(f"load at the end, {size}", at_the_end, "a plain replace")
        yield compare_reads("read the latest", days[-1])
        in_the_middle = []
        for turn, number in enumerate(days[stored // 2 :][:repeats]):
            # Both sides are then compared with the same rows.
            plain.replace(_published(folder, rows, number))
            in_the_middle.append(load(turn, number + 1))
        yield _figure(f"load in the middle, {size}", in_the_middle, "a plain replace")
        yield compare_reads("read one in the middle", number + 1)
        plain.replace(_published(folder, rows, days[0]))
        at_the_start = [load(*each) for each in enumerate(reversed(range(days[0])))]
        _require_equal(store, 0)
        yield _figure(f"load before the first, {size}", at_the_start, "a plain replace")
        # Those moved the `known_from` of nearly every row, so this is the least they can cost.
        rewrites = [
            (seconds, timed(partial(plain.replace, _published(folder, rows, 0, more))))
            for more, (seconds, _) in enumerate(at_the_start, 1)
        ]
        yield _figure(f"load before the first, {size}", rewrites, "changing every row", None)
        store.check()


def _by_command(engine: str, rows: int, repeats: int) -> Figure:
    with _place(engine) as (folder, url):
        with tw.open(url) as store:
            store.table("ours", **DECLARED, vintages=True)
            store.table("plain", **DECLARED)

        def load(*arguments: str) -> None:
            call([sys.executable, "-m", "tablewright", "load", *arguments, "--store", url], folder)

        pairs = []
        for number in range(repeats + 1):
            name = _published(folder, rows, number).name
            dated = partial(load, "ours", name, "--as-of", str(_day(number)))
            pairs.append(_in_turn(number, dated, partial(load, "plain", name)))
        with tw.open(url) as store:
            _require_equal(store, repeats)
    return _figure(f"tablewright load --as-of, {rows:,} rows, {engine}", pairs[1:], "a plain load")


def _by_folder(engine: str, rows: int, files: int, repeats: int) -> Figure:
    with _place(engine) as (folder, url), tw.open(url, linger=60) as store:
        paths = [
            _published(folder, rows, number).rename(folder / f"{_day(number)}.csv")
            for number in range(files)
        ]
        for path in paths:
            os.utime(path, (1e9, 1e9))  # or it would count as still being written

        def replace_all(name: str) -> None:
            with store.transaction():
                table = store.table(name, **DECLARED)
                for path in paths:
                    table.replace(path)

        pairs, source = [], tw.folder(f"{folder}/{{as_of}}.csv")
        for turn in range(repeats):
            ours, plain = f"ours{turn}", f"plain{turn}"
            table = tw.Table(ours, **DECLARED, vintages=True, source=source)
            pairs.append(_in_turn(turn, partial(store.refresh, table), partial(replace_all, plain)))
            assert store.table(f"{ours}_vintage_dates").count() == files
            _require_equal(store, files, ours, plain)
    name = f"a folder of {files} vintages of {rows:,} rows, {engine}"
    return _figure(name, pairs, "a plain replace of each, in one commit")
