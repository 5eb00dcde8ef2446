"""Explains an unproved claim with a counterexample, and the preconditions that would prove it.

A counterexample is found by running the query, so one that is shown is always real. No stored row
is read.
"""

import contextlib
import datetime as dt
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from tablewright.contracts.checking import Checker
from tablewright.contracts.expressions import columns_read, parse_expression
from tablewright.contracts.facts import Facts, Query
from tablewright.contracts.focus import Focus
from tablewright.contracts.hints import fewest, missing_preconditions
from tablewright.contracts.prover import Prover
from tablewright.contracts.subject import Subject
from tablewright.declarations.conditions import (
    ArrivesWithin,
    Condition,
    NoDrop,
    Predicate,
    Unique,
    other_table,
)
from tablewright.declarations.names import fold, table_name
from tablewright.declarations.types import DATES, FLOATS, decimal_digits, is_number
from tablewright.declarations.wording import counted
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.engines.scratch import scratch
from tablewright.errors import DefinitionError, Error, LimitError
from tablewright.sql.outline import Outline
from tablewright.sql.parse import duckdb_sql

# The values of the columns that are varied. The others are NULL.
Row = dict[str, object]
Tables = dict[str, list[Row]]

_SIZES = (0, *[1, 1, 4] * 2, 40, *[1, 1, 2] * 4, 4, 12, 12, 40)
_DRAWN_ROWS = 120
_MAX_JOINED_ROWS = 1_000_000


def explain(query: Query, claim: Condition, prover: Prover) -> list[str]:
    """Return lines of text: a counterexample, then the preconditions that are missing."""
    try:
        focus = Focus(query, claim)
    except (DefinitionError, LimitError):
        return ["the prover cannot read this query"]
    if focus.makes_rows:  # On made-up input, that may never end.
        return ["the query is recursive or generates a series, so no counterexample was sought"]
    lines = _CounterexampleSearch(focus).run()
    for name, conditions in missing_preconditions(focus, prover).items():
        lines.append(f"it is proved if {name} requires: {', '.join(map(str, conditions))}")
    return lines


