"""The ledger's records: runs with their logs and errors, and the state of each pipeline."""

from __future__ import annotations

import json
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from tablewright.engines.heads import Versions, versions_from_json
from tablewright.schedule.catch_up import Cursor

MAX_RECORDS = 10_000


class RunRecord(NamedTuple):
    """One run of one pipeline. Times are in UTC.

    `state` is running, succeeded, failed, crashed, skipped, blocked or missed. A missed record
    covers the `slots` slots from `slot` to `last_slot`. `cause` is schedule, inputs, tables,
    recovery, invoke, retry, backfill, all, or needed (for its return value).
    """

    id: int
    tick: int
    pipeline: str
    slot: datetime
    cause: str
    token: str | None
    state: str
    reason: str
    started: datetime
    ended: datetime | None
    errors: int
    warnings: int
    messages: int
    versions: Versions
    last_slot: datetime | None
    slots: int | None

    @property
    def seconds(self) -> float | None:
        """The run's duration, or None if it has not ended."""
        return None if self.ended is None else (self.ended - self.started).total_seconds()


class LogRecord(NamedTuple):
    """One line of a pipeline's output. `source` is log, warning, stdout or stderr."""

    time: float
    pipeline: str
    level: str
    source: str
    message: str

    def __str__(self) -> str:
        return self.line(UTC)

    def line(self, tz: tzinfo) -> str:
        when = datetime.fromtimestamp(self.time, tz).isoformat(" ", "seconds")
        return f"{when.replace('+00:00', 'Z')} {self.level:<7} [{self.pipeline}] {self.message}"


def abridged(records: list[LogRecord]) -> list[LogRecord]:
    """Return at most `MAX_RECORDS`: the first and the last ones, with a note in the gap."""
    if len(records) <= MAX_RECORDS:
        return records
    half = MAX_RECORDS // 2
    note = f"Records were dropped here; a run keeps its first and last {half:,}."
    gap = records[half]._replace(level="WARNING", source="log", message=note)
    return [*records[:half], gap, *records[1 - half :]]


class ErrorRecord(NamedTuple):
    """An exception that failed a pipeline, in the plan labelled `plan` if it has plans."""

    pipeline: str
    type: str
    message: str
    traceback: str = ""
    plan: str = ""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" + (f" (plan {self.plan})" if self.plan else "")


class TableEvent(NamedTuple):
    """What one plan did to one table: clear, write, swap, fail, not run or skip."""

    plan: int
    label: str
    table: str
    action: str
    rows: int | None


class RunDetails(NamedTuple):
    """Everything that is stored with a run."""

    logs: tuple[LogRecord, ...] = ()
    errors: tuple[ErrorRecord, ...] = ()
    metrics: tuple[tuple[str, object], ...] = ()
    events: tuple[TableEvent, ...] = ()


class MessageCounts(NamedTuple):
    """How many errors, warnings and other messages a run produced."""

    errors: int = 0
    warnings: int = 0
    messages: int = 0


class Signal(NamedTuple):
    """A pipeline's latest run by a tick. It triggers each follower that has not yet seen it."""

    run: int
    state: str
    slot: int
    tick: int


class Backoff(NamedTuple):
    """The wait after a table-triggered pipeline failed `failures` times in a row on `versions`."""

    failures: int
    until: float
    versions: Versions
    token: str


def backoff_seconds(failures: int) -> float:
    """Return five minutes after the first failure, doubling up to six hours."""
    return min(300.0 * 2.0 ** min(failures - 1, 10), 6 * 3600.0)


class PipelineState(NamedTuple):
    """What a tick needs to decide on a pipeline. It is small, however long the history is.

    The field names, and the field order of the nested tuples, are part of the stored format.
    """

    cursor: Cursor | None = None
    running: int | None = None
    """The run in progress."""
    reserved_by: int | None = None
    """The tick that must run it, because that tick needs its return value."""
    crashed: int | None = None
    """A run that crashed or found the store locked, which the next tick runs again."""
    crashes: int = 0
    signal: Signal | None = None
    seen: dict[str, int] = {}  # noqa: RUF012
    """For each input pipeline, the id of the last run that this one has acted on."""
    versions: Versions | None = None
    """The input tables' versions at the last success."""
    backoff: Backoff | None = None
    last_run: int | None = None
    last_success: float | None = None
    failure: str | None = None
    """The exception's type and the run's id, for as long as the pipeline is failing."""
    rewound: int | None = None
    """Slots up to this one were rewound, so they run under new tokens and publish again."""

    def to_json(self) -> str:
        fields = zip(self._fields, self, strict=True)
        return json.dumps({field: value for field, value in fields if value is not None})

    @classmethod
    def from_json(cls, text: str) -> PipelineState:
        fields = json.loads(text)
        for field, kind in _NESTED.items():
            if field in fields:
                fields[field] = kind(*fields[field])
        if "versions" in fields:
            fields["versions"] = versions_from_json(fields["versions"])
        if backoff := fields.get("backoff"):
            fields["backoff"] = backoff._replace(versions=versions_from_json(backoff.versions))
        return cls(**fields)


_NESTED = {"cursor": Cursor, "signal": Signal, "backoff": Backoff}
