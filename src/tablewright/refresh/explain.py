"""`explain`: describes how a derived table is maintained, in words and in SQL."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.engines.base import Relation, Session
from tablewright.engines.dialect import Dialect
from tablewright.refresh import graph, plan_cache, records
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import Operator, listed
from tablewright.refresh.plan import QueryPlan
from tablewright.sql.recursion import deep_recursion
from tablewright.storage.database import Database
from tablewright.storage.snapshot import Snapshot


class Explanation(str):
    """Text that a notebook shows without quotes or escapes."""

    __repr__ = str.__str__


@deep_recursion()
def explain(db: Database, node: Any, known: Iterable[Derived] = ()) -> str:
    """Describe each operator's strategy or the reason to recompute, and the SQL. Read-only."""
    with db.read() as snap:
        nodes = graph.resolve(snap, [node], known)
        coming: dict[str, tuple[str, dict[str, str]]] = {}
        for key, found in nodes.items():
            if found.error is not None:
                raise found.error
            plan = None
            if found.declaration.query is not None:
                plan = plan_cache.get_plan(snap, found.declaration, found.inputs, coming).plan
                coming[key] = found.declaration.name, plan.columns
        lines = [f"{found.declaration.name}: {_freshness(snap, found.declaration)}"]
        record = records.load(snap, found.declaration.name)
        if record and record.failure and not record.gave_up:
            lines.append(f"Its last change was recomputed, because {record.failure}")
        lines += _query_lines(plan, snap.dialect) if plan else _function_lines(found.declaration)
    return Explanation("\n".join(lines))


def _freshness(snap: Snapshot, node: Derived) -> str:
    record = records.load(snap, node.name)
    if record is None:
        return "not computed yet"
    if record.fingerprint != node.fingerprint:
        return "its definition changed, so the next refresh recomputes it"
    if record.is_from_earlier_release and node.query:
        return "an earlier release computed it, so the next refresh recomputes it"
    behind = [n for n, c in record.sources.items() if snap.head(c.id).version > c.version]
    read = ", ".join(f"{name}@v{cursor.version}" for name, cursor in record.sources.items())
    lag = f"; behind {', '.join(behind)}" if behind else ""
    return f"computed from {read or 'no table'}{lag}"


def _function_lines(node: Derived) -> list[str]:
    if not node.partition_by:
        return ["Recomputed when an input changes: the function has no partition_by."]
    return [f"Maintained: the function is called for each touched {', '.join(node.partition_by)}."]


def _query_lines(plan: QueryPlan, dialect: Dialect) -> list[str]:
    lines = [f"Columns: {', '.join(f'{name} {kind}' for name, kind in plan.columns.items())}"]
    if not plan.operators:
        when = "an input changes" + (" or the clock's value moves" if plan.clock else "")
        why = (plan.reason or "").rstrip(".")
        return [*lines, f"Recomputed when {when}: {why}.", "", "SQL:", plan.direct or ""]
    session = _RecordingSession(dialect)
    feeds = {fold(name): cast(Feed, _PlaceholderFeed(name, dialect)) for name in plan.reads}
    states: dict[Operator, str] = {op: f"state_{n}" for n, op in enumerate(plan.stateful)}
    run = Evaluation(cast(Session, session), feeds, states, forced=True)
    session.execute(run.changes(plan.root) or "")
    lines += ["Maintained from the changes:", *_tree_lines(plan.root, set())]
    lines += ["", "SQL when every input has changed. The last query gives the rows to add (w = 1)"]
    lines += ["and remove (w = -1):"]
    return lines + [f"{statement};" for statement in session.statements if statement]


def _tree_lines(operator: Operator, shown: set[Operator]) -> Iterator[str]:
    again = operator in shown
    shown.add(operator)
    yield f"  {operator.describe()}{' (shared, as above)' if again else ''}"
    for source in () if again else operator.inputs:
        yield from (textwrap.indent(line, "  ") for line in _tree_lines(source, shown))


class _RecordingSession:
    """A fake session that records statements without running them."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.statements: list[str] = []

    def execute(self, sql: str) -> int:
        self.statements.append(sql)
        return 1

    def temp(self, select: str) -> Relation:
        name = f"step_{len(self.statements) + 1}"
        return Relation(name, self.execute(f"create temp table {name} as {select}"))

    def fetch(self, sql: str) -> list[tuple[int, ...]]:
        return [(self.execute(sql),) * 4]

    value = execute


class _PlaceholderFeed:
    size = changed = 1

    def __init__(self, name: str, dialect: Dialect) -> None:
        self._name, self._quote = name, dialect.quote

    def rows(self, columns: Mapping[str, str], *, old: bool = False) -> str:
        return self._select(columns, [], " before" if old else "")

    def changes(self, columns: Mapping[str, str]) -> str:
        return self._select(columns, ["w"], " changes")

    def _select(self, columns: Mapping[str, str], sign: list[str], suffix: str) -> str:
        named = (f"{self._quote(own)} as {name}" for name, own in columns.items())
        return f"select {listed(named, sign)} from {self._quote(self._name + suffix)}"
