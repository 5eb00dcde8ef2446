"""The plan of a derived query. It is stored as JSON, so that later processes need no planner."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any

from tablewright.declarations.names import fold
from tablewright.declarations.types import DATES
from tablewright.engines.dialect import Dialect
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.accumulators import ACCUMULATORS
from tablewright.refresh.operators.aggregate import Aggregate, Formula
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.join import Join
from tablewright.refresh.operators.limit import Limit
from tablewright.refresh.operators.lookup import Lookup
from tablewright.refresh.operators.operator import Expression, Operator, Stateful
from tablewright.refresh.operators.rowwise import Constant, Scan, Select, Union
from tablewright.refresh.operators.window import Window
from tablewright.sql.recursion import deep_recursion
from tablewright.storage.tables import StoredTable

CLOCK = "tw_clock"
STATE_PREFIX = "operator_"
_OPERATORS = (Aggregate, Constant, Join, Limit, Lookup, Scan, Select, Union, Window)
_STORED_CLASSES = {cls.__name__: cls for cls in (*_OPERATORS, *ACCUMULATORS, Expression, Formula)}


@dataclass
class QueryPlan:
    """A query's operators, inputs first. There are none if `reason` says it is not maintained.

    `sql` is the query in DuckDB's dialect. `direct` is the whole query for the store's engine, and
    `clock` selects the values that it takes from the time. Both are run through `over`. A
    `volatile` query gives other rows each time. `sums` are the columns narrowed to bigint.
    """

    columns: dict[str, str]
    reads: dict[str, list[str]]
    sql: str
    direct: str | None
    operators: list[Operator] = field(default_factory=list)
    reason: str | None = None
    clock: str | None = None
    volatile: bool = False
    sums: list[str] = field(default_factory=list)

    @property
    def root(self) -> Operator:
        return self.operators[-1]

    @property
    def stateful(self) -> list[Stateful]:
        return [operator for operator in self.operators if isinstance(operator, Stateful)]

    @cached_property
    def used(self) -> dict[str, list[str]]:
        """For each source, the columns on which the result depends."""
        if not self.operators:
            return self.reads
        used: dict[str, list[str]] = {table: [] for table in self.reads}
        for scan in self.operators:
            if isinstance(scan, Scan):
                used[scan.table] += [c for c in scan.reads.values() if c not in used[scan.table]]
        return used

    @cached_property
    def sql_size(self) -> int:
        """The number of operators and accumulators in its SQL, counting each use of one."""
        sizes: dict[Operator, int] = {}
        for operator in self.operators:
            own = len(operator.accumulators) if isinstance(operator, Aggregate) else 0
            sizes[operator] = 1 + own + sum(sizes[source] for source in operator.inputs)
        return sizes[self.root]

    @property
    def deterministic(self) -> bool:
        return all(operator.deterministic for operator in self.operators)

    @property
    def top_aggregate(self) -> Aggregate | None:
        """The aggregate that feeds the result directly. Nothing else reads its state."""
        top = self.root if self.operators else None
        while isinstance(top, Select):
            top = top.inputs[0]
        return top if isinstance(top, Aggregate) else None

    @deep_recursion()
    def time_bucket(self, source: str, column: str) -> str | None:
        """Return the top aggregate's key that is a time computed from this column alone."""
        top = self.top_aggregate
        for key, kind in top.keys.items() if top else ():
            origin = [fold(part) for part in (top and top.origin(key)) or ()]
            if kind in DATES and origin == [fold(source), fold(column)]:
                return key
        return None

    def states(self, table: StoredTable) -> dict[Operator, str]:
        return {op: table.state(f"{STATE_PREFIX}{n}") for n, op in enumerate(self.stateful)}

    @deep_recursion()
    def recomputed(self, run: Evaluation) -> str:
        """Return a query for the result from scratch, without changing the stored state."""
        for operator in self.stateful:
            run.states[operator] = run.temp(operator.computed(run)).sql
        return self.root.rows(run)

    def typed(self, rows: str, dialect: Dialect) -> str:
        """Give the columns of `rows` the result's names and types, by position."""
        positions = [f"r{position}" for position in range(len(self.columns))]
        items = [
            f"{dialect.cast(position, kind)} as {dialect.quote(name)}"
            for position, (name, kind) in zip(positions, self.columns.items(), strict=True)
        ]
        return f"select {', '.join(items)} from ({rows}) q({', '.join(positions)})"

    def over(
        self, query: str, feeds: Mapping[str, Feed], dialect: Dialect, now: dt.datetime
    ) -> str:
        """Return `direct` or `clock` with its sources and the current time filled in."""
        relations = [f"{CLOCK} as (select {dialect.literal(now)} as instant)"]
        for position, (table, columns) in enumerate(self.reads.items()):
            rows = feeds[fold(table)].rows({dialect.quote(name): name for name in columns})
            relations.append(f"{source_name(position)} as not materialized ({rows})")
        return f"with {', '.join(relations)} select * from ({query}) q"

    def to_json(self) -> dict[str, Any]:
        positions = {operator: position for position, operator in enumerate(self.operators)}
        operators = [
            _encoded(operator) | {"inputs": [positions[source] for source in operator.inputs]}
            for operator in self.operators
        ]
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"operators": operators}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> QueryPlan:
        operators = _decoded(document["operators"])
        for operator in operators:
            operator.inputs = [operators[position] for position in operator.inputs]
        return cls(**{**document, "operators": operators})


def _encoded(value: Any) -> Any:
    """Return an operator as JSON values, without its inputs. The key `is` names a class."""
    if is_dataclass(value):
        value = {"is": type(value).__name__, **vars(value)}
    if isinstance(value, dict):
        return {key: _encoded(item) for key, item in value.items() if key != "inputs"}
    return [_encoded(item) for item in value] if isinstance(value, list) else value


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        items = {key: _decoded(item) for key, item in value.items()}
        return _STORED_CLASSES[items.pop("is")](**items) if "is" in items else items
    return [_decoded(item) for item in value] if isinstance(value, list) else value


def source_name(position: int) -> str:
    return f"tw_source_{position}"
