"""The report's data on pipelines and their runs.

Logs, metrics, exceptions' messages and the reasons for skips may quote data, so they stay in the
ledger. Only an exception's type is shown.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from statistics import median

from tablewright.declarations.wording import counted
from tablewright.ledger.history import History
from tablewright.ledger.records import RunRecord
from tablewright.pipelines.status.health import Health
from tablewright.pipelines.status.summary import PipelineSummary, ProjectSummary
from tablewright.report.formatting import state_name, urgency
from tablewright.report.swimlanes import Swimlane, swimlane


@dataclass
class RunView:
    record: RunRecord
    seconds: float | None
    remark: str
    swimlane: Swimlane | None


@dataclass
class PipelineView:
    """A pipeline with its latest runs, newest first. `why` explains a state, and quotes no data."""

    name: str
    state: str
    why: str
    summary: PipelineSummary
    runs: list[RunView]

    @property
    def usual_seconds(self) -> float | None:
        succeeded = (run for run in self.runs if run.record.state == "succeeded")
        durations = [run.seconds for run in succeeded if run.seconds is not None]
        return median(durations) if durations else None


def pipeline_views(health: Health, summary: ProjectSummary, limit: int) -> list[PipelineView]:
    """Return each pipeline with its last `limit` runs, those that need attention first."""
    # These are as the judgement saw them: a run whose process is gone counts as crashed.
    latest = {facts.run.id: facts.run for facts in health.ledger.runs.values() if facts.run}
    views = []
    with nullcontext() if health.ledger.error else History(health.settings.location) as history:
        for entry in summary.pipelines:
            records = history.runs(entry.pipeline, limit=limit) if history else []
            runs = [_run_view(history, latest.get(r.id, r)) for r in records if history]
            why = entry.reason if entry.state in ("blocked", "affected", "succeeded") else ""
            views.append(PipelineView(entry.pipeline, state_name(entry.state), why, entry, runs))
    return sorted(views, key=lambda view: urgency(view.state))


def _run_view(history: History, record: RunRecord) -> RunView:
    details = history.details(record.id)
    remarks = list(dict.fromkeys(error.type for error in details.errors))
    if record.state == "missed":
        remarks.append(counted(record.slots or 1, "slot"))
    if record.warnings:
        remarks.append(counted(record.warnings, "warning"))
    seconds = None if record.state in ("missed", "blocked") else record.seconds
    return RunView(record, seconds, ", ".join(remarks), swimlane(details.events))
