"""The operator for UNION ALL. The other set operations are planned as counts over it."""

from __future__ import annotations

from dataclasses import dataclass

from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import Operator, union_all


@dataclass(eq=False)
class Union(Operator):
    """Concatenates inputs that all have its columns, in its order."""

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return union_all(source.rows(run, old=old) for source in self.inputs)

    def changes(self, run: Evaluation) -> str | None:
        return union_all(filter(None, map(run.changes, self.inputs))) or None
