"""Replace, upsert, insert and delete. Input relations have the table's column names."""

import dataclasses

from tablewright.declarations.names import unused_name
from tablewright.declarations.wording import left_out
from tablewright.engines.base import Relation
from tablewright.engines.dialect import Dialect
from tablewright.errors import StoreError
from tablewright.storage import changesets, schema
from tablewright.storage.commits import Counts
from tablewright.storage.forgotten import leave_out
from tablewright.storage.reads import rows_sql, select_list
from tablewright.storage.scopes import ScopeLike
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


@dataclasses.dataclass(frozen=True)
class Write:
    """What a write did, counted in keys (in rows without a key). False if it changed nothing.

    `version` is the table's version after it: the same as before, if nothing changed.
    `barred` counts the rows that were left out, because they are of forgotten people.
    """

    version: int
    added: int
    changed: int
    removed: int
    barred: int = 0

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)

    def __str__(self) -> str:
        counts = Counts(self.added, self.changed, self.removed)
        done = f"v{self.version}: {counts}" if self else f"unchanged at v{self.version}"
        return f"{done}, {left_out(self.barred)}" if self.barred else done


class TableWriter:
    """A user's writes to one table. A kind of table may have a writer that does more."""

    def __init__(self, tx: Transaction, table: StoredTable) -> None:
        self.tx, self.table = tx, table

    def replace(self, rows: Relation, scope: ScopeLike = None) -> Write:
        return replace(self.tx, self.table, rows, scope)

    def insert(self, rows: Relation) -> Write:
        return insert(self.tx, self.table, rows)

    def upsert(self, rows: Relation) -> Write:
        return upsert(self.tx, self.table, rows)

    def delete(self, where: str) -> Write:
        return delete(self.tx, self.table, where)

    def restore(self, source: StoredTable, version: int) -> Write:
        """Give the table the rows, columns and key that `source` had at a version."""
        tx, table, then = self.tx, self.table, source.layout_at(version)
        rows = tx.session.temp(rows_sql(source, tx.dialect, version))
        ids = {column.id: column for column in table.columns}
        renamed = [ids[c.id]._replace(name=c.name) for c in then.columns if c.id in ids]
        if renamed and any(ids[column.id].name != column.name for column in renamed):
            names = {ids[column.id].name: column.name for column in renamed}
            key = [names[name] for name in table.key] if set(table.key) <= set(names) else []
            table = schema.set_layout(tx, table, renamed, key)
        return replace(tx, schema.reshape(tx, table, then.types, then.key), rows)


def replace(
    tx: Transaction, table: StoredTable, relation: Relation, scope: ScopeLike = None
) -> Write:
    return apply(tx, table, changesets.replacing(tx.session, table, relation, scope))


def upsert(tx: Transaction, table: StoredTable, relation: Relation) -> Write:
    return apply(tx, table, changesets.upserting(tx.session, table, relation))


def insert(tx: Transaction, table: StoredTable, relation: Relation) -> Write:
    return apply(tx, table, changesets.inserting(tx.session, table, relation))


def delete(tx: Transaction, table: StoredTable, where: str) -> Write:
    """Remove the rows for which `where`, the engine's SQL over the column names, is true."""
    removed = tx.retire(table, matching(table, tx.dialect, table.current, where))
    return recorded(tx, table, Counts(0, 0, removed))


def apply_signed(
    tx: Transaction, table: StoredTable, relation: Relation, weight_column: str
) -> Write:
    """Add and remove copies of rows by their weights. The caller must ensure a valid key."""
    quote = tx.dialect.quote
    named = ", ".join(
        f"{tx.dialect.cast(f'q.{quote(c.name)}', c.type)} as {c.physical}" for c in table.columns
    )
    signed = f"select {named}, q.{quote(weight_column)} as weight from {relation.sql} q"
    signed, barred = leave_out(table, signed, "greatest(weight, 0)")
    changeset = changesets.netting(tx.session, table, signed)
    return apply(tx, table, dataclasses.replace(changeset, barred=barred))


def apply(tx: Transaction, table: StoredTable, changeset: changesets.Changeset) -> Write:
    added, changed, removed = changeset.counts
    left = arrived = 0
    if changed + removed:
        left = tx.retire(table, tx.dialect.among_rows("t", changeset.leaving))
    if changed + added:
        arrived = tx.append(table, changeset.arriving)
    if left != changed + removed:
        raise StoreError(f"{table.name} lacks {changed + removed - left} of the rows to remove.")
    return recorded(tx, table, Counts(arrived - changed, changed, removed), changeset.barred)


def matching(table: StoredTable, dialect: Dialect, relation: str, where: str) -> str:
    """Turn a condition on column names into a predicate on the alias `t` of a physical table."""
    row_id = dialect.quote(unused_name("_tw_row", table.types))
    named = select_list(table, dialect, table.columns)
    rows = f"select t.{dialect.row_id} as {row_id}, {named} from {relation} t"
    return dialect.among_rows("t", f"select {row_id} from ({rows}) t where {where}")


def recorded(tx: Transaction, table: StoredTable, counts: Counts, barred: int = 0) -> Write:
    """Note a write's counts, which saves the commit from counting them."""
    if any(counts):
        change = tx.change(table)
        change.writes += 1
        change.changed = counts.changed
    return Write(tx.head(table.id).version, *counts, barred)
