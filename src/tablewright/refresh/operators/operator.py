"""The base classes of all operators, and the SQL fragments that they share.

An operator returns SQL for its current rows, its rows at the last refresh, and its changes: rows
with a column `w` that is 1 if the row was added and -1 if it was removed. Changes may hold pairs
that cancel. Column names are unique in a plan and need no quoting.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

if TYPE_CHECKING:
    from tablewright.refresh.operators.evaluation import Evaluation


@dataclass(frozen=True)
class Expression:
    """SQL for the store's engine, with the plan's columns that it reads."""

    sql: str
    columns: list[str]

    def __str__(self) -> str:
        return self.sql


class Estimate(NamedTuple):
    """The number of rows that a recompute would process, and that maintaining would."""

    size: float
    work: float


@dataclass(eq=False)
class Operator(ABC):
    inputs: list[Operator]
    columns: dict[str, str]

    strategy: ClassVar[str] = "delta rules"

    @abstractmethod
    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        """Return a query for the rows now, or with `old` at the last refresh."""

    @abstractmethod
    def changes(self, run: Evaluation) -> str | None:
        """Return a query for the signed changes, or None if there are known to be none."""

    def prune(self, needed: set[str]) -> set[str]:
        """Drop the columns that are not needed, and return those needed from the inputs."""
        self.columns = {name: kind for name, kind in self.columns.items() if name in needed}
        return needed

    def estimate(self, run: Evaluation) -> Estimate:
        parts = [run.estimate(source) for source in self.inputs]
        return Estimate(sum(part.size for part in parts), sum(part.work for part in parts))

    def origin(self, column: str) -> tuple[str, str] | None:
        """Return the source table and column that a column is computed from, if just one."""
        holders = [source for source in self.inputs if column in source.columns]
        return holders[0].origin(column) if len(holders) == 1 else None

    @property
    def deterministic(self) -> bool:
        """Whether the input alone decides the result, regardless of ties and rounding."""
        return True

    def describe(self) -> str:
        return f"{type(self).__name__.lower()}: {self.strategy}"


@dataclass(eq=False)
class Stateful(Operator):
    """An operator that keeps its last result, or its accumulators, in a state table."""

    @property
    @abstractmethod
    def state_columns(self) -> dict[str, str]: ...

    @abstractmethod
    def computed(self, run: Evaluation) -> str:
        """Return a query for the state from scratch, preferring stored ties and rounding."""

    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        return f"select {listed(self.columns)} from ({run.stored(self, old=old)}) i"

    def replace_result(
        self, run: Evaluation, keys: Mapping[str, str], touched: str, before: str, after: str
    ) -> str | None:
        """Replace the stored rows in the table `before` by those in `after`. Return the changes."""
        old, new = (f"select {listed(self.state_columns)} from {t}" for t in (before, after))
        run.replace_keys(self, keys, touched, before, old, new)
        sides = [signed(self.columns, before, -1), signed(self.columns, after, 1)]
        return run.materialize(run.net(self.columns, union_all(sides)))

    def rebuild(self, run: Evaluation) -> None:
        computed = self.computed(run)
        if run.has_state:
            computed = computed if self.deterministic else f"select * from {run.temp(computed).sql}"
            run.session.execute(f"delete from {run.states[self]}")
        run.session.execute(f"insert into {run.states[self]} {computed}")


def columns_of(*expressions: Expression | None) -> set[str]:
    return {name for expression in expressions if expression for name in expression.columns}


def all_of(tests: list[Expression]) -> Expression:
    sql = " and ".join(f"({test})" for test in tests) or "true"
    return Expression(sql, sorted(columns_of(*tests)))


def aliased(values: Mapping[str, Expression | str]) -> list[str]:
    return [f"{sql} as {name}" for name, sql in values.items()]


def select_items(columns: Iterable[str], values: Mapping[str, Expression | str]) -> list[str]:
    """Return a select-list item for each column: its entry in `values`, or else the column."""
    return [f"{values[name]} as {name}" if name in values else name for name in columns]


def listed(*groups: Iterable[str]) -> str:
    """Join items into a select list, with a dummy item if there are none."""
    return ", ".join(item for group in groups for item in group) or "1 as nothing_"


def union_all(queries: Iterable[str]) -> str:
    return " union all ".join(f"({query})" for query in queries)


def signed(columns: Iterable[str], source: str, sign: int) -> str:
    return f"select {listed(columns, [f'{sign} as w'])} from {source}"
