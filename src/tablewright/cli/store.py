"""The commands that manage a store: `tables`, `drop`, `verify`, `backup` and `copy`."""

from pathlib import Path

from tablewright.cli.options import HERE, Json, JsonOutcome, TableName, Where
from tablewright.cli.output import print_result, print_rows, progress
from tablewright.declarations.labels import Labels
from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted, first_few
from tablewright.engines.location import Location
from tablewright.errors import DefinitionError


def tables(table: str | None = None, /, *, json: Json = False, place: Where = HERE) -> None:
    """List the store's tables, or the columns of one with their labels.

    Parameters
    ----------
    table
        The table whose columns to list.
    """
    from tablewright.api.catalog import list_tables, table_info, table_labels

    rows: list[dict[str, object]]
    with place.open_existing() as store:
        if table is None:
            rows = [
                {
                    "table": stored.name,
                    "kind": stored.kind,
                    "rows": stored.rows,
                    "columns": len(stored.columns),
                    "key": list(stored.key),
                    "version": stored.version,
                }
                for stored in sorted(list_tables(store), key=lambda stored: fold(stored.name))
            ]
        else:
            stored = table_info(store, table)
            rows = [
                {"column": name, "type": type, "key": name in stored.key}
                for name, type in stored.columns.items()
            ]
            if labels := table_labels(store, table):
                for row, name in zip(rows, stored.columns, strict=True):
                    row |= _label_cells(labels.get(name, Labels()), json)
    print_rows(rows, json=json, empty="No tables yet.")


def _label_cells(labels: Labels, json: bool) -> dict[str, object]:
    codes = [*labels.values.items(), *labels.special.items()]
    listed = codes if json else first_few([f"{code} = {text}" for code, text in codes], 4)
    return {"label": labels.label, "format": labels.format, "value_labels": listed}


def drop(
    table: TableName, /, *, yes: bool = False, json: JsonOutcome = False, place: Where = HERE
) -> None:
    """Remove a table with its history, for good. Refused if a release or a table needs it.

    Parameters
    ----------
    yes
        Go ahead. Without it, the command only counts the table's rows, and fails.
    """
    with place.open_existing() as store:
        if not yes:
            raise DefinitionError(
                f"{table} has {counted(store.table(table).count(), 'row')}. Nothing was removed. "
                "A drop takes the history too, and cannot be undone: add --yes to go ahead."
            )
        store.drop(table)
    print_result({"table": table}, f"Dropped {table}.", json)


def verify(*, json: JsonOutcome = False, place: Where = HERE) -> None:
    """Check the history, and every derived table against its query and its contract.

    It fails if it finds damage, and lists what it could not verify.
    """
    with place.open_existing() as store, progress("Verifying"):
        result = store.check()
    print_result(vars(result), str(result), json)


def backup(path: Path, /, *, json: JsonOutcome = False, place: Where = HERE) -> None:
    """Make a consistent copy of the store and its run ledger, while runs go on.

    Parameters
    ----------
    path
        A new DuckDB file. It can be opened as a store.
    """
    with place.open_existing() as store, progress("Backing up"):
        written = store.backup(path)
    print_result({"path": written}, f"Backed up to {written}.", json)


def copy(source: str, target: str, /, *, json: JsonOutcome = False) -> None:
    """Copy a store, with its history, releases, corrections and ledger, to either engine.

    Parameters
    ----------
    source
        A DuckDB file or a postgresql:// address. It is left as it is.
    target
        A new DuckDB file, or the address of a database without tables of Tablewright's.
    """
    from tablewright.api.store import open

    with open(source, create=False) as store, progress("Copying"):
        store.copy_to(target)
    with open(target, create=False) as copied:
        tables, version = copied.tables(), copied.version
    shown = Location.parse(target).display
    print_result(
        {"target": shown, "tables": tables, "version": version},
        f"Copied {counted(len(tables), 'table')}, up to version {version}, to {shown}.",
        json,
    )
