"""Reads what the ledger knows of a project's health, and writes the marks that this needs."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from tablewright.errors import Error
from tablewright.ledger.history import LAST_TICK, History
from tablewright.ledger.records import PipelineState, RunRecord
from tablewright.ledger.writer import Ledger
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import PipelineNode
from tablewright.schedule.catch_up import Missed
from tablewright.schedule.instants import DAY

TICK_END = "tick end"  # a mark: when the last tick ended, and the seconds between ticks
_ORIGINS = "origins"
NEVER_HUNG_WITHIN = 3600
_REMEMBERED = 400 * DAY
_FRAME = r'(?m)^[ |]*File "(.*)", line (\d+)'


class Origins(NamedTuple):
    """The file that last defined each pipeline, and each table's writer or query."""

    pipelines: dict[str, str]
    tables: dict[str, str]

    @classmethod
    def of(cls, marks: dict[str, Any]) -> Origins:
        return cls(*marks.get(_ORIGINS, [{}, {}]))


class RunFacts(NamedTuple):
    """A pipeline's latest run, and what its history says of that run."""

    run: RunRecord | None = None
    missed: Missed | None = None
    """The slots that were missed after it."""
    missed_before: RunRecord | None = None
    """The slots that its tick passed over to get to it."""
    last_started: float | None = None
    """When the pipeline's code last started, which a blocked run does not change."""
    since: float | None = None
    """The first slot since the last success that failed, was skipped or was blocked likewise."""
    place: str = ""
    """The file and line where it failed."""
    longest_run: float | None = None
    """The seconds of the longest success, if this run is long enough for that to matter."""
    longest_gap: float = 0
    """The most seconds between its last few successes, if this run was skipped."""


class LedgerFacts(NamedTuple):
    """The ledger's content, or the `error` that kept it from being read."""

    states: dict[str, PipelineState]
    marks: dict[str, Any]
    runs: dict[str, RunFacts]
    has_live_tick: bool = False
    """Whether another command is at work."""
    error: Error | None = None

    def state(self, node: PipelineNode) -> PipelineState:
        return self.states.get(node.name, PipelineState())

    def was_busy(self, node: PipelineNode) -> bool:
        """Return whether a pipeline is running or to be run again, or was at the last tick."""
        state, run = self.state(node), self.runs.get(node.name, RunFacts()).run
        if state.running or state.crashed:
            return True
        last_tick = self.marks.get(LAST_TICK, 0)
        # The last tick's own runs may seem to start a moment before it.
        return bool(
            run and run.ended and run.started.timestamp() + 1 < last_tick < run.ended.timestamp()
        )

    def suspect_run(self, node: PipelineNode) -> RunFacts:
        """Return the facts to judge a pipeline by, which do not depend on `every_run`."""
        facts = self.runs.get(node.name)
        return facts if facts and not _is_well(node, self.state(node)) else RunFacts()


def read_ledger(
    history: History, graph: Graph, root: Path, now: float, *, every_run: bool
) -> LedgerFacts:
    """Read the facts. Without `every_run`, leave out the pipelines that are well and at rest."""
    states, marks, dead = history.states(), history.marks(), history.dead_ticks()
    last_tick = marks.get(LAST_TICK, now)
    wanted = [
        (node, state)
        for name, node in graph.pipelines.items()
        if (state := states.get(name))
        and (every_run or (state.last_success or 0) > last_tick or not _is_well(node, state))
    ]
    # Slots that a tick passed over are recorded just before the run that it started.
    ids = {state.last_run - back for _, state in wanted if state.last_run for back in (0, 1)}
    last_runs = history.runs_by_id(ids)
    runs = {}
    for node, state in wanted:
        run = last_runs.get(state.last_run or 0)
        # The ledger says `running` until the next tick finds that the process is gone.
        if run and run.state == "running" and run.tick in dead:
            run = run._replace(state="crashed", reason="its process died")
            state = states[node.name] = state._replace(
                running=None, failure=f"crash in run {run.id}"
            )
        facts = _run_facts(history, node, state, run, root, now)
        before = run and last_runs.get(run.id - 1)
        if (
            run
            and before
            and (before.state, before.pipeline, before.tick) == ("missed", node.name, run.tick)
        ):
            facts = facts._replace(missed_before=before)
        runs[node.name] = facts
    live = history.open_ticks() - dead - {history.tick_id if isinstance(history, Ledger) else None}
    return LedgerFacts(states, marks, runs, bool(live))


