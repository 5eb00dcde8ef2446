"""Exports several tables, from one snapshot, as the sheets of a workbook."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from tablewright.api.reader import TableReader
from tablewright.declarations.names import table_name
from tablewright.errors import DefinitionError
from tablewright.formats.export import export_sheets
from tablewright.storage.database import Database


def export_tables(
    database: Database,
    path: str | os.PathLike[str],
    tables: Any,
    when: tuple[Any, ...],
    options: dict[str, Any],
) -> dict[str, int]:
    """Write the workbook. `when` is `as_of`, `version`, `release` and `at`."""
    if isinstance(tables, Mapping):
        named = list(tables.items())
    else:
        several = isinstance(tables, Iterable) and not isinstance(tables, str)
        named = [(table_name(table), table) for table in (tables if several else [tables])]
    if not named:
        raise DefinitionError("Name at least one table to export.")
    readers = [(str(sheet), _reader(database, table)) for sheet, table in named]
    with database.read() as snap:
        sheets = [(n, partial(each._sorted, snap, None, None, None, *when)) for n, each in readers]
        return export_sheets(sheets, path, **options)


def _reader(database: Database, table: Any) -> TableReader:
    """Return a reader of the table. A pinned one keeps its version."""
    if not isinstance(table, TableReader):
        return TableReader(database, table_name(table))
    if table._database.location != database.location:
        raise DefinitionError(
            f"The table {table.name!r} is in another store. Export it from there."
        )
    return table
