"""What is wrong with a project now, from the ledger alone."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tablewright.ledger.records import PipelineState
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.nodes import PipelineNode, TableNode
from tablewright.pipelines.listing import cell_text
from tablewright.pipelines.status.table_marks import TableMark, is_abandoned, loaded_at
from tablewright.schedule.cadence import end_of_period
from tablewright.schedule.instants import local

_NOTICES = ("quarantined", "stale", "behind", "overdue", "missing", "ahead")
_CLOCK_SKEW = 3600


class Problem(NamedTuple):
    """`condition` is failing, not building, held or undeclared, or else one of the notices.

    `brief` holds at most an exception's type and a run's id, and so may leave the machine.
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
        """Whether a run is `ok` in spite of it."""
        return self.condition in _NOTICES

    def __str__(self) -> str:
        said = self.detail or self.brief
        text = f"The {self.subject} is {self.condition}" + (f": {said}" if said else "")
        return f"{text} ({self.advice})" if self.advice else text


def problems(
    graph: Graph, states: Mapping[str, PipelineState], marks: Mapping[str, Any], now: float
) -> list[Problem]:
    """Every standing problem: files, then pipelines, then tables."""
    found = [
        Problem("file", error.file, "not building", detail=str(error)) for error in graph.errors
    ]
    for name in graph.pipelines:
        if name in states and (failure := states[name].failure):
            advice = (
                f"tablewright logs {failure.split()[-1]}, then tablewright retry {_quoted(name)}"
            )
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
    """Whether a wrong clock, or a `now` in the future, has settled slots that are yet to come."""
    cursor, cadence, now = state.cursor, node.cadence, max(now, time.time())
    if not cursor or not cadence or cursor.position <= now + _CLOCK_SKEW:
        return False
    # An edit of the schedule settles the rest of a period that has been served.
    if cursor.served and cursor.served <= now:
        return cursor.position >= end_of_period(cursor.served, cursor.period, cadence.tz)
    return (cadence.after(now) or cursor.position + 1) <= cursor.position


def table_problems(table: TableNode, marks: Mapping[str, Any], now: float) -> Iterator[Problem]:
    declaration = table.table
    if is_abandoned(marks, table):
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
    if (
        declaration
        and declaration.stale_after
        and loaded
        and now > loaded + declaration.stale_after
    ):
        since = f"no load has succeeded since {cell_text(local(int(loaded)))}"
        yield Problem("table", table.name, "stale", "", since)


def _quoted(name: str) -> str:
    import shlex

    return shlex.quote(name)
