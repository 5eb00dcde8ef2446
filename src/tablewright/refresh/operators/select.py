"""Filtering and computing columns, row by row."""

from __future__ import annotations

from dataclasses import dataclass, field

from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import Operator, listed, mentioned


@dataclass(eq=False)
class Select(Operator):
    """Columns without an entry in `values` pass through. `copies` says how often a row repeats."""

    values: dict[str, str] = field(default_factory=dict)
    where: str | None = None
    copies: str | None = None

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return self._over(run, self.inputs[0].rows(run, old=old), [])

    def changes(self, run: Evaluation) -> str | None:
        changes = run.changes(self.inputs[0])
        return changes and self._over(run, changes, ["w"])

    def keep(self, needed: set[str]) -> set[str]:
        self.values = {name: sql for name, sql in self.values.items() if name in needed}
        return super().keep(needed) | mentioned(*self.values.values(), self.where, self.copies)

    def origin(self, column: str) -> tuple[str, str] | None:
        names = mentioned(self.values.get(column, column))
        return super().origin(names.pop()) if len(names) == 1 else None

    def describe(self) -> str:
        return f"{'filter' if self.where else 'project'}: {self.strategy}"

    def _over(self, run: Evaluation, rows: str, sign: list[str]) -> str:
        items = [f"{self.values[c]} as {c}" if c in self.values else c for c in self.columns]
        repeat = [f"{run.dialect.series(self.copies)} as copy_"] if self.copies else []
        where = f" where {self.where}" if self.where else ""
        sql = f"select {listed(items, sign, repeat)} from ({rows}) i{where}"
        return f"select {listed(self.columns, sign)} from ({sql}) i" if repeat else sql
