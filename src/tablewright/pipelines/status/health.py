"""The one judgement of a project's health, which `status`, the report and alerts all present.

Each cause is one finding. What merely follows from it is in that finding's `affected`.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

from tablewright.declarations.durations import positive_seconds
from tablewright.declarations.names import fold
from tablewright.errors import Error, LockError
from tablewright.ledger.history import LAST_TICK
from tablewright.ledger.writer import MANUAL_CAUSES
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import PipelineNode, TableNode
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.secrets import redact
from tablewright.pipelines.status import table_findings as tables
from tablewright.pipelines.status.file_findings import file_findings
from tablewright.pipelines.status.findings import (
    CONDITIONS,
    Finding,
    ProjectPart,
    command,
    downstream,
    span_text,
    time_text,
)
from tablewright.pipelines.status.ledger_facts import TICK_END, LedgerFacts, Origins
from tablewright.pipelines.status.pipeline_findings import (
    blocked_finding,
    pipeline_findings,
    waits_for_a_run,
)
from tablewright.pipelines.status.store_facts import StoreFacts
from tablewright.pipelines.status.table_marks import (
    TableMark,
    is_written,
    loaded_version,
    why_outdated,
)
from tablewright.schedule.instants import DAY, local

_TICKS_BEFORE_OVERDUE = 3
# These leave a table as current as it should be, so they affect nothing downstream.
_CONTAINED: tuple[str, ...] = ("quarantined", "behind", "stale corrections", "pending corrections")
_CONTAINED += ("bad files", "missing files", "unmatched files", "exposed")
# If the file of a table's writer does not build, that file's finding stands for these.
_UNWRITTEN = ("orphaned", "undeclared", "missing")


class Health:
    """A project's `findings` at the time `now`, the worst first. It reads nothing itself."""

    def __init__(
        self, graph: Graph, settings: Settings, ledger: LedgerFacts, store: StoreFacts, now: float
    ) -> None:
        self.graph, self.settings, self.now = graph, settings, now
        self.ledger, self.store = ledger, store
        self._origins = Origins.of(ledger.marks)
        found = [*self._project_findings(), *file_findings(graph, self._origins, store)]
        for node in graph.pipelines.values():
            found += map(self._with_affected, pipeline_findings(node, ledger, now, graph.tz))
        found += map(self._with_affected, self._table_findings())
        found += self._blocked_findings(found)
        found.sort(key=lambda finding: list(CONDITIONS).index(finding.condition))
        self.findings = [each._replace(detail=each.detail or each.brief) for each in found]

    def could_see(self, subject: ProjectPart, condition: str) -> bool:
        """Return whether the lack of such a finding means that the condition does not hold."""
        if self.store.error and subject.kind in ("table", "store"):
            return False
        if condition == "undone" and self.ledger.has_live_tick:
            return False
        causes = {finding.condition for finding in self.findings if subject in finding.affected}
        if condition in ("blocked", "skipping") and subject.name in self.graph.pipelines:
            # Only the end of its next run can tell.
            return not causes and not waits_for_a_run(
                self.graph.pipelines[subject.name], self.ledger
            )
        return "not building" not in causes

    @cached_property
    def blockers(self) -> dict[TableNode, str]:
        """Why each unreadable table cannot be read, in the words that a tick would use."""
        marks, heads = self.ledger.marks, self.store.heads
        blockers: dict[TableNode, str] = {}
        for table in self.graph.nodes:
            if isinstance(table, TableNode):
                reason = why_outdated(marks, table, blockers)
                if not reason and not self.store.error:
                    reason = table.why_unwritten(partial(is_written, marks, heads))
                if reason:
                    blockers[table] = reason
        return blockers

    def blocker(self, node: PipelineNode) -> str:
        """Return why the pipeline's input tables cannot be read, if they cannot."""
        return next(filter(None, (self.blockers.get(t) for t in node.tables.values())), "")

    def _project_findings(self) -> Iterator[Finding]:
        ledger, store = self.ledger, self.store
        if ledger.error:
            yield _unreadable("ledger", ledger.error, "nothing is known of ticks and runs", "logs")
        elif LAST_TICK in ledger.marks:
            yield from self._overdue(ledger.marks[LAST_TICK])
        elif self.graph.nodes and not self._is_tick_running():
            brief, commands = "no tick has run yet", (command("run"),)
            yield Finding("project", "", "not started", brief, "", "Have cron call:", commands)
        if isinstance(store.error, LockError) and ledger.has_live_tick:
            brief = "it is locked while pipelines run, so its tables were not checked"
            yield Finding("store", "", "in use", brief, "", "Look again when the run is over.")
        elif store.error:
            yield _unreadable("store", store.error, "its tables were not checked", "log")
        elif not store.heads and any(
            loaded_version(ledger.marks, key) for key in self.graph.tables
        ):
            brief = "it has no tables, though pipelines have loaded some"
            advice = "Put a backup back, or load them again with invoke or backfill."
            yield Finding("store", "", "missing", brief, "", advice)

    def _is_tick_running(self) -> bool:
        runs = (facts.run for facts in self.ledger.runs.values() if facts.run)
        return any(run.state == "running" and run.cause not in MANUAL_CAUSES for run in runs)

    def _overdue(self, last_tick: float) -> Iterator[Finding]:
        ended, given = self.ledger.marks.get(TICK_END, [last_tick, None])
        stated = self.settings.tick and positive_seconds(self.settings.tick, "tick")
        interval = max(given or 0, stated or 0)
        if not interval:
            # With no word on how often ticks come, count days from the first slot they owe.
            cadences = (n.cadence for n in self.graph.pipelines.values() if not n.pipeline.skip)
            slots = (cadence.after(ended) for cadence in cadences if cadence)
            ended, interval = min(filter(None, slots), default=self.now), DAY
        # A systemd timer starts no tick while one is running.
        if self.now - ended > _TICKS_BEFORE_OVERDUE * interval and not self._is_tick_running():
            last, ago = time_text(last_tick, self.graph.tz), span_text(self.now - last_tick)
            brief = f"ticks have stopped. The last tick was {ago} ago, at {last}"
            advice, commands = "Check that cron still calls:", (command("run"),)
            since = local(last_tick, self.graph.tz)
            yield Finding("project", "", "overdue", brief, "", advice, commands, since=since)

    def _table_findings(self) -> Iterator[Finding]:
        graph, marks, store = self.graph, self.ledger.marks, self.store
        unbuilt = {error.file for error in graph.errors}
        for key in dict.fromkeys([*graph.tables, *store.tables]):
            table, stored = graph.tables.get(key), store.tables.get(key)
            found, notices = list[Finding](), store.notices.get(key)
            if table:
                found += tables.marked_findings(table, marks, self.now, graph.tz, notices)
            if table and not store.error:
                # The store's own count is the newer one, after a refresh by hand.
                found = [finding for finding in found if finding.condition != "quarantined"]
                found += tables.missing_finding(table, store.heads)
                # Another tick may have loaded it since the store was read.
                if not self.ledger.has_live_tick:
                    found += tables.undone_finding(table, marks, store.heads, graph.tz)
            if stored:
                stored = stored._replace(name=table.name) if table else stored
                had_writer, head = key in self._origins.tables, store.heads.get(key, 0)
                if not found and tables.is_orphaned(key, table, marks, head, had_writer):
                    found.append(tables.orphaned_finding(stored.name))
                found += tables.stored_findings(stored)
                found += tables.vintage_findings(stored, self.now)
            is_left_out = self._origins.tables.get(key) in unbuilt
            yield from (f for f in found if not (is_left_out and f.condition in _UNWRITTEN))

    def _blocked_findings(self, others: list[Finding]) -> list[Finding]:
        explained = {part for other in others for part in (other.subject, *other.affected)}
        found, tz = [], self.graph.tz
        for node in self.graph.nodes:
            if not isinstance(node, PipelineNode) or ("pipeline", node.name) in explained:
                continue
            if finding := blocked_finding(node, self.ledger, self.blocker(node), self.now, tz):
                found.append(self._with_affected(finding))
                explained.update(found[-1].affected)
        return found

    def _with_affected(self, finding: Finding) -> Finding:
        graph, name = self.graph, finding.name
        node = graph.pipelines[name] if finding.kind == "pipeline" else graph.tables.get(fold(name))
        if node is None or finding.condition in _CONTAINED:
            return finding
        mark = TableMark.of(self.ledger.marks, node) if isinstance(node, TableNode) else TableMark()
        if finding.condition == "failing" and mark.state == "unsynced":
            return finding
        return finding._replace(affected=tuple(downstream(node)[1:]))


def _unreadable(kind: str, error: Error, consequence: str, verb: str) -> Finding:
    brief, detail = (
        f"{consequence} ({type(error).__name__})",
        f"{consequence}. {redact(str(error))}",
    )
    advice = "See why:"
    if isinstance(error, LockError):
        advice, verb = "Close what holds it, or wait, and look again:", "status"
    return Finding(kind, "", "unreadable", brief, detail, advice, (command(verb),))
