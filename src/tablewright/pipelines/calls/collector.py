"""Collects the results of a job's tasks into its `Outcome`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tablewright.pipelines.calls.capture import MAX_RECORDS, abridged
from tablewright.pipelines.calls.job import Action, Failure, Job, Outcome, PlanEvent
from tablewright.pipelines.calls.tasks import TaskResult
from tablewright.pipelines.secrets import redact

_LONGEST_VALUE = 60


def plan_label(arguments: Mapping[str, Any]) -> str:
    """Return a plan's display name, such as `week=2026-01-05, county=Oslo`."""
    parts = []
    for name, value in arguments.items():
        # A frame or a list of records may hold private data, which must not be logged.
        is_collection = hasattr(value, "__len__") and not isinstance(value, str | tuple)
        text = f"<{type(value).__name__}>" if is_collection else redact(str(value))
        parts.append(f"{name}={text[:_LONGEST_VALUE]}{'…' if text[_LONGEST_VALUE:] else ''}")
    return ", ".join(parts)


class ResultCollector:
    def __init__(self, job: Job) -> None:
        self.outcome = Outcome()
        self._on_records = job.on_records

    def log(self, records: list[Any]) -> None:
        if records:
            self.outcome.records += records
            if len(self.outcome.records) >= 2 * MAX_RECORDS:
                self.outcome.records = abridged(self.outcome.records)
            if self._on_records:
                self._on_records(records)

    def add_output(self, result: TaskResult, label: str = "") -> None:
        """Record a task's log, its metrics and its writes through `ctx.store`."""
        self.log(result.records)
        self.outcome.metrics += result.metrics
        for table, action, rows in result.writes:
            self.add_event(result.position, label, table, action, rows)

    def add_event(
        self, position: int, label: str, table: str, action: Action, rows: int | None = None
    ) -> None:
        self.outcome.events.append(PlanEvent(position, label, table, action, rows))

    def fail(self, failure: Failure, label: str = "") -> None:
        if label:
            failure = failure._replace(plan=label)
        errors = self.outcome.errors
        errors.append(failure)
        first = errors[0]
        where = f"plan {first.plan}: " if first.plan else ""
        more = f" (and {len(errors) - 1:,} more)" if errors[1:] else ""
        self.outcome.state, self.outcome.artifact = "failed", None
        self.outcome.reason = f"{where}{first.type}: {first.message}{more}"

    def skip(self, reason: str) -> None:
        self.outcome.state, self.outcome.reason = "skipped", reason or "it raised tw.Skip"

    def set_result(self, result: TaskResult) -> None:
        """Make one task's result the outcome of the whole job."""
        self.add_output(result)
        if result.failure:
            self.fail(result.failure)
        elif result.state == "skipped":
            self.skip(result.reason)
        else:
            [self.outcome.artifact] = result.values
