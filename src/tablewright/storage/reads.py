"""The SQL for a table at a version, and for its changes between two."""

from collections.abc import Iterable, Sequence

from tablewright.engines.dialect import Dialect
from tablewright.storage.tables import Column, StoredTable


def rows_sql(
    table: StoredTable,
    dialect: Dialect,
    version: int | None = None,
    columns: Iterable[str] | None = None,
) -> str:
    """The table's rows, now or at a version, under their column names."""
    selected = select_list(table, dialect, table.select(columns, version))
    if version is None or version >= table.head.version:
        return f"select {selected} from {table.current} t"
    table.require_readable(version)
    return valid_at(table, selected, f"{version:d}")


def valid_at(table: StoredTable, selected: str, version: str) -> str:
    """`selected`, over the physical columns of the alias `t`, of the rows that a version has."""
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
    """Rows that `until` has and `since` lacks with the sign 1, and the reverse with -1.

    A row that went and came back is in both. Columns are those of `until`.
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
    return ", ".join(
        (
            f"t.{c.physical}"
            if stored[c.physical] == c.type
            else dialect.cast(f"t.{c.physical}", c.type)
        )
        + f" as {dialect.quote(c.name)}"
        for c in columns
    )
