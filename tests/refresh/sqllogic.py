"""Reads DuckDB's sqllogictest files into tables and queries, with plain DuckDB alone."""

import math
import random
import re
import threading
import time
from dataclasses import dataclass, field
from decimal import Decimal

import duckdb
import pyarrow as pa

MAX_INPUT_ROWS, MAX_RESULT_ROWS, MAX_CPU_SECONDS = 40, 20_000, 1
PLAIN_TYPE = re.compile(
    r"(BOOLEAN|U?(TINY|SMALL|BIG)INT|HUGEINT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)|VARCHAR|BLOB"
    r'|DATE|TIME|TIMESTAMP|TIMESTAMP WITH TIME ZONE|INTERVAL|UUID|"NULL")(\[\])?'
)
# The types that a store widens, and its name for FLOAT.
STORED_AS = {
    "UTINYINT": "SMALLINT",
    "USMALLINT": "INTEGER",
    "UINTEGER": "BIGINT",
    "UBIGINT": "HUGEINT",
    "FLOAT": "REAL",
}
SETTING = re.compile(r"\s*(set|reset|pragma|call|attach|detach|use|begin|commit|rollback)\b", re.I)
CATALOG = re.compile(
    r"(^|\()\s*(describe|show|summarize|pragma)\b|\b(duckdb_|pragma_|read_|test_)\w+\s*\(", re.I
)


class Unusable(Exception):
    """The query cannot be a derived table, or has no answer to compare with."""


class TooLarge(Unusable):
    def __init__(self):
        super().__init__("too slow or too large")


def connect():
    # With one thread, an ASOF RIGHT JOIN from an empty table loses rows.
    plain = duckdb.connect(config={"threads": 2, "memory_limit": "500MB", "temp_directory": ""})
    # In DuckDB 2.0.1 that pass makes ORDER BY with LIMIT miss rows, after others were deleted.
    plain.execute("set TimeZone = 'UTC'; set disabled_optimizers = 'row_group_pruner'").fetchall()
    # And its inequality join loses NULLs in a SEMI JOIN, so nested loops are used instead.
    plain.execute("set nested_loop_join_threshold = 1_000_000").fetchall()
    plain.execute("set enable_external_access = false").fetchall()
    return plain


def run(plain, sql):
    """A statement's result in Arrow. It is interrupted if it takes too long."""
    done, limit = threading.Event(), time.process_time() + MAX_CPU_SECONDS

    def watch():
        while not done.wait(0.1):
            if time.process_time() > limit:
                plain.interrupt()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = plain.sql(sql)
        result = result.to_arrow_table() if result is not None else pa.table({})
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise TooLarge from None
    finally:
        done.set()
        watcher.join()
    if result.num_rows > MAX_RESULT_ROWS:
        raise TooLarge
    return result


def bag(plain, result):
    """An Arrow table's rows in a form that compares: sorted, with floats to nine digits."""
    result = result.rename_columns([f"c{n}" for n in range(result.num_columns)])
    numeric = [re.search(r"int\d|decimal|float|double", str(t)) for t in result.schema.types]
    items = [f"c{n}" if is_number else f"c{n}::text" for n, is_number in enumerate(numeric)]
    rows = plain.from_arrow(result).project(", ".join(items)).fetchall()
    return sorted(repr(_rounded(row)) for row in rows)


def _rounded(value):
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return f"{round(value, 11) + 0.0:.9g}"
    return str(value) if isinstance(value, int | Decimal) else value


def records(text, rng):
    """Yield (is a query, SQL). A loop runs once, with one of its values."""
    values = {}
    for block in re.split(r"\n\s*\n", text):
        lines = [line for line in block.split("\n") if line and not line.startswith("#")]
        while lines:
            word, *rest = lines.pop(0).split() or [""]
            if word == "foreach":
                values[rest[0]] = rng.choice(rest[1:]).replace("<numeric>", "integer")
            elif word == "loop":
                values[rest[0]] = str(rng.randrange(int(rest[1]), int(rest[2])))
            elif word in ("query", "statement"):
                sql, lines = "\n".join(lines).partition("\n----")[0], []
                for name, value in values.items():
                    sql = re.sub(rf"\$?\{{{name}\}}", value, sql)
                if word == "query" or rest[0] == "ok":
                    yield word == "query", sql


