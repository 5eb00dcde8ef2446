"""A tick's care of tables: refreshing those that are behind, without opening the store to ask."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tablewright.declarations.names import fold
from tablewright.engines.heads import cached_heads
from tablewright.errors import Error
from tablewright.pipelines.nodes import TableNode
from tablewright.pipelines.secrets import redact
from tablewright.pipelines.settings import Settings
from tablewright.schedule.instants import DAY, local
from tablewright.schedule.ledger import Ledger
from tablewright.schedule.state import backoff_seconds

if TYPE_CHECKING:
    from tablewright.derived.report import StageRefresh
    from tablewright.store.store import Store


class TableMark(NamedTuple):
    """How a table's last refresh or sync went: ok, quarantined, held, waiting or failed.

    It is `unsynced` when only its sink failed. `basis` is all that the result depended on.
    `error` is the exception's type.
    """

    basis: list[Any] | None = None
    state: str = "ok"
    reason: str = ""
    error: str = ""
    failures: int = 0
    retry_at: float = 0.0

    @property
    def has_failed(self) -> bool:
        return self.state in ("failed", "unsynced")

    @classmethod
    def of(cls, marks: Mapping[str, Any], table: TableNode) -> TableMark:
        return cls(*marks.get(f"table {table.key}", ()))


def loaded_at(marks: Mapping[str, Any], table: TableNode) -> float | None:
    """When a load of the table last succeeded, or failing that, when it was first seen."""
    return marks.get(f"loaded {table.key}", [None])[0]  # type: ignore[no-any-return]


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
        """Each table's latest version, by folded name."""
        location = self._settings.location
        heads = cached_heads(location)
        if heads is None:
            exists = self._store or location.is_postgres or location.path.exists()
            heads = self().heads() if exists else {}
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
        head = self.heads().get(table.key)
        # A first load that fails can leave an empty table, which is not the same as no rows.
        awaits_load = bool(table.parents) and not table.derived
        if head is None or (not head and awaits_load and f"written {table.key}" not in self.marks):
            return f"waits for the table {table.name}, which has not been written yet"
        return None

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
            with self._ledger.changing():
                self._mark(key, [self._now, head])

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
            parents = _inputs(table)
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
        versions = [heads.get(node.key) for node in (table, *_inputs(table))]
        return [table.derived and table.derived.fingerprint, sink, clock, *versions]

    def _note_trouble(self, table: TableNode) -> None:
        mark = TableMark.of(self.marks, table)
        above = next((self.troubles[p] for p in _inputs(table) if p in self.troubles), None)
        self.troubles.pop(table, None)
        if above:
            self.troubles[table] = above
        elif mark.state in ("held", "waiting"):
            self.troubles[table] = f"the table {table.name} is held"
        elif mark.state == "failed":
            self.troubles[table] = f"the table {table.name} could not be refreshed"

    def _refresh(self, tables: list[TableNode]) -> None:
        before = self.heads()
        self._tried.update(tables)
        marks = self._run_refresh(tables)
        self.forget_heads()
        # An input that someone wrote meanwhile keeps its old version here, and so is caught up.
        after = self.heads()
        heads = before | {table.key: after[table.key] for table in tables if table.key in after}
        with self._ledger.changing():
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
        return {t: _mark_of(stages.get(t.key), stages.get(f"{t.key} sink")) for t in tables}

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


def _inputs(table: TableNode) -> list[TableNode]:
    return [parent for parent in table.parents if isinstance(parent, TableNode)]


def _failure(error: BaseException) -> TableMark:
    return TableMark(state="failed", reason=redact(str(error)), error=type(error).__name__)


def _mark_of(stage: StageRefresh | None, sink: StageRefresh | None) -> TableMark:
    if stage and stage.error is not None:
        return _failure(stage.error)
    if stage and stage.held is not None:
        return TableMark(state="waiting" if stage.waiting_for else "held", reason=stage.held)
    if sink and sink.error is not None:
        return _failure(sink.error)._replace(state="unsynced")
    if stage and stage.quarantined:
        rows = f"{stage.quarantined:,} row{'s' * (stage.quarantined != 1)}"
        return TableMark(state="quarantined", reason=f"{rows} set aside")
    return TableMark()
