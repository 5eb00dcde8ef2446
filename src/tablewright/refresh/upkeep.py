"""Checking derived tables for `store.check`, and carrying a purge into them."""

from __future__ import annotations

import dataclasses
import datetime as dt
from functools import partial

from tablewright.declarations.names import fold
from tablewright.refresh import plan_cache, records
from tablewright.refresh.audit import differences
from tablewright.refresh.feeds import Feed
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.purging import erase_descendants, erase_partitions
from tablewright.refresh.records import SourcePosition
from tablewright.refresh.refresh import refresh
from tablewright.storage import schema
from tablewright.storage.database import Database
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction


def verify(snap: Snapshot) -> list[str]:
    """The derived tables that differ from their queries at the input versions they record.

    One whose inputs can no longer be read as they were is due for a recompute, and is skipped.
    """
    problems = []
    for record in records.load_all(snap):
        plan = None if record.helper else plan_cache.as_computed(snap, record)
        if plan is None:
            continue
        sources = {snap.table(name).name: cursor for name, cursor in record.sources.items()}
        feeds = {fold(n): Feed(snap.table(n), at=cursor.version) for n, cursor in sources.items()}
        tables = [(snap.table(name), cursor) for name, cursor in sources.items()]
        if any(
            c.obstacle(t, SourcePosition.at_head(t, plan.used.get(t.name, []))) for t, c in tables
        ):
            continue
        if record.node.contract:
            from tablewright.refresh.enforcement.upkeep import keep_only_kept

            keep_only_kept(snap, record.node, feeds)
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


def drop(tx: Transaction, table: StoredTable) -> None:
    """Remove a table with its history, and if it is derived with its state and its helpers."""
    if (record := records.load(tx, table.name)) and record.node.contract:
        from tablewright.refresh.enforcement import upkeep

        upkeep.drop(tx, table.name)
    helpers = [r.node.name for r in records.load_all(tx) if r.helper == fold(table.name)]
    for doomed in (*helpers, table.name):
        schema.drop_table(tx, tx.table(doomed))
        records.forget(tx, doomed)


def before_purge(tx: Transaction) -> None:
    tx.on_erase.append(partial(erase_partitions, tx))


def after_purge(db: Database, name: str) -> None:
    """Erase what was derived from purged rows, and bring the queries among it up to date."""
    erased = erase_descendants(db)
    if queries := [record.node for record in erased if record.node.query and not record.helper]:
        refresh(db, queries, upstream=False, raise_errors=False, message=f"after a purge of {name}")


def _for(plan: QueryPlan, feeds: dict[str, Feed]) -> QueryPlan:
    """The plain query names every column, and an earlier version may lack a new one."""
    same = all(feed.table.layout_at(feed.at) is feed.table.layout for feed in feeds.values())
    return plan if same or not plan.operators else dataclasses.replace(plan, direct=None)
