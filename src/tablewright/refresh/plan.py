"""A planned query. It is plain data, kept in the store so that later processes plan nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tablewright.declarations.names import fold
from tablewright.refresh.operators.aggregate import Aggregate
from tablewright.refresh.operators.join import Join
from tablewright.refresh.operators.limit import Limit
from tablewright.refresh.operators.lookup import Lookup
from tablewright.refresh.operators.operator import Operator, Stateful
from tablewright.refresh.operators.scan import Constant, Scan
from tablewright.refresh.operators.select import Select
from tablewright.refresh.operators.union import Union
from tablewright.refresh.operators.window import Window
from tablewright.sql.recursion import deep_recursion

if TYPE_CHECKING:
    import datetime as dt

    from tablewright.engines.dialect import Dialect
    from tablewright.refresh.feeds import Feed
    from tablewright.refresh.operators.evaluation import Evaluation
    from tablewright.storage.tables import StoredTable

# Raise this when operators or their state change shape. Stored plans are then made again.
PLAN_FORMAT = 1
CLOCK = "tw_clock"
STATE_PREFIX = "operator_"
_TIMES = ("date", "timestamp", "timestamptz")
_OPERATORS: dict[str, type[Operator]] = {
    kind.__name__: kind
    for kind in (Aggregate, Constant, Join, Limit, Lookup, Scan, Select, Union, Window)
}


@dataclass
class QueryPlan:
    """`operators` has inputs before their readers, and is empty if `reason` rules maintaining out.

    `sql` is the query in DuckDB's dialect. `direct` is the query for the store's engine, over
    the relations that `over` defines. `clock` queries the values it takes from the time.
    """

    columns: dict[str, str]
    reads: dict[str, list[str]]
    sql: str
    direct: str | None
    operators: list[Operator] = field(default_factory=list)
    reason: str | None = None
    clock: str | None = None
    repeatable: bool = True

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.reads)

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
    def bulk(self) -> int:
        """The operators and accumulators in its SQL, where shared ones are written repeatedly."""
        sizes: dict[Operator, int] = {}
        for operator in self.operators:
            own = len(operator.slots) if isinstance(operator, Aggregate) else 0
            sizes[operator] = 1 + own + sum(sizes[source] for source in operator.inputs)
        return sizes[self.root]

    @property
    def settled(self) -> bool:
        return all(operator.settled for operator in self.operators)

    @property
    def top_aggregate(self) -> Aggregate | None:
        """The aggregate from which the result comes directly. Nothing else reads its state."""
        top = self.root if self.operators else None
        while isinstance(top, Select):
            top = top.inputs[0]
        return top if isinstance(top, Aggregate) else None

    @deep_recursion()
    def time_bucket(self, source: str, column: str) -> str | None:
        """The key of the top aggregate that is a time computed from this column alone."""
        top = self.top_aggregate
        for key, kind in top.keys.items() if top else ():
            origin = [fold(part) for part in (top and top.origin(key)) or ()]
            if kind in _TIMES and origin == [fold(source), fold(column)]:
                return key
        return None

    def states(self, table: StoredTable) -> dict[Operator, str]:
        return {op: table.state(f"{STATE_PREFIX}{n}") for n, op in enumerate(self.stateful)}

    @deep_recursion()
    def recomputed(self, run: Evaluation) -> str:
        """A query for the result from scratch, which leaves the stored state as it is."""
        for operator in self.stateful:
            run.states[operator] = run.temp(operator.computed(run)).sql
        return self.root.rows(run)

    def typed(self, rows: str, dialect: Dialect) -> str:
        """A query for the result, given the table's column names and types by position."""
        positions = [f"r{position}" for position in range(len(self.columns))]
        items = [
            f"{dialect.cast(position, kind)} as {dialect.quote(name)}"
            for position, (name, kind) in zip(positions, self.columns.items(), strict=True)
        ]
        return f"select {', '.join(items)} from ({rows}) q({', '.join(positions)})"

    def over(
        self, query: str, feeds: Mapping[str, Feed], dialect: Dialect, now: dt.datetime
    ) -> str:
        """`direct` or `clock`, with its sources and the time filled in."""
        relations = [f"{CLOCK} as (select {dialect.literal(now)} as instant)"]
        for position, (table, columns) in enumerate(self.reads.items()):
            rows = feeds[fold(table)].rows({dialect.quote(name): name for name in columns})
            relations.append(f"{source_name(position)} as not materialized ({rows})")
        return f"with {', '.join(relations)} select * from ({query}) q"

    def to_json(self) -> dict[str, Any]:
        positions = {operator: position for position, operator in enumerate(self.operators)}
        operators = [
            {f.name: getattr(operator, f.name) for f in fields(operator)}
            | {"inputs": [positions[i] for i in operator.inputs], "is": type(operator).__name__}
            for operator in self.operators
        ]
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"operators": operators}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> QueryPlan:
        operators: list[Operator] = []
        for stored in document["operators"]:
            values = stored | {"inputs": [operators[position] for position in stored["inputs"]]}
            operators.append(_OPERATORS[values.pop("is")](**values))
        return cls(**{**document, "operators": operators})


def source_name(position: int) -> str:
    return f"tw_source_{position}"
