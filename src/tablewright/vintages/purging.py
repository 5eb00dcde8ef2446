"""Erases rows from a table and from its vintages, with what their counts and scopes say of them."""

from collections.abc import Callable

from tablewright.engines.base import Relation
from tablewright.storage import erasure
from tablewright.storage.erasure import Match
from tablewright.storage.former_columns import (
    ColumnHistory,
    across_history,
    distinct_keys,
    history_of,
)
from tablewright.storage.reads import select_list
from tablewright.storage.releases import protected_versions
from tablewright.storage.tables import StoredTable, equal_keys, physical_names, same_values
from tablewright.storage.transaction import Transaction
from tablewright.vintages import scopes
from tablewright.vintages.archive import FROM, Archive
from tablewright.vintages.dates import as_values, read_dates, recounted


def erase_with_vintages(
    tx: Transaction, archive: Archive, match: Match, erase_table: Callable[[Match], int]
) -> int:
    """Return the number of stored rows erased, from the table and from its archive."""
    erased, target = erasure.Erased(tx).kept, archive.target
    # Test everything before erasing anything, since the condition may itself read the table.
    later = f"cast(extract(epoch from t.{FROM}) * 1000000 as bigint)"
    found = erasure.find(archive.rows, match, distinct_keys(target), later)
    named = tx.session.temp(_naming(archive, match).row_ids(archive.scopes, archive.scopes.current))
    left = erasure.left_with_a_match(target, match, _key_columns(target))
    shown = erase_table(match)
    archived = erasure.erase_rows(tx, archive.rows, *found)
    if keys := _lost_keys(target, archive.rows, erased):
        shown += erase_table(keys)
    # The last row that the table showed need not be the last one published: the archive knows.
    settled = []
    if archived:
        tested = _keys(target, archive.rows, erased[archive.rows.id])
        settled.append(f"(select 1, * from {left.sql} intersect {tested})")
    if keys := _lost_keys(target, target, erased, *settled):
        archived += erasure.erase(tx, archive.rows, keys)
    if archived:
        _count_again(tx, archive)
    if archive.scopes.head.rows_in:
        _erase_scopes(tx, archive, named, erased.get(archive.rows.id))
    return shown + archived


def _key_columns(target: StoredTable) -> dict[str, ColumnHistory]:
    return {column.physical: history_of(target, column) for column in target.key_columns}


def _keys(target: StoredTable, table: StoredTable, relation: str) -> str:
    """A query for the keys of `target`, in a relation with the stored columns of `table`."""
    return across_history(table, relation, _key_columns(target), "1 as one")


def _lost_keys(
    target: StoredTable, table: StoredTable, erased: dict[int, str], *besides: str
) -> Match | None:
    """A match for the keys of `target` that had rows in `table`, and have none left."""
    if table.id not in erased:
        return None
    had = (_keys(target, table, each) for each in (erased[table.id], table.current, table.past))
    lost = table.snapshot.session.temp(" except ".join([*had, *besides]))
    test = f"exists (select 1 from {lost.sql} k where {equal_keys('k', 't', target.key_columns)})"
    columns = _key_columns(target)
    return Match(test, columns, tuple(c.ids for c in columns.values())) if lost.count else None


def _count_again(tx: Transaction, archive: Archive) -> None:
    """Keep the dates only at the present and at releases, counted without the erased rows."""
    dates, rows = archive.dates, dict[int, Relation | None]()
    kept = [v for v in protected_versions(tx) if dates.readable(v) and archive.rows.readable(v)]
    for version in (*kept, tx.next_version):
        listed = read_dates(archive, version)
        rows[version] = None
        if listed:
            values = as_values(tx.dialect, recounted(archive, listed, version=version))
            names = ", ".join(map(tx.dialect.quote, dates.types))
            rows[version] = Relation(f"(select * from ({values}) v({names}))", len(listed))
    erasure.rebuild_history(tx, dates, rows)


def _naming(archive: Archive, match: Match) -> Match:
    """A match for the scopes that have every column of the condition, and meet it."""
    quote = archive.table.snapshot.dialect.quote
    given = (
        " or ".join(f"t.{quote(n)} is not null" for n, c in match.columns.items() if c.ids & ids)
        for ids in match.tested
    )
    return match._replace(sql=" and ".join(f"({test or 'false'})" for test in (match.sql, *given)))


def _erase_scopes(tx: Transaction, archive: Archive, named: Relation, erased: str | None) -> None:
    """Erase the `named` scopes, and those that had only erased rows, since they may be ids."""
    table, dialect = archive.scopes, tx.dialect
    kept = [f"not {dialect.among_rows('t', f'select rid from {named.sql}')}"]
    for shape in scopes.shapes(archive) if erased else ():
        names = physical_names(shape)
        emptied = f"select {names} from {erased} except select {names} from {archive.rows.current}"
        same = same_values(dialect, "e", "t", shape)
        theirs = f"select 1 from ({emptied}) e where {same} and t.{scopes.has_shape(shape)}"
        kept.append(f"not exists ({theirs})")
    selected = select_list(table, dialect, table.columns)
    rows = tx.session.temp(f"select {selected} from {table.current} t where {' and '.join(kept)}")
    if rows.count < table.head.rows or tx.session.fetch(f"select 1 from {table.past} limit 1"):
        erasure.rebuild_history(tx, table, {tx.next_version: rows})
