"""How a project stands, read from the ledger, and from the store if that is free."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from tablewright.declarations.durations import positive_seconds
from tablewright.declarations.names import fold, suggestion
from tablewright.engines.heads import cached_heads
from tablewright.errors import StoreError
from tablewright.ledger.history import History
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import TableNode
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.listing import Listing, cell_text, printable
from tablewright.pipelines.status.forecast import next_runs
from tablewright.pipelines.status.health import Problem, problems, table_problems
from tablewright.pipelines.status.outcomes import PipelineStatus
from tablewright.pipelines.status.overview import kind_of
from tablewright.pipelines.status.table_marks import TableMark, is_written, loaded_at, trouble
from tablewright.pipelines.tick.command import LAST_TICK
from tablewright.schedule.instants import local, zone

_TICKS_OF_GRACE = 3
Heads = Mapping[str, int]


class PipelineStanding(PipelineStatus):
    """A pipeline's latest run.

    `state` may also be `running`, `blocked` while an input table is not ready, or `not_due` if it
    never ran.
    """

    last_success: datetime | None = None


@dataclass
class TableStanding:
    """`state` is ok, waiting, `new` before its first write, or the condition of its problem."""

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
    heads, behind = _look_at_store(settings)
    missing = {table: _missing(table, heads) for table in graph.tables.values()}
    obstacles = _obstacles(graph, marks, heads)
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
        obstacle = next(filter(None, map(obstacles.get, node.tables.values())), None)
        if obstacle and entry.state in ("not_due", "succeeded"):
            entry.state, entry.reason = "blocked", obstacle
        pipelines.append(entry)
    found += [*filter(None, missing.values()), *behind]
    tables = (
        _table(table, marks, heads, next(table_problems(table, marks, now), absence), obstacles)
        for table, absence in missing.items()
    )
    last_tick = local(int(marks[LAST_TICK])) if LAST_TICK in marks else None
    tick = positive_seconds(settings.tick, "tick") if settings.tick else math.inf
    if last_tick and now - last_tick.timestamp() > _TICKS_OF_GRACE * tick:
        detail = f"its last tick was at {cell_text(last_tick)}"
        advice = "check whatever calls tablewright run"
        found.insert(0, Problem("project", settings.root.name, "overdue", "", detail, advice))
    return Standing(last_tick, found, pipelines, Listing(tables, empty="No tables."))


def _look_at_store(settings: Settings) -> tuple[Heads | None, list[Problem]]:
    """Tables' versions, and the masters that lack corrections. Unknown if the store is in use."""
    heads = cached_heads(settings.location)
    lags: list[tuple[str, str, int]] = []
    if heads is None or any(name.endswith("_parity") for name in heads):
        try:
            heads, lags = _read_store(settings._replace(lock_timeout="0.2 seconds"))
        except StoreError:
            return None, []
    behind = [
        Problem("table", child, "behind", "", f"{parent} has {corrections} newer corrections")
        for child, parent, corrections in lags
        if corrections
    ]
    return {fold(name): version for name, version in heads.items()}, behind


def _read_store(settings: Settings) -> tuple[dict[str, int], list[tuple[str, str, int]]]:
    if (store := settings.existing_store()) is None:
        return {}, []
    from tablewright.masters.behind import corrections_behind

    with store, store.database.read() as snap:
        return snap.heads(), [(m.child, m.parent, m.corrections) for m in corrections_behind(snap)]


def _obstacles(graph: Graph, marks: Mapping[str, Any], heads: Heads | None) -> dict[TableNode, str]:
    """Why each table that cannot be read now cannot, as a tick would say it."""
    obstacles: dict[TableNode, str] = {}
    for table in graph.nodes:
        if isinstance(table, TableNode):
            reason = trouble(marks, table, obstacles)
            if not reason and heads is not None:
                reason = table.why_unwritten(partial(is_written, marks, heads))
            if reason:
                obstacles[table] = reason
    return obstacles


def _missing(table: TableNode, heads: Heads | None) -> Problem | None:
    is_supplied = table.parents or table.derived or (table.table and table.table.source)
    if heads is None or table.key in heads or is_supplied or not table.children:
        return None
    detail = "the store has no such table, and no pipeline writes it."
    return Problem("table", table.name, "missing", "", detail + suggestion(table.name, heads))


def _table(
    table: TableNode,
    marks: Mapping[str, Any],
    heads: Heads | None,
    problem: Problem | None,
    obstacles: Mapping[TableNode, str],
) -> TableStanding:
    mark, loaded = TableMark.of(marks, table), loaded_at(marks, table)
    entry = TableStanding(
        table.name, kind_of(table), "ok", "", local(int(loaded)) if loaded else None
    )
    if heads is None:
        is_new = not mark.basis if table.derived else bool(table.parents) and not loaded
    else:
        is_new = not is_written(marks, heads, table)
    above = next(filter(None, map(obstacles.get, table.inputs)), "")
    if problem:
        entry.state, entry.reason = problem.condition, problem.detail
    elif table.derived and mark.state == "waiting":
        entry.state, entry.reason = mark.state, mark.reason
    elif is_new or above:
        entry.state, entry.reason = "new" if is_new else "waiting", above
    return entry
