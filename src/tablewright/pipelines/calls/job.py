"""A request to run one pipeline at one slot (`Job`), and its result (`Outcome`)."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tablewright.errors import Error
from tablewright.ledger.records import MAX_RECORDS, LogRecord, TableEvent, abridged
from tablewright.pipelines.secrets import redact

if TYPE_CHECKING:
    from tablewright.api.store import Store
    from tablewright.declarations.pipeline import Pipeline
    from tablewright.engines.heads import TableVersion
    from tablewright.engines.location import Location
    from tablewright.pipelines.calls.tasks import TaskResult
    from tablewright.pipelines.definition.parameters import Resources
    from tablewright.pipelines.workers.base import Executor

_OUR_MODULES = ("tablewright.", "contextlib")
_OUR_FILES = (os.path.join(Path(__file__).parents[2], ""), contextlib.__file__)
_LONGEST_VALUE = 60

Action = Literal["clear", "write", "swap", "fail", "not run", "skip"]


class Job(NamedTuple):
    """A request to run one pipeline once.

    `token` stays the same when a crashed run is resumed, and changes when the slot is to be
    published again. `results` and `tables` (name and pinned version) are keyed by parameter name.
    `slot` is in the pipeline's zone. `loaded_at` is when the project's files were read.
    In a `backfill`, tables are read as of the slot.
    """

    pipeline: Pipeline
    slot: datetime
    run_id: str
    token: str
    root: Path
    location: Location
    store: Callable[[], Store]
    resources: Resources
    results: dict[str, Any]
    tables: dict[str, tuple[str, TableVersion]]
    executor: Executor | None = None
    send: bool = True
    backfill: bool = False
    restart: bool = False
    progress: bool = False
    loaded_at: float = float("inf")
    on_records: Callable[[list[LogRecord]], None] | None = None

    def as_of(self, plan: Mapping[str, Any], unit: str) -> Any:
        """Return the date of the vintage that a plan writes: its `as_of`, or else the slot's."""
        given = plan.get("as_of", self.pipeline.work.args.get("as_of"))
        if given is not None:
            return given
        return self.slot.date() if unit == "date" else self.slot


class Failure(NamedTuple):
    """An exception, in a form that can always be stored. `plan` is the plan's label, if any."""

    type: str
    message: str
    traceback: str
    plan: str = ""
    exception: BaseException | None = None

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        import traceback

        # Hide Tablewright's frames above the user's, unless the bug is in Tablewright.
        start = error.__traceback__
        while start and start.tb_frame.f_globals.get("__name__", "").startswith(_OUR_MODULES):
            start = start.tb_next
        if start is None and not isinstance(error, Error):
            start = error.__traceback__
        report = traceback.TracebackException(type(error), error, start, compact=True)
        # For a tw.Error, which is raised on purpose, hide those below the user's too.
        link: traceback.TracebackException | None = report if isinstance(error, Error) else None
        while link:
            link.stack[:] = [f for f in link.stack if not f.filename.startswith(_OUR_FILES)]
            link = link.__cause__ or link.__context__
        trace = "".join(report.format())
        # Free the frames' local variables, as the failure is kept until the run ends.
        traceback.clear_frames(error.__traceback__)
        return cls(type(error).__name__, str(error), trace, exception=error)


class Outcome:
    """The result of a job, collected from its tasks.

    `wrote` has each table published, with its version after the commit, if there was one.
    """

    def __init__(self, on_records: Callable[[list[LogRecord]], None] | None = None) -> None:
        self.state = "succeeded"  # or failed, skipped or blocked
        self.artifact: Any = None
        self.reason = ""
        self.errors: list[Failure] = []
        self.records: list[LogRecord] = []
        self.metrics: list[tuple[str, Any]] = []
        self.events: list[TableEvent] = []
        self.wrote: dict[str, int | None] = {}
        self._on_records = on_records

    def log(self, records: list[LogRecord]) -> None:
        if records:
            self.records += records
            if len(self.records) >= 2 * MAX_RECORDS:
                self.records = abridged(self.records)
            if self._on_records:
                self._on_records(records)

    def add_output(self, result: TaskResult, label: str = "") -> None:
        """Record a task's log, its metrics and its writes through `ctx.store`."""
        self.log(result.records)
        self.metrics += result.metrics
        for table, action, rows in result.writes:
            self.add_event(result.position, label, table, action, rows)

    def add_event(
        self, position: int, label: str, table: str, action: Action, rows: int | None = None
    ) -> None:
        self.events.append(TableEvent(position, label, table, action, rows))

    def fail(self, failure: Failure, label: str = "") -> None:
        self.errors.append(failure._replace(plan=label))
        first, others = self.errors[0], len(self.errors) - 1
        where = f"plan {first.plan}: " if first.plan else ""
        more = f" (and {others:,} more)" if others else ""
        self.state, self.artifact = "failed", None
        self.reason = f"{where}{first.type}: {first.message}{more}"

    def skip(self, reason: str) -> None:
        self.state, self.reason = "skipped", reason or "it raised tw.Skip"

    def set_result(self, result: TaskResult) -> None:
        """Make one task's result the outcome of the whole job."""
        self.add_output(result)
        if result.failure:
            self.fail(result.failure)
        elif result.state == "skipped":
            self.skip(result.reason)
        else:
            [self.artifact] = result.values


def plan_label(arguments: Mapping[str, Any]) -> str:
    """Return a plan's display name, such as `week=2026-01-05, county=Oslo`."""
    parts = []
    for name, value in arguments.items():
        # A frame or a list of records may hold private data, which must not be logged.
        is_collection = hasattr(value, "__len__") and not isinstance(value, str | tuple)
        text = f"<{type(value).__name__}>" if is_collection else redact(str(value))
        parts.append(f"{name}={text[:_LONGEST_VALUE]}{'…' if text[_LONGEST_VALUE:] else ''}")
    return ", ".join(parts)
