"""`forget`: purges one person from every table, masks their id in logs, and bars their return."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from tablewright.api.purge import LATER_LOADS, LOGS, Purge, purge
from tablewright.api.purge_conditions import Having
from tablewright.corrections.log import CorrectionLog
from tablewright.corrections.misfiled import misfiled
from tablewright.corrections.privacy import private_errors
from tablewright.declarations.names import fold, suggestion
from tablewright.declarations.wording import counted
from tablewright.errors import DefinitionError, NotFoundError
from tablewright.kinds.registry import kind_of
from tablewright.ledger.log_files import mask_log_files
from tablewright.ledger.masking import mask_ledger
from tablewright.storage import forgotten, masking
from tablewright.storage.database import Database
from tablewright.storage.forgotten import stored_as
from tablewright.storage.mentions import Mentions
from tablewright.storage.person import Person, can_hold_id
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


@dataclass(frozen=True)
class Forgotten(Purge):
    """What `forget` did: a purge, and the number of logged texts in which the id was `masked`."""

    masked: int

    def __str__(self) -> str:
        bar, mask = ("Would bar", "mask") if self.dry_run else ("Barred", "masked")
        texts = counted(self.masked, "logged text")
        return f"{bar} the id from later writes, and {mask} it in {texts}.\n{super().__str__()}"


@private_errors
def forget(
    db: Database,
    identity: Mapping[str, object],
    seen: set[str],
    message: str | None,
    lose: bool,
    dry_run: bool,
    logs: Iterable[str | os.PathLike[str]],
) -> Forgotten:
    """Every step can be repeated. The bar and the erasure are one commit, which comes first."""
    person, masked = Person(identity), Counter[str]()
    theirs = Having(person)
    with db.read(before_write=True) as snap:
        tables = _tables_with(snap, person)
        mentions = Mentions(person, _aliases(tables, person))
        other_ids: dict[forgotten.Barred, list[str]] = {}
        for table in filter(_is_corrected, tables):
            other_ids |= misfiled(table, person, theirs.match(table))

    def bar_and_mask(tx: Transaction) -> None:
        if forgotten.bar(tx, person, other_ids):
            tx.remarks.append(f"forgot a person by {', '.join(person.columns)}")
            for table in _tables_with(tx, person):
                tx.change(table).noted = True
        masked["store"] = masking.mask_commits(tx, mentions)
        for log in map(CorrectionLog, filter(_is_corrected, tx.tables())):
            masked["store"] += masking.mask_column(tx, log.proposals, "evidence_ref", mentions)
            masked["store"] += masking.mask_column(tx, log.decisions, "reason", mentions)

    def mask_runs() -> None:
        masked["ledger"] = mask_ledger(db.location, mentions, dry_run=dry_run)

    done = purge(
        db,
        [theirs],
        seen=seen,
        message=message and mentions.mask(message),
        lose=lose,
        dry_run=dry_run,
        also=bar_and_mask,
        before_wipe=mask_runs,
    )
    if dry_run:
        mask_runs()
    further = [logs] if isinstance(logs, str | os.PathLike) else logs
    masked["files"], missed = mask_log_files(db.location, further, mentions.star, dry_run=dry_run)
    with db.read() as snap:
        missed += _out_of_reach(snap, person, mentions, dry_run)
    instead = {
        LOGS: "other facts in logs, and the id where later runs log it again",
        LATER_LOADS: "columns of other names that hold the id",
    }
    general = (instead.get(place, place) for place in done.beyond_reach)
    done = replace(done, beyond_reach=(*map(mentions.mask, missed), *general))
    return Forgotten(**vars(done), masked=masked.total())


@private_errors
def undo_forget(db: Database, identity: Mapping[str, object], message: str | None) -> None:
    person = Person(identity)
    with db.write() as tx:
        known = sorted(" and ".join(bar.columns) for bar in forgotten.bars(tx) if not bar.table)
        if not forgotten.unbar(tx, person):
            hint = f" People were forgotten by {'; by '.join(known)}." if known else ""
            raise NotFoundError(f"That id is not barred. Give it as it was given to forget.{hint}")
        tables = [table for table in tx.tables() if _has_id(table, person)]
        said = message and Mentions(person, _aliases(tables, person)).mask(message)
        tx.message = tx.message or said
        tx.remarks.append(f"lifted the bar on a person by {', '.join(person.columns)}")
        forgotten.mark_unbarred(tx, tables)
        for table in tables:
            # A new version, so that a tick, a mirror or a lift compares the whole source again.
            tx.change(table).altered = tx.change(kind_of(table).write_target()).altered = True


def _is_corrected(table: StoredTable) -> bool:
    return table.kind == "table" and bool(table.options.get("corrections"))


def _has_id(table: StoredTable, person: Person, kind: str = "table") -> bool:
    has_columns = all(stored_as(table, name) for name in person.columns)
    return has_columns and table.kind == kind and not table.hidden


def _tables_with(snap: Snapshot, person: Person) -> list[StoredTable]:
    """The tables that have or had the id's columns. Raise if none could hold the id."""
    # The source of a derived table's past rows may be a table that was dropped.
    kinds = ("table", "derived") if snap.entries("dropped/") else ("table",)
    searched = [table for table in snap.tables() if table.kind in kinds]
    names = {name for table in searched for layout in table.layouts for name in layout.by_name}
    tables = [table for table in searched if _has_id(table, person, table.kind)]
    for name in person.columns:
        if name not in names:
            # An unknown name is not repeated, since it may be the id, given in its place.
            raise NotFoundError(
                f"No table has a column of the name given.{suggestion(name, names)} "
                "For a derived table, name the column of its source."
            )
    if not tables:
        raise NotFoundError(
            f"No table has {' and '.join(person.columns)} together. Several columns are one id; "
            "forget each separate id in a call of its own."
        )
    for name in person.columns:
        types = sorted({column.type for table in tables for column in stored_as(table, name)})
        if not any(person.fits(name, type_name) for type_name in types):
            raise DefinitionError(
                f"The value for {name!r} cannot be an id in a column of the type "
                f"{' or '.join(types)}. An id is text, a number, a UUID or a date as 2026-01-31."
            )
    return tables


