"""The operators without inputs: a scan of a source table, and constant rows."""

from __future__ import annotations

from dataclasses import dataclass

from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import Estimate, Operator, aliased, listed


@dataclass(eq=False)
class Scan(Operator):
    """Reads a source table. `reads` maps the plan's column names to the table's."""

    table: str
    reads: dict[str, str]

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return run.feed(self.table).rows(self.reads, old=old)

    def changes(self, run: Evaluation) -> str | None:
        feed = run.feed(self.table)
        return feed.changes(self.reads) if feed.changed else None

    def prune(self, needed: set[str]) -> set[str]:
        self.reads = {name: own for name, own in self.reads.items() if name in needed}
        return super().prune(needed)

    def estimate(self, run: Evaluation) -> Estimate:
        feed = run.feed(self.table)
        return Estimate(feed.size, feed.changed)

    def origin(self, column: str) -> tuple[str, str] | None:
        return self.table, self.reads[column]

    def describe(self) -> str:
        return f"scan {self.table} ({', '.join(self.reads.values())}): its changes"


@dataclass(eq=False)
class Constant(Operator):
    """Rows that come from no table. The default is the one row of a SELECT without FROM."""

    source: str = "(select 1) c"

    strategy = "never changes"

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        values = {name: run.dialect.cast(name, kind) for name, kind in self.columns.items()}
        return f"select {listed(aliased(values))} from {self.source}"

    def changes(self, run: Evaluation) -> str | None:
        return None
