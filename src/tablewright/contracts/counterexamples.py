"""Explains an unproved claim with a counterexample, and the preconditions that would prove it.

A counterexample is found by running the query, so one that is shown is always real. No stored row
is read.
"""

import contextlib
import datetime as dt
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from tablewright.contracts.checking import Checker
from tablewright.contracts.expressions import columns_in, parse_expression
from tablewright.contracts.facts import Facts, Query, not_null
from tablewright.contracts.prover import Prover
from tablewright.contracts.subject import Subject
from tablewright.declarations.conditions import (
    ArrivesWithin,
    Condition,
    Conserves,
    NoDrop,
    Predicate,
    Unique,
    other_table,
)
from tablewright.declarations.names import fold, split_name
from tablewright.declarations.types import DATES, FLOATS, decimal_digits, is_number
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.engines.scratch import scratch
from tablewright.errors import Error
from tablewright.sql.parse import column_sql, duckdb_sql, parse

Cells = tuple[object, ...]
Tables = dict[str, list[Cells]]

_SIZES = (0, *[1] * 12, *[2] * 6, *[4] * 6, *[12] * 4, *[40] * 4)
_MAX_CANDIDATES = 40


def explain(query: Query, claim: Condition, prover: Prover) -> list[str]:
    """Return lines of text: a counterexample, then the preconditions that are missing."""
    lines = _CounterexampleSearch(query, claim).run()
    for name, conditions in _missing_preconditions(query, claim, prover).items():
        lines.append(f"it is proved if {name} requires: {', '.join(map(str, conditions))}")
    return lines


def _missing_preconditions(
    query: Query, claim: Condition, prover: Prover
) -> dict[str, list[Condition]]:
    """Assume many plausible preconditions, then drop each that the proof does not need."""

    def proves(assumed: Sequence[tuple[str, Condition]]) -> bool:
        inputs = (t.given(c for name, c in assumed if name == t.name) for t in query.inputs)
        return prover.proves(replace(query, inputs=tuple(inputs)), claim)

    for strict in (False, True):
        needed = list(_candidates(query, claim, prover, strict))[:_MAX_CANDIDATES]
        if needed and proves(needed):
            for candidate in needed[::-1]:
                fewer = [other for other in needed if other != candidate]
                needed = fewer if proves(fewer) else needed
            return {name: [c for other, c in needed if other == name] for name, _ in needed}
    return {}


def _candidates(
    query: Query, claim: Condition, prover: Prover, strict: bool
) -> Iterator[tuple[str, Condition]]:
    """Yield plausible preconditions, the weakest first, since later ones are dropped first."""
    for table in query.inputs:
        used = _used_columns(query, table)
        guesses: list[Condition] = [not_null(name) for name in used]
        if isinstance(claim, Unique | Conserves):
            guesses += [Unique((name,)) for name in used]
            if isinstance(claim, Unique) and set(claim.columns) <= set(table.columns):
                guesses.append(claim)
        elif isinstance(claim, Predicate):
            bound = "> 0" if strict else ">= 0"
            numbers = (name for name in used if is_number(table.columns[name]))
            guesses += [Predicate(f"{column_sql(name)} {bound}") for name in numbers]
            read = columns_in(claim.sql, query.columns)
            if all(query.columns[name] == table.columns.get(name) for name in read):
                guesses.append(claim)
        for guess in dict.fromkeys(guesses):
            # Preconditions that no row can meet would prove anything.
            stricter = table.given([guess])
            if isinstance(guess, Unique) or not prover.implies(stricter, Predicate("false")):
                table = stricter
                yield table.name, guess