def _aliases(tables: list[StoredTable], person: Person) -> dict[str, set[str]]:
    return {
        name: {fold(column.name) for table in tables for column in stored_as(table, name)}
        for name in person.columns
    }


def _out_of_reach(
    snap: Snapshot, person: Person, mentions: Mentions, dry_run: bool
) -> Iterator[str]:
    for table in snap.tables():
        if _has_id(table, person):
            yield from _columns_not_searched(table, person)
        elif _has_id(table, person, "derived") and not dry_run:
            rows = Having(person).match(table).row_ids(table, table.current)
            if count := snap.session.value(f"select count(*) from ({rows}) q"):
                yield (
                    f"{counted(count, 'row')} of {table.name}, which gets the id from a column of "
                    "another name: forget by that name too"
                )
    if quoting := masking.still_quoting(snap, mentions):
        yield f"definitions and names that quote the id: {', '.join(quoting)}"
    if mentions.is_short:
        yield "logs that have the id without its column's name, since it is too short to recognise"


def _columns_not_searched(table: StoredTable, person: Person) -> Iterator[str]:
    for name in person.columns:
        searched = {column.id: column for column in stored_as(table, name)}
        for column in searched.values():
            if not can_hold_id(column.type):
                yield f"the column {column.name} of {table.name}, whose type is {column.type}"
        once_named = {x.by_name[name].id for x in table.layouts if name in x.by_name}
        for column in table.columns:
            if column.id in once_named - searched.keys():
                yield f"the column {column.name} of {table.name}, which was once named {name}"
