"""`tw.Run`: the result of a tick, or of `invoke`, `retry` or `backfill`."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tablewright.pipelines.listing import Listing, printable

if TYPE_CHECKING:
    from tablewright.ledger.records import PipelineState
    from tablewright.pipelines.calls.job import Failure
    from tablewright.pipelines.definition.loader import BuildError
    from tablewright.pipelines.status.overview import PipelineStatus
    from tablewright.refresh.report import Refresh, StageRefresh


class StatusRow(NamedTuple):
    """A `PipelineStatus` as a tick holds it, so that the tick need not import `dataclasses`."""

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
        self.rows: list[StatusRow] = []
        self.states: dict[str, PipelineState] = {}
        """The pipelines' states afterwards, from which their next runs follow."""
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

    @cached_property
    def status(self) -> Listing[PipelineStatus]:
        from tablewright.pipelines.status.overview import PipelineStatus

        return Listing((PipelineStatus(**row._asdict()) for row in self.rows), "No pipelines.")

    @property
    def ok(self) -> bool:
        """Whether nothing failed, was held or did not build."""
        return not (self.errors or self.problems or self.build_errors)

    @property
    def refresh(self) -> Refresh:
        """The latest report of each derived table that was refreshed."""
        from tablewright.refresh.report import Refresh

        return Refresh(list({stage.node: stage for stage in self.stages}.values()))

    def __getitem__(self, pipeline: Any) -> PipelineStatus:
        """Return a pipeline's last entry in `status`."""
        name = getattr(pipeline, "__name__", pipeline)
        for entry in reversed(self.status):
            if entry.pipeline == name:
                return entry
        raise KeyError(name)

    def trouble(self) -> str:
        """Return everything that makes the run not `ok`, one line each."""
        lines = [f"Did not build: {error}" for error in self.build_errors]
        lines += [
            f"Failed: {row.pipeline}: {row.reason} (tablewright logs {row.run})"
            for row in self.rows
            if row.state == "failed"
        ]
        return printable("\n".join(lines + self.problems))

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the artifacts, which may be data."""
        return {
            "ok": self.ok,
            "status": self.status.to_dicts(),
            "build_errors": [error._asdict() for error in self.build_errors],
            "refresh": {stage.node: stage.to_dict() for stage in self.stages},
            "problems": self.problems,
            "notices": self.notices,
        }

    def __repr__(self) -> str:
        shown = Listing(row for row in self.rows if row.state != "not_due")
        counts = Counter(row.state.replace("_", " ") for row in self.rows)
        parts = [
            shown and shown.table("pipeline", "state", "slot", "run", "reason"),
            *(stage.summary() for stage in self.stages),
            self.trouble(),
            *(f"Notice: {notice}" for notice in self.notices),
            (", ".join(f"{n} {state}" for state, n in counts.items()) or "No pipelines") + ".",
        ]
        return printable("\n".join(str(part) for part in parts if part))
