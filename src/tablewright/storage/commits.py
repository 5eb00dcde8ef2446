"""Turns a transaction into a commit, and reads the commit log."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tablewright.errors import StoreError
from tablewright.storage import catalog
from tablewright.storage.indexes import update_indexes
from tablewright.storage.reads import added_at, removed_at
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable, physical_names, same_values
from tablewright.storage.transaction import TableChange, Transaction


class Counts(NamedTuple):
    added: int
    changed: int
    removed: int

    def __str__(self) -> str:
        return f"+{self.added} ~{self.changed} −{self.removed}"


@dataclass(frozen=True)
class Commit:
    """One version of the store, with what it did to each table."""

    version: int
    time: datetime
    author: str
    message: str | None
    run: str | None
    tables: dict[str, Counts]
    remarks: tuple[str, ...]

    def __repr__(self) -> str:
        tables = [f"{name} {counts}" for name, counts in self.tables.items()]
        said = "; ".join(filter(None, [*tables, self.message, *self.remarks]))
        return f"<v{self.version} {self.time:%Y-%m-%d %H:%M} UTC by {self.author}: {said}>"


def prepare_commit(tx: Transaction) -> None:
    """Check the transaction's writes and log them, just before the database commits."""
    written = [(tx.table(t.name), t) for t in list(tx.changes.values()) if t.moved]
    for table, change in written:
        if change.writes > 1 and change.rows_in and change.rows_out and not change.altered:
            _cancel_returned_rows(tx, table, change)
    written = [(table, change) for table, change in written if change.moved]
    _enforce_checks(tx, written)
    for callback in tx.before_commit:
        callback()
    state = tx.entry("store")
    noted = [(tx.table(t.name), t) for t in tx.changes.values() if t.noted and not t.moved]
    if logged := written + noted:
        state |= {"version": tx.next_version, "time": _log(tx, logged, state["time"])}
    for table, _ in written:
        update_indexes(tx, table)
        head = tx.head(table.id)
        del tx.changes[table.id]
        tx.set_entry(f"head/{table.id}", head)
    if logged or tx.unsaved:
        tx.set_entry("store", state | {"stamp": catalog.new_id()})
        catalog.write_entries(tx.session, tx.unsaved)


def _enforce_checks(tx: Transaction, written: list[tuple[StoredTable, TableChange]]) -> None:
    # Any table may be the parent in another's check. Checking imports sqlglot, so look first.
    if not written or not tx.any_table_has("checks"):
        return
    from tablewright.storage.checks import enforce

    for table, change in written:
        for condition in enforce(tx, table, change.forced) or ():
            tx.remarks.append(f"{table.name}: forced past {condition}")


def _log(
    tx: Transaction, written: list[tuple[StoredTable, TableChange]], previous: str | None
) -> str:
    if tx.token is not None and (version := tx.committed(tx.token)) is not None:
        raise StoreError(f"This work was already committed, as version {version}.")
    # Times never run backwards, whatever the clocks do, so that `at=` finds one version.
    time = datetime.now(UTC)
    time = time if previous is None else max(time, datetime.fromisoformat(previous))
    detail: dict[str, Any] = {
        "id": tx.commit_id,
        "tables": {str(table.id): _counts(tx, table, change) for table, change in written},
    }
    if tx.remarks:
        detail["remarks"] = tx.remarks
    row = [tx.next_version, time, tx.session.current_user(), tx.message, tx.run, tx.token]
    tx.session.execute(
        f"insert into {catalog.COMMITS} values ($1, $2, $3, $4, $5, $6, $7)",
        [*row, json.dumps(detail)],
    )
    return time.isoformat()


def _counts(tx: Transaction, table: StoredTable, change: TableChange) -> Counts:
    changed = change.changed if change.writes <= 1 else None
    if not (table.key and change.rows_in and change.rows_out):
        changed = 0
    elif changed is None:
        keys = physical_names(table.key_columns)
        changed = tx.session.value(
            f"select count(*) from ({removed_at(table, keys, tx.next_version)} "
            f"intersect {added_at(table, keys, tx.next_version)}) q"
        )
    return Counts(change.rows_in - changed, changed, change.rows_out - changed)


def _cancel_returned_rows(tx: Transaction, table: StoredTable, change: TableChange) -> None:
    """Undo both changes where one write removed a row and a later one put it back."""
    session, dialect = tx.session, tx.dialect
    names = physical_names(table.columns)
    copy = "1" if table.key else f"row_number() over (partition by {names})"
    numbered = f"select {dialect.row_id} as rid, {copy} as nth, {names} from"
    pairs = session.temp(
        f"select p.rid as gone, t.rid as back "
        f"from ({numbered} {table.past} where valid_to = {tx.next_version}) p "
        f"join ({numbered} {table.current} where valid_from = {tx.next_version}) t "
        f"on p.nth = t.nth and {same_values(dialect, 'p', 't', table.columns)}"
    )
    if not pairs.count:
        return
    stored = ", ".join([*table.physical_types, "valid_from"])
    back, gone = (dialect.among_rows("t", f"select {c} from {pairs.sql}") for c in ("back", "gone"))
    session.execute(f"delete from {table.current} t where {back}")
    session.execute(
        f"with kept as (delete from {table.past} t where {gone} returning {stored}) "
        f"insert into {table.current} ({stored}) select {stored} from kept order by valid_from"
    )
    change.rows_in -= pairs.count
    change.rows_out -= pairs.count


def commit_times(snap: Snapshot, table_id: int) -> dict[int, datetime]:
    """The time of each commit to a table, by version, oldest first."""
    query = f"select version, time from {catalog.COMMITS} where {_concerns(table_id)} order by 1"
    return dict(snap.session.fetch(query))


def _concerns(table_id: int) -> str:
    # Inside JSON text a quote is escaped, so only a table's own counts can match.
    return f"""detail like '%"{table_id}": [%'"""


def read_log(snap: Snapshot, table: StoredTable | None, limit: int | None) -> list[Commit]:
    """Commits, newest first."""
    names = {str(t.id): t.name for t in snap.tables() if not t.hidden}
    names |= {key.split("/")[1]: name for key, name in snap.entries("dropped/").items()}
    where = "true" if table is None else _concerns(table.id)
    rows = snap.session.fetch(
        f"select version, time, author, message, run, detail from {catalog.COMMITS} where {where} "
        f"order by version desc{'' if limit is None else f' limit {int(limit)}'}"
    )
    commits = []
    for version, time, author, message, run, text in rows:
        detail = json.loads(text)
        tables = {names[i]: Counts(*counts) for i, counts in detail["tables"].items() if i in names}
        remarks = tuple(detail.get("remarks", ()))
        commits.append(Commit(version, time.astimezone(UTC), author, message, run, tables, remarks))
    return commits
