"""How a project stands, read from the ledger without waiting for the store."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tablewright.declarations.durations import positive_seconds
from tablewright.engines.heads import cached_heads
from tablewright.errors import LockError
from tablewright.pipelines.command import LAST_TICK
from tablewright.pipelines.forecast import next_runs
from tablewright.pipelines.graph import Graph
from tablewright.pipelines.health import Problem, problems, table_problems
from tablewright.pipelines.listing import Listing, cell_text, printable
from tablewright.pipelines.nodes import TableNode
from tablewright.pipelines.outcomes import PipelineStatus
from tablewright.pipelines.overview import kind_of
from tablewright.pipelines.settings import Settings
from tablewright.pipelines.upkeep import TableMark, loaded_at
from tablewright.schedule.history import History
from tablewright.schedule.instants import local, zone

_TICKS_OF_GRACE = 3


@dataclass
class PipelineStanding(PipelineStatus):
    """A pipeline's latest run. `state` may also be `running`, or `not_due` if it never ran."""

    last_success: datetime | None = None


@dataclass
class TableStanding:
    """`state` is ok, quarantined, stale, held, waiting or failing; `new` before a tick saw it."""

    table: str
    kind: str
    state: str
    reason: str
    last_load: datetime | None


@dataclass(repr=False)
class Standing:
    """Everything that `status` shows."""

    last_tick: datetime | None
    problems: list[Problem]
    pipelines: Listing[PipelineStanding]
    tables: Listing[TableStanding]

    def __repr__(self) -> str:
        parts = [
            printable("\n".join(map(str, self.problems))) or "All is well.",
            self.pipelines.table("pipeline", "state", "slot", "run", "next_run", "reason"),
            self.tables.table() if self.tables else "",
            f"Last tick: {cell_text(self.last_tick) or 'never'}.",
        ]
        return "\n\n".join(filter(None, parts))


def standing(graph: Graph, settings: Settings, now: float) -> Standing:
    with History(settings.location) as history:
        states, marks, dead = history.states(), history.marks(), history.dead_ticks()
        runs = history.runs_by_id([state.last_run for state in states.values() if state.last_run])
    coming = next_runs(graph, now, states)
    found = problems(graph, states, marks, now)
    pipelines: Listing[PipelineStanding] = Listing(empty="No pipelines.")
    for name, node in graph.pipelines.items():
        state, tz = states.get(name), zone(node.pipeline.tz)
        entry = PipelineStanding(name, node.file, "not_due", "never run", next_run=coming.get(name))
        if node.pipeline.skip:
            entry.state, entry.reason = "skipped", "skip=True"
        if state and state.last_run:
            run = runs[state.last_run]
            entry.state, entry.reason, entry.run = run.state, run.reason, run.id
            entry.slot, entry.started = run.slot.astimezone(tz), run.started.astimezone(tz)
            entry.ended = run.ended and run.ended.astimezone(tz)
            entry.errors, entry.warnings, entry.messages = run.errors, run.warnings, run.messages
            entry.last_success = local(int(state.last_success), tz) if state.last_success else None
            if run.state == "running" and run.tick in dead:
                entry.state, entry.reason = "crashed", "its process died"
                found.append(Problem("pipeline", name, "failing", f"crash in run {run.id}"))
        pipelines.append(entry)
    found += _behind(settings)
    tables = (_table(table, marks, now) for table in graph.tables.values())
    last_tick = local(int(marks[LAST_TICK])) if LAST_TICK in marks else None
    tick = positive_seconds(settings.tick, "tick") if settings.tick else math.inf
    if last_tick and now - last_tick.timestamp() > _TICKS_OF_GRACE * tick:
        detail = f"its last tick was at {cell_text(last_tick)}"
        advice = "check whatever calls tablewright run"
        found.insert(0, Problem("project", settings.root.name, "overdue", "", detail, advice))
    return Standing(last_tick, found, pipelines, Listing(tables, empty="No tables."))


def _behind(settings: Settings) -> list[Problem]:
    """Masters that lack corrections of their parent. Left out if the store is in use."""
    location = settings.location
    if not location.is_postgres and not any(
        name.endswith("_parity") for name in cached_heads(location) or ()
    ):
        return []
    from tablewright.masters.behind import corrections_behind

    try:
        with (
            settings._replace(lock_timeout="0.2 seconds").open_store() as store,
            store.database.read() as snapshot,
        ):
            lags = corrections_behind(snapshot)
    except LockError:
        return []
    return [
        Problem(
            "table",
            lag.child,
            "behind",
            "",
            f"{lag.parent} has {lag.corrections} newer corrections",
        )
        for lag in lags
        if lag.corrections
    ]


def _table(table: TableNode, marks: Mapping[str, Any], now: float) -> TableStanding:
    mark, loaded = TableMark.of(marks, table), loaded_at(marks, table)
    entry = TableStanding(
        table.name, kind_of(table), "ok", "", local(int(loaded)) if loaded else None
    )
    if problem := next(table_problems(table, marks, now), None):
        entry.state, entry.reason = problem.condition, problem.detail
    elif table.derived and mark.state == "waiting":
        entry.state, entry.reason = mark.state, mark.reason
    elif (table.derived and not mark.basis) or (table.parents and not table.derived and not loaded):
        entry.state = "new"
    return entry
