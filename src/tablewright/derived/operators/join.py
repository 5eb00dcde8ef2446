"""The inner join of any number of inputs."""

from __future__ import annotations

from dataclasses import dataclass

from tablewright.derived.operators.evaluation import SMALL, Evaluation
from tablewright.derived.operators.operator import (
    Estimate,
    Operator,
    listed,
    mentioned,
    union_all,
)


@dataclass(eq=False)
class Join(Operator):
    """One term for each changed input: its difference, earlier inputs new, later ones old."""

    conditions: list[str]

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return self._over([source.rows(run, old=old) for source in self.inputs], [])

    def changes(self, run: Evaluation) -> str | None:
        differences = {source: run.changes(source) for source in self.inputs}
        # Old rows cost more to read than new ones, so the largest inputs come first.
        order = sorted(self.inputs, key=lambda source: -run.estimate(source).size)
        terms = []
        for position, source in enumerate(order):
            difference = differences[source]
            if difference is None:
                continue
            others = [
                other.rows(run, old=index > position)
                for index, other in enumerate(order)
                if other is not source
            ]
            for part in self._parts(run, difference):
                terms.append(self._over([part, *others], ["w"]))
        return union_all(terms) or None

    def keep(self, needed: set[str]) -> set[str]:
        return super().keep(needed) | mentioned(*self.conditions)

    def estimate(self, run: Evaluation) -> Estimate:
        parts = [run.estimate(source) for source in self.inputs]
        size = sum(part.size for part in parts)
        return Estimate(size, size * sum(part.work / max(part.size, 1) for part in parts))

    def _parts(self, run: Evaluation, difference: str) -> list[str]:
        """DuckDB skips blocks outside the range of the joined keys.

        New rows tend to lie at one end of that range and removed ones at the other, so they skip
        most when joined separately.
        """
        if run.postgres or run.estimate(self).size < 20 * SMALL:
            return [difference]
        return [f"select * from ({difference}) d where w = {sign}" for sign in (1, -1)]

    def _over(self, relations: list[str], sign: list[str]) -> str:
        tables = ", ".join(f"({sql}) j{index}" for index, sql in enumerate(relations))
        where = " and ".join(f"({condition})" for condition in self.conditions) or "true"
        return f"select {listed(self.columns, sign)} from {tables} where {where}"
