"""The operator for an inner join of any number of inputs."""

from collections.abc import Iterable
from dataclasses import dataclass

from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import (
    Estimate,
    Expression,
    Operator,
    all_of,
    columns_of,
    listed,
    union_all,
)


@dataclass(eq=False)
class Join(Operator):
    """Joins each input's changes to earlier inputs' new rows and later inputs' old rows."""

    conditions: list[Expression]

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        relations = [source.rows(run, old=old) for source in self.inputs]
        return _joined(self.columns, relations, self.conditions)

    def changes(self, run: Evaluation) -> str | None:
        differences = {source: run.changes(source) for source in self.inputs}
        if not any(differences.values()):
            return None
        core = self._core(run, [source for source in self.inputs if differences[source]])
        available = {name for source in core for name in source.columns}
        inside = [test for test in self.conditions if columns_of(test) <= available]
        outside = [test for test in self.conditions if test not in inside]
        rest = [source.rows(run) for source in self.inputs if source not in core]
        if not rest:
            inside, passed = self.conditions, [*self.columns, "w"]
        else:
            passed = [*sorted(available & (set(self.columns) | columns_of(*outside))), "w"]
        terms = []
        for position, source in enumerate(core):
            if difference := differences[source]:
                earlier = [other.rows(run) for other in core[:position]]
                later = [other.rows(run, old=True) for other in core[position + 1 :]]
                terms.append(_joined(passed, [difference, *earlier, *later], inside))
        if not rest:
            return union_all(terms)
        joined: str | None = union_all(terms)
        if len(core) > 1 and any(run.is_large(s, times=10) for s in self.inputs if s not in core):
            # The engine overestimates the terms, and would hash the large inputs instead.
            joined = run.materialize(union_all(terms))
        return joined and _joined([*self.columns, "w"], [joined, *rest], outside)

    def prune(self, needed: set[str]) -> set[str]:
        return super().prune(needed) | columns_of(*self.conditions)

    def estimate(self, run: Evaluation) -> Estimate:
        parts = [run.estimate(source) for source in self.inputs]
        size = sum(part.size for part in parts)
        return Estimate(size, size * sum(part.work / max(part.size, 1) for part in parts))

    def _core(self, run: Evaluation, changed: list[Operator]) -> list[Operator]:
        """Return the inputs that each term joins. Small unchanged ones are joined once, afterwards.

        The largest come first, since old rows cost more to read than new ones.
        """
        order = sorted(self.inputs, key=lambda source: -run.estimate(source).size)
        large = run.estimate(order[0]).size / 8
        core = [s for s in order if s in changed or run.estimate(s).size > large]
        available = {name for source in core for name in source.columns}
        links = [names for names in map(columns_of, self.conditions) if names <= available]
        reached = set(core[0].columns)
        for source in core * len(core):
            if any(names & reached and names & set(source.columns) for names in links):
                reached |= set(source.columns)
        return core if reached == available else order


def _joined(columns: Iterable[str], relations: list[str], conditions: list[Expression]) -> str:
    tables = ", ".join(f"({sql}) j{index}" for index, sql in enumerate(relations))
    return f"select {listed(columns)} from {tables} where {all_of(conditions)}"
