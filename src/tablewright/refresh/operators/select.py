"""The operator that filters rows and computes columns."""

from __future__ import annotations

from dataclasses import dataclass, field

from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import (
    Expression,
    Operator,
    columns_of,
    listed,
    select_items,
)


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
