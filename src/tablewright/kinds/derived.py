"""A derived table: only a refresh writes it, and it is erased through the tables that it reads.

It owns its record and plan, its accumulators, and its contract's quarantines and late keys.
"""

from collections.abc import Iterable
from functools import partial

from tablewright.kinds.base import TableKind
from tablewright.kinds.dependants import require_unneeded
from tablewright.refresh import purging, records, verify
from tablewright.refresh.enforcement import companions
from tablewright.refresh.refresher import refresh
from tablewright.storage import schema
from tablewright.storage.database import Database
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


class DerivedTable(TableKind):
    def owned_tables(self) -> list[StoredTable]:
        found = (companions.companions(self.snap, self.name, kind) for kind in companions.KINDS)
        return [table for by_source in found for table in by_source.values()]

    def drop(self, tx: Transaction) -> None:
        require_unneeded(tx, self.table)
        for table in self.owned_tables():
            companions.drop(tx, self.name, table)
        schema.drop_table(tx, self.table)
        records.forget(tx, self.name)

    def verify(self) -> Iterable[str]:
        return verify.verify(self.table)


def before_erasure(tx: Transaction) -> None:
    """When this transaction erases rows, also erase the partitions computed from them."""
    tx.on_erase.append(partial(purging.erase_partitions, tx))


def after_erasure(db: Database, name: str, seen: set[str]) -> None:
    """Rebuild the other derived tables that held erased rows, then refresh those in SQL."""
    erased = purging.erase_descendants(db)
    if queries := [record.node for record in erased if record.node.query and not record.helper]:
        message = f"after a purge of {name}"
        refresh(db, queries, seen, upstream=False, raise_errors=False, message=message)
