"""Erases rows from every version. Nothing else rewrites history."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tablewright.declarations.names import unused_name
from tablewright.engines.base import Relation
from tablewright.storage import writes
from tablewright.storage.former_columns import (
    ColumnHistory,
    across_history,
    distinct_keys,
    history_of,
)
from tablewright.storage.reads import select_list
from tablewright.storage.releases import mark_amended, releases
from tablewright.storage.tables import Column, StoredTable
from tablewright.storage.transaction import Transaction

_NEVER = 2**62


class Match(NamedTuple):
    """A condition on stored rows: the engine's SQL over the names in `columns`, of the alias `t`.

    `tested` has the stored ids of each column that the user named.
    """

    sql: str
    columns: Mapping[str, ColumnHistory]
    tested: tuple[frozenset[int], ...] = ()

    def row_ids(self, table: StoredTable, relation: str) -> str:
        """A query for the `rid` of each matching row, in a relation with the table's columns."""
        dialect = table.snapshot.dialect
        rid = dialect.quote(unused_name("_tw_row", self.columns))
        rows = across_history(table, relation, self.columns, f"t.{dialect.row_id} as {rid}")
        return f"select {rid} as rid from ({rows}) t where {self.sql}"


class Erased:
    """Keeps the rows that a transaction erases from now on, until it ends.

    By table id, `kept` has a temporary table of them, and `erasures` the epochs that this began.
    """

    def __init__(self, tx: Transaction) -> None:
        self._session = tx.session
        self.kept: dict[int, str] = {}
        self.erasures: Counter[int] = Counter()
        tx.on_erase.append(self._keep)

    def rows(self, table: int, since: int, until: int) -> str | None:
        """A relation of the erased rows that any version in this range had, if there are any."""
        if table not in self.kept:
            return None
        rows = (
            f"(select * from {self.kept[table]} where valid_from <= {until} and valid_to > {since})"
        )
        return rows if self._session.fetch(f"select 1 from {rows} q limit 1") else None

    def _keep(self, table: StoredTable, current: str, past: str) -> None:
        rows = _stored_rows(table, current, past)
        self.erasures[table.id] += 1
        if table.id in self.kept:
            self._session.execute(f"insert into {self.kept[table.id]} {rows}")
        else:
            self.kept[table.id] = self._session.temp(rows).sql


def erase(tx: Transaction, table: StoredTable, match: Match) -> int:
    """Erase the stored rows that `find` gives, and return their number."""
    return erase_rows(tx, table, *find(table, match))


def find(
    table: StoredTable, match: Match, keys: Sequence[Sequence[Column]] = (), later: str = "0"
) -> tuple[str, str]:
    """Predicates for the current and past rows to erase. A key whose latest row matches loses all.

    If only an earlier row of a key matches, the key's other rows stay, since the match may have
    been a mistake that was corrected. With other `keys` than the table's, several rows may share
    one, and the number `later`, an expression on `t`, orders them.
    """
    session = table.snapshot.session
    found = {r: session.temp(match.row_ids(table, r)) for r in (table.current, table.past)}
    if not any(rows.count for rows in found.values()):
        return "false", "false"
    for key in keys or distinct_keys(table):
        found = _with_whole_keys(table, key, found, later)
    current, past = (f"select rid from {rows.sql}" for rows in found.values())
    return session.dialect.among_rows("t", current), session.dialect.among_rows("t", past)


def _with_whole_keys(
    table: StoredTable, key: Sequence[Column], found: Mapping[str, Relation], later: str
) -> dict[str, Relation]:
    """Add every row of the keys whose latest rows were found. Only those keys are held."""
    session = table.snapshot.session
    columns = {column.physical: history_of(table, column) for column in key}
    names, rid = ", ".join(columns), f"t.{session.dialect.row_id} as rid"
    rows = {
        relation: across_history(table, relation, columns, f"{rid}, array[{ends}, {later}] as ends")
        for relation, ends in ((table.current, _NEVER), (table.past, "t.valid_to"))
    }
    hit = {relation: f"rid in (select rid from {found[relation].sql})" for relation in rows}
    keys = session.temp(
        " union ".join(f"select {names} from ({rows[r]}) q where {hit[r]}" for r in rows)
    )
    marked = " union all ".join(
        f"select {names}, ends, {hit[r]} as hit from ({rows[r]}) q "
        f"join {keys.sql} k using ({names})"
        for r in rows
    )
    # A former key may no longer be unique, and then has several latest rows.
    whole = session.temp(
        f"select {names} from ({marked}) q group by {names} "
        "having coalesce(max(ends) filter (where hit) > max(ends) filter (where not hit), "
        "bool_or(hit))"
    )
    return {
        r: session.temp(
            f"select rid from {found[r].sql} union "
            f"select rid from ({rows[r]}) q join {whole.sql} k using ({names})"
        )
        for r in rows
    }


