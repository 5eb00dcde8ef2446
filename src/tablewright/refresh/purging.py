"""Carries a purge into every table that was ever derived from the purged one."""

import datetime as dt
from graphlib import TopologicalSorter

from tablewright.declarations.names import fold
from tablewright.engines.base import Relation
from tablewright.errors import QueryError
from tablewright.refresh import plan_cache, records
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.records import DerivedRecord
from tablewright.storage import erasure, schema, writes
from tablewright.storage.database import Database
from tablewright.storage.releases import mark_amended, releases
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction

# The version at which to read each source, or None for its current rows.
_Versions = dict[str, int | None]


def erase_descendants(db: Database) -> list[DerivedRecord]:
    """Erase the history and state of each table that a purge has not reached yet.

    A query is run again for the present, and for each release made under its present definition.
    A function cannot be run here. Unless `erase_partitions` has dealt with it, its table loses its
    releases and is empty until its next refresh.
    """
    failed: set[str] = set()
    while True:
        eraser = None
        try:
            with db.write() as tx:
                eraser = _Eraser(tx, failed)
                return eraser.run()
        except QueryError:
            # Without the erased rows a query may fail, which must not stop the erasure.
            if eraser is None or eraser.current in failed:
                raise
            failed.add(eraser.current)


def erase_partitions(tx: Transaction, source: StoredTable, current: str, past: str) -> None:
    """Before a source's rows are erased, erase the partitions that functions made from them."""
    for record in records.load_all(tx):
        if not record.by_partition or record.lineage.get(str(source.id)) != source.epoch:
            continue
        table, names = tx.table(record.node.name), record.node.partition_by
        if not (_always_had(source, names) and _always_had(table, names)):
            continue
        pairs = list(zip(source.select(names), table.select(names), strict=True))
        listed = ", ".join(theirs.physical for theirs, _ in pairs)
        keys = tx.session.temp(
            f"select {listed} from {source.current} t where {current} union "
            f"select {listed} from {source.past} t where {past}"
        )
        same = " and ".join(
            tx.dialect.same(f"k.{theirs.physical}", f"t.{ours.physical}", ours.type)
            for theirs, ours in pairs
        )
        touched = f"exists (select 1 from {keys.sql} k where {same})"
        erasure.erase_rows(tx, table, touched, touched)
        record.lineage[str(source.id)] = source.epoch + 1
        records.save(tx, record)


def _always_had(table: StoredTable, names: tuple[str, ...]) -> bool:
    found = [[layout.by_name.get(fold(name)) for name in names] for layout in table.layouts]
    return all(found[-1]) and all(columns == found[-1] for columns in found)


class _Eraser:
    def __init__(self, tx: Transaction, failed: set[str]) -> None:
        self.tx, self.failed, self.current = tx, failed, ""
        self.records = {tx.table(r.node.name).id: r for r in records.load_all(tx)}
        self.heads_before = {key: tx.head(key).version for key in self.records}
        self.plans = {
            key: plan_cache.as_computed(tx, record, needs_state=False)
            for key, record in self.records.items()
        }
        self.erased: dict[int, bool] = {}  # whether the rows could be derived again

    def run(self) -> list[DerivedRecord]:
        tx = self.tx
        if any(record.node.contract for record in self.records.values()):
            from tablewright.refresh.enforcement.lateness import erase_late_keys

            erase_late_keys(tx)
        edges = {
            key: [*(c.id for c in record.sources.values()), *self._helpers(record)]
            for key, record in self.records.items()
        }
        order = [key for key in TopologicalSorter(edges).static_order() if key in self.records]
        # An earlier definition may have read a table that now comes later, hence the passes.
        while True:
            count, epochs = len(self.erased), {table.id: table.epoch for table in tx.tables()}
            for key in order:
                if key not in self.erased and self.records[key].holds_purged_rows(epochs):
                    self._erase(key, self.records[key])
                    epochs[key] += 1
            if len(self.erased) == count:
                break
        for record in map(self.records.__getitem__, self.erased):
            record.signature, record.closed = "", None
            record.lineage = {table: epochs.get(int(table), 0) for table in record.lineage}
            records.save(tx, record)
        return [self.records[key] for key in self.erased]

    def _helpers(self, record: DerivedRecord) -> list[int]:
        return [key for key, r in self.records.items() if r.helper == fold(record.node.name)]

    def _erase(self, key: int, record: DerivedRecord) -> None:
        tx, self.current = self.tx, record.node.name
        table, plan = tx.table(record.node.name), self.plans[key]
        helpers = [tx.table(self.records[helper].node.name) for helper in self._helpers(record)]
        if table.name in self.failed or not all(self.erased.get(h.id, True) for h in helpers):
            plan = None
        sources = [tx.table(name) for name in record.sources] if plan else []
        versions = []
        for release in releases(tx):
            version = release.version
            if version >= table.layouts[0].since:
                mark_amended(tx, release)
            since = max(record.defined_at, *(t.layout.since for t in (table, *helpers)))
            readable = all(helper.readable(version) for helper in helpers)
            if not plan or plan.clock or version < since or not readable:
                continue
            if all(_readable_at(source, plan, version) for source in sources):
                versions.append(version)
        present = self._versions_read(record, plan) if plan else None
        last_read = {name: read for name, read in (present or {}).items() if read is not None}

        def rows_at(version: int) -> Relation:
            # A table that is held or behind has not read its sources up to the release.
            at: _Versions = {n: min(version, last_read.get(n, version)) for n in record.sources}
            return self._rows(record, plan, at, version)

        erasure.rebuild_history(tx, table, versions, rows_at)
        table = tx.table(table.name)
        if present is None:
            tx.retire(table)
        else:
            writes.replace(tx, table, self._rows(record, plan, present, None))
        self.erased[key] = present is not None
        schema.drop_states(tx, table)

    def _versions_read(self, record: DerivedRecord, plan: QueryPlan) -> _Versions | None:
        """The version to read of each source. None if that would skip the contract's checks."""
        found: _Versions = {}
        for name, position in record.sources.items():
            source = self.tx.table(name)
            latest = self.heads_before.get(position.id, source.head.version)
            if position.id not in self.erased and _readable_at(source, plan, position.version):
                found[name] = position.version
            elif record.node.contract and position.version < latest:
                return None
            else:
                found[name] = None
        return found

    def _rows(
        self, record: DerivedRecord, plan: QueryPlan | None, at: _Versions, version: int | None
    ) -> Relation:
        assert plan is not None
        tx = self.tx
        feeds = {fold(name): Feed(tx.table(name), at=read) for name, read in at.items()}
        if record.node.contract:
            from tablewright.refresh.enforcement.filtered_feed import exclude_quarantined

            exclude_quarantined(tx, record.node, feeds, version)
        if plan.operators:
            rows = plan.recomputed(Evaluation(tx.session, feeds, {}, has_state=False))
        else:
            rows = plan.over(plan.direct or "", feeds, tx.dialect, dt.datetime.now(dt.UTC))
        return tx.session.temp(plan.typed(rows, tx.dialect))


def _readable_at(source: StoredTable, plan: QueryPlan, version: int) -> bool:
    """Whether a version can still be read, in the columns that the plan uses."""
    then, used = source.layout_at(version).by_name, plan.used.get(source.name, ())
    return source.readable(version) and all(then.get(fold(n)) == source.column(n) for n in used)
