"""`purge`: erases rows from a table, from all that derives from it, and from the disk."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tablewright.api.declare import validate_checks
from tablewright.api.purge_conditions import Having, Matching
from tablewright.engines.staging import StagingFolders
from tablewright.errors import Error, StoreError
from tablewright.kinds import derived, master
from tablewright.kinds.registry import kind_of
from tablewright.storage.database import Database
from tablewright.storage.releases import releases
from tablewright.storage.snapshot import Snapshot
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
    tables: dict[str, int]
    emptied: tuple[str, ...]
    dry_run: bool

    def __str__(self) -> str:
        amended = f" Amended releases: {', '.join(self.amended)}." if self.amended else ""
        lost = "".join(f" {table} is gone from release {name!r}." for table, name in self.lost)
        places = "".join(f"\n  - {place}" for place in self.beyond_reach)
        return f"Erased {self.rows:,} stored rows.{amended}{lost} Not reached:{places}"


def purge(
    db: Database,
    conditions: Sequence[Matching | Having],
    *,
    seen: set[str],
    message: str | None = None,
    lose: bool = False,
    dry_run: bool = False,
    also: Callable[[Transaction], None] | None = None,
) -> Purge:
    """Erase rows from several tables in one commit. `also` runs in the same transaction."""
    if db.in_transaction:
        raise StoreError(
            "A purge rewrites the store's files, so it cannot be part of a transaction."
        )
    counts: dict[str, int] = {}
    try:
        with db.write(message=message) as tx:
            derived.before_erasure(tx)
            readable = _readable_releases(tx)
            for condition in conditions:
                for name in condition.tables(tx):
                    counts[name] = counts.get(name, 0) + _erase(tx, name, condition)
            if also:
                also(tx)
            if dry_run:
                raise _DryRun
    except _DryRun:
        return Purge(sum(counts.values()), tx.version, (), (), _BEYOND_REACH, counts, (), True)
    # Go on even if nothing matched, so that repeating an interrupted purge finishes it.
    try:
        derived.after_erasure(db, ", ".join(counts), seen)
        with db.read() as snap:
            staging = StagingFolders(db.location, snap.session, snap.store_id)
        for folder in (folder for name in counts for folder in staging.for_purge(name)):
            shutil.rmtree(folder)
        db.wipe_deleted()
    except (Error, OSError) as error:
        raise StoreError(
            f"The rows are gone from {', '.join(counts)}, but may remain in derived tables and in "
            f"the store's files. Repeat the purge. {error}"
        ) from None
    with db.read() as snap:
        amended = tuple(release.name for release in releases(snap) if release.amended)
        lost = tuple(sorted(readable - _readable_releases(snap)))
        beyond = (*_BEYOND_REACH, *db.engine.beyond_wipe)
        return Purge(sum(counts.values()), snap.version, amended, lost, beyond, counts, (), False)


class _DryRun(Exception):
    pass


def _readable_releases(snap: Snapshot) -> set[tuple[str, str]]:
    tables = [table for table in snap.tables() if not table.hidden]
    return {(t.name, r.name) for r in releases(snap) for t in tables if t.readable(r.version)}


def _erase(tx: Transaction, name: str, condition: Matching | Having) -> int:
    table = tx.find(name)
    if table is None:
        # A first lift that was interrupted has staged rows, but no table yet.
        return master.drop_unfinished_lift(tx, name) or 0
    if table.kind == "derived":
        return 0
    kind = kind_of(table)
    if erased := kind.erase(tx, condition.match(kind.write_target())):
        tx.change(table).forced = True
        # Only the count: the condition would itself identify those erased.
        tx.remarks.append(f"{table.name}: purged {erased} stored rows")
        validate_checks(tx, table)
    return erased
