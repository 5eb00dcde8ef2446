"""`purge`: erases rows from tables, from all that derives from them, and from the disk."""

import dataclasses
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tablewright.api.declare import validate_checks
from tablewright.api.files.memory import erasing
from tablewright.api.files.sink import current_sinks, rewrite_sinks
from tablewright.api.purge_conditions import Having, Matching
from tablewright.api.purge_labels import purge_labels
from tablewright.declarations.wording import counted
from tablewright.engines.staging import StagingFolders
from tablewright.engines.temporary import remove_abandoned
from tablewright.errors import ContractError, DataError, Error, StoreError
from tablewright.kinds import master
from tablewright.kinds.registry import kind_of
from tablewright.refresh import records, remaking
from tablewright.refresh.purging import Descendants, awaiting_refresh
from tablewright.refresh.refresher import refresh
from tablewright.storage.database import Database
from tablewright.storage.releases import amended_by
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction

Condition = Matching | Having

# What only `forget` reaches.
LOGS = "what pipelines logged or returned, and commit messages"
LATER_LOADS = "later loads, which bring the rows back if their source still has them"
_BEYOND_REACH = (
    "files exported or published from these tables or from what derives from them",
    "tables that pipelines filled from them",
    LOGS,
    "Delta Lake sinks, until their next refresh, and copies that an object store keeps",
    "copies that were made of a file sink",
    "source files and master snapshots",
    LATER_LOADS,
    "backups and copies of the store",
)


