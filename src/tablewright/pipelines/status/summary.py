"""Lays out a project's health as `status` and the report show it: a row for each of its parts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from tablewright.declarations.wording import counted
from tablewright.errors import Error
from tablewright.ledger.history import LAST_TICK, History
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import PipelineNode, TableNode, reachable
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.listing import Listing, cell_text, printable
from tablewright.pipelines.status.findings import Finding, ProjectPart, headline, time_text
from tablewright.pipelines.status.forecast import next_runs
from tablewright.pipelines.status.health import Health
from tablewright.pipelines.status.ledger_facts import LedgerFacts, RunFacts, read_ledger
from tablewright.pipelines.status.overview import PipelineStatus, node_type
from tablewright.pipelines.status.schedule_text import schedule_text
from tablewright.pipelines.status.store_facts import read_store
from tablewright.pipelines.status.table_marks import TableMark, is_written, loaded_at
from tablewright.schedule.instants import local

# Long enough for a write of ordinary size to end, and short enough for a person to wait.
_STATUS_LOCK_TIMEOUT = "1 second"


@dataclass
class PipelineSummary(PipelineStatus):
    """A pipeline's latest run, and how the pipeline stands.

    `state` is that of the run, or `running`; `not_due` if it never ran; the condition of its own
    finding; `paused`; `blocked` or `affected` by something upstream; or `unknown`.
    """

    schedule: str = ""
    last_run: datetime | None = None
    """When its code last started. A slot that was missed or blocked does not count."""
    last_success: datetime | None = None


@dataclass
class TableSummary:
    """How a table stands.

    `state` is ok; new (not yet written); behind (until the next refresh); the condition of its own
    finding; `waiting` or `affected` by something upstream; or `unknown`.
    """

    table: str
    kind: str
    state: str
    reason: str
    last_load: datetime | None


@dataclass(repr=False)
class ProjectSummary:
    """Everything that `status` shows. `problems` has every finding, notices too."""

    last_tick: datetime | None
    problems: list[Finding]
    pipelines: Listing[PipelineSummary]
    tables: Listing[TableSummary]
    now: datetime
    """The time of judgement, in the project's zone."""

    def __repr__(self) -> str:
        def in_zone(time: datetime | None) -> datetime | None:
            return time and time.astimezone(self.now.tzinfo).replace(microsecond=0)

        shown = Listing(
            replace(entry, last_run=in_zone(entry.last_run), next_run=in_zone(entry.next_run))
            for entry in self.pipelines
        )
        columns = ("pipeline", "state", "last_run", "run", "next_run", "schedule", "reason")
        verdict = (
            "; ".join(filter(None, headline(self.problems))) if self.problems else "All is well"
        )
        is_unknown = any(finding.kind == "ledger" for finding in self.problems)
        parts = [
            f"{verdict}.",
            printable("\n".join("\n  ".join(finding.lines()) for finding in self.problems)),
            shown.table(*columns) if shown else self.pipelines.table(),
            self.tables.table() if self.tables else "",
            f"Last tick: {cell_text(self.last_tick) or ('unknown' if is_unknown else 'never')}.",
        ]
        return "\n\n".join(filter(None, parts))


def examine(graph: Graph, settings: Settings, now: float, commits: int = 0) -> Health:
    """Read the ledger and the store, and judge. For the report's `commits`, wait for the store."""
    waiting = settings if commits else settings._replace(lock_timeout=_STATUS_LOCK_TIMEOUT)
    store = read_store(waiting, graph, commits)
    try:
        with History(settings.location) as history:
            ledger = read_ledger(history, graph, settings.root, now, every_run=True)
    except Error as error:
        ledger = LedgerFacts({}, {}, {}, error=error)
    return Health(graph, settings, ledger, store, now)


def summarize(health: Health) -> ProjectSummary:
    graph, marks, rows = health.graph, health.ledger.marks, _Rows(health)
    empty = "No pipeline has built." if graph.errors else "No pipelines."
    return ProjectSummary(
        local(int(marks[LAST_TICK]), graph.tz) if LAST_TICK in marks else None,
        health.findings,
        Listing(map(rows.pipeline, graph.pipelines.values()), empty),
        Listing(rows.tables(), "No tables."),
        local(int(health.now), graph.tz),
    )


