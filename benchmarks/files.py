"""Loading files, against DuckDB's own CSV reader and against calamine.

Parts: s11, large, other_forms, postgres, xlsx.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import duckdb

import tablewright as tw
from benchmarks.harness import WORK, Figure, Options, environment, postgres_url, scratch_folder
from benchmarks.snapshots import TEXT_KEYS, WIDE, Shape

READER = "DuckDB's reader"
LIMIT = "2GiB"


@dataclass(frozen=True)
class Form:
    """A way to write rows as CSV.

    `spelled` has the SQL of the columns that are not written plainly, and `told` the options that
    DuckDB needs to read them. Tablewright gets no option. Unless `in_order`, DuckDB may store the
    rows in any order, which at some sizes spares it a rewrite as it closes.
    """

    name: str
    shape: Shape
    spelled: dict[str, str] = field(default_factory=dict)
    delimiter: str = ","
    told: str = ""
    declared: bool = True
    in_order: bool = True


VISITS = Shape(
    "visits",
    {"id": ("bigint", "i")},
    {
        "ward": ("text", "'W' || hash(i, 1) % 97"),
        "seen": ("timestamp", "timestamp '2020-01-01' + to_seconds(i * 97)"),
        "cases": ("integer", "hash(i, 2) % 5000"),
        "note": ("text", "'note ' || hash(i, 3) % 100000"),
    },
)
_BROKEN = "'note ' || hash(i, 3) % 100000 || if(i % 50000 = 7, chr(10) || 'more', '')"
_COMMAS = {"value": "replace(value::text, '.', ',')"}
ISO = Form("plain ISO", VISITS)
DAY_FIRST = Form(
    "day-first times and decimal commas",
    VISITS,
    _COMMAS | {"seen": "strftime(seen, '%d.%m.%Y %H:%M:%S')"},
    ";",
    ", decimal_separator = ',', timestampformat = '%d.%m.%Y %H:%M:%S'",
)
LINE_ENDS = Form(
    "a few quoted line ends",
    replace(VISITS, name="line-ends", others=VISITS.others | {"note": ("text", _BROKEN)}),
)
S11 = (ISO, DAY_FIRST, LINE_ENDS)

_PROSE = "'Pasient på ' || md5(i::text) || ', \"stabil\",' || repeat(' ingen funn', (i % 20)::int)"
OTHER_FORMS = (
    replace(ISO, name="plain ISO, types not declared", declared=False),
    replace(DAY_FIRST, name="day-first, types not declared", declared=False),
    Form(
        "month-first times without leading zeros, with AM and PM",
        VISITS,
        {"seen": "strftime(seen, '%-m/%-d/%Y %-I:%M:%S %p')"},
        told=", timestampformat = '%m/%d/%Y %I:%M:%S %p'",
    ),
    Form(
        "NA in every tenth row",
        replace(
            VISITS, name="gaps", others=VISITS.others | {"n": ("integer", "nullif(i % 10, 0)")}
        ),
        {"n": "coalesce(n::text, 'NA')"},
        told=", nullstr = 'NA'",
    ),
    Form(
        "keys in no order",
        replace(VISITS, name="unordered", keys={"id": ("bigint", "hash(i) >> 1")}),
    ),
    Form("two text keys", TEXT_KEYS),
    Form("long quoted text", replace(VISITS, name="prose", others={"note": ("text", _PROSE)})),
    Form("750 columns", WIDE),
    *(replace(form, name=f"{form.name}, DuckDB in any order", in_order=False) for form in S11),
)


def run(options: Options) -> Iterator[Figure]:
    for part in (s11, other_forms, postgres, xlsx):
        yield from part(options)
    if options.large:
        yield from large(options)


def s11(options: Options) -> Iterator[Figure]:
    rows = 20_000 if options.quick else 1_000_000
    for form in S11:
        yield from _first_load(form, rows, 1 if options.quick else 5, at_most=1.5)


def large(options: Options) -> Iterator[Figure]:
    rows = 20_000 if options.quick else 10_000_000
    for form in S11:
        yield from _first_load(form, rows, 1 if options.quick else 3, at_most=1.5)
        name = f"Peak memory of {rows:,} rows, {form.name}"
        yield Figure(name, _peak_gib(form, rows), 2, "the limit", at_most=1, unit="GiB")


def other_forms(options: Options) -> Iterator[Figure]:
    rows, repeats = (20_000, 1) if options.quick else (1_000_000, 3)
    for form in OTHER_FORMS:
        yield from _first_load(form, rows // 50 if form.shape is WIDE else rows, repeats)
    path = _csv(ISO, rows)
    with scratch_folder() as folder:
        url, theirs = str(folder / "ours.duckdb"), _new_databases(folder, repeats)
        _load(ISO, path, url)
        yield from _compare(
            f"The same {rows:,} rows again",
            partial(_load, ISO, path, url),
            lambda: _read(ISO, path, next(theirs)),
            READER,
            repeats,
        )


def postgres(options: Options) -> Iterator[Figure]:
    """Once, against the server's own COPY into a table with the same key."""
    import psycopg

    rows = 20_000 if options.quick else 1_000_000
    path, columns = _csv(ISO, rows), ISO.shape.columns

    def copy(url: str) -> None:
        listed = ", ".join(f"{name} {kind}" for name, kind in columns.items())
        with psycopg.connect(url) as server, path.open("rb") as stream:
            server.execute(
                f"create table t ({listed.replace('double', 'float8')}, primary key (id))"
            )
            with server.cursor().copy("copy t from stdin (format csv, header)") as sink:
                while data := stream.read(2**20):
                    sink.write(data)

    with postgres_url() as ours, postgres_url() as theirs, scratch_folder() as folder:
        [wall, _] = _compare(
            f"PostgreSQL, {rows:,} rows",
            partial(_load, ISO, path, ours, limit=None),
            partial(copy, theirs),
            "COPY",
            repeats=1,
        )
        _read(ISO, path, folder / "expected.duckdb")
        _verify(ours, folder / "expected.duckdb")
        yield wall


