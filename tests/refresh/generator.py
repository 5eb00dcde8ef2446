"""Seeded queries and changes over three small tables, checked against plain DuckDB.

Run many cases with `python -m tests.refresh.generator FIRST_SEED SEEDS [POSTGRES_URL]`.
"""

import datetime as dt
import math
import random
import sys
import tempfile
from collections import Counter
from decimal import Decimal
from unittest import mock

import duckdb
import pyarrow as pa

import tablewright as tw
from tablewright.engines.types import arrow_schema
from tablewright.refresh.operators import evaluation

COLUMNS = {
    "k": "integer",
    "g": "integer",
    "s": "text",
    "m": "decimal(9,2)",
    "f": "double",
    "d": "date",
}
KINDS = {"k": "int", "g": "int", "s": "text", "m": "decimal", "f": "float", "d": "date"}
VALUES = {
    "k": [0, 1, 2, 3, 4],
    "g": [-1, 0, 1, 7],
    "s": ["a", "B", "", "é", "a_b"],
    "m": [Decimal("0.50"), Decimal("-1.25"), Decimal("2.00"), Decimal("10.10")],
    # Sums of these are exact in any order, so a query may group or filter by one.
    "f": [0.5, -1.5, 2.25, 1024.0],
    "d": [dt.date(2024, 1, 31), dt.date(2024, 2, 29), dt.date(2025, 1, 1)],
}
TABLES = ("t", "u", "anon.v")
QUERIES_A_SEED = 10
NUMBERS = ("int", "decimal", "float")


