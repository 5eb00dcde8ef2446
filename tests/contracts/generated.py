"""Random queries over two tables, data that meets their preconditions, and candidate claims."""

import datetime as dt
import functools
import itertools
import random
from dataclasses import dataclass
from decimal import Decimal

import duckdb
import pyarrow as pa

import tablewright as tw
from tablewright.engines.types import arrow_schema

INFINITY, NAN = float("inf"), float("nan")
COLUMNS = {
    "k": "integer",
    "i": "integer",
    "b": "bigint",
    "d": "decimal(9,2)",
    "f": "double",
    "r": "real",
    "s": "text",
    "day": "date",
}
KINDS = {"k": "int", "i": "int", "b": "int", "d": "exact", "f": "float", "r": "float"}
KINDS |= {"s": "text", "day": "date"}
MILD = {
    "k": range(6),
    "i": [None, -7, -1, 0, 0, 1, 1, 2, 3, 7, 10],
    "b": [None, -1, 0, 1, 2, 5],
    "d": [None, *map(Decimal, ["-0.50", "0.00", "0.01", "0.10", "0.50", "1.00", "2.50"])],
    "f": [None, -1.5, -0.0, 0.0, 0.1, 0.5, 1.0, 2.5],
    "r": [None, -1.0, 0.0, 0.1, 1.0],
    "s": [None, "", "a", "A", "b", "é"],
    "day": [None, dt.date(2019, 12, 31), dt.date(2020, 1, 1), dt.date(2020, 3, 15)],
}
EXTREME = MILD | {
    "b": [None, 0, 1, 2**53, 2**53 + 1, 2**53 + 3, -(2**53) - 1],
    "d": [None, *map(Decimal, ["0.00", "0.01", "9999999.99", "-9999999.99"])],
    "f": [None, NAN, INFINITY, -INFINITY, 0.0, -0.0, 1.0, 1e20, 2.0**53, 1e-150],
    "r": [None, NAN, INFINITY, 0.1, 2.0**24],
}
LIMITS = EXTREME | {
    "i": [None, 2**31 - 1, -(2**31), 0, 1],
    "b": [None, 2**63 - 1, -(2**63), 1],
    "f": [None, 1.7e308, -1.7e308, 5e-324, 1.0],
    "day": [None, dt.date.min, dt.date.max],
}
PRECONDITIONS = [
    [],
    ["i >= 0", "b > 0", "d between 0 and 1", "f >= 0", "r is not null", "s in ('a', 'A')"],
    ["i is null or i > 0", "b is not null", "d > 0", "f > 0", "day >= '2020-01-01'", "i <> k"],
    ["i between 0 and k", "f is not null", "d is not null", "s is not null", "b is null or b <= 1"],
]
# The values to draw from, and the sizes of the two tables.
DATASETS = {"mild": (MILD, 6, 4), "extreme": (EXTREME, 6, 6), "limits": (LIMITS, 3, 0)}
DATASETS |= {"empty": (MILD, 0, 0)}


def rows(pools, size, preconditions, rng):
    """Rows with distinct, non-NULL `k` that meet the preconditions."""
    drawn = {name: [rng.choice(pool) for _ in range(600)] for name, pool in pools.items()}
    where = " and ".join(f"({test})" for test in preconditions) or "true"
    table = pa.table(drawn, schema=arrow_schema(COLUMNS))
    passing = duckdb.from_arrow(table).filter(where).to_arrow_table()
    first = {k: position for position, k in reversed(list(enumerate(passing["k"].to_pylist())))}
    return passing.take(pa.array(sorted(first.values())[:size], pa.int64()))


@functools.cache
def every_row():
    """Both tables of each dataset under each set of preconditions, told apart by `part`."""
    rng, parts = random.Random(1), []
    for world, preconditions in enumerate(PRECONDITIONS):
        for name, (pools, *sizes) in DATASETS.items():
            for side, size in zip("tu", sizes, strict=True):
                part = rows(pools, size, preconditions, rng)
                label = pa.array([f"{side} {world} {name}"] * len(part), pa.string())
                parts.append(part.append_column("part", label))
    return pa.concat_tables(parts)


@dataclass
class Relation:
    sql: str
    kinds: dict


