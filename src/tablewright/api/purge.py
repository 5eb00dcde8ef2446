"""`purge`: erases rows from a table, from all that derives from it, and from the disk."""

import shutil
from dataclasses import dataclass

from tablewright.api.declare import validate_checks
from tablewright.engines.staging import StagingFolders
from tablewright.errors import Error, StoreError
from tablewright.kinds import derived, master
from tablewright.kinds.registry import kind_of
from tablewright.storage.database import Database
from tablewright.storage.queries import Parameters, predicate
from tablewright.storage.releases import releases
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction

_BEYOND_REACH = (
    "files exported or published from the table or from what derives from it",
    "tables that pipelines filled from it, and what pipelines logged or returned",
    "earlier versions of Delta Lake sinks",
    "source files and master snapshots, from which a later load would bring the rows back",
    "backups and copies of the store",
)


@dataclass(frozen=True)
class Purge:
    """What a purge did. `rows` counts the stored rows erased, past ones included.

    `lost` has each derived table and release that could not be made again without those rows.
    """

    rows: int
    version: int
    amended: tuple[str, ...]
    lost: tuple[tuple[str, str], ...]
    beyond_reach: tuple[str, ...]

    def __str__(self) -> str:
        amended = f" Amended releases: {', '.join(self.amended)}." if self.amended else ""
        lost = "".join(f" {table} is gone from release {name!r}." for table, name in self.lost)
        places = "".join(f"\n  - {place}" for place in self.beyond_reach)
        return f"Erased {self.rows:,} stored rows.{amended}{lost} Not reached:{places}"


def purge(
    db: Database, name: str, where: str, params: Parameters, message: str | None, seen: set[str]
) -> Purge:
    if db.in_transaction:
        raise StoreError(
            "A purge rewrites the store's files, so it cannot be part of a transaction."
        )
    with db.write(message=message) as tx:
        derived.before_erasure(tx)
        readable = _readable_releases(tx)
        # A first lift that was interrupted has staged rows, but no table yet.
        erased = None if tx.find(name) else master.drop_unfinished_lift(tx, name)
        if erased is None:
            erased = _erase(tx, tx.table(name), where, params)
    # Go on even if nothing matched, so that repeating an interrupted purge finishes it.
    try:
        derived.after_erasure(db, name, seen)
        with db.read() as snap:
            staging = StagingFolders(db.location, snap.session, snap.store_id)
        for folder in staging.for_purge(name):
            shutil.rmtree(folder)
        db.wipe_deleted()
    except (Error, OSError) as error:
        raise StoreError(
            f"The rows are gone from {name}, but may remain in derived tables and in the store's "
            f"files. Repeat the purge. {error}"
        ) from None
    with db.read() as snap:
        amended = tuple(release.name for release in releases(snap) if release.amended)
        lost = tuple(sorted(readable - _readable_releases(snap)))
        return Purge(erased, snap.version, amended, lost, (*_BEYOND_REACH, *db.engine.beyond_wipe))


def _readable_releases(snap: Snapshot) -> set[tuple[str, str]]:
    tables = [table for table in snap.tables() if not table.hidden]
    return {(t.name, r.name) for r in releases(snap) for t in tables if t.readable(r.version)}


def _erase(tx: Transaction, table: StoredTable, where: str, params: Parameters) -> int:
    kind = kind_of(table)
    kind.require_writable()
    if erased := kind.erase(tx, predicate(tx, table.types, where, params)):
        tx.change(table).forced = True
        # Only the count: the condition would itself identify those erased.
        tx.remarks.append(f"{table.name}: purged {erased} stored rows")
        validate_checks(tx, table)
    return erased