@dataclass
class Case:
    """Queries, with the tables that they read: each one's column types, and its rows as text."""

    queries: list = field(default_factory=list)
    types: dict = field(default_factory=dict)
    rows: dict = field(default_factory=dict)

    def fill(self, plain, name, rows):
        columns = ", ".join(f"{quoted(column)} {kind}" for column, kind in self.types[name].items())
        statements = [f"create or replace table {quoted(name)} ({columns})"]
        if rows:
            tuples = ", ".join(f"({', '.join(map(_literal, row))})" for row in rows)
            statements.append(f"insert into {quoted(name)} values {tuples}")
        plain.execute("; ".join(statements)).fetchall()

    def changed(self, name, rows, rng):
        """The rows after random deletes, copies, and updates to other values of the column."""
        pool = self.rows[name] or [[None] * len(self.types[name])]
        rows = [row for row in rows if rng.random() > 0.2] if rng.random() > 0.05 else []
        rows += rng.choices(pool, k=rng.randint(0, 3))
        return [
            [
                rng.choice([None, *(other[n] for other in rng.choices(pool, k=3))])
                if rng.random() < 0.15
                else cell
                for n, cell in enumerate(row)
            ]
            for row in rows
        ]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _literal(text):
    return "null" if text is None else "'" + text.replace("'", "''") + "'"


def cases(text, seed, unusable):
    """Return a file's usable queries. Add the reason for each of the others to `unusable`."""
    found, source, bare = [], connect(), connect()
    for is_query, sql in records(text, random.Random(seed)):
        try:
            kinds = [statement.type for statement in source.extract_statements(sql)]
            if is_query and kinds == [duckdb.StatementType.SELECT]:
                _add(found, _case(source, bare, sql))
                continue
            if not SETTING.match(sql):
                run(source, sql)
            raise Unusable("not one SELECT, or a PIVOT whose columns depend on the data")
        except (Unusable, duckdb.Error) as error:
            if is_query:
                unusable.append(str(error) if isinstance(error, Unusable) else "DuckDB refuses it")
    return found


def _add(found, new):
    """Queries share a case, and so a store, unless their tables of one name differ."""
    for case in found:
        if len(case.queries) < 25 and all(case.types.get(n, t) == t for n, t in new.types.items()):
            case.queries += new.queries
            case.types |= new.types
            case.rows |= {name: rows or case.rows.get(name, []) for name, rows in new.rows.items()}
            return
    found.append(new)


def _case(source, bare, sql):
    if CATALOG.search(sql):
        raise Unusable("reads the catalog or a file")
    if re.search(r"\b(insert\s+into|delete\s+from|update\s+\w+\s+set|merge\s+into)\b", sql, re.I):
        raise Unusable("writes")
    if re.search(r"\browid\b", sql, re.I):
        raise Unusable("reads rowid")
    case = Case()
    tables = "select name from (show tables)"
    for (name,) in source.execute(tables).fetchall():
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.I):
            _copy_table(source, case, name.lower())
    for (name,) in bare.execute(tables).fetchall():
        bare.execute(f"drop table {quoted(name)}").fetchall()
    for name, rows in case.rows.items():
        case.fill(bare, name, rows)
    described = bare.execute(f"describe {sql}").fetchall()
    if not all(PLAIN_TYPE.fullmatch(kind) for _, kind, *_ in described):
        raise Unusable("a result type that no table can hold")
    names = [name.lower() for name, *_ in described]
    if len(set(names)) < len(names) or any(len(n) > 200 or not n.isprintable() for n in names):
        # A table's columns need names that are distinct, printable and not too long.
        listed = ", ".join(f"c{n}" for n in range(len(names)))
        sql = f"select * from ({re.sub(r';[^;)]*$', '', sql)}\n) renamed({listed})"
    run(bare, sql)
    case.queries.append(sql)
    return case


def _copy_table(source, case, name):
    """A view becomes a table too."""
    described = source.execute(f"describe {quoted(name)}").fetchall()
    if not all(PLAIN_TYPE.fullmatch(kind) for _, kind, *_ in described):
        raise Unusable("an input type that no table can hold")
    case.types[name] = {
        column: re.sub(r"^\w+", lambda word: STORED_AS.get(word[0], word[0]), kind)
        for column, kind, *_ in described
    }
    rows = run(source, f"select columns(*)::text from {quoted(name)} limit {MAX_INPUT_ROWS}")
    case.rows[name] = [list(row.values()) for row in rows.to_pylist()]