class Queries:
    """Each method gives SQL and the kinds of its columns c0, c1 and so on. No query has ties."""

    def __init__(self, rng, tables):
        self.rng, self.tables, self.count = rng, dict(tables), 0

    def query(self, depth):
        shapes = [self.project, self.join, self.join, self.group, self.group, self.set_operation]
        shapes += [self.subquery, self.subquery, self.window, self.limit, self.shared]
        return self.rng.choice(shapes)(depth)

    def source(self, depth):
        self.count += 1
        alias = f"q{self.count}"
        if depth <= 0 or self.rng.random() < 0.4:
            sql = self.rng.choice(list(self.tables))
            kinds = self.tables[sql]
        else:
            sql, listed = self.query(depth - 1)
            sql, kinds = f"({sql})", {f"c{i}": kind for i, kind in enumerate(listed)}
        return f"{sql} {alias}", [(f"{alias}.{name}", kind) for name, kind in kinds.items()]

    def value(self, columns, kind=None):
        fitting = [c for c in columns if kind in (None, c[1])]
        if not fitting:
            literal = {"int": "1", "decimal": "0.50", "float": "0.5::double", "text": "'a'"}
            return literal.get(kind, "date '2024-02-29'"), kind
        x, kind = self.rng.choice(fitting)
        y = self.rng.choice([c for c in fitting if c[1] == kind])[0]
        if self.rng.random() < 0.7:
            return x, kind
        forms = [f"coalesce({x}, {y})", f"case when {x} < {y} then {x} end", f"greatest({x}, {y})"]
        forms += {
            "int": [f"({x} + {y})", f"({x} % 2)", f"({x} // 2)", f"abs({x} - 2)"],
            "decimal": [f"({x} - {y})", f"round({x}, 1)"],
            "float": [f"({x} * 2)", f"round({x})"],
            "text": [f"upper({x})", f"({x} || {y})", f"substr({x}, 1, 1)"],
            "date": [f"({x} + 1)", f"date_trunc('month', {x})::date"],
        }[kind]
        return self.rng.choice(forms), kind

    def test(self, columns):
        x, kind = self.value(columns)
        y, constant = self.value(columns, kind)[0], self.value([], kind)[0]
        forms = [f"{x} is not null", f"{x} <> {constant}", f"{x} >= {y}", f"{x} <= {constant}"]
        return self.rng.choice([*forms, f"({x} is null or {x} > {constant})"])

    def link(self, left, right):
        shared = sorted({k for _, k in left} & {k for _, k in right})
        if not shared:
            return self.test(right)
        kind = "int" if "int" in shared and self.rng.random() < 0.7 else self.rng.choice(shared)
        operator = self.rng.choice(["="] * 6 + ["<", "is not distinct from"])
        link = f"{self.value(left, kind)[0]} {operator} {self.value(right, kind)[0]}"
        return f"{link} and {self.test(left + right)}" if self.rng.random() < 0.2 else link

    def maybe_where(self, columns):
        return f" where {self.test(columns)}" if self.rng.random() < 0.35 else ""

    def some(self, columns, least=1):
        return [self.value(columns) for _ in range(self.rng.randint(least, 3))]

    def select(self, values, rest, head="select"):
        items = ", ".join(f"{sql} as c{i}" for i, (sql, _) in enumerate(values))
        return f"{head} {items} from {rest}", [kind for _, kind in values]

    def project(self, depth):
        source, columns = self.source(depth)
        head = self.rng.choice(["select", "select distinct"])
        return self.select(self.some(columns), source + self.maybe_where(columns), head)

    def join(self, depth):
        sql, columns = self.source(depth)
        for _ in range(self.rng.choice([1, 1, 2])):
            other, more = self.source(depth - 1)
            kind = self.rng.choice(
                ["inner", "inner", "left", "left", "right", "full", "semi", "anti"]
            )
            sql += f" {kind} join {other} on {self.link(columns, more)}"
            columns = columns if kind in ("semi", "anti") else columns + more
        return self.select(self.some(columns, 2), sql + self.maybe_where(columns))

    def aggregate(self, columns, window=False):
        x, kind = self.value(columns)
        calls = [
            ("count(*)", "int"),
            (f"count({x})", "int"),
            (f"min({x})", kind),
            (f"max({x})", kind),
        ]
        if kind in NUMBERS:
            calls += [(f"sum({x})", kind)] * 3
        if not window:
            calls.append((f"count(distinct {x})", "int"))
            calls.append((f"arg_max({x}, coalesce({x}, {x}))", kind))
            if kind == "int":
                calls.append((f"median({x})", "float"))
            if kind == "text":
                calls.append((f"string_agg({x}, ',' order by {x})", "text"))
        call, kind = self.rng.choice(calls)
        if self.rng.random() < 0.15:
            call += f" filter (where {self.test(columns)})"
        return call, kind

    def group(self, depth, top=False):
        source, columns = self.source(depth)
        keys = list(dict.fromkeys(self.value(columns) for _ in range(self.rng.randint(0, 2))))
        calls = [self.aggregate(columns) for _ in range(self.rng.randint(1, 3))]
        if top:  # These are rounded, so no other query may read them.
            x = self.value(columns, self.rng.choice(NUMBERS))[0]
            calls.append((f"{self.rng.choice(['avg', 'avg', 'stddev'])}({x})", "float"))
        rest = source + self.maybe_where(columns)
        if keys:
            rest += " group by " + ", ".join(str(i + 1) for i in range(len(keys)))
        if self.rng.random() < 0.25:
            rest += f" having {self.test([self.aggregate(columns)])}"
        return self.select(keys + calls, rest)

    def set_operation(self, depth):
        left, columns = self.source(depth)
        right, more = self.source(depth)
        values = self.some(columns)
        others = [self.value(more, kind) for _, kind in values]
        operator = self.rng.choice(["union", "except", "intersect"]) + self.rng.choice(["", " all"])
        first, kinds = self.select(values, left + self.maybe_where(columns))
        return f"{first} {operator} {self.select(others, right)[0]}", kinds

    def subquery(self, depth):
        source, columns = self.source(depth)
        inner, more = self.source(depth - 1)
        correlated = self.rng.random() < 0.6
        inner += f" where {self.link(columns, more)}" if correlated else self.maybe_where(more)
        y, kind = self.value(more)
        call, result = self.aggregate(more)
        scalar = (f"(select {call} from {inner})", result)
        if self.rng.random() < 0.2:
            scalar = (f"(select {y} from {inner} order by {y} desc limit 1)", kind)
        x, negated = self.value(columns, kind)[0], self.rng.choice(["", "not "])
        test = self.rng.choice(
            [
                f"{negated}exists (select * from {inner})",
                f"{x} {negated}in (select {y} from {inner})",
                f"{x} {negated}in (select {y} from {inner})",
                f"{self.value(columns, scalar[1])[0]} <= {scalar[0]}",
                f"{x} >= {self.rng.choice(['any', 'all'])} (select {y} from {inner})",
            ]
        )
        values, place = self.some(columns), self.rng.random()
        if place < 0.2:
            return self.select([*values, scalar], source)
        if place < 0.35:
            flag = f"case when {test} then 1 when not ({test}) then 0 end"
            return self.select([*values, (flag, "int")], source)
        either = f" or {self.test(columns)}" if place < 0.45 else ""
        return self.select(values, f"{source} where {test}{either}")

    def ordering(self, values):
        endings = ["", " desc", " nulls first", " desc nulls first"]
        return ", ".join(sql + self.rng.choice(endings) for sql, _ in values)

    def window(self, depth):
        source, columns = self.source(depth)
        values = self.some(columns, 2)
        partition = f"partition by {values[0][0]} " if self.rng.random() < 0.8 else ""
        total = f"over ({partition}order by {self.ordering(values[::-1])}"
        if self.rng.random() < 0.35:
            keep = self.rng.choice(["= 1", "<= 2"])
            return self.select(values, f"{source} qualify row_number() {total}) {keep}")
        x, kind = values[-1]
        call, result = self.aggregate(columns, window=True)
        peers = f"over ({partition}order by {self.ordering(values[-1:])})"
        choices = [
            (f"row_number() {total})", "int"),
            (f"lag({x}) {total})", kind),
            (f"count({x}) {total} rows between 1 preceding and current row)", "int"),
        ]
        free = [(f"rank() {peers}", "int"), (f"{call} {peers}", result)]
        free.append((f"{call} over (partition by {x})", result))
        calls = [self.rng.choice(choices + free), *self.rng.sample(free, self.rng.randint(0, 1))]
        # A function of the position tells tied rows apart, and so must be their only difference.
        return self.select(values + (calls[:1] if calls[0] in choices else calls), source)

    def limit(self, depth):
        source, columns = self.source(depth)
        values = self.some(columns)
        order = self.ordering([(f"c{i}", None) for i in range(len(values))])
        offset = self.rng.choice(["", "", " offset 1"])
        sql, kinds = self.select(values, f"{source} order by {order} limit 3{offset}")
        return sql, kinds

    def shared(self, depth):
        sql, kinds = self.query(depth - 1) if depth > 0 else self.group(0)
        self.count += 1
        name, outer = f"w{self.count}", self.tables
        self.tables = {name: {f"c{i}": kind for i, kind in enumerate(kinds)}}
        body, kinds = self.rng.choice([self.join, self.subquery, self.set_operation])(0)
        self.tables = outer
        return f"with {name} as ({sql}) {body}", kinds


