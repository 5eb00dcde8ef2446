"""Keeps a Delta table equal to a table.

Each Delta commit is marked with the version that it brings the copy to. The store records nothing,
so a crash on either side of that commit can neither lose a change nor apply one twice.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.declarations.delta import Delta
from tablewright.declarations.names import unused_name
from tablewright.engines.heads import TableVersion
from tablewright.engines.results import spooled
from tablewright.errors import RefreshError
from tablewright.formats.delta import DeltaFolder, can_merge, require_finite
from tablewright.refresh.report import RefreshReport, SinkWrite, SourceChange, StageRefresh
from tablewright.storage.diff import net_rows
from tablewright.storage.reads import changes_sql, rows_sql
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.tables import StoredTable

if TYPE_CHECKING:
    from tablewright.api.store import Store

# A merge holds the change in memory, and past a share of the table it rewrites every file anyway.
_MAX_MERGED_CELLS = 50_000_000
_FEW_ROWS = 10_000


@dataclass(frozen=True)
class _PendingWrite:
    """A Delta write whose rows are already fetched, so that it runs without holding the store."""

    mode: str
    reason: str = ""
    inserted: int = 0
    deleted: int = 0
    run: Callable[[], None] | None = None


def publish(store: Store, name: str, sink: Delta, label: str) -> StageRefresh:
    """Bring the copy up to date. `label` names it in the report."""
    # The copy is opened before the store is read, so that the store is never the older of the two.
    folder = DeltaFolder(sink)
    last = folder.last_mark() if folder.exists else None
    if last and "time" in last:  # release 0.1 noted the commit's time, which is that commit's id
        last["commit"] = str(last.pop("time") or "")
    with store.database.read() as snap:
        table = snap.find(name)
        if table is None or not snap.version:
            return StageRefresh(label, reason=f"{name} has not been written yet")
        version = table.head.version
        mark = _mark(snap, table)
        plan = _plan(snap, table, folder, last, mark)
    if plan.run:
        plan.run()
    if mark["epoch"] and folder.erased_epoch(mark["writer"]) < mark["epoch"]:
        folder.erase_history(mark)
    strategy = {"skipped": "unchanged", "merge": "incremental"}.get(plan.mode, "full")
    since = last["version"] if last and strategy != "full" else None
    change = SourceChange(table.name, since, version, plan.inserted, plan.deleted)
    return StageRefresh(
        label,
        strategy=strategy,
        reason=plan.reason,
        report=RefreshReport([change], strategy, plan.reason),
        write=SinkWrite(plan.mode, folder.version, plan.inserted, plan.deleted),
    )


def _mark(snap: Snapshot, table: StoredTable) -> dict[str, Any]:
    return {
        "writer": f"tablewright/{snap.store_id}/{table.id}",
        "version": table.head.version,
        "commit": table.head.commit,
        "epoch": table.epoch,
        "layout": len(table.layouts) - 1,
    }


def _plan(
    snap: Snapshot,
    table: StoredTable,
    folder: DeltaFolder,
    last: dict[str, Any] | None,
    mark: dict[str, Any],
) -> _PendingWrite:
    if last == mark:
        return _PendingWrite("skipped")
    erased = None
    if not folder.exists:
        reason, erased = "first refresh", table.epoch
    elif not folder.written_by(mark["writer"]):
        if not folder.delta.overwrite:
            raise RefreshError(
                f"The Delta table {folder.delta} was not made by {table.name} in this store, and "
                "is left as it is. Choose another address, or give tw.delta overwrite=True to "
                "replace it."
            )
        reason, erased = "something else made the Delta table", table.epoch
    elif last is None or last["writer"] != mark["writer"]:
        reason = "something else wrote to the Delta table"
    elif not snap.has_version(table.name, TableVersion(last["version"], last["commit"])):
        # The purges that the copy has followed may have been undone too.
        reason, erased = "the history behind the copy was replaced", 0
    elif last["epoch"] != table.epoch or not table.readable(last["version"]):
        reason = "the history behind the copy was purged or pruned"
    elif last["layout"] != mark["layout"]:
        reason = "the columns or the key changed"
    elif merging := _merging(snap, table, folder, last["version"], mark):
        return merging
    else:
        reason = "rewriting suits this change better than merging"
    batches = snap.session.batches(rows_sql(table, snap.dialect), (), table.types)
    checked = (require_finite(batch, table.name) for batch in batches)
    rows = spooled(pa.RecordBatchReader.from_batches(batches.schema, checked))
    mode = "overwrite" if folder.exists else "created"
    run = partial(folder.overwrite, rows, mark, erased)
    return _PendingWrite(mode, reason, table.head.rows, run=run)


def _merging(
    snap: Snapshot, table: StoredTable, folder: DeltaFolder, since: int, mark: dict[str, Any]
) -> _PendingWrite | None:
    session, dialect = snap.session, snap.dialect
    extra = unused_name("gone", table.types)
    weight, names = dialect.quote(extra), [dialect.quote(name) for name in table.types]
    listed = ", ".join(f"s.{name}" for name in names)
    net = session.temp(net_rows(changes_sql(table, dialect, since, sign=extra), names, weight))
    if not net.count:
        return _PendingWrite("skipped")
    totals = f"sum(greatest({weight}, 0)), -sum(least({weight}, 0)), max({weight})"
    inserted, deleted, most = map(int, session.fetch(f"select {totals} from {net.sql}")[0])
    if (inserted + deleted) * len(names) > _MAX_MERGED_CELLS:
        return None
    copies = dialect.repeat(f"s.{weight}") if most > 1 else ""
    arriving = f"from {net.sql} s {copies} where s.{weight} > 0"
    if not deleted:
        rows = session.arrow(f"select {listed} {arriving}", (), table.types)
        require_finite(rows, table.name)
        return _PendingWrite("merge", "", inserted, 0, partial(folder.append, rows, mark))
    if deleted > max(_FEW_ROWS, table.head.rows // 2) or not can_merge(table.types, table.key):
        return None
    leaving = f"select {listed}, true from {net.sql} s where s.{weight} < 0"
    parts = [f"select {listed}, false {arriving}"]
    if table.key:
        same = " and ".join(f"n.{name} = s.{name}" for name in map(dialect.quote, table.key))
        stays = f"select 1 from {net.sql} n where n.{weight} > 0 and {same}"
        parts.append(f"{leaving} and not exists ({stays})")
    else:
        # The merge deletes every copy of a row, so those that the table still has go in again.
        same = " and ".join(
            dialect.same(f"n.{name}", f"s.{name}", kind)
            for name, kind in zip(names, table.types.values(), strict=True)
        )
        kept = f"({rows_sql(table, dialect)}) s join {net.sql} n on {same} where n.{weight} < 0"
        parts += [leaving, f"select {listed}, false from {kept}"]
    rows = session.arrow(" union all ".join(parts), (), table.types | {extra: "boolean"})
    require_finite(rows.filter(pc.invert(rows[extra])), table.name)
    return _PendingWrite(
        "merge", "", inserted, deleted, partial(folder.merge, rows, table.key, mark)
    )
