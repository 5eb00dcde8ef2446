"""Stores each pipeline's state as a note, so that it commits with the pipeline's rows."""

import json
from collections.abc import Collection

from tablewright.api.store import Store
from tablewright.storage.snapshot import Snapshot


def read_state(store: Store, pipeline: str, tables: Collection[str]) -> str:
    """Return the state as JSON. It is empty if a table that it fed is dropped, or all differ."""
    with store.database.read() as snap:
        note = snap.notes(_space(pipeline))
        fed = set(json.loads(note.get("tables", "[]")))
        is_dropped = any(snap.entry(f"dropped/{table_id}") for table_id in fed)
        is_replaced = fed and tables and fed.isdisjoint(_ids(snap, tables))
        return "{}" if is_dropped or is_replaced else note.get("state", "{}")


def write_state(store: Store, pipeline: str, text: str, tables: Collection[str]) -> None:
    """Store the state with the tables that it feeds, in the open transaction if there is one."""
    with store.database.write() as tx:
        tx.set_notes(_space(pipeline), {"state": text, "tables": json.dumps(_ids(tx, tables))})


def _ids(snap: Snapshot, tables: Collection[str]) -> list[int]:
    return [table.id for name in tables if (table := snap.find(name))]


def _space(pipeline: str) -> str:
    return f"state/{pipeline}"
