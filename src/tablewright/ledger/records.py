"""What a run leaves behind besides its state."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import NamedTuple


class LogRecord(NamedTuple):
    """One line of a pipeline's output. `source` is log, warning, stdout or stderr."""

    time: float
    pipeline: str
    level: str
    source: str
    message: str

    def __str__(self) -> str:
        when = datetime.fromtimestamp(self.time, UTC)
        return f"{when:%Y-%m-%d %H:%M:%S}Z {self.level:<7} [{self.pipeline}] {self.message}"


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


class Counts(NamedTuple):
    """How many errors, warnings and other messages a run produced."""

    errors: int = 0
    warnings: int = 0
    messages: int = 0
