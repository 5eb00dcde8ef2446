"""Commands that list a store's tables, and remove one."""

from __future__ import annotations

from tablewright.cli.options import HERE, Where
from tablewright.cli.output import print_rows, report
from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted
from tablewright.errors import DefinitionError


def tables(table: str | None = None, /, *, json: bool = False, place: Where = HERE) -> None:
    """List the store's tables, or the columns of one.

    Parameters
    ----------
    table
        The table whose columns to list.
    json
        Print JSON.
    """
    rows: list[dict[str, object]]
    with place.open_existing() as store, store.database.read() as snap:
        if table is None:
            rows = [
                {
                    "table": stored.name,
                    "kind": stored.kind,
                    "rows": stored.head.rows,
                    "columns": len(stored.columns),
                    "key": list(stored.key),
                    "version": stored.head.version,
                }
                for stored in sorted(snap.tables(), key=lambda stored: fold(stored.name))
                if not stored.hidden
            ]
        else:
            stored = snap.table(table)
            rows = [
                {"column": name, "type": type, "key": name in stored.key}
                for name, type in stored.types.items()
            ]
    print_rows(rows, json=json, empty="No tables yet.")


def drop(table: str, /, *, yes: bool = False, json: bool = False, place: Where = HERE) -> None:
    """Remove a table with its history, for good. Refused if a release or a table needs it.

    Parameters
    ----------
    table
        The table.
    yes
        Go ahead. Without it, the command only counts the table's rows, and fails.
    json
        Print the outcome as JSON.
    """
    with place.open_existing() as store:
        if not yes:
            raise DefinitionError(
                f"{table} has {counted(store.table(table).count(), 'row')}. Nothing was removed. "
                "A drop takes the history too, and cannot be undone: add --yes to go ahead."
            )
        store.drop(table)
    report({"table": table}, f"Dropped {table}.", json)
