"""Finds the keys that arrived late, by replaying a table's commits against its watermark."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby

from tablewright.contracts.watermark import Watermark, in_utc
from tablewright.declarations.conditions import ArrivesWithin
from tablewright.engines.base import Relation
from tablewright.storage.tables import Column, StoredTable, equal_keys, same_values

# The latest times of this many days of each commit are enough to move the watermark.
_DAYS = 64


class Arrivals:
    """The arrival times of a table's rows, identified by its key, `identity` or all columns."""

    def __init__(
        self,
        table: StoredTable,
        condition: ArrivesWithin,
        identity: Sequence[str] = (),
        now: datetime | None = None,
    ) -> None:
        self._table, self._session = table, table.snapshot.session
        self._now = (now or datetime.now(UTC)).astimezone(UTC).replace(tzinfo=None)
        self._time = table.column(condition.column).physical
        self.type = table.column(condition.column).type
        self.delay = timedelta(seconds=condition.seconds)
        self.identity: tuple[Column, ...] = table.select(table.key or identity or None)

    def time(self, alias: str) -> str:
        """A physical row's time, as a timestamp in UTC."""
        return in_utc(f"{alias}.{self._time}", self.type)

    def same_row(self, left: str, right: str) -> str:
        """A predicate for two physical rows with the same identity."""
        if self._table.key:
            return equal_keys(left, right, self.identity)
        return same_values(self._session.dialect, left, right, self.identity)

    def rows_of(self, late: str, columns: Mapping[str, str]) -> str:
        """A query for the current rows that `late` lists, by alias and column name."""
        listed = ", ".join(f"t.{self._table.column(n).physical} as {a}" for a, n in columns.items())
        on = f"{self.same_row('t', 'k')} and {self.time('t')} < k.cutoff"
        return f"select {listed} from {self._table.current} t join {late} k on {on}"

    def present_watermark(self) -> Watermark:
        """The watermark of the table's rows as they are, as if they had all come at once."""
        rows = f"(select 0 as valid_from, {self._time} from {self._table.current})"
        times = [time for _, time in self._latest_times(rows)]
        return Watermark().advanced(times, self.delay, self._now)

    def find_late(self, since: int, mark: Watermark) -> tuple[Relation | None, Watermark]:
        """Return the late rows that first arrived after version `since`, and the new watermark.

        The relation has their identity's physical columns, and `cutoff`, the time that they missed.
        """
        literal, cutoffs = self._session.dialect.literal, []
        came = self._every_row(f"valid_from > {since:d}", f"valid_to > {since:d}")
        for version, rows in groupby(self._latest_times(came), key=lambda row: row[0]):
            if cutoff := mark.cutoff(self.delay):
                cutoffs.append(f"({version:d}, {literal(cutoff)})")
            mark = mark.advanced([time for _, time in rows], self.delay, self._now)
        if not cutoffs:
            return None, mark
        keys = ", ".join(f"t.{column.physical}" for column in self.identity)
        behind = self._session.temp(
            f"select distinct {keys}, t.valid_from, m.cutoff from {came} t "
            f"join (values {', '.join(cutoffs)}) m(version, cutoff) "
            f"on t.valid_from = m.version and {self.time('t')} < m.cutoff"
        )
        if not behind.count:
            return None, mark
        late = self._session.temp(
            f"select {keys}, t.cutoff from {behind.sql} t where not exists "
            f"(select 1 from {self._every_row('true', 'true')} e "
            f"where {self.same_row('e', 't')} and e.valid_from < t.valid_from)"
        )
        return (late if late.count else None), mark

    def _every_row(self, where: str, and_in_past: str) -> str:
        table = self._table
        columns = ", ".join(
            sorted({*(c.physical for c in self.identity), self._time, "valid_from"})
        )
        return (
            f"(select {columns} from {table.current} where {where} union all "
            f"select {columns} from {table.past} where {where} and {and_in_past})"
        )

    def _latest_times(self, rows: str) -> list[tuple[int, datetime]]:
        """For each commit, the latest time on each of its last days, past and future separately."""
        literal, time = self._session.dialect.literal, self.time("t")
        holdable = f"{time} between {literal(datetime.min)} and {literal(datetime.max)}"
        days = (
            f"select valid_from, max({time}) as latest from {rows} t where {holdable} "
            f"group by valid_from, cast({time} as date)"
        )
        ahead = f"latest > {literal(self._now)}"
        rank = f"row_number() over (partition by valid_from, {ahead} order by latest desc)"
        return self._session.fetch(
            f"select valid_from, latest from (select *, {rank} as nth from ({days}) d) r "
            f"where nth <= {_DAYS} order by valid_from"
        )
