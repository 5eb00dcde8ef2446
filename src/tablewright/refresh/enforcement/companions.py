"""Finds, creates and drops a contract's companion tables: quarantines and late keys."""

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
KINDS = (QUARANTINE, LATE)


def companions(snap: Snapshot, node: str, kind: str) -> dict[int, StoredTable]:
    """A derived table's companions of one kind, by the id of their source."""
    found = snap.entry(_key(node, kind)) or {}
    return {int(source): snap.table(name) for source, name in found.items()}


def find_or_create(
    tx: Transaction, node: str, kind: str, source: StoredTable, columns: Mapping[str, str]
) -> StoredTable:
    if table := companions(tx, node, kind).get(source.id):
        return table
    name = f"{source.name[: MAX_NAME_LENGTH // 2]}_{kind}_{split_name(node)[1][:100]}"
    name = name if split_name(source.name)[0] or "." in source.name else name.replace(".", "_")
    while tx.find(name):
        name += "_"
    table = schema.create_table(tx, Table(name), kind=kind, hidden=kind == LATE, columns=columns)
    key = _key(node, kind)
    tx.set_entry(key, (tx.entry(key) or {}) | {str(source.id): table.name})
    return table


def drop(tx: Transaction, node: str, table: StoredTable) -> None:
    key = _key(node, table.kind)
    remaining = {source: name for source, name in tx.entry(key).items() if name != table.name}
    schema.drop_table(tx, table)
    records.forget(tx, table.name)
    tx.set_entry(state_key(table), None)
    tx.set_entry(key, remaining or None)


def state_key(table: StoredTable) -> str:
    """The key of the entry that holds a companion's state."""
    return f"companion/{table.id}"


def _key(node: str, kind: str) -> str:
    return f"companions/{kind}/{fold(node)}"
