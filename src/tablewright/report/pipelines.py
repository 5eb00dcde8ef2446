"""The report's data on pipelines and their runs.

Logs, metrics, exceptions' messages and the reasons for skips may quote data, so they stay in the
ledger. Only an exception's type is shown.
"""

from dataclasses import dataclass
from datetime import datetime
from statistics import median

from tablewright.declarations.wording import counted
from tablewright.ledger.history import History
from tablewright.ledger.records import RunRecord
from tablewright.pipelines.project import Project
from tablewright.pipelines.status.overview import Scheduled
from tablewright.pipelines.status.summary import ProjectSummary
from tablewright.report.formatting import urgency
from tablewright.report.swimlanes import Swimlane, swimlane


@dataclass
class RunView:
    record: RunRecord
    state: str
    seconds: float | None
    remark: str
    swimlane: Swimlane | None


@dataclass
class PipelineView:
    """A pipeline with its latest runs, newest first."""

    name: str
    file: str
    state: str
    schedule: str
    next_run: datetime | None
    runs: list[RunView]

    @property
    def usual_seconds(self) -> float | None:
        durations = [
            r.seconds for r in self.runs if r.state == "succeeded" and r.seconds is not None
        ]
        return median(durations) if durations else None


def pipeline_views(project: Project, summary: ProjectSummary, limit: int) -> list[PipelineView]:
    """Return each pipeline with its last `limit` runs, those that need attention first."""
    schedules = {entry.pipeline: _schedule_text(entry) for entry in project.schedule()}
    failing = {problem.name for problem in summary.problems if problem.kind == "pipeline"}
    views = []
    with project.history() as history:
        for entry in summary.pipelines:
            name = entry.pipeline
            runs = [_run_view(history, record) for record in history.runs(name, limit=limit)]
            for run in runs:
                # The ledger says `running` until the next tick finds that the process is gone.
                if run.record.id == entry.run:
                    run.state = entry.state
            state = "never run" if entry.state == "not_due" else entry.state
            if name in failing and state not in ("failed", "crashed", "running"):
                state = "failing"
            views.append(
                PipelineView(name, entry.file, state, schedules[name], entry.next_run, runs)
            )
    return sorted(views, key=lambda view: urgency(view.state))


def _run_view(history: History, record: RunRecord) -> RunView:
    details = history.details(record.id)
    remarks = list(dict.fromkeys(error.type for error in details.errors))
    if record.state == "missed":
        remarks.append(counted(record.slots or 1, "slot"))
    if record.warnings:
        remarks.append(counted(record.warnings, "warning"))
    seconds = None if record.state in ("missed", "blocked") else record.seconds
    return RunView(record, record.state, seconds, ", ".join(remarks), swimlane(details.events))


def _schedule_text(entry: Scheduled) -> str:
    if entry.cron:
        return f"cron {entry.cron}"
    if entry.every:
        return f"every {entry.every.removeprefix('1 ')}" if " " in entry.every else entry.every
    return f"after {', '.join(entry.inputs)}"
