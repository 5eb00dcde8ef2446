"""Checks and compares names of tables and columns, which keep their case but match without it."""

from collections.abc import Iterable

from tablewright.declarations.limits import MAX_NAME_LENGTH
from tablewright.errors import DefinitionError, LimitError

_DEFAULT_SCHEMAS = ("main", "public")
_RESERVED_SCHEMAS = ("_tablewright", "_tw_", "pg_", "information_schema")


def fold(name: str) -> str:
    return name.lower()


def checked_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name.strip() or "\0" in name:
        raise DefinitionError(f"The name of a {what} must be non-empty text, not {name!r}.")
    if len(name) > MAX_NAME_LENGTH:
        raise LimitError(f"The name of a {what} may have at most {MAX_NAME_LENGTH} characters.")
    return name


def split_name(name: str) -> tuple[str | None, str]:
    """Return the schema (None for the engine's default one) and the table's own name."""
    schema, dot, table = name.partition(".")
    if not dot:
        return None, name
    return (None if fold(schema) in _DEFAULT_SCHEMAS else schema), table


def table_name(table: object) -> str:
    """Return the canonical name of a table given as text, a declaration or a handle."""
    name = checked_name(getattr(table, "name", table), "table")
    schema, own = split_name(name)
    if not own.strip() or (schema is not None and not schema.strip()):
        raise DefinitionError(f"{name!r} is not a table name: write `table` or `schema.table`.")
    if schema is None:
        return f"main.{own}" if "." in own else own
    if fold(schema).startswith(_RESERVED_SCHEMAS):
        raise DefinitionError(f"The schema name {schema!r} is reserved. Choose another.")
    return name


def vintage_tables(table: str) -> tuple[str, str]:
    """Return the names of the two tables that show a table's vintages: the rows, and the dates."""
    return f"{table}_vintages", f"{table}_vintage_dates"


def name_list(names: str | Iterable[str], what: str) -> tuple[str, ...]:
    """Return one column name or several as a tuple. Raise if a name is repeated."""
    listed = (
        tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    )
    seen: set[str] = set()
    for name in listed:
        if fold(checked_name(name, "column")) in seen:
            raise DefinitionError(f"Column {name!r} occurs twice in {what}.")
        seen.add(fold(name))
    return listed


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the nearest known name, or an empty string."""
    import difflib

    spelled = {fold(candidate): candidate for candidate in known}
    close = difflib.get_close_matches(fold(name), spelled, n=1)
    return f" Did you mean {spelled[close[0]]!r}?" if close else ""


def unused_name(name: str, taken: Iterable[str]) -> str:
    """Return `name`, with underscores appended until it differs from every taken one."""
    folded = {fold(other) for other in taken}
    while fold(name) in folded:
        name += "_"
    return name
