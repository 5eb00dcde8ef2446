"""Gives a derived table its labels: those declared, and those of the columns it passes through."""

from tablewright.declarations.derived import Derived
from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.plan_cache import digest
from tablewright.storage import schema
from tablewright.storage.inheritance import inherited_labels
from tablewright.storage.label_writes import require_fitting_codes
from tablewright.storage.labels import labels_hash
from tablewright.storage.transaction import Transaction


def update_labels(tx: Transaction, node: Derived, plan: QueryPlan | None, seen: str) -> str:
    """Bring the labels up to date, and return a hash of what they were inherited from.

    While that is still `seen`, this runs no statement and parses nothing.
    """
    table = tx.table(node.name)
    if table.hidden:
        return ""
    if node.label_options and table.options | node.label_options != table.options:
        require_fitting_codes(table, node.label_options.get("value_labels", {}))
        table = schema.set_options(tx, table, node.label_options)
    sources = {fold(name): tx.table(name) for name in plan.reads} if plan else {}
    hashes = list(map(labels_hash, sources.values()))
    now, labels = "", [Labels()] * len(table.columns)
    if plan and any(hashes):
        now = digest([plan.sql, hashes, [each.columns for each in (table, *sources.values())]])
    if now != seen:
        if plan and now:
            labels = inherited_labels(lambda: plan.sql, sources, len(labels))
        schema.set_labels(tx, table, dict(zip(table.columns, labels, strict=True)))
    return now
