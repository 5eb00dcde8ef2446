"""The SQL for a table at a version, and for its changes between two."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tablewright.engines.dialect import Dialect
from tablewright.storage.tables import UNSTORED, Column, StoredTable, equal_keys

if TYPE_CHECKING:
    from sqlglot import exp


class Viewpoint:
    """How one read sees the store's tables: at a version, or else as they are now."""

    def __init__(self, version: int | None = None) -> None:
        self.version = version

    @property
    def is_present(self) -> bool:
        return self.version is None

    def include(self, tables: Sequence[StoredTable]) -> None:
        """Note the tables that a statement reads, before their rows are asked for."""

    def rows(self, table: StoredTable, columns: Iterable[str] | None = None) -> str:
        return rows_sql(table, table.snapshot.dialect, self.version, columns)

    def with_clock(self, tree: exp.Expr) -> exp.Expr:
        """A user's SQL with the time that this read sees. The same tree, if that is the present."""
        return tree


def rows_sql(
    table: StoredTable,
    dialect: Dialect,
    version: int | None = None,
    columns: Iterable[str] | None = None,
) -> str:
    """The table's rows, now or at a version, under their column names."""
    if table.id == UNSTORED:
        return no_rows_sql(dialect, {c.name: c.type for c in table.select(columns)})
    selected = select_list(table, dialect, table.select(columns, version))
    if version is None or version >= table.head.version:
        return f"select {selected} from {table.current} t"
    table.require_readable(version)
    return valid_at(table, selected, f"{version:d}")


def no_rows_sql(dialect: Dialect, types: Mapping[str, str]) -> str:
    nulls = (f"{dialect.cast('null', t)} as {dialect.quote(name)}" for name, t in types.items())
    return f"select {', '.join(nulls)} where false"


def valid_at(table: StoredTable, selected: str, version: str) -> str:
    """A query for the rows of a version. `selected` reads the physical columns of the alias `t`."""
    return (
        f"select {selected} from {table.current} t where valid_from <= {version} union all "
        f"select {selected} from {table.past} t "
        f"where valid_from <= {version} and valid_to > {version}"
    )


def changes_sql(
    table: StoredTable,
    dialect: Dialect,
    since: int,
    until: int | None = None,
    columns: Iterable[str] | None = None,
    sign: str = "sign",
) -> str:
    """A query for the rows added (sign 1) and removed (sign -1) after `since`, up to `until`.

    A row that was removed and added again has both signs. The columns are those of `until`.
    """
    table.require_readable(since)
    chosen = table.select(columns, until)
    selected = f"{select_list(table, dialect, chosen)}, " if chosen else ""
    if until is None or until >= table.head.version:
        return signed_between(table, selected, dialect.quote(sign), f"{since:d}")
    table.require_readable(until)
    return signed_between(table, selected, dialect.quote(sign), f"{since:d}", f"{until:d}")


def signed_between(
    table: StoredTable, leading: str, sign: str, since: str, until: str | None = None
) -> str:
    """The range scans behind `changes_sql`. `leading` is empty, or items that end in a comma."""
    arrived, left = f"valid_from > {since}", f"valid_from <= {since}"
    if until is not None:
        arrived += f" and valid_from <= {until}"
        left += f" and valid_to <= {until}"
    parts = [
        f"select {leading}1 as {sign} from {table.current} t where {arrived}",
        f"select {leading}-1 from {table.past} t where valid_to > {since} and {left}",
    ]
    if until is not None:
        parts.append(
            f"select {leading}1 from {table.past} t where valid_to > {until} and {arrived}"
        )
    return " union all ".join(parts)


def select_list(table: StoredTable, dialect: Dialect, columns: Sequence[Column]) -> str:
    """Physical columns of the alias `t` under their names, in the types they had."""
    if not columns:
        return "1 as _tw_row"
    stored = table.physical_types

    def value(column: Column) -> str:
        held = f"t.{column.physical}"
        return held if stored[column.physical] == column.type else dialect.cast(held, column.type)

    return ", ".join(f"{value(column)} as {dialect.quote(column.name)}" for column in columns)


def versioned_rows(table: StoredTable, selected: str, *, past: bool = False) -> str:
    """A relation of `selected` and `_tw_version`, the version that added each row.

    `selected` reads the physical columns. With `past`, rows that were since removed are included.
    """
    parts = (table.current, table.past) if past else (table.current,)
    selects = (f"select {selected}, valid_from as _tw_version from {part}" for part in parts)
    return f"({' union all '.join(selects)})"


def added_at(table: StoredTable, selected: str, version: int) -> str:
    """A query for `selected` of the current rows that one version added."""
    return f"select {selected} from {table.current} where valid_from = {version:d}"


def removed_at(table: StoredTable, selected: str, version: int) -> str:
    """A query for `selected` of the rows that one version removed."""
    return f"select {selected} from {table.past} where valid_to = {version:d}"


def added_without_match(other: StoredTable, key: Sequence[Column], since: int) -> str:
    """A predicate on `t`: added from `since` on, at a version when `other` lacked its key.

    The two tables must have the key under the same column ids.
    """
    then = f"{equal_keys('b', 't', key)} and b.valid_from <= t.valid_from"
    return (
        f"t.valid_from >= {since:d} "
        f"and not exists (select 1 from {other.current} b where {then}) "
        f"and not exists (select 1 from {other.past} b where {then} and b.valid_to > t.valid_from)"
    )
