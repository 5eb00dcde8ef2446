"""A tick's care of tables: refreshing those that are behind, without opening the store to ask."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tablewright.declarations.names import fold
from tablewright.declarations.wording import counted
from tablewright.engines.heads import cached_heads
from tablewright.errors import Error
from tablewright.ledger.records import backoff_seconds
from tablewright.ledger.writer import Ledger
from tablewright.pipelines.definition.nodes import TableNode
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.secrets import redact
from tablewright.pipelines.status.table_marks import TableMark, is_abandoned, is_written, trouble
from tablewright.schedule.instants import DAY, local

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.refresh.report import StageRefresh


class LazyStore:
    """A store that is opened only if something needs it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store: Store | None = None
        self._opening = threading.Lock()

    def __call__(self) -> Store:
        with self._opening:
            if self._store is None:
                self._store = self._settings.open_store()
            return self._store

    def heads(self) -> dict[str, int]:
        """Each table's latest version, by folded name. A store that is not there has none."""
        heads = cached_heads(self._settings.location)
        if heads is None:
            with self._opening:
                store = self._store = self._store or self._settings.existing_store()
            heads = store.heads() if store else {}
        return {fold(name): version for name, version in heads.items()}

    def close(self) -> None:
        if self._store:
            self._store.close()


class Upkeep:
    """Keeps derived tables, mirrors and sinks current. `troubles` says which are not, and why."""

    def __init__(
        self, ledger: Ledger, store: LazyStore, now: float, executor: Callable[[], Any]
    ) -> None:
        self.marks = ledger.marks()
        self.stages: list[StageRefresh] = []
        self.troubles: dict[TableNode, str] = {}
        self.visited: dict[TableNode, None] = {}
        self.impatient = False
        """Whether to try a failed refresh again at once, without backing off."""
        self._ledger, self._store, self._now, self._executor = ledger, store, now, executor
        self._heads: dict[str, int] | None = None
        self._tried: set[TableNode] = set()

    def heads(self) -> dict[str, int]:
        if self._heads is None:
            self._heads = self._store.heads()
        return self._heads

    def forget_heads(self) -> None:
        self._heads = None

    def obstacle(self, table: TableNode) -> str | None:
        """Why a table should not be read now."""
        if table in self.troubles:
            return self.troubles[table]
        return table.why_unwritten(lambda each: is_written(self.marks, self.heads(), each))

    def note_written(self, wrote: Mapping[str, int | None]) -> None:
        """Record a pipeline's loads, also those that changed nothing. Needs the ledger's lock."""
        self.forget_heads()
        for name, version in wrote.items():
            if not version and f"written {fold(name)}" not in self.marks:
                self._mark(f"written {fold(name)}", True)
            key = f"loaded {fold(name)}"
            self._mark(key, [self._now, version or self.marks.get(key, [0, None])[1]])

    def update(self, tables: list[TableNode]) -> None:
        """Bring these up to date. They come parents first."""
        for table in tables:
            self.visited[table] = None
            self.troubles.pop(table, None)
            if table.table and (table.table.source or table.table.sink):
                self._sync(table)
            if table.table and table.table.stale_after:
                self._watch(table)
            if is_abandoned(self.marks, table):
                self._confirm_abandoned(table)
        behind = self._behind([table for table in tables if table.derived])
        if behind:
            self._refresh(behind)
        for table in tables:
            if table.derived:
                self._note_trouble(table)

    def _watch(self, table: TableNode) -> None:
        """A new version counts as a load, whoever wrote it."""
        key, head = f"loaded {table.key}", self.heads().get(table.key)
        if key not in self.marks or self.marks[key][1] != head:
            with self._ledger.transaction():
                self._mark(key, [self._now, head])

    def _confirm_abandoned(self, table: TableNode) -> None:
        """It may have been dropped since, and its name given to a table that is loaded."""
        if table.key not in self.heads() or not self._is_derived_in_store(table):
            with self._ledger.transaction():
                self._mark(f"table {table.key}", [])
        self._note_trouble(table)

    def _is_derived_in_store(self, table: TableNode) -> bool:
        with self._store().database.read() as snap:
            return snap.table(table.name).kind == "derived"

    def _sync(self, table: TableNode) -> None:
        assert table.table
        is_mirror = table.table.source is not None
        if (is_mirror and table not in self._tried) or (
            table.key in self.heads() and self._is_due(table)
        ):
            self._refresh([table])
        if is_mirror:
            self._note_trouble(table)

    def _behind(self, tables: list[TableNode]) -> list[TableNode]:
        behind: dict[TableNode, None] = {}
        for table in tables:
            parents = table.inputs
            settled = [parent for parent in parents if parent not in behind]
            if any(p in self.troubles or (p.is_declared and self.obstacle(p)) for p in settled):
                self._note_trouble(table)
            elif len(settled) < len(parents) or self._is_due(table):
                behind[table] = None
            else:
                self._note_trouble(table)
        return list(behind)

    def _is_due(self, table: TableNode) -> bool:
        mark = TableMark.of(self.marks, table)
        if mark.basis != self._basis(table, self.heads()):
            return True
        may_retry = self.impatient or self._now >= mark.retry_at
        return mark.has_failed and may_retry and table not in self._tried

    def _basis(self, table: TableNode, heads: Mapping[str, int]) -> list[Any]:
        declaration = table.derived or table.table
        sink = declaration and declaration.sink and redact(repr(declaration.sink))
        clock = {"day": self._now // DAY, "always": self._now}.get(table.clock or "")
        versions = [heads.get(node.key) for node in (table, *table.inputs)]
        return [table.derived and table.derived.fingerprint, sink, clock, *versions]

    def _note_trouble(self, table: TableNode) -> None:
        self.troubles.pop(table, None)
        if reason := trouble(self.marks, table, self.troubles):
            self.troubles[table] = reason

    def _refresh(self, tables: list[TableNode]) -> None:
        before = self.heads()
        self._tried.update(tables)
        marks = self._run_refresh(tables)
        self.forget_heads()
        # An input that someone wrote meanwhile keeps its old version here, and so is caught up.
        after = self.heads()
        heads = before | {table.key: after[table.key] for table in tables if table.key in after}
        with self._ledger.transaction():
            for table in tables:
                mark = marks[table]
                if mark.state != "waiting":
                    mark = mark._replace(basis=self._basis(table, heads))
                if mark.has_failed:
                    failures = TableMark.of(self.marks, table).failures + 1
                    retry_at = self._now + backoff_seconds(failures)
                    mark = mark._replace(failures=failures, retry_at=retry_at)
                elif table.table and table.table.source:
                    self._mark(f"loaded {table.key}", [self._now, heads.get(table.key)])
                self._mark(f"table {table.key}", list(mark))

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
            return dict.fromkeys(tables, _failure(error))
        self.stages += refresh
        stages = {fold(stage.node): stage for stage in refresh}
        return {t: _mark_of(t, stages.get(t.key), stages.get(f"{t.key} sink")) for t in tables}

    def _mark(self, key: str, value: Any) -> None:
        self.marks[key] = value
        self._ledger.set_mark(key, value)


class RehearsedUpkeep(Upkeep):
    """For a dry run: takes every write and every refresh to have changed its table."""

    def __init__(self, ledger: Ledger, store: LazyStore, now: float, heads: dict[str, int]) -> None:
        super().__init__(ledger, store, now, lambda: None)
        self._heads = heads
        self.refreshed: list[str] = []

    def forget_heads(self) -> None:
        """Nothing is really written."""

    def note_written(self, wrote: Mapping[str, int | None]) -> None:
        version = max(self.heads().values(), default=0) + 1
        self._heads = self.heads() | {fold(name): version for name in wrote}

    def _run_refresh(self, tables: list[TableNode]) -> dict[TableNode, TableMark]:
        self.refreshed += [table.name for table in tables]
        self.note_written({table.name: None for table in tables})
        return dict.fromkeys(tables, TableMark())


def _failure(error: BaseException) -> TableMark:
    return TableMark(state="failed", reason=redact(str(error)), error=type(error).__name__)


def _place(table: TableNode, error: BaseException) -> str:
    """Where in its file a table's function raised, if it ran in this process."""
    from traceback import walk_tb

    file = getattr(
        getattr(table.derived and table.derived.function, "__code__", 0), "co_filename", 0
    )
    trace = error.__cause__ and error.__cause__.__traceback__
    lines = [line for frame, line in walk_tb(trace or None) if frame.f_code.co_filename == file]
    return f" (at {os.path.basename(str(file))}:{lines[-1]})" if lines else ""


def _mark_of(table: TableNode, stage: StageRefresh | None, sink: StageRefresh | None) -> TableMark:
    if stage and stage.error is not None:
        mark = _failure(stage.error)
        return mark._replace(reason=mark.reason + _place(table, stage.error))
    if stage and stage.held is not None:
        return TableMark(state="waiting" if stage.waiting_for else "held", reason=stage.held)
    if sink and sink.error is not None:
        return _failure(sink.error)._replace(state="unsynced")
    if stage and stage.quarantined:
        rows = counted(stage.quarantined, "row")
        return TableMark(state="quarantined", reason=f"{rows} set aside")
    return TableMark()
