"""Aggregates over a whole table. Exact sums and counts are kept up from its changes alone."""

from __future__ import annotations

import decimal
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sqlglot import exp

from tablewright.contracts.expressions import columns_in, parse_expression, translated, type_of
from tablewright.contracts.subject import Subject
from tablewright.declarations.conditions import Conserves
from tablewright.declarations.names import fold
from tablewright.declarations.types import decimal_digits
from tablewright.engines.base import Session
from tablewright.engines.dialect import Dialect
from tablewright.engines.scratch import scratch
from tablewright.sql.analysis import aggregate_calls
from tablewright.sql.functions import is_repeatable
from tablewright.sql.parse import duckdb_sql
from tablewright.sql.types import type_node

_EXACT = decimal.Context(prec=100)
_FLOAT_TOLERANCE = 1e-9


class Totals:
    """`kept` maps each aggregate evaluated to its running state, in JSON values.

    Pass it to the next check of the same tables as `earlier`.
    """

    def __init__(self, earlier: Mapping[str, Any]) -> None:
        self.kept = dict(earlier)
        self._current: set[str] = set()

    def value(self, session: Session, subject: Subject, sql: str) -> Any:
        """The value of an aggregate expression on the table as it is now."""
        label = f"{fold(subject.facts.name)}: {sql}"
        columns = subject.facts.columns
        parts = _additive_parts(sql, tuple(columns.items()), session.dialect)
        if parts is None:
            self.kept.pop(label, None)
            return _scanned(session, subject, parse_expression(sql))
        if label not in self._current:
            self._current.add(label)
            earlier = self.kept.get(label) if subject.incremental else None
            self.kept[label] = _advanced(
                session, subject, sql, [term for term, _ in parts], earlier
            )
        return _evaluated(
            sql, tuple(map(tuple, self.kept[label])), tuple(kind for _, kind in parts)
        )


def agree(
    session: Session, totals: Totals, condition: Conserves, table: Subject, source: Subject
) -> bool:
    """Whether both sides are equal. A sum of no rows counts as 0; floats may differ a little."""
    sides = ((table, condition.sql), (source, condition.source_sql or condition.sql))
    a, b = (totals.value(session, subject, sql) for subject, sql in sides)
    if not all(isinstance(v, int | float | decimal.Decimal | None) for v in (a, b)):
        return bool(a == b)
    a, b = a or 0, b or 0
    if not (isinstance(a, float) or isinstance(b, float)):
        return bool(a == b)
    if math.isclose(a, b, rel_tol=_FLOAT_TOLERANCE) or (math.isnan(a) and math.isnan(b)):
        return True
    # Terms of both signs may cancel, so the error is relative to their size and not the sum's.
    size = _scanned(session, source, parse_expression(sides[1][1]).transform(_of_magnitudes))
    return math.isfinite(size or 0) and math.isclose(
        a, b, abs_tol=_FLOAT_TOLERANCE * abs(float(size or 0))
    )


def _of_magnitudes(node: exp.Expr) -> exp.Expr:
    plain_sum = isinstance(node, exp.Sum) and not isinstance(node.this, exp.Distinct | exp.Order)
    return exp.Sum(this=exp.Abs(this=node.this.copy())) if plain_sum else node


def _scanned(session: Session, subject: Subject, tree: exp.Expr) -> Any:
    columns = subject.facts.columns
    rows = subject.rows(columns_in(duckdb_sql(tree), columns))
    return session.value(f"select {translated(tree, columns, session.dialect)} from {rows} t")


def _advanced(
    session: Session, subject: Subject, sql: str, terms: list[str], earlier: Any
) -> list[list[Any]]:
    """For each term, its sum as text and how many values that is of."""
    if earlier is None:
        subject = Subject(subject.facts, subject.source, incremental=False)
        earlier = [["0", 0]] * len(terms)
    elif subject.is_unchanged:
        return list(earlier)
    tallies = ", ".join(
        f"{aggregate}({term}) filter (where w {sign} 0)"
        for term in terms
        for aggregate in ("sum", "count")
        for sign in "><"
    )
    rows = subject.signed(columns_in(sql, subject.facts.columns))
    moved = iter(number or 0 for number in session.fetch(f"select {tallies} from {rows} t")[0])
    with decimal.localcontext(_EXACT):
        return [
            [
                f"{decimal.Decimal(total) + next(moved) - next(moved):f}",
                count + next(moved) - next(moved),
            ]
            for total, count in earlier
        ]


@lru_cache(maxsize=256)
def _additive_parts(
    sql: str, items: tuple[tuple[str, str], ...], dialect: Dialect
) -> list[tuple[str, str]] | None:
    """For each aggregate, what a row adds to it and its type; None unless all add up."""
    tree, columns, parts = parse_expression(sql), dict(items), []
    if not is_repeatable(tree):
        return None
    for call in aggregate_calls(tree, bfs=True):
        function = call.this if isinstance(call, exp.Filter) else call
        argument = function.this or exp.Star()
        if not isinstance(function, exp.Sum | exp.Count) or isinstance(
            argument, exp.Distinct | exp.Order
        ):
            return None
        one = exp.Literal.number(1)
        term = one if isinstance(argument, exp.Star) else argument.copy()
        if isinstance(function, exp.Count):
            term = exp.case().when(exp.paren(term).is_(exp.null()), exp.null()).else_(one)
        elif not decimal_digits(type_of(term, columns)):
            return None
        if isinstance(call, exp.Filter):
            term = exp.case().when(call.expression.this, term)
        parts.append((translated(term, columns, dialect), type_of(call, columns)))
    return parts


@lru_cache(maxsize=256)
def _evaluated(sql: str, state: tuple[tuple[Any, ...], ...], types: tuple[str, ...]) -> Any:
    select = exp.select(parse_expression(sql).copy())
    calls = aggregate_calls(select, bfs=True)
    for call, (total, count), type_name in zip(calls, state, types, strict=True):
        is_null = not count and not call.find(exp.Count)
        value = exp.null() if is_null else exp.Literal.string(total)
        call.replace(exp.cast(value, type_node(type_name)))
    return scratch().value(duckdb_sql(select))
