"""Explains one cell: its values in the base, its corrections, and what the table shows."""

from typing import Any

import pyarrow as pa

from tablewright.corrections.base import base_of
from tablewright.corrections.log import CorrectionLog
from tablewright.corrections.lookup import among, stage_keys
from tablewright.corrections.resolution import Identities
from tablewright.corrections.values import Key, Text, spelled
from tablewright.engines.types import arrow_schema
from tablewright.storage.catalog import COMMITS
from tablewright.storage.reads import versioned_rows
from tablewright.storage.tables import Column, StoredTable, physical_names

_COLUMNS = {
    "version": "bigint",
    "time": "timestamptz",
    "event": "text",
    "correction_id": "bigint",
    "variable": "text",
    "prior": "text",
    "value": "text",
    "by": "text",
    "user": "text",
    "evidence_type": "text",
    "evidence_ref": "text",
    "reason": "text",
}
Event = dict[str, Any]


def cell_history(table: StoredTable, origin: Key, column: Column, shown: Text) -> pa.Table:
    """Events in order: `base`, `proposed`, each decision, then `stale` entries and `shown`."""
    session, log = table.snapshot.session, CorrectionLog(table)
    [keys] = Identities(log.in_force("variable is null")).groups([origin])
    staged = stage_keys(session, table.key_columns, keys).sql
    rows = log.read(log.has_key_in(staged))
    ids = [c.id for c in log.as_corrections(rows) if c.variable in (None, column.name)]
    theirs = log.has_id_in(ids)
    events = _base_values(table, staged, column)
    for record in _records(log.proposals, theirs):
        who = {"by": record["proposed_by"], "user": record["proposed_user"]}
        events.append(record | who | {"event": "proposed", "time": record["proposed_at"]})
    for record in _records(log.decisions, theirs):
        who = {"by": record["decided_by"], "user": record["decided_user"]}
        events.append(record | who | {"event": record["decision"], "time": record["decided_at"]})
    events.sort(key=lambda event: event["version"])
    events += [record | {"event": "stale"} for record in _records(log.stale, theirs)]
    events.append({"event": "shown", "variable": column.name, "value": shown})
    return pa.Table.from_pylist(events, arrow_schema(_COLUMNS))


def _records(table: StoredTable, where: str) -> list[Event]:
    session = table.snapshot.session
    named = ", ".join(f"{c.physical} as {session.dialect.quote(c.name)}" for c in table.columns)
    rows = session.arrow(
        f"select * from {versioned_rows(table, named)} q where {where} order by 1",
        columns=table.types | {"_tw_version": "bigint"},
    )
    return [record | {"version": record["_tw_version"]} for record in rows.to_pylist()]


def _base_values(table: StoredTable, keys: str, column: Column) -> list[Event]:
    """Each value that the base has held, with the commit that wrote it."""
    base = base_of(table.snapshot, table)
    stored = physical_names((*base.key_columns, column))
    rows = table.snapshot.session.arrow(
        f"select t.{column.physical}, t._tw_version, c.time, c.author "
        f"from {versioned_rows(base, stored, past=True)} t "
        f"left join {COMMITS} c on c.version = t._tw_version "
        f"where {among(base.key_columns, keys)} order by t._tw_version",
        columns={"value": column.type, "version": "bigint", "time": "timestamptz", "user": "text"},
    )
    events: list[Event] = []
    for record, value in zip(rows.to_pylist(), spelled(rows["value"]), strict=True):
        if not events or events[-1]["value"] != value:
            events.append(record | {"event": "base", "variable": column.name, "value": value})
    return events
