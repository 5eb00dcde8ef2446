"""Guesses claims from a query's results, and tests them on awkward rows, in plain DuckDB alone."""

import contextlib
import itertools
import re
from dataclasses import dataclass

import duckdb

import tablewright as tw
from tests.refresh.sqllogic import TooLarge, quoted, run

_TIMES = "2020-01-01, 2019-12-31, 2020-03-15"
_FAR_TIMES = "infinity, -infinity, 0001-01-01, 0015-06-01 (BC), 1050-01-01 (BC), 9999-12-31"
_CLOCKS = "2020-01-01 10:00:00, 1969-12-31 23:59:59.7, 2020-11-01 05:30:00, 2020-11-01 06:10:00"
# For the types that match: ordinary values, awkward ones, and those that overflow when used.
_VALUES = {
    r".*\[\]": ("[], [1]", "[NULL]", "[0]"),
    r".*INT|INTEGER|DECIMAL\(\d+,0\)": (
        "0, 1, 2, 3, 5",
        "-1, -7, 16777217, 9007199254740993, -9007199254740993",
        f"127, -128, {2**31 - 1}, {-(2**31)}, {2**63 - 1}, {-(2**63)}, {10**38 - 1}",
    ),
    "DECIMAL.*": ("0, 0.5, 1, 2.5", "-0.5, 0.01, 0.1, 0.4, 1.4", "9999999.99, -9999999.99"),
    "DOUBLE|REAL|FLOAT": (
        "0, 0.5, 1, 2.5",
        "nan, inf, -inf, -0.0, 0.1, -1.5, 16777216, 9007199254740992",
        "1.7e308, -1.7e308, 5e-324, 3e38, 1e-45",
    ),
    "DATE": (_TIMES, _FAR_TIMES, "5000000-01-01, 290000-01-01 (BC)"),
    "TIMESTAMP.*": (_TIMES, f"{_FAR_TIMES}, {_CLOCKS}", "294000-01-01, 290000-01-01 (BC)"),
    "INTERVAL": ("1 day, 1 month", "30 days, 24 hours, -1 day", "100000 years"),
    ".*": ("a, b, true, false, 10:00:00", ", A, é, ß, İ, a , 1, 01, ', %, \n", "🙂, 24:00:00"),
}
# How many of those three kinds a dataset has, and the most rows in each table, taken in turn.
_DATASETS = [
    (1, (6, 5)),
    *[(2, sizes) for sizes in ((6, 6), (6, 6), (24, 12), (2, 3), (3, 0), (0, 3), (0, 0))],
    *[(3, sizes) for sizes in ((4, 3), (1, 1))],
]
_MAX_ROWS = 5_000
_NUMBER = r"'-?\d+(\.\d+)?'"
_OPERATORS = ("=", "<>", "<", "<=", ">", ">=")


def literal(text):
    return "null" if text is None else "'" + text.replace("'", "''") + "'"


@dataclass
class Table:
    """Its rows will meet `checks` and `key`. `rows` has values, as text, to mix with the others."""

    columns: dict
    key: tuple = ()
    checks: tuple = ()
    rows: tuple = ()

    def select(self, kinds, size, rng):
        """Return a query for made-up rows. A table without a key gets duplicates."""
        cells = []
        for n, (name, kind) in enumerate(self.columns.items()):
            groups = next(v for types, v in _VALUES.items() if re.fullmatch(types, kind, re.I))
            pool = [value for group in groups[:kinds] for value in group.split(", ")]
            pool += [None] * (kinds > 1) * 3 + [row[n] for row in self.rows[:8]]
            drawn = ", ".join(map(literal, rng.choices(pool, k=60)))
            cells.append(f"try_cast(unnest([{drawn}]::text[]) as {kind}) as {quoted(name)}")
        tests = ["true", *self.checks, *(f"{quoted(name)} is not null" for name in self.key)]
        rows = f"from (select {', '.join(cells)}) where try(({') and ('.join(tests)}))"
        if self.key:
            return f"select distinct on ({', '.join(map(quoted, self.key))}) * {rows} limit {size}"
        return f"with r as ({rows} limit {size}) from r union all (from r limit 1)"


