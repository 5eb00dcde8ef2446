"""Writes to a table with vintages. Each write is compared with what was known at its date."""

from datetime import date

from tablewright.engines.base import Relation
from tablewright.errors import DataError, NotFoundError, SchemaError
from tablewright.schedule.instants import Moment
from tablewright.storage import changesets, writes
from tablewright.storage.changesets import Changeset
from tablewright.storage.commits import Counts
from tablewright.storage.reads import rows_sql, select_list
from tablewright.storage.scopes import ReplaceScope, ScopeLike, resolve_scope
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import spelled, vintage_moment
from tablewright.storage.writes import TableWriter, Write
from tablewright.vintages.archive import FROM, SCOPE_DATE, UNTIL, Archive
from tablewright.vintages.checks import OlderRowsCheck
from tablewright.vintages.dates import (
    EDITED,
    SCOPED,
    WHOLE,
    VintageDate,
    count_changes,
    dates_around,
    with_counts,
    write_dates,
)
from tablewright.vintages.revision import Revision
from tablewright.vintages.scopes import record_scope, without_forgotten


def known_then(archive: Archive, dates: list[VintageDate], moment: date) -> StoredTable:
    size = next((each.rows for each in reversed(dates) if each.as_of <= moment), 0)
    return archive.vintage(moment if dates and dates[-1].as_of > moment else None, size)


