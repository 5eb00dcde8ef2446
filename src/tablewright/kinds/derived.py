"""A derived table: only a refresh writes it, and it is erased through the tables that it reads.

It owns its record and plan, its accumulators, and its contract's quarantines and late keys.
"""

from tablewright.kinds.base import TableKind
from tablewright.kinds.dependants import require_unneeded
from tablewright.refresh import records, remaking
from tablewright.refresh.enforcement import companions
from tablewright.refresh.recall import Recall
from tablewright.storage import schema
from tablewright.storage.database import Database
from tablewright.storage.releases import Release, create_release, releases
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


def release(db: Database, name: str, version: int | None) -> Release:
    """Make a release, which remembers what its derived tables were made from."""

    def new_version(remaker: remaking.Remaker) -> None:
        # Releases of one version share their rows, so a purge could not make each from its inputs.
        tx = remaker.tx
        if all(earlier.name != name for earlier in releases(tx)):
            for table in Recall(remaker).refreshed_since_release():
                tx.change(table).noted = True

    def work(remaker: remaking.Remaker) -> Release:
        made = create_release(remaker.tx, name, version)
        Recall(remaker).remember_releases()
        return made

    if version is None and not db.in_transaction:
        remaking.in_transaction(db, new_version, "Refreshed with no change since the last release")
    return remaking.in_transaction(db, work)
