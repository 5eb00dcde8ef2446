"""Drops the accumulators of time buckets behind the watermark, to keep the state bounded."""

import math
from dataclasses import dataclass
from datetime import UTC
from functools import lru_cache

from sqlglot import exp

from tablewright.declarations.durations import UNIT_SECONDS
from tablewright.declarations.names import fold
from tablewright.refresh.enforcement.lateness import Lateness
from tablewright.refresh.step import Step
from tablewright.sql.parse import parse

_DAY = UNIT_SECONDS["day"]
_SHORTEST = UNIT_SECONDS | {"month": 28 * _DAY, "quarter": 89 * _DAY, "year": 365 * _DAY}


@dataclass(frozen=True)
class RetentionReport:
    """`open` buckets hold `rows` accumulators between them, and `dropped` were just closed.

    `bound` is the most that can be open: those within the delay, and any ahead of the watermark.
    """

    source: str
    column: str
    open: int
    dropped: int
    bound: int
    rows: int

    def __str__(self) -> str:
        buckets = f"{self.open} open buckets of at most {self.bound}, {self.dropped} dropped"
        return f"{self.source}.{self.column}: {buckets}"


def close_buckets(step: Step, lateness: Lateness) -> RetentionReport | None:
    """Close the finished buckets. Return None if the query does not group by that time."""
    source, column = lateness.source, lateness.condition.column
    plan, session, dialect = step.plan, step.tx.session, step.tx.dialect
    cutoff = lateness.watermark.cutoff(lateness.arrivals.delay)
    bucket = plan.time_bucket(source.name, column) if plan else None
    if plan is None or plan.top_aggregate is None or bucket is None or cutoff is None:
        return None
    state = plan.states(step.tx.table(step.node.name))[plan.top_aggregate]
    latest = lateness.watermark.latest
    if latest and lateness.arrivals.type == "timestamptz":
        cutoff, latest = cutoff.replace(tzinfo=UTC), latest.replace(tzinfo=UTC)
    ahead = f"{bucket} > {dialect.literal(latest)}"
    buckets = f"count(distinct {bucket})"
    counts = f"select {buckets}, {buckets} filter (where {ahead}), count(*) from {state}"
    before = session.value(counts)
    # A bucket is over by the cutoff if a later bucket has begun by then.
    begun = f"{bucket} <= {dialect.literal(cutoff)} and not ({step.closed or 'false'})"
    if floor := session.value(f"select cast(max({bucket}) as text) from {state} where {begun}"):
        kind = plan.top_aggregate.keys[bucket]
        step.closed = f"{bucket} < {dialect.cast(dialect.text(floor), kind)}"
    if step.closed:
        session.execute(f"delete from {state} where {step.closed}")
    [(still_open, beyond, rows)] = session.fetch(counts)
    width = _narrowest_bucket(plan.sql, fold(column), source.types[column])
    bound = math.ceil(lateness.condition.seconds / width) + 1 + beyond
    return RetentionReport(source.name, column, still_open, before - still_open, bound, rows)


@lru_cache(maxsize=256)
def _narrowest_bucket(sql: str, column: str, type_name: str) -> float:
    """The least time, in seconds, that one of the query's buckets of this column can span."""
    widths: list[float] = []
    for node in parse(sql).find_all(
        exp.DateTrunc, exp.TimestampTrunc, exp.DateBin, exp.Cast, exp.Date
    ):
        if not any(fold(found.name) == column for found in node.find_all(exp.Column)):
            continue
        if isinstance(node, exp.DateBin):
            widths += _span(node.this.text("unit"), node.this.name)
        elif isinstance(node, exp.DateTrunc | exp.TimestampTrunc):
            widths += _span(node.text("unit"), "1")
        elif isinstance(node, exp.Date) or node.is_type("date"):
            inside = node.this.find(exp.DateTrunc, exp.TimestampTrunc, exp.DateBin)
            widths += [] if inside else [_DAY]
    finest = _DAY if type_name == "date" else 1e-6
    return max(min(widths, default=finest), finest)


def _span(unit: str, count: str) -> list[float]:
    seconds = _SHORTEST.get(unit.lower().removesuffix("s"))
    return [seconds * int(count)] if seconds and count.isdecimal() else [0]
