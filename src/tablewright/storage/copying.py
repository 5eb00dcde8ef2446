"""Copies a whole store row by row, for a backup or a move between engines."""

import json

from tablewright.engines.base import Session
from tablewright.engines.location import Location
from tablewright.errors import StoreError
from tablewright.formats.read import read_rows
from tablewright.storage import catalog
from tablewright.storage.database import Database
from tablewright.storage.indexes import update_indexes
from tablewright.storage.schema import create_physically
from tablewright.storage.snapshot import Snapshot


def copy_store(source: Database, target: Database) -> None:
    """Copy one snapshot of everything into an empty store, in one transaction."""
    with source.read() as snap, target.write() as tx:
        require_empty(tx, target.location)
        # As they are stored, so that the copy of a store of an earlier format has that format.
        for key, text in catalog.read_entries(snap.session, {}, source.location.display).items():
            if not key.startswith(catalog.LOCAL):
                tx.set_entry(key, json.loads(text))
        for relation in (catalog.COMMITS, catalog.NOTES):
            _copy_rows(snap.session, tx.session, relation, catalog.COLUMNS[relation])
        for table in tx.tables():
            create_physically(tx, table)
            for relation, columns in table.relations().items():
                _copy_rows(snap.session, tx.session, relation, columns)
            update_indexes(tx, table)


def require_empty(snap: Snapshot, location: Location) -> None:
    if snap.version or snap.tables():
        raise StoreError(f"{location.display} already has tables. Copy to an empty store.")


def _copy_rows(source: Session, target: Session, relation: str, columns: dict[str, str]) -> None:
    select = f"select {', '.join(map(source.dialect.quote, columns))} from {relation}"
    # The target may find changes by skipping blocks, which needs the rows in commit order.
    order = next((name for name in ("valid_to", "valid_from") if name in columns), None)
    if order and not source.skips_blocks:
        select += f" order by {order}"
    with (
        target.temp_scope(),
        read_rows(
            source.batches(select, (), columns), columns=columns, table=relation, private=True
        ) as rows,
    ):
        target.execute(f"insert into {relation} select * from {target.stage(rows).sql} q")
