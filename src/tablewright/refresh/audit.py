"""Audits a derived table: compares its rows with a recompute, as multisets."""

import datetime as dt
from collections.abc import Mapping

from tablewright.declarations.types import FLOATS
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import listed
from tablewright.refresh.operators.window import Window
from tablewright.refresh.plan import QueryPlan
from tablewright.sql.recursion import deep_recursion
from tablewright.storage.diff import net_rows
from tablewright.storage.reads import rows_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable


@deep_recursion()
def differences(
    snap: Snapshot, table: StoredTable, plan: QueryPlan, feeds: Mapping[str, Feed], now: dt.datetime
) -> int:
    """Count the wrong or missing rows. Return 0 if the query is not repeatable."""
    if not plan.repeatable:
        return 0
    floats = any(kind in FLOATS for kind in plan.columns.values())
    if plan.direct:
        direct = plan.typed(plan.over(plan.direct, feeds, snap.dialect, now), snap.dialect)
        wrong = differing_rows(snap, table, direct, rounded=not plan.operators)
        if not wrong or not (plan.operators and (floats or not plan.deterministic)):
            return wrong
    # Ties or rounding allow several results, so recompute with a preference for the stored one.
    run = Evaluation(snap.session, feeds, plan.states(table))
    rounded = any(isinstance(op, Window) and not op.exact for op in plan.operators)
    rows = plan.typed(plan.recomputed(run), snap.dialect)
    return differing_rows(snap, table, rows, rounded=rounded)


def differing_rows(snap: Snapshot, table: StoredTable, rows: str, *, rounded: bool = False) -> int:
    """Count the rows that differ from a query's. `rounded` compares floats to nine digits."""
    names = [column.physical for column in table.columns]
    signed = " union all ".join(
        f"select q.*, {sign} as weight from ({side}) q({', '.join(names)})"
        for sign, side in ((1, rows), (-1, rows_sql(table, snap.dialect)))
    )
    floats = [column.physical for column in table.columns if column.type in FLOATS]
    wrong = f"select abs(weight) as n from ({net_rows(signed, names, 'weight')}) q"
    if rounded and floats:
        # Pair the rows that agree on all other columns, in the order of their floats.
        exact = [name for name in names if name not in floats]
        side = listed(exact, ["weight"])
        nth = f"row_number() over (partition by {side} order by {listed(floats)})"
        apart = [
            f"count({c}) = 1 or (max({c}) <> min({c}) "
            f"and max({c}) - min({c}) > 1e-9 * (1 + min(abs({c}))))"
            for c in floats
        ]
        wrong = (
            f"select count(*) as n from (select *, {nth} as nth from ({signed}) q) q "
            f"group by {listed(exact, ['nth'])} having count(*) = 1 or {' or '.join(apart)}"
        )
    return int(snap.session.value(f"select coalesce(sum(n), 0) from ({wrong}) q"))
