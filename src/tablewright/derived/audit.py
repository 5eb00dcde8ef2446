"""Comparing a derived table with its query, as bags of rows."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping

from tablewright.declarations.types import FLOATS
from tablewright.derived.feeds import Feed
from tablewright.derived.operators.evaluation import Evaluation
from tablewright.derived.plan import Plan
from tablewright.storage.diff import net_rows
from tablewright.storage.reads import rows_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable


def differences(
    snap: Snapshot, table: StoredTable, plan: Plan, feeds: Mapping[str, Feed], now: dt.datetime
) -> int:
    """How many rows are wrong or missing. 0 also where the query has no one answer to test."""
    if not plan.repeatable:
        return 0
    floats = any(kind in FLOATS for kind in plan.columns.values())
    if plan.direct:
        direct = plan.typed(plan.over(plan.direct, feeds, snap.dialect, now), snap.dialect)
        wrong = differing_rows(snap, table, direct, rounded=not plan.operators)
        if not wrong or not (plan.operators and (floats or not plan.settled)):
            return wrong
    # The query leaves ties or last digits open, so recompute with the stored ones as the choice.
    run = Evaluation(snap.session, feeds, plan.states(table))
    return differing_rows(snap, table, plan.typed(plan.recomputed(run), snap.dialect))


def differing_rows(snap: Snapshot, table: StoredTable, rows: str, *, rounded: bool = False) -> int:
    """The rows by which a table differs from a query; with `rounded`, beyond nine digits."""
    dialect = snap.dialect
    names = [column.physical for column in table.columns]
    signed = " union all ".join(
        f"select q.*, {sign} as weight from ({side}) q({', '.join(names)})"
        for sign, side in ((1, rows), (-1, rows_sql(table, dialect)))
    )
    net = net_rows(signed, names, "weight")
    if rounded:
        spell = (
            "to_char({}, '9.99999999EEEE')" if dialect.name == "postgres" else "printf('%.8e', {})"
        )
        values = [
            f"{spell.format(c.physical)} as {c.physical}" if c.type in FLOATS else c.physical
            for c in table.columns
        ]
        net = net_rows(f"select {', '.join(values)}, weight from ({net}) q", names, "weight")
    return int(snap.session.value(f"select coalesce(sum(abs(weight)), 0) from ({net}) q"))