def xlsx(options: Options) -> Iterator[Figure]:
    from python_calamine import load_workbook

    rows, repeats = (500, 1) if options.quick else (200_000, 3)
    path = _csv(ISO, rows)
    book = path.with_suffix(".xlsx")

    def cells() -> list:
        with load_workbook(book) as workbook:
            return workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()

    for form in (ISO, OTHER_FORMS[0]):
        with scratch_folder() as folder:
            _read(ISO, path, folder / "expected.duckdb")
            if not book.exists():
                _write_workbook(folder / "expected.duckdb", book)
            urls = _new_stores(folder, repeats)
            yield from _compare(
                f"A workbook of {rows:,} rows{'' if form.declared else ', types not declared'}",
                lambda form=form, urls=urls: _load(form, book, str(next(urls))),
                cells,
                "calamine's read",
                repeats,
                at_most=2,
            )
            _verify(str(folder / "ours0.duckdb"), folder / "expected.duckdb")


def _first_load(form: Form, rows: int, repeats: int, at_most: float | None = None) -> list[Figure]:
    path = _csv(form, rows)
    with scratch_folder() as folder:
        ours, theirs = _new_stores(folder, repeats), _new_databases(folder, repeats)
        figures = _compare(
            f"{rows:,} rows, {form.name}",
            lambda: _load(form, path, str(next(ours))),
            lambda: _read(form, path, next(theirs)),
            READER,
            repeats,
            at_most,
        )
        _verify(str(folder / "ours0.duckdb"), folder / "theirs0.duckdb")
    return figures


def _new_stores(folder: Path, number: int) -> Iterator[Path]:
    """Stores that exist before any timing, as the baseline's databases do."""
    paths = [folder / f"ours{n}.duckdb" for n in range(number)]
    for path in paths:
        with tw.open(path) as store:
            store.table("other", columns={"id": "integer"}).insert([{"id": 1}])
    return iter(paths)


def _new_databases(folder: Path, number: int) -> Iterator[Path]:
    paths = [folder / f"theirs{n}.duckdb" for n in range(number)]
    for path in paths:
        with closing(duckdb.connect(path)) as connection:
            connection.execute("create table other as select 1 as id")
    return iter(paths)