class Oracle:
    """Holds each dataset in a schema of its own, and the results of one query on all of them."""

    def __init__(self, plain, tables, rng):
        self._plain, self.tables = plain, tables
        zone = rng.choice(["UTC", "America/New_York", "Pacific/Kiritimati"])
        self._run(f"set TimeZone = '{zone}'")
        for n, (kinds, sizes) in enumerate(_DATASETS):
            self._run(f"create schema data{n}; use data{n}")
            for (name, table), size in zip(tables.items(), itertools.cycle(sizes), strict=False):
                self._run(f"create table {quoted(name)} as {table.select(kinds, size, rng)}")

    def _run(self, sql):
        return self._plain.execute(sql).fetchall()

    def load(self, sql):
        """Run a query on each dataset. Return its columns' types, or None if it never ran."""
        try:
            columns = {name: kind for name, kind, *_ in self._run(f"describe {sql}")}
            listed = ", ".join(f"{quoted(name)} {kind}" for name, kind in columns.items())
            self._run(f"create or replace temp table _result (_data integer, {listed})")
        except duckdb.Error:
            return None
        self._sizes = {}
        for n in range(len(_DATASETS)):
            rows = f"insert into _result select {n}, * from ({sql}\n) limit {_MAX_ROWS}"
            try:
                self._sizes[n] = run(self._plain, f"use data{n}; {rows}")[0][0].as_py()
            except TooLarge:
                return None
            except duckdb.Error:  # An overflow, say, which would fail the refresh too.
                continue
        return columns if self._sizes and max(self._sizes.values()) < _MAX_ROWS else None

    @property
    def has_awkward_rows(self):
        return any(size for n, size in self._sizes.items() if n)

    def guesses(self, sql, columns, rng):
        """Return claims about the loaded results, each with the datasets on which it fails."""
        names = rng.sample(list(columns), min(3, len(columns)))
        return self._row_guesses(sql, names, columns, rng) | self._table_guesses(names, rng)

    def _row_guesses(self, sql, names, columns, rng):
        written = re.findall(r"'[^']*'|\b\d+\.?\d*\b", sql)
        groups = []
        for name in names:
            x = quoted(name)
            constants = self._constants(x, columns[name], rng.sample(written, min(4, len(written))))
            bounds = itertools.product(_OPERATORS, constants)
            groups.append([f"{x} is not null", f"{x} is null"])
            groups[-1] += [f"{x} is null or {x} {operator} {c}" for operator, c in bounds]
        for a, b in itertools.combinations(map(quoted, names), 2):
            groups.append([f"({a} {operator} {b}) is not false" for operator in _OPERATORS])
            groups.append([f"{a} is not null or {b} is null", f"{b} is not null or {a} is null"])
        found = {}
        for tests in groups:
            failing = ", ".join(f"({test}) is not true" for test in tests)
            with contextlib.suppress(duckdb.Error):  # Types that do not compare.
                rows = self._run(f"select distinct _data, {failing} from _result")
                found |= {test: {r[0] for r in rows if r[n]} for n, test in enumerate(tests, 1)}
        return found

    def _constants(self, column, kind, written):
        """Return the ordinary dataset's extremes and the query's constants, if they fit `kind`."""
        seen = f"select min({column})::text, max({column})::text from _result where _data = 0"
        found = {*map(literal, self._run(seen)[0]), *written}
        if re.search("INT$|INTEGER|DECIMAL|DOUBLE|FLOAT", kind):
            found |= {"0", "1", *(c.strip("'") for c in found if re.fullmatch(_NUMBER, c))}
        else:
            found = {constant for constant in found if constant.startswith("'")}
        fits = ", ".join(f"try_cast({c} as {kind}) is not null" for c in sorted(found))
        return itertools.compress(sorted(found), self._run(f"select {fits or 1}")[0])

    def _table_guesses(self, names, rng):
        failing = {}
        for key in (k for size in (1, 2, 3) for k in itertools.combinations(names, size)):
            repeated = f"group by _data, {', '.join(map(quoted, key))} having count(*) > 1"
            failing[tw.unique(*key)] = f"select _data from _result {repeated}"
        name, x = names[0], quoted(names[0])
        whole = rng.choice(["count(*) > 0", f"count({x}) = count(*)", f"sum({x}) >= 0"])
        each = {tw.overall(whole): f"(select {whole} from r) is not true"}
        if self.tables:
            source = rng.choice(list(self.tables))
            others = list(self.tables[source].columns)
            other = name if name in others else rng.choice(others)
            y, table = quoted(other), f"SCHEMA.{quoted(source)}"
            totals = [(f"sum({x})", f"sum({y})"), (f"sum({x})", "count(*)"), ("count(*)",) * 2]
            own, theirs = rng.choice(totals)
            each[tw.conserves(own, source, theirs)] = (
                f"(select coalesce({own}, 0) from r) <> (select coalesce({theirs}, 0) from {table})"
            )
            each[tw.references(name, source, other)] = (
                f"exists (select {x} from r where {x} is not null except select {y} from {table})"
            )
        claim = rng.choice(list(each))
        failing[claim] = " union all ".join(
            f"(with r as (from _result where _data = {n}) "
            f"select {n} where {each[claim].replace('SCHEMA.', f'data{n}.')})"
            for n in self._sizes
        )
        found = {}
        for claim, sql in failing.items():
            with contextlib.suppress(duckdb.Error):
                found[claim] = {n for (n,) in self._run(sql)}
        return found
