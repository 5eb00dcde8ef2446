"""Deletes the past rows that no retained version has."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import NamedTuple

from tablewright.storage.labels import prune_labels
from tablewright.storage.releases import protected_versions
from tablewright.storage.tables import Column, StoredTable, physical_names, same_values
from tablewright.storage.transaction import Transaction


class NeededHistory(NamedTuple):
    """A table's versions from `since` on, and a row for each value that `identity` ever had."""

    table: int
    since: int
    identity: tuple[Column, ...] = ()


def prune(
    tx: Transaction, oldest: int, pinned: Collection[int], needed: Iterable[NeededHistory]
) -> int:
    """Keep the versions from `oldest` on, releases and `pinned` ones; return the rows deleted."""
    protected = sorted(v for v in {*pinned, *protected_versions(tx)} if v < oldest)
    needed, dropped = list(needed), 0
    for table in tx.tables():
        if not table.head.rows_out:
            continue
        needs = [need for need in needed if need.table == table.id]
        since = min([oldest, *(need.since for need in needs)])
        tests = [f"valid_to <= {since}"]
        tests += [f"not (valid_from <= {v} and valid_to > {v})" for v in protected]
        tests += [_has_successor(table, need.identity, since) for need in needs if need.identity]
        unseen = f"{table.past} t where {' and '.join(tests)}"
        last = tx.session.value(f"select max(valid_to) from {unseen}")
        if last is not None:
            dropped += tx.session.execute(f"delete from {unseen}")
            first = max(last, table.oldest)
            kept = tuple(v for v in protected if v < first and table.readable(v))
            prune_labels(tx, tx.save(dataclasses.replace(table, oldest=first, kept=kept)))
    return dropped


def _has_successor(table: StoredTable, identity: tuple[Column, ...], version: int) -> str:
    """A predicate on `t`: a later row, added by that version, shows that its identity had come."""
    columns = f"{physical_names(identity)}, valid_from"
    rows = f"select {columns} from {table.current} union all select {columns} from {table.past}"
    same = same_values(table.snapshot.dialect, "e", "t", identity)
    later = f"e.valid_from > t.valid_from and e.valid_from <= {version}"
    return f"exists (select 1 from ({rows}) e where {same} and {later})"
