"""The `load` command."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tablewright.cli.options import (
    HERE,
    Force,
    JsonCounts,
    Message,
    Where,
    split_names,
    split_pairs,
)
from tablewright.cli.output import print_result, progress
from tablewright.cli.reading_flags import DEFAULT_READING, ReadingFlags
from tablewright.declarations.files import File
from tablewright.declarations.names import fold, table_name
from tablewright.declarations.table import Extra, Table, checked_columns
from tablewright.errors import DefinitionError, NotFoundError, SchemaError

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.engines.rows import Rows


def load(
    table: str,
    path: Path,
    /,
    *more: Path,
    mode: Literal["replace", "upsert", "insert"] = "replace",
    key: list[str] | None = None,
    type: list[str] | None = None,
    scope: list[str] | None = None,
    as_of: str | None = None,
    vintages: bool = False,
    extra: Extra | None = None,
    tolerance: float | None = None,
    message: Message = None,
    force: Force = False,
    allow_empty: bool = False,
    dry_run: bool = False,
    json: JsonCounts = False,
    reading: ReadingFlags = DEFAULT_READING,
    place: Where = HERE,
) -> None:
    """Load files into a table, in one commit. Rows that leave stay in its history.

    Parameters
    ----------
    table
        The table. A new one is made as the project declares it, or else from the file.
    path
        A file of text, JSON, Parquet, Arrow, a spreadsheet, SAS, Stata or SPSS; - for stdin.
    more
        Further files.
    mode
        Make the table equal the rows; add and change rows by key; or only add.
    key
        The columns that identify a row of a new table, with commas between them.
    type
        A new table's column type, as in county=text. May be repeated; the rest are inferred.
    scope
        Replace only the groups of these columns that occur in the files.
    as_of
        The date on which the rows were published; by default, today. A new table gets vintages.
    vintages
        Keep what was known at each date, from now on.
    extra
        What an unknown column does, from now on.
    tolerance
        Floats this close, relatively, count as unchanged from now on, as in 1e-6.
    allow_empty
        Let files without a row empty the table.
    dry_run
        Only count what a replace would change.
    """
    if mode != "replace" and (scope or dry_run):
        raise DefinitionError("--scope and --dry-run go with --mode replace only.")
    if dry_run and (key or type or vintages or extra or tolerance is not None):
        raise DefinitionError("--dry-run changes nothing, so it takes no rules for the table.")
    files = [reading.file(each) for each in (path, *more)]
    rules: dict[str, Any] = {"key": split_names(key), "extra": extra, "tolerance": tolerance}
    rules["vintages"] = vintages or None
    with place.open_existing() if dry_run else place.open_store() as store, _row_progress(table):
        if dry_run:
            result: Any = store.table(table).diff(files, split_names(scope), as_of=as_of)
        else:
            declaration = _declaration(store, place, table, rules, as_of)
            replacing = {"scope": split_names(scope), "allow_empty": allow_empty}
            options = replacing if mode == "replace" else {}
            types = split_pairs(type, "--type", "county=text")
            with (
                _rows(store, declaration, files, types) as rows,
                store.transaction(message or ", ".join(Path(each.label).name for each in files)),
            ):
                handle = store.table(declaration)
                result = getattr(handle, mode)(rows, as_of=as_of, force=force, **options)
            if as_of:  # an older vintage is a commit, although the table stays as it is
                result = replace(result, version=store.version)
    counts = {name: value for name, value in vars(result).items() if name != "rows"}
    what = f"{table} as of {as_of}" if as_of else table
    text = f"{what} would change: {result}" if dry_run else f"{what}{',' * bool(as_of)} {result}"
    print_result({"table": table} | counts, text, json)


def _declaration(
    store: Store, place: Where, table: str, rules: dict[str, Any], as_of: str | None
) -> Table:
    """Return the table as the options declare it, or as the project does if it is new."""
    if store.table(table).exists:
        return Table(table, **rules)
    implied: dict[str, Any] = {"vintages": True} if as_of else {}
    new = Table(table, **rules | implied)
    if not (place.settings().root / "pipelines").is_dir():
        return new
    project = place.load()
    declared = {fold(name): each for name, each in project.tables.items()}
    if (found := declared.get(fold(table_name(table)))) is None:
        if project.build_errors:
            raise DefinitionError(
                f"The project may declare {table}, but does not load: {project.build_errors[0]}"
            )
        return new
    if any(value is not None for value in rules.values()):
        raise DefinitionError(f"The project declares {table}. Change its rules there.")
    return found


@contextmanager
def _rows(store: Store, table: Table, files: list[File], types: dict[str, str]) -> Iterator[Rows]:
    """Read the files before anything is declared, so that a bad one leaves no trace."""
    from tablewright.api.catalog import table_info
    from tablewright.api.inputs import input_rules
    from tablewright.formats.read import read_rows

    columns, options = table.columns or {}, table.options()
    with suppress(NotFoundError):
        stored = table_info(store, table.name, before_write=True)
        columns, options = stored.columns, stored.options | options
    types = checked_columns(types, table.name) if types else {}
    if columns and not types.items() <= columns.items():
        raise SchemaError(f"{table.name} has its columns already, and --type differs from them.")
    rules = input_rules(table.name, columns, options)
    # In a new table, --type settles some columns and the rest are inferred.
    rules["columns"] = columns or types
    with read_rows(files, **rules) as rows:
        yield rows


@contextmanager
def _row_progress(table: str) -> Iterator[None]:
    from tablewright.formats.read import on_progress

    with progress(f"Loading {table}") as update:
        token = on_progress.set(lambda n: update(description=f"Loading {table}: {n:,} rows read"))
        try:
            yield
        finally:
            on_progress.reset(token)
