"""Writes a maintained query's changes to its table."""

from __future__ import annotations

from tablewright.refresh.operators.aggregate import Aggregate
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import listed
from tablewright.refresh.operators.select import Select
from tablewright.refresh.plan import QueryPlan
from tablewright.storage import changesets, writes
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.writes import Write


def write_changes(
    tx: Transaction, table: StoredTable, plan: QueryPlan, run: Evaluation
) -> Write | None:
    changes = run.changes(plan.root)
    if changes is None:
        return None
    if found := _one_row_per_group(plan):
        return _replace_groups(tx, table, run, *found)
    exact = tx.dialect.infers_reference_types
    named = [
        f"{own if exact else tx.dialect.cast(own, column.type)} as {column.physical}"
        for own, column in zip(plan.root.columns, table.columns, strict=True)
    ]
    signed = f"select {listed(named)}, w as weight from ({changes}) q"
    return writes.apply(tx, table, changesets.netting(tx.session, table, signed))


def _one_row_per_group(plan: QueryPlan) -> tuple[Aggregate, list[str]] | None:
    """If the table just shows an aggregate's groups, return that and the columns shown."""
    root = plan.root
    if not isinstance(root, Select) or root.where or root.copies:
        return None
    top = root.inputs[0]
    shown = [root.values[name].sql.strip('"') for name in root.columns]
    if isinstance(top, Aggregate) and set(top.keys) <= set(shown) <= set(top.columns):
        return top, shown
    return None


def _replace_groups(
    tx: Transaction, table: StoredTable, run: Evaluation, top: Aggregate, shown: list[str]
) -> Write:
    """Replace the changed groups' rows by key. Groups are unique, so nothing needs netting."""
    old_keys, new_rows = top.changed_groups(run, shown)
    stored = dict(zip(shown, table.columns, strict=True))
    same = [
        tx.dialect.same(f"t.{stored[key].physical}", f"k.{key}", kind)
        for key, kind in top.keys.items()
    ]
    removed = tx.retire(table, " and ".join(same) or "true", using=f"({old_keys}) k")
    added = tx.append(table, new_rows)
    if added or removed:
        tx.change(table).writes += 1
    return Write(table.head.version, added, 0, removed)
