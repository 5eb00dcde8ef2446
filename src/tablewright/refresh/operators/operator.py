"""What every operator can do, and the few SQL shapes that they share.

An operator gives its rows as they are, its rows as they were at the last refresh, and the
difference: rows with a column `w` that is 1 for an added row and -1 for a removed one. A
difference may hold pairs that cancel. Column names are unique in a plan and need no quoting.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

if TYPE_CHECKING:
    from tablewright.refresh.operators.evaluation import Evaluation

_NAME = re.compile(r"\bx\d+_\w*")


class Estimate(NamedTuple):
    """Rows that a recompute would process, and rows that maintaining would."""

    size: float
    work: float


@dataclass(eq=False)
class Operator(ABC):
    inputs: list[Operator]
    columns: dict[str, str]

    strategy: ClassVar[str] = "delta rules"

    @abstractmethod
    def rows(self, run: Evaluation, *, old: bool = False) -> str:
        """A query for the rows now, or at the last refresh."""

    @abstractmethod
    def changes(self, run: Evaluation) -> str | None:
        """A query for the signed difference; None when there is known to be none."""

    def keep(self, needed: set[str]) -> set[str]:
        """Drop the columns that nobody needs, and give the names needed from the inputs."""
        self.columns = {name: kind for name, kind in self.columns.items() if name in needed}
        return needed

    def estimate(self, run: Evaluation) -> Estimate:
        parts = [run.estimate(source) for source in self.inputs]
        return Estimate(sum(part.size for part in parts), sum(part.work for part in parts))

    def origin(self, column: str) -> tuple[str, str] | None:
        """The one source table and column from which a column is computed, if there is one."""
        holders = [source for source in self.inputs if column in source.columns]
        return holders[0].origin(column) if len(holders) == 1 else None

    @property
    def settled(self) -> bool:
        """Whether the input alone fixes the result, with no tie or rounding left open."""
        return True

    def describe(self) -> str:
        return f"{type(self).__name__.lower()}: {self.strategy}"


@dataclass(eq=False)
class Stateful(Operator):
    """An operator with a private table, which remembers what it answered last time."""

    @property
    @abstractmethod
    def state_columns(self) -> dict[str, str]: ...

    @abstractmethod
    def computed(self, run: Evaluation) -> str:
        """The state from scratch, staying with the stored answer wherever that is still valid."""

    def rebuild(self, run: Evaluation) -> None:
        computed = self.computed(run)
        if run.remembers:
            computed = computed if self.settled else f"select * from {run.temp(computed).sql}"
            run.execute(f"delete from {run.state(self)}")
        run.execute(f"insert into {run.state(self)} {computed}")


def mentioned(*sql: str | None) -> set[str]:
    """The plan's columns that occur in some SQL."""
    return {name for text in sql for name in _NAME.findall(text or "")}


def listed(*groups: Iterable[str]) -> str:
    """A select list, which SQL does not allow to be empty."""
    return ", ".join(item for group in groups for item in group) or "1 as nothing_"


def union_all(queries: Iterable[str]) -> str:
    return " union all ".join(f"({query})" for query in queries)


def signed(columns: Iterable[str], source: str, sign: int) -> str:
    return f"select {listed(columns, [f'{sign} as w'])} from {source}"
