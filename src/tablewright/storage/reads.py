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
    return (
        f"select {selected} from {table.current} t where t.valid_from <= {version:d} union all "
        f"select {selected} from {table.past} t "
        f"where t.valid_from <= {version:d} and t.valid_to > {version:d}"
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
    sign = dialect.quote(sign)
    arrived, left = f"t.valid_from > {since:d}", f"t.valid_from <= {since:d}"
    bounded = until is not None and until < table.head.version
    if until is not None and bounded:
        table.require_readable(until)
        arrived += f" and t.valid_from <= {until:d}"
        left += f" and t.valid_to <= {until:d}"
    parts = [
        f"select {selected}1 as {sign} from {table.current} t where {arrived}",
        f"select {selected}-1 from {table.past} t where t.valid_to > {since:d} and {left}",
    ]
    if bounded:
        parts.append(
            f"select {selected}1 from {table.past} t where t.valid_to > {until} and {arrived}"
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
