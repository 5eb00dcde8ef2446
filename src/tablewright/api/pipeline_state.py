"""Stores each pipeline's state as a note, so that it commits with the pipeline's rows."""

import json
from collections.abc import Iterable

from tablewright.api.store import Store


def read_state(store: Store, pipeline: str) -> str:
    """Return the state as JSON. It is empty again once a table that it fed has been dropped."""
    with store.database.read() as snap:
        note = snap.notes(_space(pipeline))
        fed = json.loads(note.get("tables", "[]"))
        is_lost = any(snap.entry(f"dropped/{table_id}") for table_id in fed)
        return "{}" if is_lost else note.get("state", "{}")


def write_state(store: Store, pipeline: str, text: str, tables: Iterable[str]) -> None:
    """Store the state with the tables that it feeds, in the open transaction if there is one."""
    with store.database.write() as tx:
        fed = [table.id for name in tables if (table := tx.find(name))]
        tx.set_notes(_space(pipeline), {"state": text, "tables": json.dumps(fed)})


def _space(pipeline: str) -> str:
    return f"state/{pipeline}"