class Generator:
    """Writes queries over `{t}` and `{u}`."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.aliases = (f"q{n}" for n in itertools.count())

    def query(self):
        return self.relation(self.rng.choice([1, 1, 2, 2, 3]))

    def relation(self, depth):
        if depth == 0:
            return Relation(self.rng.choice(["{t}", "{u}"]), KINDS)
        shapes = [self.project, self.project, self.join, self.group, self.window, self.combine]
        return self.rng.choice(shapes)(depth - 1)

    def source(self, depth):
        relation, alias = self.relation(depth), next(self.aliases)
        sql = f"({relation.sql})" if depth else relation.sql
        return f"{sql} {alias}", {f"{alias}.{name}": k for name, k in relation.kinds.items()}

    def select(self, items, rest):
        listed = ", ".join(f"{sql} as c{n}" for n, (sql, _) in enumerate(items))
        kinds = {f"c{n}": kind for n, (_, kind) in enumerate(items)}
        return Relation(f"select {self.maybe('distinct ', 0.1)}{listed} from {rest}", kinds)

    def maybe(self, text, chance=0.3):
        return text if self.rng.random() < chance else ""

    def column(self, scope, *kinds):
        fitting = [item for item in scope.items() if not kinds or item[1] in kinds]
        fallback = {"text": "'a'", "date": "date '2020-01-01'"}
        kind = kinds[0] if kinds else "int"
        return self.rng.choice(fitting or [(fallback.get(kind, "1"), kind)])

    def where(self, scope):
        return self.maybe(f" where {self.test(scope)}")

    def project(self, depth):
        source, scope = self.source(depth)
        number = self.column(scope, "int", "exact", "float")
        narrow = dict([number, self.column(scope)])
        items = [number, self.number(narrow, 1), self.expression(scope)]
        return self.select(items, source + self.where(scope))

    def join(self, depth):
        (left, a), (right, b) = self.source(depth), self.source(self.rng.randint(0, depth))
        x, y = self.column(a, "int"), self.column(b, "int", *self.maybe("float", 0.1).split())
        kind = self.rng.choice(["", "left", "left", "right", "full"])
        on = f"{x[0]} = {y[0]}" + self.maybe(f" and {self.test(a | b)}", 0.3 * (kind != "full"))
        merged = (f"coalesce({x[0]}, {y[0]})", y[1])
        items = [self.column(a), self.column(b), self.rng.choice([x, y, merged])]
        return self.select(items, f"{left} {kind} join {right} on {on}{self.where(a | b)}")

    def group(self, depth):
        source, scope = self.source(depth)
        keys = self.rng.sample(list(scope.items()), self.rng.randint(0, 2))
        items = [*keys[: self.rng.randint(1, 2)], self.aggregate(scope), self.aggregate(scope)]
        grouping = f" group by {', '.join(key for key, _ in keys)}" if keys else ""
        having = self.maybe(f" having {self.aggregate(scope)[0]} > 0", 0.2)
        return self.select(items, source + self.where(scope) + grouping + having)

    def window(self, depth):
        source, scope = self.source(depth)
        part, order, value = self.column(scope), self.column(scope), self.column(scope)
        over = f"partition by {part[0]} order by {order[0]}"
        frame = self.rng.choice(
            [
                "",
                " rows between 1 preceding and current row",
                " rows between 2 preceding and 1 preceding",
            ]
        )
        rank = f"{self.rng.choice(['row_number', 'rank', 'dense_rank'])}() over ({over})"
        aggregate, kind = self.aggregate(scope, in_window=True)
        windows = [(f"{aggregate} over ({over}{frame})", kind), (rank, "int")]
        windows.append((f"lag({value[0]}) over ({over})", value[1]))
        qualify = self.maybe(f" qualify {rank} {self.rng.choice(['= 1', '<= 2'])}")
        items = [part, self.column(scope, "int", "exact", "float"), self.rng.choice(windows)]
        return self.select(items, source + qualify)

    def combine(self, depth):
        sides = []
        for tag in ("'a'", self.rng.choice(["'a'", "'b'"])):
            source, scope = self.source(depth)
            items = [(tag, "text"), self.column(scope, "int", "exact", "float")]
            sides.append(self.select(items, source + self.where(scope)))
        operator = self.rng.choice(["union all", "union all", "union", "except", "intersect"])
        kinds = {"c0": "text", "c1": _wider(sides[0].kinds["c1"], sides[1].kinds["c1"])}
        return Relation(f"{sides[0].sql} {operator} {sides[1].sql}", kinds)

    def aggregate(self, scope, in_window=False):
        x, kind = self.number(scope, self.rng.randint(0, 1))
        only = self.maybe(f" filter (where {self.test(scope)})", 0.2)
        choices = [("count(*)", "int"), (f"count({x})", "int"), (f"avg({x})", "float")]
        choices += [(f"{name}({x})", kind) for name in ("sum", "sum", "min", "max")]
        if not in_window:
            choices += [(f"count(distinct {x})", "int"), (f"sum(distinct {x})", kind)]
            choices += [(f"median({x})", "float"), (f"any_value({x})", kind)]
        sql, kind = self.rng.choice(choices)
        return sql + only, kind

    def expression(self, scope):
        text, day = self.column(scope, "text")[0], self.column(scope, "date")[0]
        others = [
            (f"upper({text})", "text"),
            (f"{text} || 'a'", "text"),
            (f"coalesce({text}, 'b')", "text"),
            (
                f"case when {self.test(scope)} then 'a'{self.maybe(' else ' + text, 0.7)} end",
                "text",
            ),
            (f"length({text})", "int"),
            (f"month({day})", "int"),
            (f"{day} - date '2020-01-01'", "int"),
            (f"cast(date_trunc('month', {day}) as date)", "date"),
        ]
        return self.rng.choice(others) if self.rng.random() < 0.3 else self.number(scope, 2)

    def number(self, scope, depth):
        if depth == 0:
            return self.column(scope, "int", "exact", "float")
        a, kind = self.number(scope, depth - 1)
        constants = [("1", "int"), ("2", "int"), ("-3", "int"), ("0.1", "exact"), ("0", "int")]
        b, other = self.rng.choice([*constants, *[self.number(scope, depth - 1)] * 4])
        both, whole = _wider(kind, other), self.column(scope, "int")[0]
        return self.rng.choice(
            [
                *((f"({a} {operator} {b})", both) for operator in "++--**"),
                *[(f"({a} / {b})", "float")] * 2,
                (f"({whole} // {self.rng.choice(['2', '(-2)', f'nullif({whole}, 0)'])})", "int"),
                (f"({whole} % {self.rng.choice(['2', '3'])})", "int"),
                *((f"{name}({a}, {b})", both) for name in ("coalesce", "greatest", "least")),
                *((f"{name}({a})", kind) for name in ("abs", "round", "floor", "-")),
                (f"round({a}, 1)", kind),
                (f"nullif({a}, {b})", kind),
                (f"cast({a} as double)", "float"),
                (f"cast({a} as real)", "float"),
                (f"cast({a} as bigint)", "int"),
                (f"cast({a} as decimal(20,1))", "exact"),
                (f"case when {self.test(scope)} then {a} else {b} end", both),
            ]
        )

    def test(self, scope, nested=False):
        a, b = self.number(scope, 0)[0], self.number(scope, 0)[0]
        comparison = self.rng.choice(["<", "<=", "=", "<>", ">", ">="])
        tests = [
            f"{a} {comparison} {self.rng.choice([b, '0', '1', '0.1'])}",
            f"{a} {comparison} {self.rng.choice([b, '0', '1', '0.1'])}",
            f"{self.column(scope)[0]} is {self.maybe('not ', 0.7)}null",
            f"{a} {self.maybe('not ')}in (0, 1{self.maybe(', null')})",
            f"{a} {self.maybe('not ')}between 0 and 2",
            f"{a} is distinct from {b}",
            f"{self.column(scope, 'text')[0]} {comparison} 'a'",
        ]
        if not nested:
            one, other = self.test(scope, True), self.test(scope, True)
            tests += [f"({one} or {other})", f"({one} and {other})", f"not ({one})"]
            tests += [f"({one}) is not true", f"{a} {self.maybe('not ')}in (select i from {{u}})"]
        return self.rng.choice(tests)


def _listed(source, *items):
    listed = ", ".join(f"{item} as c{n}" for n, item in enumerate(items))
    kinds = {f"c{n}": "float" for n in range(len(items))}
    return Relation(f"select {listed} from {source}", kinds)


def corners():
    """Plain queries around each corner of SQL that the prover must respect, by topic."""
    return {
        "nulls": [
            _listed(f"{{t}} a {side} join {{u}} b on a.i % 2 = b.k % 2", "a.k", "b.k")
            for side in ("", "left", "right", "full")
        ],
        "floats": [_listed("{t}", x, f"{x} - {x}", f"cast({x} as double) + 1") for x in "fb"],
        "integers": [_listed("{t}", "i", "i // 2 * 2", "i % 2")],
        "groups": [
            _listed(f"{{t}}{keys}", "count(i)", "sum(i)", "avg(d)") for keys in ("", " group by s")
        ],
    }


def _wider(*kinds):
    return max(kinds, key=["int", "exact", "float"].index)


def candidate_claims(kinds):
    """Claims about a result, each with the SQL that counts its offenders on all datasets."""
    numbers = [name for name, kind in kinds.items() if kind in ("int", "exact", "float")]
    tests = [f"{name} is not null" for name in kinds]
    for name, kind in kinds.items():
        bounds = {
            "text": ["= 'a'", "in ('a', 'b')", "in ('A', 'a')", ">= 'a'", "<> ''"],
            "date": [">= '2020-01-01'", "< '2020-03-02'"],
        }.get(kind, [">= 0", "> 0", "<= 0", ">= 1", "<= 1", "<> 0", "< 13", ">= 0.1", "< 1e300"])
        tests += [f"{name} is null or {name} {bound}" for bound in bounds]
    for a, b in itertools.permutations(numbers, 2):
        tests += [f"({a} {operator} {b}) is not false" for operator in ("<=", "<")]
    for a, b in itertools.combinations(numbers, 2):
        tests += [f"({a} {operator} {b}) is not false" for operator in ("=", "<>")]
    claims = {test: f"count_if(({test}) is not true)" for test in tests}
    for size in (1, 2, 3):
        for key in itertools.combinations(kinds, size):
            claims[tw.unique(*key)] = f"count(*) - count(distinct row(dataset, {', '.join(key)}))"
    return claims
