"""Refreshes tables during a tick. On DuckDB it finds those behind without opening the store."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tablewright.declarations.names import fold, vintage_tables
from tablewright.engines.heads import TableVersion, Versions, cached_heads
from tablewright.engines.location import name_digest
from tablewright.errors import Error, NotFoundError, StoreError
from tablewright.ledger.records import backoff_seconds
from tablewright.ledger.writer import Ledger
from tablewright.pipelines.definition.nodes import TableNode
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.secrets import redact
from tablewright.pipelines.status.table_marks import (
    TableMark,
    is_undeclared,
    is_written,
    why_outdated,
)
from tablewright.pipelines.tick.refresh_marks import failure_mark, mark_of, rules_of
from tablewright.refresh.formats import PLAN_FORMAT
from tablewright.schedule.instants import local, zone

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.declarations.table import Table
    from tablewright.refresh.report import StageRefresh


class LazyStore:
    """A store that is opened only if something needs it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._store: Store | None = None
        self._opening = threading.Lock()

    def __call__(self) -> Store:
        with self._opening:
            if self._store is None:
                self._store = self.settings.open_store()
            return self._store

    def heads(self) -> Versions:
        """Return each table's latest version by folded name. A missing store has no tables."""
        heads = cached_heads(self.settings.location)
        if heads is None:
            from tablewright.api.runs import table_versions

            with self._opening:
                store = self._store = self._store or self.settings.existing_store()
            heads = table_versions(store) if store else {}
        return {fold(name): version for name, version in heads.items()}

    def close(self) -> None:
        if self._store:
            self._store.close()


