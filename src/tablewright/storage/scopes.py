"""The part of a table that a `replace` covers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tablewright.engines.base import Relation, Session
from tablewright.errors import DefinitionError
from tablewright.storage.tables import Column, StoredTable, physical_names, same_values

ScopeLike: TypeAlias = str | Sequence[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
# Listed values let an engine skip blocks or use an index; beyond this, a join is cheaper.
_MAX_LITERALS = 500


@dataclass(frozen=True)
class ReplaceScope:
    """The rows that a `replace` covers. `where` reads physical columns under the alias `t`.

    `groups` is a relation of the values of `columns` that it covers, unless there are none.
    """

    where: str
    columns: tuple[Column, ...]
    groups: str | None = None
    # Its groups were taken from the rows, so none of them can lie outside it.
    from_rows: bool = False


def resolve_scope(
    session: Session, table: StoredTable, new: str, scope: ScopeLike
) -> ReplaceScope | None:
    """Turn a user's `scope` into SQL. `new` selects the incoming rows under physical names."""
    if scope is None:
        return None
    if isinstance(scope, Mapping):
        if not scope:
            raise DefinitionError(f"{table.name}: the scope names no column.")
        parts = [
            _listed(session, table, table.select([name]), [{name: v} for v in _as_list(values)])
            for name, values in scope.items()
        ]
        where = " and ".join(part.where for part in parts)
        if not all(part.groups for part in parts):
            return ReplaceScope(where, table.select(scope))
        product = " cross join ".join(str(part.groups) for part in parts)
        return ReplaceScope(where, table.select(scope), f"(select * from {product})")
    items: list[Any] = _as_list(scope)
    if not items:
        return ReplaceScope("false", ())
    if all(isinstance(item, str) for item in items):
        columns = table.select(items)
        groups = session.temp(f"select distinct {physical_names(columns)} from ({new}) q")
        return ReplaceScope(_among(session, columns, groups), columns, groups.sql, from_rows=True)
    if not all(
        isinstance(item, Mapping) and item and item.keys() == items[0].keys() for item in items
    ):
        raise DefinitionError(
            f"{table.name}: a scope is a list of column names, a dict of the values of each "
            "column, or a list of dicts that all name the same columns."
        )
    return _listed(session, table, table.select(items[0]), items)


def _as_list(values: Any) -> list[Any]:
    if hasattr(values, "to_pylist"):
        return list(values.to_pylist())
    single = isinstance(values, str | bytes) or not isinstance(values, Iterable)
    return [values] if single else list(values)


def _listed(
    session: Session, table: StoredTable, columns: tuple[Column, ...], values: list[Any]
) -> ReplaceScope:
    from tablewright.formats.read import read_rows

    if not values:
        return ReplaceScope("false", columns)
    types = {column.name: column.type for column in columns}
    private = bool(table.options.get("corrections")) or table.hidden
    label = f"the scope of {table.name}"
    with read_rows(values, columns=types, extra="error", table=label, private=private) as rows:
        named = ", ".join(f"{session.dialect.quote(c.name)} as {c.physical}" for c in columns)
        groups = session.temp(f"select distinct {named} from {session.stage(rows).sql} q")
    return ReplaceScope(_among(session, columns, groups), columns, groups.sql)


def _among(session: Session, columns: Sequence[Column], groups: Relation) -> str:
    if not groups.count:
        return "false"
    dialect = session.dialect
    equal = same_values(dialect, "s", "t", columns)
    joined = f"exists (select 1 from {groups.sql} s where {equal})"
    if groups.count > _MAX_LITERALS:
        return joined
    as_text = ", ".join(dialect.cast(column.physical, "text") for column in columns)
    rows = session.fetch(f"select {as_text} from {groups.sql}")
    parts = [] if len(columns) == 1 else [joined]
    for column, values in zip(columns, zip(*rows, strict=True), strict=True):
        literals = [dialect.cast(dialect.literal(v), column.type) for v in set(values) - {None}]
        tests = [f"t.{column.physical} in ({', '.join(literals)})"] if literals else []
        tests += [f"t.{column.physical} is null"] if None in values else []
        parts.append(f"({' or '.join(tests)})")
    return " and ".join(parts)