class VintageWriter(TableWriter):
    """Makes one write as of a date."""

    def __init__(self, tx: Transaction, archive: Archive, as_of: Moment | None) -> None:
        self._archive = archive
        self._moment = vintage_moment(archive.table, tx.began if as_of is None else as_of)
        self._dates = dates_around(archive, self._moment)
        self._same_date = next((each for each in self._dates if each.as_of == self._moment), None)
        if as_of is None and (last := self._later_date()):
            raise DataError(
                f"{archive.table.name} has a vintage of {last}, which is still to come, so it "
                "would not show this write. Nothing was written. Give as_of, or if that date is a "
                f"mistake, remove its vintage with table.drop_vintage({last!r})."
            )
        super().__init__(tx, known_then(archive, self._dates, self._moment))

    def replace(self, rows: Relation, scope: ScopeLike = None) -> Write:
        session = self.tx.session
        given = changesets.physical_rows(session, self.table, rows)
        part = resolve_scope(session, self.table, given, scope)
        changeset = changesets.replacing(session, self.table, rows, part)
        if part and part.groups and changeset.barred:
            part = without_forgotten(self._archive, part, given)
        return self._write(changeset, SCOPED if part else WHOLE, part)

    def insert(self, rows: Relation) -> Write:
        self._require_latest("insert")
        return self._write(changesets.inserting(self.tx.session, self.table, rows), EDITED)

    def upsert(self, rows: Relation) -> Write:
        self._require_latest("upsert")
        return self._write(changesets.upserting(self.tx.session, self.table, rows), EDITED)

    def delete(self, where: str) -> Write:
        self._require_latest("delete or keep")
        dialect, known = self.tx.dialect, self.table.current
        matches = writes.matching(self.table, dialect, known, where)
        found = self.tx.session.temp(
            f"select t.{dialect.row_id} as rid from {known} t where {matches}"
        )
        changeset = Changeset(Counts(0, 0, found.count), "", f"select rid from {found.sql}")
        return self._write(changeset, EDITED)

    def restore(self, source: StoredTable, version: int) -> Write:
        """Write a version's rows as a whole vintage. The columns stay, for the other vintages."""
        self._require_latest("restore")
        dialect, today = self.tx.dialect, {column.id: column for column in self.table.columns}
        then = {column.id: column.name for column in source.layout_at(version).columns}
        if lost := [name for number, name in then.items() if number not in today]:
            raise SchemaError(
                f"{self._archive.table.name} had the columns {lost} at version {version}, which "
                "were since dropped or converted in all its vintages. Add them with alter, and "
                "write each vintage again from table.read(version=..., as_of=...)."
            )
        selected = ", ".join(
            f"{dialect.cast(dialect.quote(then[n]) if n in then else 'null', column.type)} "
            f"as {dialect.quote(column.name)}"
            for n, column in today.items()
        )
        rows = rows_sql(source, dialect, version)
        return self.replace(self.tx.session.temp(f"select {selected} from ({rows}) q"))

    def drop(self, scope: ScopeLike) -> Write:
        """Undo what was written at this date, or within `scope`, as if it had never been loaded."""
        tx, archive, same = self.tx, self._archive, self._same_date
        name, when = archive.table.name, spelled(archive.table, self._moment)
        if same is None:
            raise NotFoundError(
                f"{name} has no vintage of {when}. {archive.dates.name} lists them."
            )
        at = archive.literal(self._moment)
        part = resolve_scope(tx.session, self.table, f"select * from {self.table.current} q", scope)
        within = part.where if part else "true"
        theirs = f"t.{SCOPE_DATE} = {at} and {within}"
        stays = False
        if part:
            listed = f"select count(*) filter (where {within}), count(*) from "
            listed += f"{archive.scopes.current} t where t.{SCOPE_DATE} = {at}"
            [(chosen, recorded)] = tx.session.fetch(listed)
            if same.written != SCOPED or not chosen:
                raise NotFoundError(
                    f"The vintage of {when} of {name} was not written by that scope alone. Drop it "
                    "whole, or replace that scope in it."
                )
            stays = chosen < recorded
        before = tx.session.temp(
            f"select {select_list(self.table, tx.dialect, self.table.columns)} "
            f"from {archive.rows.current} t "
            f"where {FROM} < {at} and ({UNTIL} is null or {UNTIL} >= {at}) and {within}"
        )
        changeset = changesets.replacing(tx.session, self.table, before, part)
        self._revise(changeset, same if stays else None, part)
        tx.retire(archive.scopes, theirs)
        what = "a scope of the vintage" if stays else "the vintage"
        tx.remarks.append(f"{name}: dropped {what} of {when}")
        return self._result(changeset)

    def _later_date(self) -> str | None:
        last = self._dates[-1].as_of if self._dates else self._moment
        return spelled(self._archive.table, last) if last > self._moment else None

    def _require_latest(self, verb: str) -> None:
        if last := self._later_date():
            table = self._archive.table
            raise DataError(
                f"{table.name} has a later vintage, of {last}, so it is open what {verb} as of "
                f"{spelled(table, self._moment)} means for that one. Nothing was written. Use "
                f"replace, whole or scoped, or write as of {last} or later. If that date is a "
                f"mistake, remove its vintage with table.drop_vintage({last!r})."
            )

    def _write(self, changeset: Changeset, how: str, scope: ReplaceScope | None = None) -> Write:
        tx, archive, moment, same = self.tx, self._archive, self._moment, self._same_date
        added, _, removed = counts = changeset.counts
        entry = VintageDate(moment, self.table.head.rows + added - removed, *counts, how)
        if same:
            # A part of a whole vintage leaves it whole, and a scope does not undo an edit.
            entry = same._replace(written=how) if how == WHOLE or same.written == SCOPED else same
        self._revise(changeset, entry, scope)
        if scope and entry.written != WHOLE:
            record_scope(tx, archive, moment, scope)
        elif how == WHOLE and same and same.written != WHOLE:
            tx.retire(archive.scopes, f"t.{SCOPE_DATE} = {archive.literal(moment)}")
        return self._result(changeset)

    def _revise(
        self, changeset: Changeset, entry: VintageDate | None, scope: ReplaceScope | None
    ) -> None:
        """Apply the changes, and make `entry` this date's row of the dates."""
        tx, archive, moment, old = self.tx, self._archive, self._moment, self._dates
        revision = Revision(tx, archive, old, moment, changeset, scope.columns if scope else ())
        is_last = not old or old[-1].as_of < moment
        # The commit checks the table, which has the rows of a last and only vintage.
        if archive.table.options.get("checks") and (not is_last or tx.change(archive.rows).moved):
            check = OlderRowsCheck(tx, archive.table.name)
            if check not in tx.before_commit:
                tx.before_commit.append(check)
        revision.apply()
        # A new date's entry has the changeset's counts already.
        stale = set(filter(None, revision.ends))
        if self._same_date and entry and revision.ends:
            stale.add(moment)
        rows = next((each.rows for each in reversed(old) if each.as_of < moment), 0)
        new = filter(None, [entry, *revision.reached])
        counted = with_counts(new, count_changes(archive, stale), rows)
        write_dates(tx, archive, [*filter(None, [self._same_date]), *revision.reached], counted)

    def _result(self, changeset: Changeset) -> Write:
        tx, archive = self.tx, self._archive
        if tx.change(archive.rows).moved or tx.change(archive.dates).moved:
            tx.change(archive.table).noted = True
        return Write(archive.target.head.version, *changeset.counts, changeset.barred)
