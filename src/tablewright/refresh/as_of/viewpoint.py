"""`AsOf`: gives each table's rows as they were known at a date."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from functools import cache
from typing import TYPE_CHECKING, cast

from tablewright.declarations.names import vintage_tables
from tablewright.engines.dialect import DUCKDB
from tablewright.errors import DefinitionError
from tablewright.refresh.as_of.ancestry import Ancestry
from tablewright.schedule.instants import Moment
from tablewright.sql.recursion import deep_recursion
from tablewright.storage.reads import Viewpoint
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.vintages import archive_as_of, moment_in, rows_as_of, vintages_owner

if TYPE_CHECKING:
    from sqlglot import exp


class AsOf(Viewpoint):
    """One read as of a date, within a version. A table without a past is read as it stands.

    If `is_slot`, the date is that of a backfill, and applies only if the read meets vintages.
    """

    def __init__(
        self, snap: Snapshot, version: int | None, as_of: Moment, *, is_slot: bool = False
    ) -> None:
        super().__init__(version)
        self._snap, self._as_of, self._is_slot = snap, as_of, is_slot
        self._now = cast(datetime, moment_in("timestamptz", snap.tz, as_of, time.max))
        self._ancestry = Ancestry(snap, version)
        self._applies = False
        self._computed: dict[int, str] = {}

    @property
    def is_present(self) -> bool:
        return False

    def include(self, tables: Sequence[StoredTable]) -> None:
        self._applies |= bool(self._ancestry.with_vintages(tables))
        if tables and not (self._applies or self._is_slot):
            names = " or ".join(dict.fromkeys(table.name for table in tables))
            then = "" if self.version is None else f" at version {self.version}"
            raise DefinitionError(
                f"There are no vintages in {names}, or in any table that it is made from{then}, so "
                f"what was known as of {self._as_of} is not recorded. Declare a source with "
                "vintages=True, or use at= for what this store held at that time."
            )
        for name in self._ancestry.without_past(tables):
            _warn_once(self._snap.store_id, name)

    def rows(self, table: StoredTable, columns: Iterable[str] | None = None) -> str:
        if not (self._applies and self._ancestry.has_past(table)):
            return super().rows(table, columns)
        dialect, owner = self._snap.dialect, vintages_owner(table)
        if (
            owner
            and self._is_slot
            and not self._snap.table(vintage_tables(owner.name)[1]).head.rows
        ):
            return super().rows(table, columns)  # empty, as before any first write
        if owner and owner.id == table.id:
            return rows_as_of(table, dialect, self._moment(owner), self.version, columns)
        if owner:
            rows = archive_as_of(table, owner, self._moment(owner), self.version)
        else:
            rows = self._compute(table)
        names = (dialect.quote(column.name) for column in table.select(columns, self.version))
        return f"select {', '.join(names)} from ({rows}) t"

    def with_clock(self, tree: exp.Expr) -> exp.Expr:
        from tablewright.refresh.planning import clock

        if (self._is_slot and not self._applies) or not clock.readings(tree):
            return tree
        return clock.with_given_time(tree, DUCKDB.literal(self._now))

    def _moment(self, owner: StoredTable) -> Moment:
        # A pipeline dates its vintages in its own zone, which need not be the store's.
        by_day = self._is_slot and owner.options["vintages"] == "date"
        return self._as_of.date() if by_day and isinstance(self._as_of, datetime) else self._as_of

    @deep_recursion()
    def _compute(self, table: StoredTable) -> str:
        from tablewright.refresh.as_of.rerun import Rerun

        if table.id not in self._computed:
            made = self._ancestry.derivation(table)
            assert made is not None
            self._computed[table.id] = Rerun(table, made, self, self._now).rows()
        return self._computed[table.id]


@cache
def _warn_once(store_id: str, table: str) -> None:
    logging.getLogger("tablewright").warning(
        "%s has no vintages, so it is read as it stands, and not as of the date.", table
    )