class TableRefresher:
    """Keeps sources, derived tables and sinks current. `outdated` says which are not, and why."""

    def __init__(
        self, ledger: Ledger, store: LazyStore, now: float, executor: Callable[[], Any]
    ) -> None:
        self.marks = ledger.marks()
        self.stages: list[StageRefresh] = []
        self.outdated: dict[TableNode, str] = {}
        self.visited: dict[TableNode, None] = {}
        self.skip_backoff = False
        """Whether to try a failed refresh again at once, without backing off."""
        self._ledger, self._store, self._now, self._executor = ledger, store, now, executor
        self._heads: Versions | None = None
        self._tried: set[TableNode] = set()
        self._sources: dict[TableNode, object] = {}
        """Each source's signature, from before it was loaded."""

    def heads(self) -> Versions:
        if self._heads is None:
            self._heads = self._store.heads()
        return self._heads

    def forget_heads(self) -> None:
        self._heads = None

    def blocker(self, table: TableNode) -> str | None:
        """Return why a table should not be read now, if it should not."""
        if table in self.outdated:
            return self.outdated[table]
        return table.why_unwritten(self._is_written)

    def has_versions(self, versions: Versions) -> bool:
        """Return whether the store still has the versions that an earlier run read."""
        if not versions:
            return True
        from tablewright.api.runs import has_versions

        return has_versions(self._store(), versions)

    def note_written(self, wrote: Mapping[str, int | None]) -> None:
        """Record a pipeline's loads, even those that changed nothing, in a ledger transaction."""
        self.forget_heads()
        for name, version in wrote.items():
            if not version and f"written {fold(name)}" not in self.marks:
                self._set_mark(f"written {fold(name)}", True)
            key = f"loaded {fold(name)}"
            noted = [version] if version else self.marks.get(key, [0])[1:]
            self._set_mark(key, [self._now, *noted])

    def update(self, tables: list[TableNode]) -> None:
        """Bring tables up to date. They must be given parents first."""
        for table in tables:
            self.visited[table] = None
            self.outdated.pop(table, None)
            if table.table and (table.table.comments, table.table.value_labels) != (None, None):
                self._relabel(table.table, table.key)
            if table.table and (table.table.source or table.table.sink):
                self._sync(table)
            if table.table and table.table.stale_after:
                self._note_new_version(table)
            if is_undeclared(self.marks, table):
                self._confirm_undeclared(table)
            if table.owner:
                self._update_outdated(table)
        derived = [table for table in tables if table.derived]
        if behind := self._needing_refresh(derived):
            self._refresh(behind)
        for table in derived:
            self._update_outdated(table)

    def _is_written(self, table: TableNode) -> bool:
        heads, keys = self.heads(), [node.key for node in (table, table.owner) if node]
        return is_written(self.marks, {k: heads[k].number for k in keys if k in heads}, table)

    def _relabel(self, table: Table, key: str) -> None:
        """Apply an edit of a table's declared labels now, since its next write may be far off."""
        declared = name_digest(repr([table.comments, table.value_labels]))
        if key in self.heads() and self.marks.get(f"labels {key}") != declared:
            from tablewright.api.runs import declare_labels

            with suppress(StoreError):  # the next tick tries again
                declare_labels(self._store(), table)
                self.forget_heads()
                with self._ledger.transaction():
                    self._set_mark(f"labels {key}", declared)

    def _note_new_version(self, table: TableNode) -> None:
        """Count a new version as a load for `stale_after`, unless only labels have changed."""
        key, head = f"loaded {table.key}", list(self.heads().get(table.key, ()))
        loaded, *noted = self.marks.get(key, [self._now])
        # A backup that was put back is no load.
        is_undone = bool(head and noted) and head[0] < noted[0]
        if (key not in self.marks or noted != head) and not is_undone:
            # A pipeline's load is noted by its number alone, and gets its commit's id here.
            is_load = noted != (head[:1] or [None]) and not self._is_relabelling(table, noted, head)
            with self._ledger.transaction():
                self._set_mark(key, [self._now if is_load else loaded, *head])

    def _is_relabelling(self, table: TableNode, noted: list[Any], head: list[Any]) -> bool:
        if noted and head and noted[0] and noted[0] < head[0]:
            from tablewright.api.runs import was_only_relabelled

            with suppress(StoreError, NotFoundError):
                return was_only_relabelled(self._store(), table.name, noted[0], head[0])
        return False

    def _confirm_undeclared(self, table: TableNode) -> None:
        """Clear a table's mark if it has since been dropped, or replaced by a loaded table."""
        if table.key not in self.heads() or not self._is_derived_in_store(table):
            with self._ledger.transaction():
                self._set_mark(f"table {table.key}", [])
        self._update_outdated(table)

    def _is_derived_in_store(self, table: TableNode) -> bool:
        from tablewright.api.catalog import table_info

        return table_info(self._store(), table.name).kind == "derived"

    def _sync(self, table: TableNode) -> None:
        assert table.table
        if source := table.table.source:
            if table not in self._sources:
                self._sources[table] = source.source_signature(self._store.settings.root)
            must_ask = self._sources[table] is None and table not in self._tried
            if must_ask or self._is_due(table):
                self._refresh([table])
            self._update_outdated(table)
        elif table.key in self.heads() and self._is_due(table):
            self._refresh([table])

    def _needing_refresh(self, tables: list[TableNode]) -> list[TableNode]:
        behind: dict[TableNode, None] = {}
        for table in tables:
            parents = table.inputs
            unchanged = [parent for parent in parents if parent not in behind]
            blocked = (p in self.outdated or (p.is_declared and self.blocker(p)) for p in unchanged)
            if not any(blocked) and (len(unchanged) < len(parents) or self._is_due(table)):
                behind[table] = None
            else:
                self._update_outdated(table)
        return list(behind)

    def _is_due(self, table: TableNode) -> bool:
        mark = TableMark.of(self.marks, table)
        if mark.signature != self._signature(table, self.heads()):
            return True
        may_retry = self.skip_backoff or self._now >= mark.retry_at
        return mark.has_failed and may_retry and table not in self._tried

    def _signature(self, table: TableNode, heads: Versions) -> list[Any]:
        declaration, settings = table.derived or table.table, self._store.settings
        tz = settings.tz
        today = str(local(self._now, zone(tz)).date())
        # A ledger that was restored with its store cannot know what became of the sink since.
        sink: Any = declaration and declaration.sink
        sink = sink and [redact(repr(sink)), sink.sink_signature(settings.root) or today]
        clock = [tz, {"day": today, "always": self._now}.get(table.clock or "")]
        versions = [list(heads.get(node.key, ())) for node in (table, *table.inputs)]
        defined = table.derived and table.derived.fingerprint + table.derived.labels_hash
        rules = [rules_of(table.table, heads), self._sources.get(table)] if table.table else []
        return [defined, sink, clock, PLAN_FORMAT, *versions, *rules]

    def _update_outdated(self, table: TableNode) -> None:
        self.outdated.pop(table, None)
        if reason := why_outdated(self.marks, table, self.outdated):
            self.outdated[table] = reason

    def _refresh(self, tables: list[TableNode]) -> None:
        before = self.heads()
        self._tried.update(tables)
        marks = self._run_refresh(tables)
        stages = {fold(stage.node): stage for stage in self.stages}
        self.forget_heads()
        # An input written meanwhile keeps its old version here, so the next tick sees it.
        after = self.heads()
        heads = before | {table.key: after[table.key] for table in tables if table.key in after}
        with self._ledger.transaction():
            for table in tables:
                mark = marks[table]
                stage = stages.get(table.key)
                if mark.state != "waiting" and (stage is None or stage.is_settled):
                    mark = mark._replace(signature=self._signature(table, heads))
                if mark.has_failed:
                    failures = TableMark.of(self.marks, table).failures + 1
                    retry_at = self._now + backoff_seconds(failures)
                    mark = mark._replace(failures=failures, retry_at=retry_at)
                if (
                    table.table
                    and table.table.source
                    and mark.state != "failed"
                    and stage
                    and stage.is_load
                ):
                    self._set_mark(f"loaded {table.key}", [self._now, *heads.get(table.key, ())])
                self._set_mark(f"table {table.key}", list(mark))

    def _run_refresh(self, tables: list[TableNode]) -> dict[TableNode, TableMark]:
        calls_python = any(table.derived and table.derived.function for table in tables)
        try:
            refresh = self._store().refresh(
                *(table.derived or table.table for table in tables),
                upstream=False,
                raise_errors=False,
                now=local(self._now),
                executor=self._executor() if calls_python else None,
            )
        except Error as error:
            return dict.fromkeys(tables, failure_mark(error))
        self.stages += refresh
        stages = {fold(stage.node): stage for stage in refresh}
        return {t: mark_of(t, stages.get(t.key), stages.get(f"{t.key} sink")) for t in tables}

    def _set_mark(self, key: str, value: Any) -> None:
        self.marks[key] = value
        self._ledger.set_mark(key, value)


class DryRunRefresher(TableRefresher):
    """For a dry run: assumes that every write and every refresh changes its table."""

    def __init__(self, ledger: Ledger, store: LazyStore, now: float, heads: Versions) -> None:
        super().__init__(ledger, store, now, lambda: None)
        self._heads = heads
        self.refreshed: list[str] = []

    def forget_heads(self) -> None:
        """Nothing is really written."""

    def _relabel(self, table: Table, key: str) -> None:
        """Nothing is really written."""

    def has_versions(self, versions: Versions) -> bool:
        return True

    def note_written(self, wrote: Mapping[str, int | None]) -> None:
        version = TableVersion(max((v.number for v in self.heads().values()), default=0) + 1)
        names = [each for name in wrote for each in (name, *vintage_tables(name))]
        self._heads = self.heads() | {fold(name): version for name in names}

    def _run_refresh(self, tables: list[TableNode]) -> dict[TableNode, TableMark]:
        self.refreshed += [table.name for table in tables]
        self.note_written({table.name: None for table in tables})
        return dict.fromkeys(tables, TableMark())
