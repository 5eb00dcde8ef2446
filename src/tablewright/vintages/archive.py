"""The three tables that hold a table's vintages.

`NAME_vintages` has each row with the dates between which it was known, and `NAME_vintage_dates`
each date. A hidden table has the scope of each scoped `replace`. The archive and the scopes have
the table's columns under the same ids, so rows and conditions pass between them as they are.
"""

from dataclasses import dataclass, fields, replace
from datetime import date

from tablewright.declarations.names import vintage_tables
from tablewright.engines.base import Relation
from tablewright.storage.tables import Column, Head, Layout, StoredTable, physical_names
from tablewright.storage.vintages import KNOWN_FROM, KNOWN_UNTIL, known_at

KIND = "vintages"
# The ids of the two columns that are not the table's lie beyond any that a table can have.
_FIRST, _SECOND = 10_001, 10_002
FROM, UNTIL = f"c{_FIRST}", f"c{_SECOND}"
SCOPE_DATE, SCOPE_COLUMNS = FROM, UNTIL


@dataclass(frozen=True)
class Archive:
    """A table's vintages. `target` is the table that shows the latest: itself, or its base."""

    table: StoredTable
    target: StoredTable

    @property
    def rows(self) -> StoredTable:
        return self.table.snapshot.table(vintage_tables(self.table.name)[0])

    @property
    def dates(self) -> StoredTable:
        return self.table.snapshot.table(vintage_tables(self.table.name)[1])

    @property
    def scopes(self) -> StoredTable:
        return self.table.snapshot.table(scopes_name(self.table.name))

    @property
    def unit(self) -> str:
        return str(self.table.options["vintages"])

    def literal(self, moment: date | None) -> str:
        dialect = self.table.snapshot.dialect
        return dialect.literal(moment) if moment else dialect.cast("null", self.unit)

    def vintage(self, moment: date | None, size: int) -> StoredTable:
        """The `size` rows known at `moment`, or last, as a table with the archive's row ids."""
        rid, columns = self.table.snapshot.dialect.row_id, physical_names(self.target.columns)
        known = known_at(self.literal(moment), FROM, UNTIL) if moment else f"{UNTIL} is null"
        query = f"(select {rid}, {columns} from {self.rows.current} where {known})"
        return stand_in(self.target, Relation(query, size))

    def rows_layout(self, layout: Layout, place: int) -> Layout:
        """The archive's layout for one of the table's. Its own columns come after `place` others.

        They keep their place, so that a new column does not disturb SQL clients' views.
        """
        own = Column(_FIRST, KNOWN_FROM, self.unit), Column(_SECOND, KNOWN_UNTIL, self.unit)
        columns = (*layout.columns[:place], *own, *layout.columns[place:])
        return replace(layout, columns=columns, key=layout.key and (*layout.key, KNOWN_FROM))

    def scopes_layout(self, layout: Layout) -> Layout:
        own = Column(_FIRST, KNOWN_FROM, self.unit), Column(_SECOND, KNOWN_UNTIL, "text")
        return replace(layout, columns=(*own, *layout.columns), key=())


def stand_in(table: StoredTable, rows: Relation) -> StoredTable:
    """The table as if it had these rows, which have its physical columns, to compare or check."""
    stored = {field.name: getattr(table, field.name) for field in fields(StoredTable)}
    # With a tolerance, what counts as unchanged would depend on the order of loading.
    stored["options"] = table.options | {"tolerance": None}
    return _StandIn(**stored, relation=rows)


@dataclass(frozen=True, kw_only=True)
class _StandIn(StoredTable):
    relation: Relation

    @property
    def current(self) -> str:
        return self.relation.sql

    @property
    def head(self) -> Head:
        return Head(rows=self.relation.count)


def scopes_name(table: str) -> str:
    return f"{table} (vintage scopes)"