@dataclass(frozen=True)
class Purge:
    """What a purge did or, in a `dry_run`, would do.

    `rows` counts the stored rows erased, past ones included, and `tables` has them by table.
    `lost` has each derived table and release that could not be made again without those rows.
    `emptied` are the derived tables that lack rows until their next refresh.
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
        erased = "Would erase" if self.dry_run else "Erased"
        each = ", ".join(f"{rows:,} of {name}" for name, rows in self.tables.items() if rows)
        lines = [f"{erased} {counted(self.rows, 'stored row')}{each and ': '}{each}."]
        for label, items in (
            ("Amended releases", ", ".join(self.amended)),
            ("Lost, since they cannot be made again", _listed(self.lost)),
            ("Empty or incomplete until their next refresh", ", ".join(self.emptied)),
        ):
            if items:
                lines.append(f"{label}: {items}.")
        return "\n".join([*lines, "Not reached:", *(f"  - {place}" for place in self.beyond_reach)])


class _DryRun(Exception):
    """Rolls the transaction back, and carries the result."""


def purge(
    db: Database,
    conditions: Sequence[Condition],
    *,
    seen: set[str],
    message: str | None = None,
    lose: bool = False,
    dry_run: bool = False,
    also: Callable[[Transaction], None] | None = None,
    before_wipe: Callable[[], None] | None = None,
) -> Purge:
    """Erase rows from several tables in one commit, then from the disk.

    `also` runs in that transaction, after the rows are erased, and may be run more than once.
    `before_wipe` runs after the commit.
    """
    if db.in_transaction:
        raise StoreError(
            "A purge rewrites the store's files, so it cannot be part of a transaction."
        )

    sinks: list[str] = []

    def in_one_commit(remaker: remaking.Remaker) -> Purge:
        tx = remaker.tx
        sinks[:] = current_sinks(tx)
        descendants = Descendants(remaker)
        counts = _erase_rows(tx, conditions)
        if also:
            also(tx)
        lost, emptied = descendants.rebuild(_with_owned_tables(tx, list(counts)))
        people = [each.person for each in conditions if isinstance(each, Having)]
        for table in filter(None, map(tx.find, counts)):
            purge_labels(tx, table, descendants, people)
        beyond = (*_left_in_tables(tx, conditions), *_BEYOND_REACH)
        rows, amended = sum(counts.values()), amended_by(tx)
        result = Purge(rows, tx.version, amended, lost, beyond, counts, emptied, dry_run)
        if dry_run:
            raise _DryRun(result)
        if lost and not lose:
            raise _refusal(lost)
        return result

    try:
        result = remaking.in_transaction(db, in_one_commit, message)
    except _DryRun as rolled_back:
        left = [*remove_abandoned(dry_run=True), *db.engine.beyond_wipe]
        return _with_places(rolled_back.args[0], left)
    # These run even if nothing matched, so that repeating an interrupted purge finishes it.
    try:
        result = _refresh_queries(db, result, seen)
        _remove_staged_rows(db, list(result.tables), conditions)
        left = [*rewrite_sinks(db, sinks), *remove_abandoned()]
        if before_wipe:
            before_wipe()
        return _with_places(result, [*left, *db.wipe_deleted()])
    except (Error, OSError) as error:
        raise StoreError(
            f"The rows are gone from {', '.join(result.tables)} and from the derived tables, but "
            f"may remain in the store's files. Repeat the purge. {error}"
        ) from None


def _erase_rows(tx: Transaction, conditions: Sequence[Condition]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for condition in conditions:
        for name in condition.tables(tx):
            table = tx.find(name)
            if table is None:
                # A first lift that was interrupted has staged rows, but no table yet.
                counts[name] += master.drop_unfinished_lift(tx, name) or 0
            else:
                kind = kind_of(table)
                with erasing(tx, table, barred=isinstance(condition, Having)):
                    counts[table.name] += kind.erase(tx, condition.match(kind.write_target()))
    for name, erased in counts.items():
        if erased and (table := tx.find(name)):
            tx.change(table).forced = True
            # Only the count: the condition would itself identify those erased.
            tx.remarks.append(f"{table.name}: purged {erased} stored rows")
            try:
                validate_checks(tx, table)
            except ContractError as error:
                raise ContractError(
                    f"Nothing was erased, since without the rows of {table.name} a check would "
                    f"fail. {error} Rows that refer to the erased ones can be purged beforehand.",
                    rows=error.rows,
                ) from None
    return dict(counts)


def _with_owned_tables(tx: Transaction, names: list[str]) -> list[StoredTable]:
    kinds = [kind_of(t) for name in names if (t := tx.find(name))]
    return [table for kind in kinds for table in (kind.table, *kind.owned_tables())]


def _left_in_tables(tx: Transaction, conditions: Sequence[Condition]) -> Iterator[str]:
    for condition in conditions:
        for table in filter(None, map(tx.find, condition.tables(tx))):
            kind = kind_of(table)
            yield from kind.beyond_erasure(condition.match(kind.write_target()))


def _refresh_queries(db: Database, result: Purge, seen: set[str]) -> Purge:
    """Give the rebuilt queries their state again. One that fails or is held stays as it is."""
    with db.read() as snap:
        queries = [record.node for record in awaiting_refresh(records.load_all(snap))]
    if queries:
        message = f"after a purge of {', '.join(result.tables)}"
        refresh(db, queries, seen, upstream=False, raise_errors=False, message=message)
    with db.read() as snap:
        stale = {r.node.name for r in records.load_all(snap) if r.remade_from is not None}
        emptied = tuple(name for name in result.emptied if name in stale)
        return dataclasses.replace(result, version=snap.version, emptied=emptied)


def _remove_staged_rows(db: Database, names: list[str], conditions: Sequence[Condition]) -> None:
    with db.read() as snap:
        staging = StagingFolders(db.location, snap.session, snap.store_id)
    for folder in (folder for name in names for folder in staging.for_purge(name)):
        shutil.rmtree(folder)
    # A person may be staged for a table that is new, or that does not have the id's column yet.
    for theirs in (condition for condition in conditions if isinstance(condition, Having)):
        for folder in staging.of_all_tables():
            if any(map(theirs.may_be_in, folder.rglob("*.parquet"))):
                shutil.rmtree(folder)
    # The log of a killed writer, which was set aside because it did not fit a restored file.
    for log in db.location.side_folder.glob("replaced-*.wal"):
        log.unlink()


def _with_places(result: Purge, places: Sequence[str]) -> Purge:
    return dataclasses.replace(result, beyond_reach=(*result.beyond_reach, *places))


def _refusal(lost: Sequence[tuple[str, str]]) -> DataError:
    return DataError(
        f"Nothing was erased: {_listed(lost)} cannot be made again without those rows. "
        "To erase the rows and lose what is listed, pass lose=True or --lose."
    )


def _listed(lost: Sequence[tuple[str, str]]) -> str:
    return ", ".join(f"{table} in release {release!r}" for table, release in lost)
