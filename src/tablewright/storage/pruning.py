"""Deletes the past rows that no retained version has."""

import dataclasses
from collections.abc import Collection

from tablewright.storage.releases import protected_versions
from tablewright.storage.transaction import Transaction


def prune(tx: Transaction, oldest: int, pinned: Collection[int]) -> int:
    """Keep the versions from `oldest` on, releases and `pinned` ones; return the rows deleted."""
    protected = sorted(v for v in {*pinned, *protected_versions(tx)} if v < oldest)
    unseen = " and ".join(
        [
            f"valid_to <= {oldest}",
            *(f"not (valid_from <= {v} and valid_to > {v})" for v in protected),
        ]
    )
    dropped = 0
    for table in tx.tables():
        if not table.head.rows_out:
            continue
        last = tx.session.value(f"select max(valid_to) from {table.past} where {unseen}")
        if last is not None:
            dropped += tx.session.execute(f"delete from {table.past} where {unseen}")
            first = max(last, table.oldest)
            kept = tuple(v for v in protected if v < first and table.readable(v))
            tx.save(dataclasses.replace(table, oldest=first, kept=kept))
    return dropped
