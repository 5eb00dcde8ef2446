"""Evaluates a contract's conditions on all rows, whether or not they were proved."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from tablewright.contracts.expressions import depends_on_clock
from tablewright.declarations.conditions import (
    Condition,
    Conserves,
    Overall,
    Predicate,
    References,
    Unique,
)
from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted
from tablewright.engines.base import Session
from tablewright.engines.dialect import quote
from tablewright.errors import QueryError, StoreError
from tablewright.refresh.audit.findings import Findings


class Copied(NamedTuple):
    """A table in the reference database: all its rows, those not in quarantine, and its key."""

    whole: str
    kept: str
    key: tuple[str, ...]


class _Unclear(Exception):
    """The condition fails now, though the refresh may have been right to accept the rows."""


def judge(
    session: Session,
    condition: Condition,
    table: str,
    inputs: Mapping[str, Copied],
    found: Findings,
) -> None:
    """Add a finding if the condition is not true of the table's kept rows."""
    try:
        if failure := _failure(session, condition, inputs[fold(table)].kept, inputs):
            if depends_on_clock(condition):
                raise _Unclear("it reads the clock, and no longer holds")
            found.breaches.append(f"on {table}, `{condition}` {failure}")
    except (_Unclear, QueryError, StoreError) as error:
        found.doubts.append(f"`{condition}` on {table} ({str(error).rstrip('.')})")


def _failure(
    session: Session, condition: Condition, rows: str, inputs: Mapping[str, Copied]
) -> str | None:
    # The line ends close any comment in the user's SQL.
    match condition:
        case Predicate(sql):
            offenders = f"from {rows} where ({sql}\n) is not true"
        case Unique(columns):
            listed = ", ".join(map(quote, columns))
            offenders = f"from {rows} qualify count(*) over (partition by {listed}) > 1"
        case References(columns, table, to):
            parent = inputs[fold(table)]
            pairs = zip(map(quote, columns), map(quote, to or parent.key), strict=True)
            on = " and ".join(f"c.{own} = p.{theirs}" for own, theirs in pairs)
            filled = " and ".join(f"c.{quote(name)} is not null" for name in columns)
            offenders = f"from {rows} c anti join {parent.whole} p on {on} where {filled}"
        case Overall(sql):
            return None if session.value(f"select ({sql}\n) from {rows}") else "is not true"
        case Conserves(sql, source, source_sql):
            sides = (sql, rows), (source_sql or sql, inputs[fold(source)].kept)
            totals = (session.value(f"select ({total}\n) from {of}") for total, of in sides)
            return None if _agree(*totals) else "fails: the two differ"
        case _:
            return None  # Lateness is judged at each commit, and cannot be read from the rows.
    count = session.value(f"select count(*) from ({offenders})")
    return f"fails on {counted(count, 'row')}" if count else None


def _agree(a: object, b: object) -> bool:
    """Whether two totals are equal. The sum of no rows counts as 0."""
    a, b = a or 0, b or 0
    if float not in (type(a), type(b)):
        return a == b
    assert isinstance(a, int | float | Decimal) and isinstance(b, int | float | Decimal)
    if math.isclose(a, b) or (math.isnan(a) and math.isnan(b)):
        return True
    raise _Unclear("the two differ, but floats that cancel may explain it")
