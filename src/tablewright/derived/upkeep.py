"""Checking derived tables for `store.check`, and carrying a purge into them."""

from __future__ import annotations

import dataclasses
import datetime as dt

from tablewright.declarations.names import fold
from tablewright.derived import plan_cache, records
from tablewright.derived.audit import differences
from tablewright.derived.feeds import Feed
from tablewright.derived.operators.evaluation import Evaluation
from tablewright.derived.plan import STATE_PREFIX, Plan
from tablewright.derived.records import Cursor, Record
from tablewright.derived.refresh import refresh
from tablewright.engines.session import Relation
from tablewright.errors import DefinitionError, QueryError
from tablewright.storage import erasure, schema, writes
from tablewright.storage.database import Database
from tablewright.storage.releases import mark_amended, releases
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def verify(snap: Snapshot) -> list[str]:
    """The derived tables that differ from their queries at the input versions they record.

    One whose inputs can no longer be read as they were is due for a recompute, and is skipped.
    """
    problems = []
    for record in records.load_all(snap):
        plan = _current_plan(snap, record)
        if plan is None:
            continue
        sources = {snap.table(name).name: cursor for name, cursor in record.sources.items()}
        feeds = {fold(n): Feed(snap.table(n), at=cursor.version) for n, cursor in sources.items()}
        tables = [(snap.table(name), cursor) for name, cursor in sources.items()]
        if any(c.obstacle(t, Cursor.at_head(t, plan.used.get(t.name, []))) for t, c in tables):
            continue
        if record.node.contract:
            from tablewright.derived.contracts import enforcement

            enforcement.feeds(snap, record.node, record.memory, feeds)
        table = snap.table(record.node.name)
        if wrong := differences(snap, table, _for(plan, feeds), feeds, dt.datetime.now(dt.UTC)):
            problems.append(f"{table.name} differs from its query in {wrong:,} rows")
    return problems


def readers(snap: Snapshot, name: str) -> list[str]:
    """The derived tables that read a table."""
    return [
        record.node.name
        for record in records.load_all(snap)
        if not record.helper and fold(name) in map(fold, record.sources)
    ]


def drop(db: Database, name: str) -> None:
    """Remove a derived table with its history, its state and its helpers."""
    with db.write() as tx:
        if others := readers(tx, name):
            raise DefinitionError(f"{name} is read by {', '.join(others)}. Drop those first.")
        helpers = [r.node.name for r in records.load_all(tx) if r.helper == fold(name)]
        for doomed in (*helpers, name):
            schema.drop_table(tx, tx.table(doomed))
            records.forget(tx, doomed)


def after_purge(db: Database, name: str) -> None:
    """Erase the history and state of all that was ever derived from a purged table.

    A query is run again for each release that it already stood in. What cannot be (a function,
    or a query under quarantine) loses its releases, and a function's table is empty until its
    next refresh.
    """
    try:
        erased = _erase_descendants(db, rederive=True)
    except QueryError:
        # Without the erased rows a query may fail, which must not keep the erasure from happening.
        erased = _erase_descendants(db, rederive=False)
    if queries := [record.node for record in erased if record.node.query and not record.helper]:
        refresh(db, queries, upstream=False, raise_errors=False, message=f"after a purge of {name}")


def _erase_descendants(db: Database, *, rederive: bool) -> list[Record]:
    erased = []
    with db.write() as tx:
        while record := _next_to_erase(tx):
            _erase(tx, record, _current_plan(tx, record) if rederive else None)
            erased.append(record)
    return erased


def _next_to_erase(tx: Transaction) -> Record | None:
    """A table that a purge has not reached yet, and none of whose inputs is waiting as well."""
    every = {tx.table(record.node.name).id: record for record in records.load_all(tx)}
    epochs = {table.id: table.epoch for table in tx.tables()}
    # A table erased in this commit already reflects every purge.
    behind = {
        key
        for key, record in every.items()
        if key not in tx.tallies
        and any(epochs.get(int(i), epoch) != epoch for i, epoch in record.lineage.items())
    }

    def waits(key: int) -> bool:
        inputs = [cursor.id for cursor in every[key].sources.values() if cursor.id in every]
        return any(source in behind or waits(source) for source in inputs)

    for key in [key for key in every if key in tx.tallies]:
        every[key].lineage = {i: epochs.get(int(i), 0) for i in every[key].lineage}
        records.save(tx, every[key])
    return next((every[key] for key in sorted(behind) if not waits(key)), None)


def _erase(tx: Transaction, record: Record, plan: Plan | None) -> None:
    table = tx.table(record.node.name)
    if plan is not None and record.node.contract.on_violation == "quarantine":
        plan = None
    sources = [tx.table(name) for name in plan.reads] if plan else []

    def rows_at(version: int | None) -> Relation:
        assert plan is not None
        feeds = {fold(source.name): Feed(source, at=version) for source in sources}
        run = Evaluation(tx.session, feeds, {}, remembers=False)
        for operator in plan.stateful:
            run.states[operator] = tx.session.temp(operator.computed(run)).sql
        if plan.operators:
            return tx.session.temp(plan.typed(plan.root.rows(run), tx.dialect))
        rows = plan.over(plan.direct or "", feeds, tx.dialect, dt.datetime.now(dt.UTC))
        return tx.session.temp(plan.typed(rows, tx.dialect))

    versions = []
    for release in releases(tx):
        version = release.version
        if version >= table.layouts[0].since:
            mark_amended(tx, release)
        stood = version >= max(record.defined_at, table.layout.since)
        if plan and not plan.clock and stood and all(_had(s, plan, version) for s in sources):
            versions.append(version)
    erasure.rebuild_history(tx, table, versions, rows_at)
    table = tx.table(table.name)
    if plan:
        writes.replace(tx, table, rows_at(None))
    else:
        tx.retire(table)
    for suffix in [suffix for suffix in table.states if suffix.startswith(STATE_PREFIX)]:
        schema.drop_state(tx, table, suffix)
    record.signature, record.closed = "", None
    records.save(tx, record)


def _had(source: StoredTable, plan: Plan, version: int) -> bool:
    then = source.layout_at(version).by_name
    same = all(then.get(fold(name)) == source.column(name) for name in plan.used[source.name])
    return same and source.readable(version)


def _current_plan(snap: Snapshot, record: Record) -> Plan | None:
    """The plan by which a query's table was computed, if its inputs still allow it."""
    if record.helper or record.node.query is None:
        return None
    try:
        found = plan_cache.planned(snap, record.node, tuple(record.sources))
    except DefinitionError:
        return None
    return found.plan if found.signature == record.signature else None


def _for(plan: Plan, feeds: dict[str, Feed]) -> Plan:
    """The plain query names every column, and an earlier version may lack a new one."""
    same = all(feed.table.layout_at(feed.at) is feed.table.layout for feed in feeds.values())
    return plan if same or not plan.operators else dataclasses.replace(plan, direct=None)