def left_with_a_match(
    table: StoredTable, match: Match, key: Mapping[str, ColumnHistory]
) -> Relation:
    """The keys that are no longer in the table, and whose last row in it matches."""
    session, names = table.snapshot.session, ", ".join(key)
    rid = f"t.{session.dialect.row_id} as rid"
    past = across_history(table, table.past, key, f"{rid}, t.valid_to")
    hits = session.temp(match.row_ids(table, table.past))
    return session.temp(
        f"select {names} from ({past}) p left join {hits.sql} h on h.rid = p.rid "
        f"group by {names} having max(valid_to) = max(valid_to) filter (where h.rid is not null) "
        f"except select {names} from ({across_history(table, table.current, key, rid)}) q"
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
    start_epoch(tx, table)
    return erased


def rebuild_history(
    tx: Transaction, table: StoredTable, rows: Mapping[int, Relation | None]
) -> None:
    """Erase all of a table's history, and write it again at only the versions in `rows`.

    Those have the columns that the table had then; None keeps what is stored. The present is
    `next_version`, and is empty if not given. Other versions become unreadable, as if pruned.
    """
    table, present = tx.table(table.name), tx.next_version
    kept = tuple(sorted(rows.keys() - {present}))
    # With several layouts, a row that stays could hold erased values in a column that was dropped.
    if len(table.layouts) > 1 or any(rows[version] for version in kept):
        _write_versions(tx, table, rows)
    else:
        if present not in rows:
            tx.retire(table)
        elif relation := rows[present]:
            writes.replace(tx, table, relation)
        tx.session.execute(f"delete from {table.past} where not ({_valid_at_any(kept)})")
    tx.save(dataclasses.replace(table, oldest=present, kept=kept))
    start_epoch(tx, table)


def _write_versions(
    tx: Transaction, table: StoredTable, rows: Mapping[int, Relation | None]
) -> None:
    stays = _valid_at_any([version for version in rows if not rows[version]])
    saved = tx.session.temp(f"select * from ({_stored_rows(table)}) q where {stays}")

    def write(at: Transaction, then: StoredTable, version: int) -> None:
        # Rows can be compared across versions only if the columns and the key never changed.
        if len(table.layouts) > 1 or version not in rows:
            at.retire(then)
        if version in rows:
            named = select_list(table, tx.dialect, then.columns)
            stored = f"(select {named} from {saved.sql} t where {_valid_at_any([version])})"
            writes.replace(at, then, rows[version] or Relation(stored, saved.count))

    tx.clear_history(table)
    for version in sorted(rows.keys() - {tx.next_version}):
        with tx.at_version(table, version) as (past, then):
            write(past, then, version)
    write(tx, table, tx.next_version)


def _stored_rows(table: StoredTable, current: str = "true", past: str = "true") -> str:
    columns = ", ".join([*table.physical_types, "valid_from"])
    return (
        f"select {columns}, {_NEVER} as valid_to from {table.current} t where {current} "
        f"union all select {columns}, valid_to from {table.past} t where {past}"
    )


def _valid_at_any(versions: Sequence[int]) -> str:
    return " or ".join(f"(valid_from <= {v} and valid_to > {v})" for v in versions) or "false"


def start_epoch(tx: Transaction, table: StoredTable) -> None:
    """Record that the table's history was rewritten, so that all who follow it start again."""
    table = tx.table(table.name)
    tx.change(table).altered = True
    tx.save(dataclasses.replace(table, epoch=table.epoch + 1))
