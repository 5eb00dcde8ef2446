"""Applies the changes of one date to the archive, and to the table if they are still the latest.

Whether a row is known at a date is decided by the last write up to then that covers it. So a
change holds from its date until the `next` vintage that covers the row, and for good if there is
none. That is why the order of loading does not matter.
"""

from collections.abc import Sequence
from datetime import date
from itertools import takewhile

from tablewright.errors import DataError
from tablewright.storage import writes
from tablewright.storage.changesets import Changeset
from tablewright.storage.commits import Counts
from tablewright.storage.key_checks import refuse
from tablewright.storage.reads import select_list
from tablewright.storage.tables import Column, equal_keys, physical_names
from tablewright.storage.transaction import Transaction
from tablewright.storage.vintages import spelled
from tablewright.vintages import scopes
from tablewright.vintages.archive import FROM, SCOPE_DATE, UNTIL, Archive
from tablewright.vintages.dates import EDITED, WHOLE, VintageDate


class Revision:
    """A changeset against the vintage of `moment`. Creating it writes nothing, but may refuse it.

    `scope` has the columns of the write's own scope.
    """

    def __init__(
        self,
        tx: Transaction,
        archive: Archive,
        dates: Sequence[VintageDate],
        moment: date,
        changeset: Changeset,
        scope: Sequence[Column] = (),
    ) -> None:
        self._tx, self._archive, self._changeset = tx, archive, changeset
        self._rows = archive.rows
        self._moment, self._at = moment, archive.literal(moment)
        self._columns = ", ".join(f"t.{c.physical}" for c in archive.target.columns)
        self._later = [each for each in dates if each.as_of > moment]
        self._partial = list(takewhile(lambda each: each.written != WHOLE, self._later))
        self._whole = next((each.as_of for each in self._later if each.written == WHOLE), None)
        # The later vintages whose counts may change: none beyond the next whole one.
        self.reached = self._later[: len(self._partial) + 1]
        between = f"{SCOPE_DATE} > {self._at}"
        if self._whole:
            between += f" and {SCOPE_DATE} < {archive.literal(self._whole)}"
        shapes = scopes.shapes(archive, between) if self._partial else []
        self._next, self._joins = scopes.first_covering(archive, shapes, between, self._whole)
        self._is_repeat = any(each.as_of == moment for each in dates)
        added, changed, removed = changeset.counts
        self._gone, self._new = changed + removed, added + changed
        # The equal rows that a new one may merge with: `a` just after it, and `b` just before.
        self._sides = ["a"] * bool(self._later) + ["b"] * self._is_repeat
        self._moved = self._moved_rows()
        # The dates at which the changes end. None stands for those that do not.
        self.ends = self._ends()
        self._require_no_edit_reached()
        key = set(archive.target.key_columns)
        if self._later and not key.issuperset(c for shape in (scope, *shapes) for c in shape):
            self._require_one_row_for_each_key()

    def apply(self) -> None:
        if None in self.ends:
            self._write_table()
        if self._gone or self._new:
            self._write_archive()

    def _moved_rows(self) -> str:
        """A relation of the rows that leave and those that are new, each with its dates.

        `rid0`, and `rid1` if there are two sides, are the archive's rows that it replaces.
        """
        parts = [self._leaving()] * bool(self._gone) + [self._arriving()] * bool(self._new)
        query = " union all ".join(parts)
        reads_archive = self._gone or (self._new and self._sides)
        return self._tx.session.temp(query).sql if reads_archive else f"({query})"

    def _leaving(self) -> str:
        dialect = self._tx.dialect
        ids = [f"t.{dialect.row_id}"] * (len(self._sides) or 1)
        return (
            f"{self._select(ids, f't.{FROM}', f't.{UNTIL}', new=False)} "
            f"from {self._rows.current} t {self._joins} "
            f"where {dialect.among_rows('t', self._changeset.leaving)}"
        )

    def _arriving(self) -> str:
        """The new rows, each merged with an equal one just before or just after it."""
        rows, start, end, joins = self._rows.current, self._at, self._next, self._joins
        if self._later:
            end = f"case when a.{FROM} is null then {end} else a.{UNTIL} end"
            joins += f" left join {rows} a on a.{FROM} = {self._next} and {self._same('a')}"
        if self._is_repeat:
            start = f"coalesce(b.{FROM}, {start})"
            joins += f" left join {rows} b on b.{UNTIL} = {self._at} and {self._same('b')}"
        ids = [f"{side}.{self._tx.dialect.row_id}" for side in self._sides] or ["null"]
        selected = self._select(ids, start, end, new=True)
        return f"{selected} from ({self._changeset.arriving}) t {joins}"

    def _select(self, ids: Sequence[str], start: str, end: str, *, new: bool) -> str:
        numbered = ", ".join(f"{rid} as rid{number}" for number, rid in enumerate(ids))
        return (
            f"select {numbered}, {self._columns}, {start} as {FROM}, {end} as {UNTIL}, "
            f"{self._next} as next, {new} as is_new"
        )

    def _same(self, alias: str) -> str:
        target = self._archive.target
        key = target.key_columns
        # Only the key is worth hashing, so this is not `same_values`.
        others = (column.physical for column in target.columns if column not in key)
        values = (f"{alias}.{name} is not distinct from t.{name}" for name in others)
        return " and ".join([equal_keys(alias, "t", key), *values])

    def _ends(self) -> set[date | None]:
        if not (self._gone or self._new):
            return set()
        if not self._joins:
            return {self._whole}
        query = f"select distinct next from {self._moved} q"
        return {end for (end,) in self._tx.session.fetch(query)}

    def _require_no_edit_reached(self) -> None:
        edit = next((each.as_of for each in self._partial if each.written == EDITED), None)
        if edit and any(end is None or end > edit for end in self.ends):
            table = self._archive.table
            later = spelled(table, edit)
            raise DataError(
                f"{table.name}: the vintage of {later} was made by editing the one before it, so "
                f"it is open whether a change as of {spelled(table, self._moment)} still holds in "
                "it. Nothing was written. First state that vintage whole, with "
                f"table.replace(table.read(as_of={later!r}), as_of={later!r})."
            )

    def _require_one_row_for_each_key(self) -> None:
        """Scopes by columns outside the key can give a key two rows at a later date."""
        if not self._new:
            return
        target = self._archive.target
        start = f"case when g.rid0 is null then a.{FROM} else g.next end"
        clashing = (
            f"select distinct {self._columns} from {self._moved} t "
            f"join {self._rows.current} a on {equal_keys('a', 't', target.key_columns)} "
            f"left join {self._moved} g on g.rid0 = a.{self._tx.dialect.row_id} and not g.is_new "
            f"where t.is_new and {start} is not null and (t.next is null or {start} < t.next) "
            f"and (a.{UNTIL} is null or a.{UNTIL} > greatest({self._at}, {start}))"
        )
        fault = (
            f"a key ({', '.join(target.key)}) that a later vintage has in another scope. First "
            "load the vintage in which it left this one"
        )
        refuse(self._tx.session, target, clashing, fault)

    def _write_table(self) -> None:
        tx, target = self._tx, self._archive.target
        dialect, key = tx.dialect, target.key_columns
        is_direct = not self._later and not target.options.get("tolerance")
        if self._gone:
            leaving = (
                f"select {physical_names(key)} from {self._moved} g "
                "where next is null and not is_new"
            )
            if self._new and not is_direct:
                stays = f"n.is_new and n.next is null and {equal_keys('n', 'g', key)}"
                leaving += f" and not exists (select 1 from {self._moved} n where {stays})"
            pairs = ", ".join(f"k{column.id}" for column in key)
            same = " and ".join(f"t.{column.physical} = g.k{column.id}" for column in key)
            removed = tx.retire(target, same, f"({leaving}) g({pairs})")
            if not is_direct:
                writes.recorded(tx, target, Counts(0, 0, removed))
        if is_direct:
            if self._new:
                tx.append(target, self._changeset.arriving)
            writes.recorded(tx, target, self._changeset.counts)
        elif self._new:
            named = select_list(target, dialect, target.columns)
            rows = f"select {named} from {self._moved} t where is_new and next is null"
            writes.upsert(tx, target, tx.session.temp(rows))

    def _write_archive(self) -> None:
        tx, rows, moved, at = self._tx, self._rows, self._moved, self._at

        def part(start: str, end: str, where: str) -> str:
            values = {FROM: start, UNTIL: end}
            listed = (values.get(c.physical, c.physical) for c in rows.columns)
            return f"select {', '.join(listed)} from {moved} q where {where}"

        if self._gone or self._sides:
            ids = (f"select rid{number} from {moved}" for number in range(len(self._sides) or 1))
            tx.retire(rows, tx.dialect.among_rows("t", " union all ".join(ids)))
        # A row that leaves keeps its time before this date, and any from the next vintage on.
        end = f"case when is_new then q.{UNTIL} else {at} end"
        arriving = part(FROM, end, f"is_new or q.{FROM} < {at}")
        if self._gone and self._later:
            goes_on = f"next is not null and (q.{UNTIL} is null or next < q.{UNTIL})"
            arriving += f" union all {part('next', UNTIL, f'not is_new and {goes_on}')}"
        tx.append(rows, arriving)
        change = tx.change(rows)
        change.writes += 1
        change.changed = None if self._is_repeat else self._gone
