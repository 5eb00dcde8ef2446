"""Applies the changes of one date to the archive, and to the table if they are still the latest.

Whether a row is known at a date is decided by the last write up to then that covers it. So a
change holds from its date until the `next` vintage that covers the row, and for good if there is
none. That is why the order of loading does not matter.
"""

from collections.abc import Sequence
from datetime import date
from itertools import takewhile

from tablewright.engines.base import Relation
from tablewright.errors import DataError
from tablewright.storage import writes
from tablewright.storage.changesets import Changeset
from tablewright.storage.commits import Counts
from tablewright.storage.key_checks import refuse
from tablewright.storage.reads import select_list
from tablewright.storage.tables import Column, equal_keys, physical_names, same_values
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
        self._moment, self._at = moment, archive.literal(moment)
        self._columns = ", ".join(f"t.{c.physical}" for c in archive.target.columns)
        self._later = [each for each in dates if each.as_of > moment]
        self._partial = list(takewhile(lambda each: each.written != WHOLE, self._later))
        self._whole = next((each.as_of for each in self._later if each.written == WHOLE), None)
        between = f"{SCOPE_DATE} > {self._at}"
        if self._whole:
            between += f" and {SCOPE_DATE} < {archive.literal(self._whole)}"
        shapes = scopes.shapes(archive, between) if self._partial else []
        self._next, self._joins = scopes.first_covering(archive, shapes, between, self._whole)
        self._is_repeat = any(each.as_of == moment for each in dates)
        self._gone, self._new = self._leaving(), self._arriving()
        # The dates at which the changes end. None stands for those that do not.
        self.ends = self._ends()
        self._require_no_edit_reached()
        key = set(archive.target.key_columns)
        if self._later and not key.issuperset(c for shape in (scope, *shapes) for c in shape):
            self._require_one_row_for_each_key()

    def apply(self) -> None:
        if None in self.ends:
            self._write_table()
        self._write_archive()

    def _leaving(self) -> Relation | None:
        _, changed, removed = self._changeset.counts
        if not changed + removed:
            return None
        dialect = self._tx.dialect
        return self._tx.session.temp(
            f"select t.{dialect.row_id} as rid, {self._columns}, t.{FROM}, t.{UNTIL}, "
            f"{self._next} as next from {self._archive.rows.current} t {self._joins} "
            f"where {dialect.among_rows('t', self._changeset.leaving)}"
        )

    def _arriving(self) -> Relation | None:
        """The new rows, each merged with an equal one just before or just after it."""
        added, changed, _ = self._changeset.counts
        if not added + changed:
            return None
        new = (
            f"select {self._columns}, {self._next} as next "
            f"from ({self._changeset.arriving}) t {self._joins}"
        )
        rows, rid = self._archive.rows.current, self._tx.dialect.row_id
        start, end, selected, joins = self._at, "t.next", ["t.*"], []
        if self._is_repeat:
            start = f"coalesce(b.{FROM}, {self._at})"
            selected.append(f"b.{rid} as earlier")
            joins.append(f"left join {rows} b on b.{UNTIL} = {self._at} and {self._same('b')}")
        if self._later:
            end = f"case when a.{FROM} is null then t.next else a.{UNTIL} end"
            selected.append(f"a.{rid} as later")
            joins.append(f"left join {rows} a on a.{FROM} = t.next and {self._same('a')}")
        query = (
            f"select {', '.join(selected)}, {start} as {FROM}, {end} as {UNTIL} "
            f"from ({new}) t {' '.join(joins)}"
        )
        return self._tx.session.temp(query) if joins else Relation(f"({query})", added + changed)

    def _same(self, alias: str) -> str:
        target = self._archive.target
        key = target.key_columns
        others = [column for column in target.columns if column not in key]
        values = same_values(self._tx.dialect, alias, "t", others)
        return f"{equal_keys(alias, 't', key)} and {values or 'true'}"

    def _ends(self) -> set[date | None]:
        parts = [f"select next from {part.sql} q" for part in (self._gone, self._new) if part]
        if not parts or not self._joins:
            return {self._whole} if parts else set()
        query = f"select distinct next from ({' union all '.join(parts)}) q"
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
        target, start, gone = self._archive.target, f"a.{FROM}", ""
        if self._gone:
            start = f"case when g.rid is null then a.{FROM} else g.next end"
            gone = f"left join {self._gone.sql} g on g.rid = a.{self._tx.dialect.row_id}"
        clashing = (
            f"select distinct {self._columns} from {self._new.sql} t "
            f"join {self._archive.rows.current} a on {equal_keys('a', 't', target.key_columns)} "
            f"{gone} where {start} is not null and (t.next is null or {start} < t.next) "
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
        gone, new = self._gone, self._new
        is_direct = not self._later and not target.options.get("tolerance")
        if gone:
            leaving = f"select {physical_names(key)} from {gone.sql} g where next is null"
            if new and not is_direct:
                stays = f"n.next is null and {equal_keys('n', 'g', key)}"
                leaving += f" and not exists (select 1 from {new.sql} n where {stays})"
            pairs = ", ".join(f"k{column.id}" for column in key)
            same = " and ".join(f"t.{column.physical} = g.k{column.id}" for column in key)
            removed = tx.retire(target, same, f"({leaving}) g({pairs})")
            if not is_direct:
                writes.recorded(tx, target, Counts(0, 0, removed))
        if is_direct:
            if new:
                tx.append(target, self._changeset.arriving)
            writes.recorded(tx, target, self._changeset.counts)
        elif new:
            named = select_list(target, dialect, target.columns)
            rows = tx.session.temp(f"select {named} from {new.sql} t where next is null")
            writes.upsert(tx, target, rows)

    def _write_archive(self) -> None:
        tx, rows, gone, new = self._tx, self._archive.rows, self._gone, self._new
        leaving, arriving = [], []

        def part(relation: Relation, start: str, end: str, where: str) -> str:
            values = {FROM: start, UNTIL: end}
            listed = (f"{values.get(c.physical, c.physical)} as {c.physical}" for c in rows.columns)
            return f"select {', '.join(listed)} from {relation.sql} q where {where}"

        if gone:
            leaving.append(f"select rid from {gone.sql}")
            arriving.append(part(gone, FROM, self._at, f"q.{FROM} < {self._at}"))
            if self._later:
                goes_on = f"next is not null and (q.{UNTIL} is null or next < q.{UNTIL})"
                arriving.append(part(gone, "next", UNTIL, goes_on))
        if new:
            arriving.append(part(new, FROM, UNTIL, "true"))
            for side, is_joined in (("earlier", self._is_repeat), ("later", self._later)):
                if is_joined:
                    leaving.append(f"select {side} from {new.sql} where {side} is not null")
        if leaving:
            tx.retire(rows, tx.dialect.among_rows("t", " union all ".join(leaving)))
        if arriving:
            tx.append(rows, " union all ".join(arriving))
            change = tx.change(rows)
            change.writes += 1
            change.changed = None if self._is_repeat else gone.count if gone else 0
