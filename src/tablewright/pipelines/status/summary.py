"""Builds what `status` shows, from the ledger, and from the store if that is not in use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from typing import Any

from tablewright.declarations.names import fold
from tablewright.engines.heads import cached_heads
from tablewright.errors import StoreError
from tablewright.ledger.history import LAST_TICK, History
from tablewright.ledger.records import RunRecord
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import TableNode
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.listing import Listing, cell_text, printable
from tablewright.pipelines.status.forecast import next_runs
from tablewright.pipelines.status.overview import PipelineStatus, node_type
from tablewright.pipelines.status.problems import (
    Problem,
    find_problems,
    master_behind,
    missing_table,
    overdue_tick,
    table_problems,
)
from tablewright.pipelines.status.table_marks import TableMark, is_written, loaded_at, why_outdated
from tablewright.schedule.instants import local

Heads = Mapping[str, int]


@dataclass
class PipelineSummary(PipelineStatus):
    """A pipeline's latest run.

    `state` may also be `running`, `blocked` while an input table is not ready, or `not_due` if it
    never ran.
    """

    last_success: datetime | None = None


@dataclass
class TableSummary:
    """A table's status. `state` is ok, waiting, new (not yet written), or a problem's condition."""

    table: str
    kind: str
    state: str
    reason: str
    last_load: datetime | None


@dataclass(repr=False)
class ProjectSummary:
    """Everything that `status` shows."""

    last_tick: datetime | None
    problems: list[Problem]
    pipelines: Listing[PipelineSummary]
    tables: Listing[TableSummary]

    def __repr__(self) -> str:
        parts = [
            printable("\n".join(map(str, self.problems))) or "All is well.",
            self.pipelines.table("pipeline", "state", "slot", "run", "next_run", "reason"),
            self.tables.table() if self.tables else "",
            f"Last tick: {cell_text(self.last_tick) or 'never'}.",
        ]
        return "\n\n".join(filter(None, parts))


def summarize(graph: Graph, settings: Settings, now: float) -> ProjectSummary:
    with History(settings.location) as history:
        states, marks, dead = history.states(), history.marks(), history.dead_ticks()
        runs = history.runs_by_id([state.last_run for state in states.values() if state.last_run])
    coming = next_runs(graph, now, states)
    problems = find_problems(graph, states, marks, now)
    heads, behind = _read_store(settings)
    blockers = _table_blockers(graph, marks, heads)
    pipelines: Listing[PipelineSummary] = Listing(empty="No pipelines.")
    for name, node in graph.pipelines.items():
        entry = PipelineSummary(name, node.file, "not_due", "never run", next_run=coming.get(name))
        if node.pipeline.skip:
            entry.state, entry.reason = "skipped", "skip=True"
        if (state := states.get(name)) and state.last_run:
            run = runs[state.last_run]
            _fill_in_run(entry, node.tz, run, state.last_success)
            if run.state == "running" and run.tick in dead:
                entry.state, entry.reason = "crashed", "its process died"
                problems.append(Problem("pipeline", name, "failing", f"crash in run {run.id}"))
        blocker = next(filter(None, map(blockers.get, node.tables.values())), None)
        if blocker and entry.state in ("not_due", "succeeded"):
            entry.state, entry.reason = "blocked", blocker
        pipelines.append(entry)
    tables: Listing[TableSummary] = Listing(empty="No tables.")
    for table in graph.tables.values():
        missing = None if heads is None else missing_table(table, heads)
        if missing:
            problems.append(missing)
        problem = next(table_problems(table, marks, now), missing)
        tables.append(_table_summary(table, marks, heads, problem, blockers))
    last_tick = local(int(marks[LAST_TICK])) if LAST_TICK in marks else None
    if overdue := overdue_tick(settings, last_tick, now):
        problems.insert(0, overdue)
    return ProjectSummary(last_tick, problems + behind, pipelines, tables)


def _fill_in_run(
    entry: PipelineSummary, tz: tzinfo, run: RunRecord, last_success: float | None
) -> None:
    entry.state, entry.reason, entry.run = run.state, run.reason, run.id
    entry.slot, entry.started = run.slot.astimezone(tz), run.started.astimezone(tz)
    entry.ended = run.ended and run.ended.astimezone(tz)
    entry.errors, entry.warnings, entry.messages = run.errors, run.warnings, run.messages
    entry.last_success = local(int(last_success), tz) if last_success else None


def _read_store(settings: Settings) -> tuple[Heads | None, list[Problem]]:
    """Return tables' versions (None if the store is in use), and masters that lack corrections."""
    cached = cached_heads(settings.location)
    heads = None if cached is None else {name: head.number for name, head in cached.items()}
    behind = []
    if heads is None or any(name.endswith("_parity") for name in heads):
        try:
            if (store := settings._replace(lock_timeout="0.2 seconds").existing_store()) is None:
                return {}, []
            from tablewright.api.catalog import masters_behind

            with store:
                heads, lags = store.heads(), masters_behind(store)
        except StoreError:
            return None, []
        behind = [master_behind(m.child, m.parent, m.corrections) for m in lags if m.corrections]
    return {fold(name): version for name, version in heads.items()}, behind


def _table_blockers(
    graph: Graph, marks: Mapping[str, Any], heads: Heads | None
) -> dict[TableNode, str]:
    """Return why each unreadable table cannot be read, in the words that a tick would use."""
    blockers: dict[TableNode, str] = {}
    for table in graph.nodes:
        if isinstance(table, TableNode):
            reason = why_outdated(marks, table, blockers)
            if not reason and heads is not None:
                reason = table.why_unwritten(partial(is_written, marks, heads))
            if reason:
                blockers[table] = reason
    return blockers


def _table_summary(
    table: TableNode,
    marks: Mapping[str, Any],
    heads: Heads | None,
    problem: Problem | None,
    blockers: Mapping[TableNode, str],
) -> TableSummary:
    mark, loaded = TableMark.of(marks, table), loaded_at(marks, table)
    entry = TableSummary(
        table.name, node_type(table), "ok", "", local(int(loaded)) if loaded else None
    )
    if heads is None:
        is_new = not mark.signature if table.derived else bool(table.parents) and not loaded
    else:
        is_new = not is_written(marks, heads, table)
    upstream_reason = next(filter(None, map(blockers.get, table.inputs)), "")
    if problem:
        entry.state, entry.reason = problem.condition, problem.detail
    elif table.derived and mark.state == "waiting":
        entry.state, entry.reason = mark.state, mark.reason
    elif is_new or upstream_reason:
        entry.state, entry.reason = "new" if is_new else "waiting", upstream_reason
    return entry