def _compare(
    name: str,
    ours: Callable[[], object],
    theirs: Callable[[], object],
    against: str,
    repeats: int,
    at_most: float | None = None,
) -> list[Figure]:
    """The median wall and CPU times of both, which take turns."""
    times = []
    for _ in range(repeats):
        times.append([])
        for work in (ours, theirs):
            wall, cpu = time.perf_counter(), time.process_time()
            work()
            times[-1] += [time.perf_counter() - wall, time.process_time() - cpu]
    wall, cpu, their_wall, their_cpu = map(statistics.median, zip(*times, strict=True))
    return [
        Figure(name, wall, their_wall, against, at_most=at_most),
        Figure("  its CPU time", cpu, their_cpu, against),
    ]


def _load(form: Form, path: Path, url: str, limit: str | None = LIMIT) -> None:
    """Opening, committing and closing are all timed, on both sides."""
    columns = form.shape.columns if form.declared else None
    with tw.open(url, memory_limit=limit) as store:
        store.table("t", columns=columns, key=form.shape.key).replace(path)


def _read(form: Form, path: Path, database: Path) -> None:
    """DuckDB is told all about the file, and checks no key."""
    types = f", auto_detect = false, columns = {form.shape.columns}" * form.declared
    options = f"header = true, delim = '{form.delimiter}', quote = '\"', escape = '\"'"
    config = {"memory_limit": LIMIT, "preserve_insertion_order": form.in_order}
    with closing(duckdb.connect(database, config=config)) as connection:
        connection.execute(
            f"create table t as from read_csv('{path}', {options}{types}{form.told})"
        )


def _verify(url: str, expected: Path) -> None:
    """Compare the count, and the sum of a hash of each whole row."""
    with closing(duckdb.connect(expected)) as connection, tw.open(url) as store:
        columns = connection.sql("describe t").fetchall()
        cells = ", ".join(f"{name}::{kind}" for name, kind, *_ in columns)
        connection.register("ours", store.table("t").batches())
        found, wanted = (
            connection.sql(f"select count(*), sum(hash({cells})) from {table}").fetchall()
            for table in ("ours", "t")
        )
    assert found == wanted, (found, wanted)


def _peak_gib(form: Form, rows: int) -> float:
    """The most that a process holds at once, which does nothing but this load."""
    script = (
        "import sys, tablewright as tw\n"
        f"with tw.open(sys.argv[1], memory_limit={LIMIT!r}) as store:\n"
        f"    store.table('t', columns={form.shape.columns}, key='id').replace(sys.argv[2])\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    with scratch_folder() as folder:
        command = [sys.executable, "-c", script, folder / "t.duckdb", _csv(form, rows)]
        return int(subprocess.check_output(command, env=environment())) / 2**20


def _csv(form: Form, rows: int) -> Path:
    shape = form.shape
    path = WORK / "files" / f"{shape.name}-{'-'.join(form.spelled)}-{rows}.csv"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        typed = shape.keys | shape.others | {"value": ("double", "hash(i, 4) % 1000000 / 100")}
        values = ", ".join(f"({sql})::{kind} as {name}" for name, (kind, sql) in typed.items())
        cells = ", ".join(f"{form.spelled.get(name, name)} as {name}" for name in typed)
        query = f"select {cells} from (select {values} from range({rows}) r(i))"
        draft = path.with_stem("draft")
        duckdb.execute(f"copy ({query}) to '{draft}' (delimiter '{form.delimiter}')")
        draft.rename(path)
    return path


def _write_workbook(database: Path, path: Path) -> None:
    import xlsxwriter

    draft = path.with_stem("draft")
    settings = {"default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with closing(duckdb.connect(database)) as source, xlsxwriter.Workbook(draft, settings) as book:
        sheet, rows = book.add_worksheet(), source.table("t")
        for number, row in enumerate([rows.columns, *rows.fetchall()]):
            sheet.write_row(number, 0, row)
    draft.rename(path)
