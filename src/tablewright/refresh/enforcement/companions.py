"""Naming and creating the tables that a contract keeps beside a source, in the source's schema."""

from __future__ import annotations

from collections.abc import Mapping

from tablewright.declarations.limits import MAX_NAME_LENGTH
from tablewright.declarations.names import fold, split_name
from tablewright.declarations.table import Table
from tablewright.refresh import records
from tablewright.storage import schema
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction

QUARANTINE, LATE = "quarantine", "late"


def companions(snap: Snapshot, node: str, kind: str) -> dict[int, StoredTable]:
    """A node's companions of one kind, by the id of their source."""
    found = snap.entry(_key(node, kind)) or {}
    return {int(source): snap.table(name) for source, name in found.items()}


def create(
    tx: Transaction, node: str, kind: str, source: StoredTable, columns: Mapping[str, str]
) -> StoredTable:
    name = f"{source.name[: MAX_NAME_LENGTH // 2]}_{kind}_{split_name(node)[1][:100]}"
    name = name if split_name(source.name)[0] or "." in source.name else name.replace(".", "_")
    while tx.find(name):
        name += "_"
    table = schema.create_table(tx, Table(name), kind=kind, hidden=kind == LATE, columns=columns)
    tx.set_entry(
        _key(node, kind), (tx.entry(_key(node, kind)) or {}) | {str(source.id): table.name}
    )
    return table


def drop(tx: Transaction, node: str, kind: str, source_id: int) -> None:
    remaining = tx.entry(_key(node, kind))
    table = tx.table(remaining.pop(str(source_id)))
    schema.drop_table(tx, table)
    records.forget(tx, table.name)
    tx.set_entry(state_key(table), None)
    tx.set_entry(_key(node, kind), remaining or None)


def state_key(table: StoredTable) -> str:
    """The entry in which a companion may keep what it needs besides rows."""
    return f"companion/{table.id}"


def _key(node: str, kind: str) -> str:
    return f"companions/{kind}/{fold(node)}"