def note_tick(
    ledger: Ledger, graph: Graph, marks: dict[str, Any], now: float, interval: float | None
) -> bool:
    """Record that a tick is over, and return whether the project is still as that tick loaded it.

    `marks` are those that the tick began with.
    """
    with ledger.transaction():
        began = marks.get(LAST_TICK)
        marks = ledger.marks() if ledger.tick_id else marks
        before = Origins.of(marks)
        origins = _origins(graph, before)
        if marks.get(LAST_TICK) != began and marks[LAST_TICK] > now:
            return origins == before  # a later tick has overtaken this one
        ledger.set_mark(LAST_TICK, now)
        ledger.set_mark(TICK_END, [ledger.clock(), interval or marks.get(TICK_END, [0, None])[1]])
        if origins != before:
            ledger.set_mark(_ORIGINS, origins)
    return True


def _origins(graph: Graph, before: Origins) -> Origins:
    broken = {error.file for error in graph.errors}
    pipelines = {name: file for name, file in before.pipelines.items() if file in broken}
    pipelines |= {name: node.file for name, node in graph.pipelines.items()}
    tables = before.tables | {
        key: table.file if table.derived or not table.parents else table.parents[0].file
        for key, table in graph.tables.items()
        if table.has_writer
    }
    return Origins(pipelines, tables)


def _is_well(node: PipelineNode, state: PipelineState) -> bool:
    has_succeeded = not state.signal or state.signal.state == "succeeded"
    return has_succeeded and not (state.running or state.failure or _may_have_missed(node, state))


def _may_have_missed(node: PipelineNode, state: PipelineState) -> bool:
    cursor = state.cursor
    return bool(node.pipeline.catch_up == "none" and cursor and cursor.position != cursor.served)


def _run_facts(
    history: History,
    node: PipelineNode,
    state: PipelineState,
    run: RunRecord | None,
    root: Path,
    now: float,
) -> RunFacts:
    name, facts = node.name, RunFacts(run)
    if _may_have_missed(node, state):
        facts = facts._replace(missed=history.missed_after(name, state.last_run or 0))
    if not run:
        return facts
    # A run without a token was blocked or paused, and called no code.
    started = run if run.token else history.last_attempt(name, int(run.slot.timestamp()))
    facts = facts._replace(last_started=started.started.timestamp() if started else None)
    if state.failure or run.state in ("skipped", "blocked"):
        like = "failed" if state.failure else run.state
        first = history.first_slot(name, like, state.last_success)
        facts = facts._replace(since=min(first or now, run.slot.timestamp()))
    if state.failure:
        errors = history.details(int(state.failure.split()[-1])).errors
        facts = facts._replace(place=_place(errors[0].traceback if errors else "", node, root))
    if run.state == "running" and now - run.started.timestamp() > NEVER_HUNG_WITHIN:
        since = min(now, state.last_success or now) - _REMEMBERED
        facts = facts._replace(longest_run=history.longest_success(name, since))
    if run.state == "skipped" and state.last_success and node.children:
        facts = facts._replace(longest_gap=history.longest_gap(name, state.last_success))
    return facts


def _place(traceback: str, node: PipelineNode, root: Path) -> str:
    """Return a traceback's last line in the project's own files, or else the pipeline's first."""
    for file, line in reversed(re.findall(_FRAME, traceback)):
        path = Path(file)
        # The run may have been on another host, with the project in another folder.
        if path.as_posix().endswith(f"/{node.file}"):
            return f"{node.file}:{line}"
        if path.is_relative_to(root) and "site-packages" not in path.parts and path.is_file():
            return f"{path.relative_to(root).as_posix()}:{line}"
    return f"{node.file}:{node.line}"
