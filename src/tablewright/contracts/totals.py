"""Evaluates whole-table aggregates in conditions. Exact sums and counts are incremental."""

import decimal
import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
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
    """Evaluates aggregates. Pass `kept`, their running state as JSON, to the next check."""

    def __init__(self, earlier: Mapping[str, Any]) -> None:
        self.kept = dict(earlier)
        self._current: set[str] = set()

    def value(self, session: Session, subject: Subject, sql: str) -> Any:
        """Return the value of an aggregate expression on the table as it is now."""
        label = f"{fold(subject.facts.name)}: {sql}"
        columns = subject.facts.columns
        parts = _additive_parts(sql, tuple(columns.items()), session.dialect)
        if parts is None:
            self.kept.pop(label, None)
            return _full_scan(session, subject, parse_expression(sql))
        if label not in self._current:
            self._current.add(label)
            earlier = self.kept.get(label) if subject.incremental else None
            terms = [term for term, _ in parts]
            self.kept[label] = _updated_sums(session, subject, sql, terms, earlier)
        types = tuple(kind for _, kind in parts)
        return _value_from_sums(sql, tuple(map(tuple, self.kept[label])), types)

    def agree(self, session: Session, claim: Conserves, table: Subject, source: Subject) -> bool:
        """Whether both sides are equal. An empty sum is 0, and floats may differ a little."""
        source_sql = claim.source_sql or claim.sql
        a, b = self.value(session, table, claim.sql), self.value(session, source, source_sql)
        if not all(isinstance(v, int | float | decimal.Decimal | None) for v in (a, b)):
            return bool(a == b)
        a, b = a or 0, b or 0
        if not (isinstance(a, float) or isinstance(b, float)):
            return bool(a == b)
        if math.isclose(a, b, rel_tol=_FLOAT_TOLERANCE) or (math.isnan(a) and math.isnan(b)):
            return True
        # Terms of both signs may cancel, so the error is relative to their size and not the sum's.
        magnitudes = parse_expression(source_sql).transform(_sum_of_magnitudes)
        tolerance = _FLOAT_TOLERANCE * abs(float(_full_scan(session, source, magnitudes) or 0))
        return math.isfinite(tolerance) and math.isclose(a, b, abs_tol=tolerance)


def _sum_of_magnitudes(node: exp.Expr) -> exp.Expr:
    plain_sum = isinstance(node, exp.Sum) and not isinstance(node.this, exp.Distinct | exp.Order)
    return exp.Sum(this=exp.Abs(this=node.this.copy())) if plain_sum else node


def _full_scan(session: Session, subject: Subject, tree: exp.Expr) -> Any:
    columns = subject.facts.columns
    rows = subject.rows(columns_in(duckdb_sql(tree), columns))
    return session.value(f"select {translated(tree, columns, session.dialect)} from {rows} t")


def _updated_sums(
    session: Session, subject: Subject, sql: str, terms: list[str], earlier: Any
) -> list[list[Any]]:
    """Return each term's sum, as text, and its number of values."""
    if earlier is None:
        subject = Subject(subject.facts, subject.source, incremental=False)
        earlier = [["0", 0]] * len(terms)
    elif subject.is_unchanged:
        return list(earlier)
    sums = ", ".join(
        f"{aggregate}({term}) filter (where w {sign} 0)"
        for term in terms
        for aggregate in ("sum", "count")
        for sign in "><"
    )
    rows = subject.signed(columns_in(sql, subject.facts.columns))
    deltas = iter(number or 0 for number in session.fetch(f"select {sums} from {rows} t")[0])
    updated = []
    with decimal.localcontext(_EXACT):
        for total, count in earlier:
            added, removed, came, went = islice(deltas, 4)
            updated.append([f"{decimal.Decimal(total) + added - removed:f}", count + came - went])
    return updated


@lru_cache(maxsize=256)
def _additive_parts(
    sql: str, items: tuple[tuple[str, str], ...], dialect: Dialect
) -> list[tuple[str, str]] | None:
    """Return each aggregate's per-row term and its type, or None unless all are additive."""
    tree, columns, parts = parse_expression(sql), dict(items), []
    if not is_repeatable(tree):
        return None
    for call in aggregate_calls(tree, bfs=True):  # Stored states are in this order.
        function = call.this if isinstance(call, exp.Filter) else call
        argument = function.this or exp.Star()
        modified = isinstance(argument, exp.Distinct | exp.Order)
        if modified or not isinstance(function, exp.Sum | exp.Count):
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
def _value_from_sums(sql: str, state: tuple[tuple[Any, ...], ...], types: tuple[str, ...]) -> Any:
    select = exp.select(parse_expression(sql).copy())
    calls = aggregate_calls(select, bfs=True)
    for call, (total, count), type_name in zip(calls, state, types, strict=True):
        is_null = not count and not call.find(exp.Count)
        value = exp.null() if is_null else exp.Literal.string(total)
        call.replace(exp.cast(value, type_node(type_name)))
    return scratch().value(duckdb_sql(select))
