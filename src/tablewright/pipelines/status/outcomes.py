"""What came of a tick, or of a command that ran pipelines by hand."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import TYPE_CHECKING, Any

from tablewright.pipelines.listing import Listing, printable
from tablewright.pipelines.record import Record

if TYPE_CHECKING:
    from tablewright.pipelines.calls.job import Failure
    from tablewright.pipelines.definition.loader import BuildError
    from tablewright.refresh.report import Refresh, StageRefresh


class PipelineStatus(Record):
    """`state` is succeeded, failed, crashed, skipped, blocked or not_due; `due` in a dry run."""

    pipeline: str
    file: str
    state: str
    reason: str = ""
    slot: datetime | None = None
    started: datetime | None = None
    ended: datetime | None = None
    errors: int = 0
    warnings: int = 0
    messages: int = 0
    next_run: datetime | None = None
    run: int | None = None


class Run:
    """The result of `project.run`, `invoke`, `retry` or `backfill`.

    `artifacts`, `errors`, `warnings`, `messages` and `metrics` are keyed by pipeline. `status` has
    an entry for each run of a pipeline, and one for each pipeline that had none.
    """

    def __init__(self, build_errors: list[BuildError]) -> None:
        self.build_errors = build_errors
        self.status: Listing[PipelineStatus] = Listing(empty="No pipelines.")
        self.artifacts: dict[str, Any] = {}
        self.errors: dict[str, list[Failure]] = {}
        self.warnings: dict[str, list[str]] = {}
        self.messages: dict[str, list[str]] = {}
        self.metrics: dict[str, list[tuple[str, Any]]] = {}
        self.stages: list[StageRefresh] = []
        self.problems: list[str] = []
        """What is wrong besides pipelines and files: a held table, a failed refresh or teardown."""
        self.notices: list[str] = []
        """What deserves a look but fails nothing: quarantined rows, a stale table."""

    @property
    def ok(self) -> bool:
        """Whether nothing failed, was held or did not build."""
        return not (self.errors or self.problems or self.build_errors)

    @property
    def refresh(self) -> Refresh:
        """The reports of the derived tables that were refreshed; the latest of each."""
        from tablewright.refresh.report import Refresh

        return Refresh(list({stage.node: stage for stage in self.stages}.values()))

    def __getitem__(self, pipeline: Any) -> PipelineStatus:
        """A pipeline's last entry in `status`."""
        name = getattr(pipeline, "__name__", pipeline)
        for entry in reversed(self.status):
            if entry.pipeline == name:
                return entry
        raise KeyError(name)

    def trouble(self) -> str:
        """Everything that makes the run not `ok`, one line each."""
        lines = [f"Did not build: {error}" for error in self.build_errors]
        lines += [
            f"Failed: {entry.pipeline}: {entry.reason} (tablewright logs {entry.run})"
            for entry in self.status
            if entry.state == "failed"
        ]
        return printable("\n".join(lines + self.problems))

    def to_dict(self) -> dict[str, Any]:
        """All but the artifacts, which may be data."""
        return {
            "ok": self.ok,
            "status": self.status.to_dicts(),
            "build_errors": [error._asdict() for error in self.build_errors],
            "refresh": {stage.node: stage.to_dict() for stage in self.stages},
            "problems": self.problems,
            "notices": self.notices,
        }

    def __repr__(self) -> str:
        eventful = Listing(entry for entry in self.status if entry.state != "not_due")
        counts = Counter(entry.state.replace("_", " ") for entry in self.status)
        parts = [
            eventful and eventful.table("pipeline", "state", "slot", "run", "reason"),
            *(stage.summary() for stage in self.stages),
            self.trouble(),
            *(f"Notice: {notice}" for notice in self.notices),
            (", ".join(f"{n} {state}" for state, n in counts.items()) or "No pipelines") + ".",
        ]
        return printable("\n".join(str(part) for part in parts if part))
