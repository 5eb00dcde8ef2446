"""Reading a source table."""

from __future__ import annotations

from dataclasses import dataclass

from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import Estimate, Operator, listed


@dataclass(eq=False)
class Scan(Operator):
    """`reads` maps each of the plan's names to the table's own."""

    table: str
    reads: dict[str, str]

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return run.feed(self.table).rows(self.reads, old=old)

    def changes(self, run: Evaluation) -> str | None:
        feed = run.feed(self.table)
        return feed.changes(self.reads) if feed.changed else None

    def keep(self, needed: set[str]) -> set[str]:
        self.reads = {name: own for name, own in self.reads.items() if name in needed}
        return super().keep(needed)

    def estimate(self, run: Evaluation) -> Estimate:
        feed = run.feed(self.table)
        return Estimate(feed.size, feed.changed)

    def origin(self, column: str) -> tuple[str, str] | None:
        return self.table, self.reads[column]

    def describe(self) -> str:
        return f"scan {self.table} ({', '.join(self.reads.values())}): its changes"


@dataclass(eq=False)
class Constant(Operator):
    """Rows that come from no table. By default the one that a SELECT without FROM starts from."""

    source: str = "(select 1) c"

    strategy = "never changes"

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        values = (
            f"{run.dialect.cast(name, kind)} as {name}" for name, kind in self.columns.items()
        )
        return f"select {listed(values)} from {self.source}"

    def changes(self, run: Evaluation) -> str | None:
        return None