def changed(rng, rows):
    """The next content of a table: rows come, go, repeat and change, or it is emptied."""
    if rng.random() < 0.06:
        return []
    rows = [row for row in rows if rng.random() > 0.15]
    for _ in range(rng.randint(0, 4) if len(rows) < 9 else 0):
        fresh = {name: None if rng.random() < 0.15 else rng.choice(v) for name, v in VALUES.items()}
        rows.append(rng.choice(rows) if rows and rng.random() < 0.2 else fresh)
    if rows and rng.random() < 0.6:
        position, name = rng.randrange(len(rows)), rng.choice(list(VALUES))
        rows[position] = rows[position] | {name: rng.choice([None, *VALUES[name]])}
    return rows


def bag(table):
    """Rows with their counts; floats to ten digits, and NaN equal to itself."""

    def cell(value):
        if isinstance(value, float):
            return "NaN" if math.isnan(value) else float(f"{value:.9e}") if abs(value) > 1e-9 else 0
        return tuple(value) if isinstance(value, list) else value

    columns = [column.to_pylist() for column in table.columns]
    return Counter(tuple(map(cell, row)) for row in zip(*columns, strict=True))


def play(url, seed, steps=4):
    """Play one sequence of changes under `QUERIES_A_SEED` queries. Counts the strategies taken."""
    # Large tables get other SQL, so on odd seeds every table counts as large.
    with mock.patch.object(evaluation, "SMALL", 0 if seed % 2 else evaluation.SMALL):
        return _play(url, seed, steps)


