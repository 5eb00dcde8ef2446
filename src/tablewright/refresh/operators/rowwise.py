"""The operators that treat each row on its own: scans, constants, SELECT and UNION ALL."""

from dataclasses import dataclass, field

from tablewright.declarations.names import fold
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import (
    Estimate,
    Expression,
    Operator,
    aliased,
    columns_of,
    listed,
    select_items,
    union_all,
)


@dataclass(eq=False)
class Scan(Operator):
    """Reads a source table. `reads` maps the plan's column names to the table's."""

    table: str
    reads: dict[str, str]

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return run.feeds[fold(self.table)].rows(self.reads, old=old)

    def changes(self, run: Evaluation) -> str | None:
        feed = run.feeds[fold(self.table)]
        return feed.changes(self.reads) if feed.changed else None

    def prune(self, needed: set[str]) -> set[str]:
        self.reads = {name: own for name, own in self.reads.items() if name in needed}
        return super().prune(needed)

    def estimate(self, run: Evaluation) -> Estimate:
        feed = run.feeds[fold(self.table)]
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


@dataclass(eq=False)
class Select(Operator):
    """Computes `values` and passes other columns through. Each row is repeated `copies` times."""

    values: dict[str, Expression] = field(default_factory=dict)
    where: Expression | None = None
    copies: Expression | None = None

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return self._apply(run, self.inputs[0].rows(run, old=old), [])

    def changes(self, run: Evaluation) -> str | None:
        changes = run.changes(self.inputs[0])
        return changes and self._apply(run, changes, ["w"])

    def prune(self, needed: set[str]) -> set[str]:
        self.values = {name: sql for name, sql in self.values.items() if name in needed}
        return super().prune(needed) | columns_of(*self.values.values(), self.where, self.copies)

    def origin(self, column: str) -> tuple[str, str] | None:
        names = self.values[column].columns if column in self.values else [column]
        return super().origin(names[0]) if len(names) == 1 else None

    def describe(self) -> str:
        return f"{'filter' if self.where else 'project'}: {self.strategy}"

    def _apply(self, run: Evaluation, rows: str, sign: list[str]) -> str:
        items = select_items(self.columns, self.values)
        repeat = [f"{run.dialect.series(self.copies.sql)} as copy_"] if self.copies else []
        where = f" where {self.where}" if self.where else ""
        sql = f"select {listed(items, sign, repeat)} from ({rows}) i{where}"
        return f"select {listed(self.columns, sign)} from ({sql}) i" if repeat else sql


@dataclass(eq=False)
class Union(Operator):
    """Concatenates inputs with the same columns. Other set operations are counts over this."""

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return union_all(source.rows(run, old=old) for source in self.inputs)

    def changes(self, run: Evaluation) -> str | None:
        return union_all(filter(None, map(run.changes, self.inputs))) or None
