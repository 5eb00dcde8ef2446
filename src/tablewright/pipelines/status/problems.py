"""Detects the findings of `status`: what is failing, held, stale, missing, overdue and so on.

Findings of `find_problems` also cause alerts. `summary.py` adds those that need the store, and
`report/findings.py` words them for the report. A finding that is not in `_NOTICES` fails the run.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from tablewright.declarations.durations import positive_seconds
from tablewright.declarations.names import suggestion
from tablewright.ledger.records import PipelineState
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import PipelineNode, TableNode
from tablewright.pipelines.definition.settings import Settings
from tablewright.pipelines.listing import cell_text
from tablewright.pipelines.status.table_marks import TableMark, is_orphaned, loaded_at
from tablewright.schedule.cadence import end_of_period
from tablewright.schedule.instants import local

_NOTICES = ("quarantined", "stale", "behind", "overdue", "missing", "ahead")
_MAX_CLOCK_SKEW = 3600
_TICKS_BEFORE_OVERDUE = 3


class Problem(NamedTuple):
    """A finding. `condition` is failing, not building, held, undeclared, or one of `_NOTICES`.

    `brief` holds at most an exception's type and a run's id, so an alert may send it.
    `detail` may quote an exception's message.
    """

    kind: str
    name: str
    condition: str
    brief: str = ""
    detail: str = ""
    advice: str = ""

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def is_notice(self) -> bool:
        """Whether this is only a warning, which does not fail the run."""
        return self.condition in _NOTICES

    def __str__(self) -> str:
        detail = self.detail or self.brief
        text = f"The {self.subject} is {self.condition}" + (f": {detail}" if detail else "")
        return f"{text} ({self.advice})" if self.advice else text


def find_problems(
    graph: Graph, states: Mapping[str, PipelineState], marks: Mapping[str, Any], now: float
) -> list[Problem]:
    """Return the problems that the ledger alone shows: of files, then pipelines, then tables."""
    found = [
        Problem("file", error.file, "not building", detail=str(error)) for error in graph.errors
    ]
    for name in graph.pipelines:
        if name in states and (failure := states[name].failure):
            run = failure.split()[-1]
            advice = f"tablewright logs {run}, then tablewright retry {_quoted(name)}"
            found.append(Problem("pipeline", name, "failing", failure, advice=advice))
    found += pipelines_ahead(graph, states, now)
    for table in graph.tables.values():
        found += table_problems(table, marks, now)
    return found


def pipelines_ahead(
    graph: Graph, states: Mapping[str, PipelineState], now: float
) -> Iterator[Problem]:
    for name, node in graph.pipelines.items():
        if (state := states.get(name)) and state.cursor and is_ahead(node, state, now):
            until = cell_text(local(state.cursor.position))
            detail = f"a tick with a time in the future used up its slots until {until}"
            yield Problem("pipeline", name, "ahead", "", detail, "tablewright rewind")


def is_ahead(node: PipelineNode, state: PipelineState, now: float) -> bool:
    """Return whether a wrong clock, or a `now` in the future, has used up future slots."""
    cursor, cadence, now = state.cursor, node.cadence, max(now, time.time())
    if not cursor or not cadence or cursor.position <= now + _MAX_CLOCK_SKEW:
        return False
    # After a schedule is edited, the cursor may rightly be at the end of the current period.
    if cursor.served and cursor.served <= now:
        return cursor.position >= end_of_period(cursor.served, cursor.period, cadence.tz)
    return (cadence.after(now) or cursor.position + 1) <= cursor.position


def table_problems(table: TableNode, marks: Mapping[str, Any], now: float) -> Iterator[Problem]:
    declaration = table.table
    if is_orphaned(marks, table):
        readers = ", ".join(reader.name for reader in table.children)
        detail = f"it was derived, and nothing refreshes it now. Waiting for it: {readers}"
        advice = f"define it again, or declare tw.Table({table.name!r}) to read it as it stands"
        yield Problem("table", table.name, "undeclared", "", detail, advice)
    if table.derived or (declaration and (declaration.source or declaration.sink)):
        mark = TableMark.of(marks, table)
        if mark.has_failed:
            yield Problem("table", table.name, "failing", mark.error, mark.reason)
        elif mark.state == "held":
            yield Problem("table", table.name, "held", "", mark.reason)
        elif mark.state == "quarantined":
            advice = f"tablewright quarantine {_quoted(table.name)}"
            yield Problem("table", table.name, "quarantined", "", mark.reason, advice)
    loaded = loaded_at(marks, table)
    stale_after = declaration.stale_after if declaration else None
    if stale_after and loaded and now > loaded + stale_after:
        since = f"no load has succeeded since {cell_text(local(int(loaded)))}"
        yield Problem("table", table.name, "stale", "", since)


def missing_table(table: TableNode, heads: Mapping[str, int]) -> Problem | None:
    has_writer = table.parents or table.derived or (table.table and table.table.source)
    if table.key in heads or has_writer or not table.children:
        return None
    detail = "the store has no such table, and no pipeline writes it."
    return Problem("table", table.name, "missing", "", detail + suggestion(table.name, heads))


def master_behind(child: str, parent: str, corrections: int) -> Problem:
    return Problem("table", child, "behind", "", f"{parent} has {corrections} newer corrections")


def overdue_tick(settings: Settings, last_tick: datetime | None, now: float) -> Problem | None:
    interval = settings.tick and positive_seconds(settings.tick, "tick")
    if interval and last_tick and now - last_tick.timestamp() > _TICKS_BEFORE_OVERDUE * interval:
        detail = f"its last tick was at {cell_text(last_tick)}"
        advice = "check whatever calls tablewright run"
        return Problem("project", settings.root.name, "overdue", "", detail, advice)
    return None


def _quoted(name: str) -> str:
    import shlex

    return shlex.quote(name)
