"""Follows a column through renames and changes of type, so that a purge can match old rows."""

from collections.abc import Mapping
from typing import NamedTuple

from tablewright.declarations.names import fold
from tablewright.declarations.types import decimal_digits, is_number
from tablewright.engines.rows import Rows
from tablewright.engines.scratch import scratch
from tablewright.storage.tables import Column, StoredTable


class ColumnHistory(NamedTuple):
    """The ids under which one column has been stored, and the type to read them all as."""

    ids: frozenset[int]
    type: str


def history_of(table: StoredTable, column: Column) -> ColumnHistory:
    """A rename keeps a column's id. A new id continues the column whose name it took over."""
    histories: dict[int, set[int]] = {}
    by_name: dict[str, set[int]] = {}
    for layout in table.layouts:
        present = {each.id for each in layout.columns}
        for name, each in layout.by_name.items():
            if each.id not in histories:
                earlier = by_name.get(name, set())
                histories[each.id] = set() if earlier & present else earlier
                histories[each.id].add(each.id)
            by_name[name] = histories[each.id]
    return ColumnHistory(frozenset(histories[column.id]), table.physical_types[column.physical])


def distinct_keys(table: StoredTable) -> list[tuple[Column, ...]]:
    """Each key that the table has had, newest first, with the types that are stored."""
    keys: dict[frozenset[int], tuple[Column, ...]] = {}
    for layout in reversed(table.layouts):
        named = (layout.by_name[fold(name)] for name in layout.key)
        key = tuple(c._replace(type=table.physical_types[c.physical]) for c in named)
        keys.setdefault(frozenset(column.id for column in key), key)
    return [key for key in keys.values() if key]


def across_history(
    table: StoredTable, relation: str, columns: Mapping[str, ColumnHistory], leading: str
) -> str:
    """Select `leading` from a physical table `t`, then each column from wherever a row has it.

    A value that does not convert is NULL.
    """
    dialect = table.snapshot.dialect
    items, joins = [leading], list[str]()
    for name, (ids, wanted) in columns.items():
        values = []
        for physical in (f"c{number}" for number in sorted(ids, reverse=True)):
            stored = table.physical_types.get(physical)
            if stored == wanted:
                values.append(f"t.{physical}")
            elif stored:
                pairs, alias = _converted(table, relation, physical, wanted), f"m{len(joins)}"
                joins.append(f"left join {pairs} {alias} on {alias}.was = t.{physical}")
                values.append(f"{alias}.becomes")
        listed = ", ".join(values) or dialect.cast("null", wanted)
        value = f"coalesce({listed})" if len(values) > 1 else listed
        items.append(f"{value} as {dialect.quote(name)}")
    return f"select {', '.join(items)} from {relation} t {' '.join(joins)}"


def _converted(table: StoredTable, relation: str, physical: str, new: str) -> str:
    """Stage each stored value with its conversion, made by DuckDB's TRY_CAST on any engine."""
    session, old = table.snapshot.session, table.physical_types[physical]
    values = session.arrow(f"select distinct {physical} from {relation}", (), {"was": old})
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
