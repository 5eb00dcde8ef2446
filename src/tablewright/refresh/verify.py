"""Compares a derived table with its query, for `store.check`."""

import dataclasses
import datetime as dt
from collections.abc import Iterator

from tablewright.declarations.names import fold
from tablewright.refresh import plan_cache, records
from tablewright.refresh.audit import differences
from tablewright.refresh.feeds import Feed
from tablewright.refresh.records import SourcePosition
from tablewright.storage.tables import StoredTable


def verify(table: StoredTable) -> Iterator[str]:
    """Describe how the table differs from its query, at the source versions that it last read.

    A table whose sources can no longer be read as they were is due for a recompute, and is skipped.
    """
    snap = table.snapshot
    record = records.load(snap, table.name)
    if record is None or (plan := plan_cache.as_computed(snap, record)) is None:
        return
    feeds = {}
    for name, position in record.sources.items():
        source = snap.table(name)
        now = SourcePosition.at_head(source, plan.used.get(source.name, []))
        if position.obstacle(source, now):
            return
        feeds[fold(name)] = Feed(source, at=position.version)
    if record.node.contract:
        from tablewright.refresh.enforcement.filtered_feed import exclude_quarantined

        exclude_quarantined(snap, record.node, feeds)
    reshaped = any(f.table.layout_at(f.at) is not f.table.layout for f in feeds.values())
    if reshaped and plan.operators:
        # The plain query names every column, and an earlier version may lack a new one.
        plan = dataclasses.replace(plan, direct=None)
    if wrong := differences(snap, table, plan, feeds, dt.datetime.now(dt.UTC)):
        yield f"{table.name} differs from its query in {wrong:,} rows"