class _CounterexampleSearch:
    """Tries small random inputs until one breaks the claim, then removes unneeded rows."""

    def __init__(self, focus: Focus) -> None:
        self._focus, self._query, self._session = focus, focus.query, scratch()
        self._random = random.Random(0)
        self._inputs = {fold(table.name): table for table in focus.query.inputs}
        self._outline, self._literals = Outline(focus.query.sql), focus.literals()
        columns = focus.query.columns
        claimed = set(map(fold, columns_read(focus.claim, "").get("", ())))
        names = [name for name in columns if fold(name) in claimed] or list(columns)[:1]
        self._claimed = {name: columns[name] for name in names}

    def run(self) -> list[str]:
        valid = {name: self._valid_rows(table) for name, table in self._inputs.items()}
        most = _MAX_JOINED_ROWS ** (1 / max(len(self._outline.tables), 1))
        for size in (size for size in _SIZES if size <= most):
            tables = {name: self._sample(name, rows, size) for name, rows in valid.items()}
            if self._refutes(tables):
                for name in tables:
                    tables[name] = fewest(tables[name], partial(self._refutes_with, tables, name))
                return [self._line(self._inputs[name], rows) for name, rows in tables.items()]
        return ["no counterexample was found, so it may well be true"]

    def _line(self, table: Facts, rows: list[Row]) -> str:
        read, varied = self._focus.read(table), self._focus.varied(table)
        names = [n for n in varied if n in read or len({repr(row[n]) for row in rows}) > 1]
        shown = (f"({', '.join(f'{n} = {_shown(row[n])}' for n in names)})" for row in rows)
        what = "; ".join(shown) if names else counted(len(rows), "row")
        return f"counterexample: {table.name} has {what if rows else 'no rows'}"

    def _valid_rows(self, table: Facts) -> list[Row]:
        """Return random rows that satisfy the table's predicates."""
        pools = {n: self._sample_values(table.columns[n]) for n in self._focus.varied(table)}
        rows = [
            {name: self._random.choice(pool) for name, pool in pools.items()}
            for _ in range(_DRAWN_ROWS)
        ]
        tests = [parse_expression(c.sql) for c in table.conditions if isinstance(c, Predicate)]
        if not tests:
            return rows
        passes = " and ".join(f"({duckdb_sql(test)})" for test in tests)
        try:
            verdicts = self._session.fetch(f"select {passes} from ({_select(table, rows)})")
        except Error:
            return []
        return [row for row, (ok,) in zip(rows, verdicts, strict=True) if ok]

    def _sample(self, name: str, rows: list[Row], size: int) -> list[Row]:
        """Return some of the rows, without two that share a key."""
        rows = self._random.sample(rows, min(len(rows), 4 * size))
        for key in self._inputs[name].conditions:
            if isinstance(key, Unique):
                rows = list({repr([row[n] for n in key.columns]): row for row in rows}.values())
        return rows[:size]

    def _sample_values(self, type_name: str) -> list[object]:
        texts = [literal.name for literal in self._literals if literal.is_string]
        pool: list[object] = [None, None]
        if is_number(type_name):
            precision, scale = decimal_digits(type_name) or (20, 0)
            whole = [int(literal.name) for literal in self._literals if literal.is_int]
            near = {0, 1, 2, -1, *(number + step for number in whole for step in (-1, 0, 1))}
            pool += sorted(n for n in near if abs(n) <= 10 ** (precision - scale - 1))
            pool += [0.5, float("nan")] if type_name in FLOATS else []
        elif type_name in DATES:
            days = [dt.date(2000, 1, 1), dt.date(2030, 1, 1)]
            for text in texts:
                with contextlib.suppress(ValueError, OverflowError):
                    day = dt.date.fromisoformat(text[:10])
                    days += [day, day - dt.timedelta(1), day + dt.timedelta(1)]
            pool += days
        elif type_name in ("text", "boolean"):
            pool += ["a", "b", *texts] if type_name == "text" else [True, False]
        return pool

    def _refutes_with(self, tables: Tables, name: str, rows: list[Row]) -> bool:
        return self._refutes(tables | {name: rows})

    def _refutes(self, tables: Tables) -> bool:
        session = self._session
        session.begin(write=True)
        try:
            relations = {n: f"({_select(self._inputs[n], rows)})" for n, rows in tables.items()}
            subjects = {
                name: Subject(table, _StaticRows(relations[name]), incremental=False)
                for name, table in self._inputs.items()
            }
            written = map(".".join, self._outline.tables)
            sql = self._outline.reading({fold(n): relations[fold(table_name(n))] for n in written})
            listed = ", ".join(map(quote, self._claimed))
            result = _StaticRows(session.temp(f"select {listed} from ({sql})").sql)
            output = Subject(Facts("result", self._claimed), result, incremental=False)

            def breaks(subject: Subject, conditions: Sequence[Condition]) -> bool:
                checker = Checker(session, subject, lambda c: subjects[fold(other_table(c) or "")])
                return bool(checker.check([c for c in conditions if self._can_check(c)]))

            # The rows were chosen to meet the predicates and keys.
            return breaks(output, [self._focus.claim]) and not any(
                breaks(s, [c for c in s.facts.conditions if not isinstance(c, Predicate | Unique)])
                for s in subjects.values()
            )
        except Error:
            return False
        finally:
            session.finish(commit=False)

    def _can_check(self, condition: Condition) -> bool:
        if other := other_table(condition):
            return fold(other) in self._inputs
        return not isinstance(condition, NoDrop | ArrivesWithin)


@dataclass(frozen=True)
class _StaticRows:
    """A `RowSource` without history."""

    relation: str
    size: int = 0
    changed: int = 0

    def rows(self, columns: Mapping[str, str]) -> str:
        listed = ", ".join(f"{quote(name)} as {alias}" for alias, name in columns.items())
        return f"select {listed} from {self.relation}"

    def changes(self, columns: Mapping[str, str]) -> str:
        return f"select *, 1 as w from ({self.rows(columns)})"


def _select(table: Facts, rows: list[Row]) -> str:
    """Return a query for the rows. A list for each column is far quicker to plan than VALUES."""
    items = []
    for name, kind in table.columns.items():
        value = "null"
        if rows and name in rows[0]:
            texts = (None if row[name] is None else str(row[name]) for row in rows)
            value = f"unnest([{', '.join(map(DUCKDB.literal, texts))}])"
        items.append(f"{DUCKDB.cast(value, kind)} as {quote(name)}")
    return f"select {', '.join(items)} from range({1 if rows and rows[0] else len(rows)})"


def _shown(value: object) -> object:
    return "NULL" if value is None else DUCKDB.text(value) if isinstance(value, str) else value
