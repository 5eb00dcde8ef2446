"""`<name>_parity`: one row for each lift that was published."""

from typing import Any

from tablewright.corrections import log
from tablewright.corrections.values import Text
from tablewright.declarations.table import Table
from tablewright.errors import MasterError
from tablewright.kinds.master import PARITY_KIND, PARITY_SUFFIX
from tablewright.storage import schema
from tablewright.storage.reads import rows_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction

COLUMNS = {
    "lift_id": "bigint",
    "version": "bigint",
    "verdict": "text",
    "file": "text",
    "built_at": "timestamptz",
    "source_sha256": "text",
    "parquet_sha256": "text",
    "n_rows": "bigint",
    "n_columns": "integer",
    "sample_seed": "bigint",
    "cells_compared": "bigint",
    "parent": "text",
    "parent_release": "text",
    "parent_source": "text",
}
LiftRecord = dict[str, Any]


def lifts(snap: Snapshot, name: str) -> list[LiftRecord]:
    """The master's published lifts, oldest first."""
    table = snap.find(name + PARITY_SUFFIX)
    if table is None:
        return []
    if table.kind != PARITY_KIND:
        raise MasterError(f"{table.name} is not a lift's record. Give the master another name.")
    rows = snap.session.arrow(f"{rows_sql(table, snap.dialect)} order by 1", columns=table.types)
    return list(rows.to_pylist())


def add(tx: Transaction, name: str, record: LiftRecord) -> None:
    table = tx.find(name + PARITY_SUFFIX) or schema.create_table(
        tx, Table(name + PARITY_SUFFIX, key="lift_id"), kind=PARITY_KIND, columns=COLUMNS
    )
    texts: dict[str, Text] = {k: None if v is None else str(v) for k, v in record.items()}
    log.append(tx, table, [texts])
