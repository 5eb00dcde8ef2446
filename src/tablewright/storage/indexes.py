"""Maintains a table's indexes and statistics, on engines that need them."""

import hashlib

from tablewright.declarations.names import fold
from tablewright.storage.catalog import LOCAL, lock_out_readers
from tablewright.storage.tables import StoredTable, physical_names
from tablewright.storage.transaction import Transaction

_MAX_INDEX_COLUMNS = 32


def update_indexes(tx: Transaction, table: StoredTable) -> None:
    """Call this after writing rows, since building an index is faster than filling one."""
    if not tx.session.needs_indexes:
        return
    head = table.head
    known = tx.entry(f"{LOCAL}indexes/{table.id}") or {"built": [], "analyzed": 0}
    wanted = _wanted(table)
    for name in set(known["built"]) - set(wanted):
        lock_out_readers(tx.session, [table.current])
        tx.session.execute(f"drop index if exists {table.private_schema}.{name}")
    for name in set(wanted) - set(known["built"]):
        tx.session.execute(f"create index if not exists {name} on {wanted[name]}")
    # Autovacuum would come too late for the refresh that follows a load.
    moved = head.rows_in + head.rows_out
    if moved - known["analyzed"] > 100 + head.rows // 2:
        joined = dict.fromkeys(c.physical for c in (*table.key_columns, *table.columns[:32]))
        tx.session.analyze(
            {table.current: [*joined, "valid_from"], table.past: ["valid_from", "valid_to"]}
        )
        known["analyzed"] = moved
    tx.set_entry(f"{LOCAL}indexes/{table.id}", known | {"built": sorted(wanted)})


def _wanted(table: StoredTable) -> dict[str, str]:
    targets = [f"{table.current} (valid_from)", f"{table.past} (valid_to)"]
    declared = [*table.options.get("indexes", ()), *table.options.get("alt_keys", {}).values()]
    for names in (table.key, *declared):
        if names and all(fold(name) in table.layout.by_name for name in names):
            columns = table.select(names)[:_MAX_INDEX_COLUMNS]
            targets.append(f"{table.current} ({physical_names(columns)})")
    return {f"t{table.id}_{hashlib.sha256(x.encode()).hexdigest()[:12]}": x for x in targets}
