"""Presents old rows under today's column names and types, so that a purge can match them."""

from collections.abc import Iterator, Sequence

from tablewright.declarations.names import fold
from tablewright.declarations.types import decimal_digits, is_number
from tablewright.engines.base import Session
from tablewright.engines.rows import Rows
from tablewright.engines.scratch import scratch
from tablewright.storage.tables import Column, StoredTable


def distinct_layouts(table: StoredTable) -> Iterator[tuple[tuple[Column, ...], tuple[Column, ...]]]:
    """For each distinct layout, yield its counterparts of today's columns, and its key."""
    seen = set()
    for layout in reversed(table.layouts):
        ids = {column.id for column in layout.columns}
        columns = tuple(
            column if column.id in ids else layout.by_name.get(fold(column.name), column)
            for column in table.columns
        )
        key = tuple(layout.by_name[fold(name)] for name in layout.key)
        identity = (tuple(c.id for c in columns), frozenset(c.id for c in key))
        if identity not in seen:
            seen.add(identity)
            yield columns, key


def as_today(
    session: Session, table: StoredTable, relation: str, stored: Sequence[Column], row_id: str
) -> str:
    """A physical table under today's names and types. What does not convert is NULL."""
    dialect = session.dialect
    items, joins = [f"t.{dialect.row_id} as {row_id}"], []
    for column, former in zip(table.columns, stored, strict=True):
        value, kind = f"t.{former.physical}", table.physical_types[former.physical]
        if kind != column.type:
            pairs, alias = _converted(session, relation, former, kind, column.type), f"m{former.id}"
            joins.append(f"left join {pairs} {alias} on {alias}.was = {value}")
            value = f"{alias}.becomes"
        items.append(f"{value} as {dialect.quote(column.name)}")
    return f"select {', '.join(items)} from {relation} t {' '.join(joins)}"


def _converted(session: Session, relation: str, column: Column, old: str, new: str) -> str:
    """Stage each stored value with its conversion, made by DuckDB's TRY_CAST on any engine."""
    values = session.arrow(f"select distinct {column.physical} from {relation}", (), {"was": old})
    cast = f"try_cast(was as {new})"
    if new == "text" and is_number(old):
        cast = rf"regexp_replace({cast}, '\.0+$', '')"
    elif decimal_digits(new):
        cast = f"case when try_cast(was as double) = {cast}::double then {cast} end"  # no rounding
    types, converter = {"was": old, "becomes": new}, scratch()
    with converter.transaction(write=False):
        staged = converter.stage(Rows({"was": old}, len(values), values))
        pairs = converter.arrow(f"select was, {cast} from {staged.sql}", (), types)
    return session.stage(Rows(types, len(pairs), pairs)).sql
