"""A corrected table's base: the hidden table that its writes go to.

The two have the same columns under the same ids, so rows pass between them as they are stored.
"""

import dataclasses

from tablewright.corrections import log as logs
from tablewright.corrections.log import CorrectionLog
from tablewright.corrections.lookup import among, stage_keys
from tablewright.corrections.overlay import affecting, publish, resolve_in
from tablewright.corrections.resolution import Correction, Identities
from tablewright.corrections.values import Key, keys_of
from tablewright.declarations.table import Table
from tablewright.engines.base import Relation
from tablewright.errors import DefinitionError
from tablewright.storage import schema
from tablewright.storage.reads import added_at, removed_at
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable, physical_names
from tablewright.storage.transaction import Transaction


def base_name(name: str) -> str:
    return f"{name} (base)"


def is_enabled(snap: Snapshot, table: StoredTable) -> bool:
    return snap.find(base_name(table.name)) is not None


def base_of(snap: Snapshot, table: StoredTable) -> StoredTable:
    """The table's base, with the table's `tolerance`."""
    base = snap.table(base_name(table.name))
    options = base.options | {"tolerance": table.options.get("tolerance")}
    return dataclasses.replace(base, options=options)


def enable(tx: Transaction, table: StoredTable) -> None:
    """Create a table's base, with its present rows, and the tables that log its corrections."""
    table = tx.table(table.name)
    if is_enabled(tx, table):
        return
    _require_key(table)
    # Before the version `since`, writes went to the table itself.
    options = {"since": tx.next_version}
    base = schema.add_table(tx, base_name(table.name), "base", True, table.layouts, options)
    if table.head.rows:
        tx.append(base, f"select {physical_names(table.columns)} from {table.current}")
    shapes = (logs.proposal_columns(table), logs.DECISION_COLUMNS, logs.STALE_COLUMNS)
    for name, columns in zip(logs.table_names(table.name), shapes, strict=True):
        declaration = Table(name, key=next(iter(columns)))
        schema.create_table(tx, declaration, kind=logs.KIND, columns=columns)


def base_changed(tx: Transaction, table: StoredTable) -> None:
    """Carry what this transaction has done to the base over to the visible table."""
    table, base = tx.table(table.name), base_of(tx, table)
    before = table.layout
    reshaped = (before.columns, before.key) != (base.columns, base.key)
    rekeyed = [c.id for c in table.key_columns] != [c.id for c in base.key_columns]
    if not reshaped and not tx.change(base).moved and not tx.change(table).moved:
        return
    if reshaped:
        _require_key(base)
        if rekeyed:
            tx.retire(table)
        table = schema.set_layout(tx, table, base.columns, base.key, base.layouts)
        logs.follow_keys(tx, table, before)
    log = CorrectionLog(table)
    touched = _touched_keys(tx, base, table) if table.head.rows else None
    corrections, involved = _corrections_on(log, None if reshaped else touched)
    _copy_uncorrected(tx, base, table, touched, involved)
    publish(tx, log, base, resolve_in(base, corrections, involved))


def _touched_keys(tx: Transaction, base: StoredTable, table: StoredTable) -> Relation:
    """The keys that this transaction changed.

    The visible table is searched too: the base forgets a row added and removed in one commit.
    """
    keys, version = physical_names(base.key_columns), tx.next_version
    parts = [added_at(base, keys, version), removed_at(base, keys, version)]
    if tx.change(table).rows_in:
        parts.append(added_at(table, keys, version))
    return tx.session.temp(" union ".join(parts))


def _corrections_on(
    log: CorrectionLog, touched: Relation | None
) -> tuple[list[Correction], list[Key]]:
    """Like `affecting`, for a relation of keys. None stands for all keys."""
    if touched is None:
        corrections = log.in_force()
        groups = Identities(corrections).groups(correction.key for correction in corrections)
        return corrections, [key for group in groups for key in group]
    near = log.in_force(f"(variable is null or {log.has_key_in(touched.sql)})")
    cells = [correction for correction in near if correction.variable is not None]
    if len(cells) == len(near):
        return near, list(dict.fromkeys(correction.key for correction in near))
    identities = [correction for correction in near if correction.variable is None]
    linked = Identities(identities).groups(correction.key for correction in identities)
    keys = [key for group in linked for key in group]
    return affecting(log, [c.key for c in cells] + _occurring(log.table, keys, touched))


def _occurring(table: StoredTable, keys: list[Key], touched: Relation) -> list[Key]:
    session, columns = table.snapshot.session, table.key_columns
    staged = stage_keys(session, columns, keys)
    found = session.arrow(
        f"select * from {staged.sql} t where {among(columns, touched.sql)}",
        columns={column.name: column.type for column in columns},
    )
    return keys_of(found, table.key)


def _copy_uncorrected(
    tx: Transaction,
    base: StoredTable,
    table: StoredTable,
    touched: Relation | None,
    corrected: list[Key],
) -> None:
    """Copy the touched rows that have no corrections. They need no comparison."""
    key, conditions = table.key_columns, ["true"]
    if corrected:
        conditions.append(f"not {among(key, stage_keys(tx.session, key, corrected).sql)}")
    if touched is not None:
        if not touched.count:
            return
        conditions.append(among(key, touched.sql))
        tx.retire(table, " and ".join(conditions))
    where = " and ".join(conditions)
    tx.append(table, f"select {physical_names(base.columns)} from {base.current} t where {where}")
    tx.change(table).writes += 1


def _require_key(table: StoredTable) -> None:
    if not table.key:
        raise DefinitionError(f"{table.name} needs a key, by which corrections name their rows.")
