"""Erases rows from every version. Nothing else rewrites history."""

import dataclasses
from collections.abc import Callable, Sequence

from tablewright.declarations.names import unused_name
from tablewright.engines.base import Relation
from tablewright.storage import writes
from tablewright.storage.former_columns import as_today, distinct_layouts
from tablewright.storage.releases import mark_amended, releases
from tablewright.storage.tables import StoredTable, physical_names
from tablewright.storage.transaction import Transaction

_NEVER = 2**62


def erase(tx: Transaction, table: StoredTable, where: str) -> int:
    """Erase every stored row that matches. If a key's latest row matches, erase all its rows.

    `where` is the engine's SQL over today's column names. If only an earlier row of a key matches,
    the key's other rows stay, since the match may have been a mistake that was corrected.
    """
    session, dialect = tx.session, tx.dialect
    matched: dict[str, list[str]] = {table.current: [], table.past: []}
    row_id = dialect.quote(unused_name("_tw_row", table.types))
    for columns, key in distinct_layouts(table):
        tests = {
            relation: dialect.among_rows(
                "t",
                f"select {row_id} from ({as_today(session, table, relation, columns, row_id)}) t "
                f"where {where}",
            )
            for relation in matched
        }
        of_key = "false"
        if key:
            names = physical_names(key)
            ends = {table.current: str(_NEVER), table.past: "valid_to"}
            rows = " union all ".join(
                f"select {names}, {ends[relation]} as ends, {hit} as hit "
                f"from {relation} t where {test}"
                for relation in matched
                for hit, test in (("true", tests[relation]), ("false", "true"))
            )
            keys = session.temp(
                f"select {names} from ({rows}) q group by {names} "
                "having max(ends) filter (where hit) = max(ends)"
            )
            of_key = f"({names}) in (select {names} from {keys.sql})"
        for relation, test in tests.items():
            found = session.temp(
                f"select t.{dialect.row_id} as rid from {relation} t where {test} union "
                f"select t.{dialect.row_id} from {relation} t where {of_key}"
            )
            matched[relation].append(f"select rid from {found.sql}")
    return erase_rows(
        tx, table, *(dialect.among_rows("t", " union ".join(ids)) for ids in matched.values())
    )


def erase_rows(tx: Transaction, table: StoredTable, current: str, past: str) -> int:
    """Erase the current and the past rows that match two predicates on the alias `t`."""
    session = tx.session
    windows = session.fetch(
        f"select valid_from, {_NEVER} from {table.current} t where {current} union "
        f"select valid_from, valid_to from {table.past} t where {past}"
    )
    if not windows:
        return 0
    for callback in tx.on_erase:
        callback(table, current, past)
    for release in releases(tx):
        if any(start <= release.version < end for start, end in windows):
            mark_amended(tx, release)
    live = session.execute(f"delete from {table.current} t where {current}")
    erased = live + session.execute(f"delete from {table.past} t where {past}")
    change = tx.change(table)
    change.rows_out += live
    change.changed = 0
    _start_epoch(tx, table)
    return erased


def rebuild_history(
    tx: Transaction,
    table: StoredTable,
    versions: Sequence[int],
    rows_at: Callable[[int], Relation],
) -> None:
    """Erase all of a table's history, and write it again at only these past versions.

    `rows_at` gives the rows in the columns that the table had then. Other versions become
    unreadable, as if pruned. The caller writes the present rows afterwards, with `replace`.
    """
    table = tx.table(table.name)
    # Rows can be compared across versions only if the columns and the key never changed.
    reshaped = len(table.layouts) > 1
    tx.clear_history(table)
    for version in sorted(set(versions)):
        with tx.at_version(table, version) as (past, table_then):
            if reshaped:
                past.retire(table_then)
            writes.replace(past, table_then, rows_at(version))
    if reshaped:
        tx.retire(table)
    tx.save(dataclasses.replace(table, oldest=tx.next_version, kept=tuple(versions)))
    _start_epoch(tx, table)


def _start_epoch(tx: Transaction, table: StoredTable) -> None:
    table = tx.table(table.name)
    tx.change(table).altered = True
    tx.save(dataclasses.replace(table, epoch=table.epoch + 1))