def _play(url, seed, steps):
    rng, taken = random.Random(seed), Counter()
    maker = Queries(rng, dict.fromkeys(TABLES, KINDS))
    queries = {}
    for number in range(QUERIES_A_SEED):
        top = rng.random() < 0.15
        sql, kinds = maker.group(1, top) if top else maker.query(rng.randint(0, 2))
        queries[f"d{number}"] = sql
        if not top and rng.random() < 0.1:  # later queries may read this one
            maker.tables[f"d{number}"] = {f"c{i}": kind for i, kind in enumerate(kinds)}
    nodes = [tw.derived(name, sql) for name, sql in queries.items()]
    # Unoptimised, the reference shares as few of the engine's shortcuts as possible.
    plain = duckdb.connect(config={"threads": 1})
    plain.execute("create schema anon; pragma disable_optimizer")
    content = dict.fromkeys(TABLES, ())
    store = tw.open(url)
    try:
        for step in range(steps + 1):
            for name in TABLES if step == 0 else rng.sample(TABLES, rng.randint(1, 3)):
                for _ in range(3 if step == 0 else rng.choice([1, 1, 2])):  # skipped versions
                    content[name] = changed(rng, content[name])
                    rows = pa.Table.from_pylist(content[name], arrow_schema(COLUMNS))
                    if step:
                        store.table(name).replace(rows)
                if not step:
                    store.table(name, columns=COLUMNS).replace(rows)
                plain.execute(f"create or replace table {name} as from rows")
            if rng.random() < 0.15:
                store.close()
                store = tw.open(url)
            strategy = "full" if step == 1 + seed % (2 * steps) else "incremental"
            result = store.refresh(*nodes, strategy=strategy, raise_errors=False)
            for name, sql in queries.items():
                stage, case = result[name], f"seed {seed}, step {step}, {name}: {sql}"
                assert stage.outcome == "ok", f"{case}\n{stage}"
                allowed = ("full",) if strategy == "full" or not step else (strategy, "unchanged")
                assert stage.strategy in allowed, f"{case}\n{stage}"
                plain.execute(f"create or replace table {name} as {sql}")
                expected = bag(plain.sql(f"from {name}").to_arrow_table())
                assert bag(store.table(name).read()) == expected, case
                taken[stage.strategy] += 1
    finally:
        store.close()
    return taken


def main(first, seeds, server=None):
    taken, failures = Counter(), 0
    for seed in range(int(first), int(first) + int(seeds)):
        with tempfile.TemporaryDirectory() as folder:
            if server:
                _empty(server)
            try:
                taken += play(server or f"{folder}/store.duckdb", seed)
            except (AssertionError, duckdb.Error) as failure:
                failures += 1
                print(f"FAILED seed {seed}: {failure}\n", flush=True)
        if (seed + 1) % 10 == 0:
            cases = (seed + 1 - int(first) - failures) * QUERIES_A_SEED
            print(f"{cases} cases equal, {failures} seeds failed, {dict(taken)}", flush=True)
    return bool(failures)


def _empty(server):
    import psycopg

    with psycopg.connect(server, autocommit=True) as connection:
        schemas = "public, anon, _tablewright, _tw_main, _tw_anon"
        connection.execute(f"drop schema if exists {schemas} cascade; create schema public")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