class _CounterexampleSearch:
    """Tries small random inputs until one breaks the claim, then removes unneeded rows."""

    def __init__(self, query: Query, claim: Condition) -> None:
        self._query, self._claim, self._session = query, claim, scratch()
        self._random = random.Random(0)
        self._inputs = {fold(table.name): table for table in query.inputs}
        conditions = [claim, *(c for table in self._inputs.values() for c in table.conditions)]
        trees = [parse(query.sql)]
        trees += [parse_expression(c.sql) for c in conditions if isinstance(c, Predicate)]
        self._literals = [literal for tree in trees for literal in tree.find_all(exp.Literal)]

    def run(self) -> list[str]:
        for size in _SIZES:
            tables = {name: self._random_rows(table, size) for name, table in self._inputs.items()}
            if self._refutes(tables):
                return [self._line(name, rows) for name, rows in self._minimized(tables).items()]
        return ["no counterexample was found, so it may well be true"]

    def _line(self, name: str, rows: list[Cells]) -> str:
        table, shown = self._inputs[name], []
        used = _used_columns(self._query, table)
        for row in rows:
            cells = zip(table.columns, row, strict=True)
            shown.append(f"({', '.join(f'{c} = {_shown(v)}' for c, v in cells if c in used)})")
        return f"counterexample: {table.name} has {'; '.join(shown) or 'no rows'}"

    def _random_rows(self, table: Facts, size: int) -> list[Cells]:
        """Return rows that satisfy the table's predicates and keys."""
        pools = [self._sample_values(type_name) for type_name in table.columns.values()]
        rows = [tuple(map(self._random.choice, pools)) for _ in range(8 * size)]
        tests = [parse_expression(c.sql) for c in table.conditions if isinstance(c, Predicate)]
        passes = " and ".join(f"({duckdb_sql(test)})" for test in tests) or "true"
        try:
            verdicts = self._session.fetch(f"select {passes} from {_values(table, rows)}")
        except Error:
            return []
        rows = [row for row, (ok,) in zip(rows, verdicts, strict=True) if ok]
        for key in table.conditions:
            if isinstance(key, Unique):
                positions = [list(table.columns).index(name) for name in key.columns]
                rows = list({repr([row[n] for n in positions]): row for row in rows}.values())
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

    def _minimized(self, tables: Tables) -> Tables:
        for name in tables:
            step = len(tables[name])
            while step:
                for start in reversed(range(0, len(tables[name]), step)):
                    fewer = tables | {name: tables[name][:start] + tables[name][start + step :]}
                    tables = fewer if self._refutes(fewer) else tables
                step //= 2
        return tables

    def _refutes(self, tables: Tables) -> bool:
        session = self._session
        session.begin(write=True)
        try:
            subjects = {}
            for name, table in self._inputs.items():
                schema, own = split_name(table.name)
                session.execute(f"create schema if not exists {quote(schema or 'main')}")
                relation = f"{quote(schema or 'main')}.{quote(own)}"
                session.execute(f"create view {relation} as from {_values(table, tables[name])}")
                subjects[name] = Subject(table, _StaticRows(relation), incremental=False)
            result = _StaticRows(session.temp(self._query.sql).sql)
            output = Subject(Facts("result", self._query.columns), result, incremental=False)

            def breaks(subject: Subject, conditions: Sequence[Condition]) -> bool:
                checker = Checker(session, subject, lambda c: subjects[fold(other_table(c) or "")])
                return bool(checker.check([c for c in conditions if self._can_check(c)]))

            return breaks(output, [self._claim]) and not any(
                breaks(subject, subject.facts.conditions) for subject in subjects.values()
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


def _used_columns(query: Query, table: Facts) -> list[str]:
    tree = parse(query.sql)
    if any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star)):
        return list(table.columns)
    named = {fold(identifier.name) for identifier in tree.find_all(exp.Identifier)}
    return [name for name in table.columns if fold(name) in named]


def _values(table: Facts, rows: list[Cells]) -> str:
    listed = ", ".join(
        f"({', '.join(map(DUCKDB.cast, map(DUCKDB.literal, row), table.columns.values()))})"
        for row in rows or [(None,) * len(table.columns)]
    )
    return f"(from (values {listed}) v({', '.join(map(quote, table.columns))}) limit {len(rows)})"


def _shown(value: object) -> object:
    return "NULL" if value is None else DUCKDB.text(value) if isinstance(value, str) else value
