"""What is wrong with a project now, from the ledger alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tablewright.pipelines.graph import Graph
from tablewright.pipelines.listing import cell_text
from tablewright.pipelines.nodes import TableNode
from tablewright.pipelines.upkeep import TableMark, loaded_at
from tablewright.schedule.instants import local
from tablewright.schedule.state import PipelineState


class Problem(NamedTuple):
    """`condition` is failing, not building, held, quarantined, stale, behind or overdue.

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
        return self.condition in ("quarantined", "stale", "behind", "overdue")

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
    for table in graph.tables.values():
        found += table_problems(table, marks, now)
    return found


def table_problems(table: TableNode, marks: Mapping[str, Any], now: float) -> Iterator[Problem]:
    declaration = table.table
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