class _Rows:
    """Gives each pipeline and table the state of the worst finding about it or upstream of it."""

    def __init__(self, health: Health) -> None:
        self._health, self._tz = health, health.graph.tz
        worst_last = health.findings[::-1]
        # A proposal that awaits its decision has done nothing to the table.
        self._own = {f.subject: f for f in worst_last if f.condition != "pending corrections"}
        self._cause = {subject: finding for finding in worst_last for subject in finding.affected}
        self._coming = next_runs(health.graph, health.now, health.ledger.states)

    def pipeline(self, node: PipelineNode) -> PipelineSummary:
        ledger, tz = self._health.ledger, node.tz
        entry = PipelineSummary(node.name, node.file, "not_due", "never run")
        entry.schedule = schedule_text(node, self._health.now)
        if ledger.error:
            return replace(entry, state="unknown", reason="the ledger is unreadable")
        facts, last_success = (
            ledger.runs.get(node.name, RunFacts()),
            ledger.state(node).last_success,
        )
        entry.next_run = self._coming.get(node.name)
        entry.last_run = local(facts.last_started, tz) if facts.last_started else None
        entry.last_success = local(int(last_success), tz) if last_success else None
        if run := facts.run:
            entry.state, entry.reason, entry.run = run.state, run.reason, run.id
            entry.slot, entry.started = run.slot.astimezone(tz), run.started.astimezone(tz)
            entry.ended = run.ended and run.ended.astimezone(tz)
            entry.errors, entry.warnings, entry.messages = run.errors, run.warnings, run.messages
        entry.state, entry.reason = self._pipeline_state(node, entry, facts)
        return entry

    def _pipeline_state(
        self, node: PipelineNode, entry: PipelineSummary, facts: RunFacts
    ) -> tuple[str, str]:
        subject, state = ProjectPart("pipeline", node.name), entry.state
        own, cause = self._own.get(subject), self._cause.get(subject)
        if state == "running" and not (own and own.condition == "hung"):
            return state, own.brief if own else ""
        if own and own.condition == "failing" and state in ("failed", "crashed"):
            return state, entry.reason
        if own:
            return own.condition, own.brief
        if node.pipeline.skip:
            return "paused", "skip=True"
        if state in ("blocked", "skipped") and facts.since:
            return state, f"since {time_text(facts.since, self._tz)}: {entry.reason}"
        if blocker := self._health.blocker(node) or _paused_input(node):
            return "blocked", blocker
        if cause:
            return "affected", self._because(cause)
        if facts.missed_before:
            slots = facts.missed_before.slots
            return state, f"it missed {counted(slots, 'slot') if slots else 'many slots'} before"
        return state, entry.reason

    def tables(self) -> Iterator[TableSummary]:
        graph, store = self._health.graph, self._health.store
        for key in dict.fromkeys([*graph.tables, *store.tables]):
            node = graph.tables.get(key) or TableNode(store.tables[key].name)
            kind = node_type(node) if key in graph.tables else store.tables[key].kind
            loaded = loaded_at(self._health.ledger.marks, node)
            last_load = local(int(loaded), self._tz) if loaded else None
            yield TableSummary(node.name, kind, *self._table_state(node), last_load)

    def _table_state(self, node: TableNode) -> tuple[str, str]:
        health, subject = self._health, ProjectPart("table", node.name)
        own, cause = self._own.get(subject), self._cause.get(subject)
        mark = TableMark.of(health.ledger.marks, node)
        waits = next(filter(None, map(health.blockers.get, node.inputs)), "")
        if own and (not own.is_notice or not cause or cause.is_notice):
            return own.condition, own.detail or own.brief
        if cause and cause.condition == "not building" and not node.has_writer:
            return "orphaned", f"nothing writes or refreshes it while {cause.name} does not build"
        if node.derived and mark.state == "waiting":
            return "waiting", mark.reason
        if not health.store.error and not is_written(health.ledger.marks, health.store.heads, node):
            return "new", waits
        if waits or cause:
            return ("affected", self._because(cause)) if cause and not waits else ("waiting", waits)
        if health.store.error or health.ledger.error:
            return "unknown", ""
        stored = health.store.tables.get(node.key)
        return ("behind", "until its next refresh") if stored and stored.is_behind else ("ok", "")

    def _because(self, cause: Finding) -> str:
        since = f", since {time_text(cause.since.timestamp(), self._tz)}" if cause.since else ""
        return f"{cause.name} {cause.phrase}{since}"


def _paused_input(node: PipelineNode) -> str:
    """Return why a follower is never triggered, if all the pipelines that it follows are paused."""

    def triggers(each: PipelineNode) -> list[PipelineNode]:
        return [] if each.cadence or each.pipeline.skip else list(each.upstream.values())

    sources = [each for each in reachable([node], triggers) if not triggers(each)]
    return f"{sources[0].name} is paused" if all(each.pipeline.skip for each in sources) else ""
