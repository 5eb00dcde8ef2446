"""The base of `QueryStep` and `FunctionStep`: finds the changes, checks, reports and records."""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.declarations.table import Table
from tablewright.errors import DefinitionError, PreconditionError
from tablewright.refresh import records
from tablewright.refresh.fallback import PlanFailed
from tablewright.refresh.feeds import ChangePool, Feed
from tablewright.refresh.formats import PLAN_FORMAT
from tablewright.refresh.graph import input_names
from tablewright.refresh.labels import update_labels
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.records import DerivedRecord, SourcePosition
from tablewright.refresh.report import (
    Discharged,
    RefreshReport,
    SinkWrite,
    SourceChange,
    StageRefresh,
)
from tablewright.storage import schema
from tablewright.storage.invariants import recount
from tablewright.storage.tables import StoredTable
from tablewright.storage.transaction import Transaction
from tablewright.storage.writes import Write

if TYPE_CHECKING:
    from concurrent.futures import Executor

_STRATEGIES = ("auto", "incremental", "full")


@dataclass(frozen=True)
class Options:
    strategy: str = "auto"
    audit: bool = False
    route: str | None = None
    now: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC))
    executor: Executor | None = None
    message: str | None = None
    run: str | None = None

    def __post_init__(self) -> None:
        if self.strategy not in _STRATEGIES:
            raise DefinitionError(f"strategy={self.strategy!r}: use {', '.join(_STRATEGIES)}.")
        if not isinstance(self.now, dt.datetime) or self.now.tzinfo is None:
            raise DefinitionError("now= takes a datetime with a time zone.")


class Held(Exception):
    """The table refuses this batch of changes, and keeps its last good state."""

    def __init__(self, reason: str, error: PreconditionError) -> None:
        super().__init__(reason)
        self.reason, self.error = reason, error


class ContractCheck(Protocol):
    def check_inputs(self) -> None:
        """May replace the step's feeds, or raise."""

    def check_output(self) -> None: ...


@dataclass
class StepContext:
    """The transaction and settings that a step runs with.

    `enforce` makes the check of a step's contract, and `wrong_rows` audits a table. `joined` is
    true inside the caller's own transaction. `recompute` is a reason not to maintain a function's
    table, whose step sets `maintaining` while a failure might be avoided by recomputing. `failures`
    has the plans that have failed in this refresh, and `repaired` the tables that only a repair
    has changed.
    """

    tx: Transaction
    options: Options
    pool: ChangePool
    enforce: Callable[[Step], ContractCheck]
    wrong_rows: Callable[[Transaction, DerivedRecord], int | None]
    joined: bool = False
    recompute: str | None = None
    failures: Mapping[str, PlanFailed] = field(default_factory=dict)
    repaired: set[str] = field(default_factory=set)
    maintaining: bool = field(default=False, init=False)


