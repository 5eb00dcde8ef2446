"""Writes to a table with vintages. Each write is compared with what was known at its date."""

from datetime import UTC, date, datetime

from tablewright.engines.base import Relation
from tablewright.errors import DataError
from tablewright.schedule.instants import Moment
from tablewright.storage import changesets, writes
from tablewright.storage.changesets import Changeset
from tablewright.storage.commits import Counts
from tablewright.storage.scopes import ReplaceScope, ScopeLike, resolve_scope
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import spelled, vintage_moment
from tablewright.storage.writes import TableWriter, Write
from tablewright.vintages.archive import SCOPE_DATE, Archive
from tablewright.vintages.dates import (
    EDITED,
    SCOPED,
    WHOLE,
    VintageDate,
    read_dates,
    recounted,
    write_dates,
)
from tablewright.vintages.revision import Revision
from tablewright.vintages.scopes import record_scope


def moment_of(archive: Archive, as_of: Moment | None) -> date:
    return vintage_moment(archive.table, datetime.now(UTC) if as_of is None else as_of)


def known_then(archive: Archive, dates: list[VintageDate], moment: date) -> StoredTable:
    size = next((each.rows for each in reversed(dates) if each.as_of <= moment), 0)
    return archive.vintage(moment, size)


class VintageWriter(TableWriter):
    """Makes one write as of a date."""

    def __init__(self, tx: Transaction, archive: Archive, as_of: Moment | None) -> None:
        self._archive, self._moment = archive, moment_of(archive, as_of)
        self._dates = read_dates(archive)
        self._same_date = next((each for each in self._dates if each.as_of == self._moment), None)
        super().__init__(tx, known_then(archive, self._dates, self._moment))

    def replace(self, rows: Relation, scope: ScopeLike = None) -> Write:
        session = self.tx.session
        given = changesets.physical_rows(session, self.table, rows)
        part = resolve_scope(session, self.table, given, scope)
        changeset = changesets.replacing(session, self.table, rows, part)
        return self._write(changeset, SCOPED if part else WHOLE, part)

    def insert(self, rows: Relation) -> Write:
        self.require_latest("insert")
        return self._write(changesets.inserting(self.tx.session, self.table, rows), EDITED)

    def upsert(self, rows: Relation) -> Write:
        self.require_latest("upsert")
        return self._write(changesets.upserting(self.tx.session, self.table, rows), EDITED)

    def delete(self, where: str) -> Write:
        self.require_latest("delete or keep")
        dialect, known = self.tx.dialect, self.table.current
        matches = writes.matching(self.table, dialect, known, where)
        found = self.tx.session.temp(
            f"select t.{dialect.row_id} as rid from {known} t where {matches}"
        )
        changeset = Changeset(Counts(0, 0, found.count), "", f"select rid from {found.sql}")
        return self._write(changeset, EDITED)

    def require_latest(self, verb: str) -> None:
        if self._dates and self._dates[-1].as_of > self._moment:
            table = self._archive.table
            last = spelled(table, self._dates[-1].as_of)
            raise DataError(
                f"{table.name} has a later vintage, of {last}, so it is open what {verb} as of "
                f"{spelled(table, self._moment)} means for that one. Nothing was written. Use "
                f"replace, whole or scoped, or write as of {last} or later. If that date is a "
                f"mistake, remove its vintage with table.drop_vintage({last!r})."
            )

    def _write(self, changeset: Changeset, how: str, scope: ReplaceScope | None = None) -> Write:
        tx, archive, moment, same = self.tx, self._archive, self._moment, self._same_date
        revision = Revision(
            tx, archive, self._dates, moment, changeset, scope.columns if scope else ()
        )
        revision.apply()
        # A part of a whole vintage leaves it whole, and a scope does not undo an edit.
        written = how if same is None or same.written == SCOPED or how == WHOLE else same.written
        if scope and written != WHOLE:
            record_scope(tx, archive, moment, scope)
        elif same and same.written != WHOLE == written:
            tx.retire(archive.scopes, f"t.{SCOPE_DATE} = {archive.literal(moment)}")
        added, _, removed = counts = changeset.counts
        entry = VintageDate(moment, self.table.head.rows + added - removed, *counts, written)
        if same:
            entry = same._replace(written=written)
        dates = sorted([*(each for each in self._dates if each is not same), entry])
        if revision.ends and self._dates and self._dates[-1].as_of >= moment:
            stale = {moment, *filter(None, revision.ends)}
            dates = recounted(archive, dates, stale)
        write_dates(tx, archive, self._dates, dates)
        return self._result(changeset)

    def _result(self, changeset: Changeset) -> Write:
        tables = (self._archive.rows, self._archive.dates)
        version = max(table.head.version for table in tables)
        if version == self.tx.next_version:
            self.tx.change(self._archive.table).noted = True
        return Write(version, *changeset.counts, changeset.barred)
