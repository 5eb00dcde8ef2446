"""The nodes of a project's graph: pipelines and tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, TypeVar

from tablewright.declarations.names import fold

if TYPE_CHECKING:
    from tablewright.declarations.derived import Derived
    from tablewright.declarations.pipeline import Pipeline
    from tablewright.declarations.table import Table
    from tablewright.schedule.cadence import Cadence


class Node:
    """A pipeline or a table. Among nodes whose parents are done, the lowest `rank` runs first."""

    def __init__(self, name: str, file: str, line: int | None) -> None:
        self.name = name
        self.file = file
        self.line = line
        self.parents: list[Node] = []
        self.children: list[Node] = []
        self.rank: tuple[float, ...] = (math.inf,)

    def add_parent(self, parent: Node) -> None:
        if parent not in self.parents:
            self.parents.append(parent)
            parent.children.append(self)


class TableNode(Node):
    """A table that is declared, written, derived, or only read by a query."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "", None)
        self.key = fold(name)
        self.table: Table | None = None
        self.derived: Derived | None = None
        self.owner: TableNode | None = None
        """The table whose vintages this one shows. It is written in the same commits."""
        self.clock: str | None = None
        """`day` or `always` for a query whose result depends on the current time."""

    @property
    def is_declared(self) -> bool:
        return bool(self.table or self.derived or self.parents)

    @property
    def has_writer(self) -> bool:
        """Whether the project keeps it current: by a pipeline, a query or a source."""
        return bool(self.parents or self.derived or (self.table and self.table.source))

    @property
    def inputs(self) -> list[TableNode]:
        return [parent for parent in self.parents if isinstance(parent, TableNode)]

    def why_unwritten(self, is_written: Callable[[TableNode], bool]) -> str | None:
        """Return why it cannot be read (it or a source is not yet written), or None."""
        if is_written(self):
            return None
        unwritten = reachable([self], lambda t: [up for up in t.inputs if not is_written(up)])
        first = next((table for table in unwritten if not (table.derived or table.owner)), self)
        return f"waits for the table {first.name}, which has not been written yet"


class PipelineNode(Node):
    """A pipeline with its edges resolved. Inputs are keyed by the parameter they would fill."""

    def __init__(self, pipeline: Pipeline, file: str) -> None:
        super().__init__(pipeline.name, file, pipeline.line)
        self.pipeline = pipeline
        self.tz: tzinfo = UTC
        self.cadence: Cadence | None = None
        self.upstream: dict[str, PipelineNode] = {}
        self.tables: dict[str, TableNode] = {}
        self.value_inputs: dict[str, PipelineNode] = {}
        """The input pipelines whose return value it takes as a parameter."""
        self.value_group: list[PipelineNode] = []
        """Pipelines, itself included, whose return values are combined, so one tick runs all."""

    @property
    def is_primary(self) -> bool:
        return not self.upstream and not self.tables

    @property
    def followers(self) -> list[PipelineNode]:
        """The pipelines that this one's runs trigger: its children without a cadence."""
        return [c for c in self.children if isinstance(c, PipelineNode) and not c.cadence]

    @property
    def replaced_whole(self) -> list[str]:
        """The tables that each run replaces without a scope, whatever its date."""
        tables = [child.table for child in self.children if isinstance(child, TableNode)]
        dated = {fold(table.name) for table in tables if table and table.vintages}
        targets = (t for t in self.pipeline.work.writes.tables if fold(t.name) not in dated)
        return [target.name for target in targets if target.mode == "replace" and not target.scope]

    @property
    def follows_tables(self) -> bool:
        return self.cadence is None and not self.upstream


AnyNode = TypeVar("AnyNode", bound=Hashable)


def reachable(
    start: Iterable[AnyNode], step: Callable[[AnyNode], Iterable[AnyNode]]
) -> list[AnyNode]:
    """Return `start` and every node that `step` leads to from there, breadth first."""
    found = list(start)
    seen = set(found)
    for node in found:
        for neighbour in step(node):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found