class Step(ABC):
    """The refresh of one table in one transaction. Subclasses work between `begin` and `finish`."""

    plan: QueryPlan | None = None

    def __init__(
        self, context: StepContext, node: Derived, stage: StageRefresh, helper: str | None = None
    ) -> None:
        self.context, self.node, self.stage, self.helper = context, node, stage, helper
        self.tx, self.options = context.tx, context.options
        self.record = record = records.load(self.tx, node.name)
        self.memory: dict[str, Any] = record.memory if record else {}
        self.version_before = self.table.head.version if self.table else None
        self.inputs = input_names(node, self.tx)
        self.feeds: dict[str, Feed] = {}
        self.positions: dict[str, SourcePosition] = {}
        self.sources: list[SourceChange] = []
        self.checked_before: list[Discharged] = []
        self.checked_after: list[Discharged] = []
        self.closed = record.closed if record else None
        self.clock: str | None = None
        self.signature = ""
        self.failure, self.gave_up = "", False
        self._obstacles: list[str] = []
        self._contract: ContractCheck | None = None

    @property
    def table(self) -> StoredTable | None:
        return self.tx.find(self.node.name)

    @abstractmethod
    def columns_used(self, table: StoredTable) -> list[str]: ...

    def begin(self) -> None:
        """Make a feed of each source's changes since the last refresh, and check the inputs."""
        has_failed = self.context.failures or self.context.recompute
        if (self.options.strategy == "full" or has_failed) and self.table:
            recount(self.tx, self.table)
        earlier = {fold(n): c for n, c in self.record.sources.items()} if self.record else {}
        for name in self.inputs:
            table = self.tx.table(name)
            now = SourcePosition.at_head(table, self.columns_used(table))
            self.positions[table.name] = now
            then = earlier.get(fold(name))
            obstacle = then.obstacle(table, now) if then else f"{table.name} is a new input"
            if then is None or obstacle:
                self._obstacles.append(obstacle or "")
                self.sources.append(SourceChange(table.name, None, now.version, table.head.rows, 0))
                self.feeds[fold(name)] = Feed(table, pool=self.context.pool)
                continue
            moved = (now.rows_in - then.rows_in, now.rows_out - then.rows_out)
            self.sources.append(SourceChange(table.name, then.version, now.version, *moved))
            self.feeds[fold(name)] = Feed(table, then.version, sum(moved), self.context.pool)
        if self.node.contract or self.memory:
            self._contract = self.context.enforce(self)
            self._contract.check_inputs()

    def reason_to_recompute(self) -> str | None:
        """Why the table cannot be maintained from its sources' changes, or None if it can."""
        if self.record is None:
            return "first computation"
        if self.record.fingerprint != self.node.fingerprint:
            return "the definition changed"
        if self.record.tz != self.tx.tz:
            return "the time zone changed"
        if self._obstacles:
            return self._obstacles[0]
        if self.signature != self.record.signature:
            return "a column that it reads changed"
        if self.clock != self.record.clock:
            return "the clock moved"
        if self.options.strategy == "full":
            return "after a failed audit" if self.record.suspect else "asked for"
        if any(feed.since is None for feed in self.feeds.values()):
            return "its contract was established anew"
        return None

    def create_or_alter(self, columns: Mapping[str, str]) -> StoredTable:
        """Create or alter the table so that it has these columns."""
        table = self.table
        if table is None:
            declaration = Table(self.node.name)
            table = schema.create_table(
                self.tx, declaration, kind="derived", hidden=bool(self.helper), columns=columns
            )
            self.tx.change(table).altered = True
        elif list(table.types.items()) != list(columns.items()):
            self.stage.schema_changed = True
            table = schema.reshape(self.tx, table, columns)
        return table

    def finish(self, strategy: str, reason: str, write: Write | None = None) -> None:
        """Report the outcome, check the output, and save the record."""
        stage = self.stage
        stage.strategy, stage.reason = strategy, reason
        if self.node.description is not None:
            described = {"description": self.node.description}
            schema.set_options(self.tx, self.tx.table(self.node.name), described)
        seen = self.record.inherited if self.record else ""
        inherited = update_labels(self.tx, self.node, self.plan, seen)
        mode = "created" if self.record is None else "skipped"
        if self.record and (write or stage.schema_changed):
            mode = "merge" if strategy == "incremental" else "overwrite"
        counts = (write.added, write.removed) if write else ()
        stage.write = SinkWrite(mode, self.tx.table(self.node.name).head.version, *counts)
        if self.record is not None and not (stage.started and strategy == "unchanged"):
            checked = (self.checked_before, self.checked_after)
            stage.report = RefreshReport(self.sources, strategy, reason, *checked)
        if self._contract:
            self._contract.check_output()
        self._save(inherited)

    def _save(self, inherited: str) -> None:
        tx, node, earlier = self.tx, self.node, self.record
        epochs = {str(position.id): position.epoch for position in self.positions.values()}
        same = earlier is not None and (earlier.definition, earlier.tz) == (node.to_json(), tx.tz)
        now = earlier.now if earlier and earlier.clock == self.clock else None
        record = DerivedRecord(
            node.to_json(),
            node.fingerprint,
            self.signature,
            earlier.defined_at if earlier and same else tx.next_version,
            dict(self.positions),
            epochs | (earlier.lineage if earlier else {}),
            self.clock,
            self.closed,
            self.helper,
            now=self.clock and (now or self.options.now.isoformat()),
            memory=self.memory,
            tz=tx.tz,
            plan_format=PLAN_FORMAT,
            failure=self.failure,
            gave_up=self.gave_up,
            inherited=inherited,
        )
        for name, position in self.positions.items():
            if self.context.joined and position.version == tx.next_version:
                record.sources[name] = position._replace(final=False)
                _finalise_at_commit(tx, node.name, tx.table(name))
        records.save(tx, record)


def _finalise_at_commit(tx: Transaction, node: str, source: StoredTable) -> None:
    """Mark the source as fully read at the commit, unless it is written again before then.

    Writes in one transaction share a version, so a later one would look as if it had been read.
    """
    writes = tx.change(source).writes

    def finalise() -> None:
        record = records.load(tx, node)
        if record and source.name in record.sources and tx.change(source).writes == writes:
            version, _, rows_in, rows_out, _ = source.head
            record.sources[source.name] = record.sources[source.name]._replace(
                version=version, rows_in=rows_in, rows_out=rows_out, final=True
            )
            records.save(tx, record)

    tx.before_commit.append(finalise)
