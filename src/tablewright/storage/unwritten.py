"""Finds a table for a user's read. One that is declared but not yet stored reads as empty."""

from tablewright.declarations.names import fold, table_name
from tablewright.errors import NotFoundError
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import UNSTORED, Column, Layout, StoredTable


def visible(table: StoredTable, name: str) -> StoredTable:
    """The table that was asked for as `name`. A hidden one is reported as not found."""
    if table.hidden:
        raise NotFoundError(f"There is no table {name!r} in this store.")
    return table


def table_to_read(snap: Snapshot, name: str) -> StoredTable:
    # It is not created here, so that its declaration can still be edited freely.
    table = snap.find(name)
    declared = None if table else snap.declared.get(fold(table_name(name)))
    if declared is None:
        return visible(table or snap.table(name), name)
    columns = [Column(n, *column) for n, column in enumerate((declared.columns or {}).items(), 1)]
    layouts = (Layout(0, tuple(columns), tuple(declared.key or ()) if columns else ()),)
    return StoredTable(UNSTORED, declared.name, "table", False, layouts, {}, {}, 0, (), 0, snap)
