"""Finds the rows that are a person's only by correction: their source has another id for them."""

from tablewright.corrections.base import base_of
from tablewright.corrections.lookup import among, stage_keys
from tablewright.corrections.proposals import base_keys
from tablewright.corrections.values import keys_of
from tablewright.declarations.names import fold
from tablewright.storage.erasure import Match
from tablewright.storage.forgotten import Barred, id_columns
from tablewright.storage.person import Person, spelling_sql
from tablewright.storage.tables import StoredTable, physical_names


def misfiled(table: StoredTable, person: Person, theirs: Match) -> dict[Barred, list[str]]:
    """The key and the id of each such row, as the source writes them.

    The corrections are erased with the person, so without a bar the next load would bring these
    rows back, as someone else's.
    """
    snap, key = table.snapshot, table.key_columns
    base, identity = base_of(snap, table), id_columns(table, person.columns)

    def is_theirs(each: StoredTable) -> str:
        return snap.dialect.among_rows("t", theirs.row_ids(each, each.current))

    rows = snap.session.arrow(
        f"select {physical_names(key)} from {table.current} t where {is_theirs(table)}",
        columns={column.name: column.type for column in key},
    )
    shown = keys_of(rows, table.key)
    if not shown or not identity:
        return {}
    origins = base_keys(table, shown)
    staged = stage_keys(snap.session, key, [origins.get(each, each) for each in shown])
    columns = list(dict.fromkeys([*key, *identity]))
    spellings = snap.session.fetch(
        f"select {spelling_sql(snap.dialect, columns)} from {base.current} t "
        f"where {among(key, staged.sql)} and not {is_theirs(base)}"
    )
    barred = Barred(tuple(fold(column.name) for column in columns), base.id)
    found = [spelling for (spelling,) in spellings if spelling is not None]
    return {barred: found} if found else {}
