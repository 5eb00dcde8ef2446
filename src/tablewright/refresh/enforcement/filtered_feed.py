"""A feed of a source without its quarantined rows."""

from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from tablewright.contracts.expressions import aliases, columns_in, parse_expression, translated
from tablewright.declarations.conditions import Condition, Predicate, Unique
from tablewright.declarations.derived import Derived
from tablewright.refresh.enforcement import companions
from tablewright.refresh.enforcement.quarantine_query import COPY
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import listed, union_all
from tablewright.sql.analysis import bare
from tablewright.storage.snapshot import Snapshot


class FilteredFeed(Feed):
    """The rows of `source` that are not in `aside`, its quarantine at the same versions."""

    def __init__(
        self, source: Feed, aside: Feed, key: Iterable[str], conditions: Sequence[Condition]
    ) -> None:
        since = None if aside.since is None else source.since
        changed = source.changed + aside.changed
        super().__init__(source.table, since, changed, source.pool, source.at)
        self._source, self._aside, self._key = source, aside, tuple(key)
        *columns, self._verdict = aside.table.types
        self._types = {name: aside.table.types[name] for name in columns}
        self._short = aliases(self._types)
        self._has_copies = not self._key and any(isinstance(c, Unique) for c in conditions)
        self._predicates = [
            c.sql for c in conditions if isinstance(c, Predicate) and not _is_null_test(c)
        ]
        self._run = Evaluation(source.table.snapshot.session, {}, {})
        self._netted: dict[tuple[str, ...], str] = {}

    @property
    def size(self) -> int:
        return self._source.size - self._aside.size

    def rows(self, columns: Mapping[str, str], *, old: bool = False) -> str:
        run, short, columns = self._run, self._short, self._spelled(columns)
        identity = self._key or tuple(self._types)
        guards = [sql for name in columns.values() for sql in self._guards(name)]
        tested = [name for sql in guards for name in columns_in(sql, self._types)]
        read = self._aliased([*identity, *columns.values(), *tested])
        same = run.same({short[n]: self._types[n] for n in identity}, "i", "k", nulls=not self._key)
        aside = self._aside.rows(self._aliased(identity), old=old)
        parts = [run.matching(self._source.rows(read, old=old), aside, same, found=False)]
        if self._has_copies:
            judged = self._aside.rows(read | {"v": self._verdict}, old=old)
            only_copies = f"bool_and(v = {run.dialect.text(COPY)})"
            parts.append(
                f"select {listed(read)} from ({judged}) q "
                f"group by {listed(read)} having {only_copies}"
            )
        items = [f"{self._guarded(name)} as {alias}" for alias, name in columns.items()]
        return f"select {listed(items)} from ({union_all(parts)}) i"

    def changes(self, columns: Mapping[str, str]) -> str:
        """The changes are netted first, so that the query never evaluates a quarantined row."""
        columns = self._spelled(columns)
        read = self._aliased(columns.values())
        if (wanted := tuple(read)) not in self._netted:
            sides = [self._source.changes(read)] if self._source.changed else []
            if self._aside.changed or not sides:
                aside = self._aside.changes(read)
                sides.append(f"select {listed(read, ['-w as w'])} from ({aside}) q")
            self._netted[wanted] = self._run.temp(self._run.net(read, union_all(sides))).sql
        items = (f"{self._short[name]} as {alias}" for alias, name in columns.items())
        return f"select {listed(items, ['w'])} from {self._netted[wanted]} c"

    def _aliased(self, names: Iterable[str]) -> dict[str, str]:
        wanted = set(names)
        return {alias: name for name, alias in self._short.items() if name in wanted}

    def _spelled(self, columns: Mapping[str, str]) -> dict[str, str]:
        return {alias: self._aside.table.column(name).name for alias, name in columns.items()}

    def _guards(self, column: str) -> list[str]:
        return [sql for sql in self._predicates if column in columns_in(sql, self._types)]

    def _guarded(self, column: str) -> str:
        """The column, or NULL where its value breaks a predicate.

        An engine may evaluate the query's filters before it drops the quarantined rows, and such a
        value could make a cast fail.
        """
        dialect, short = self._run.dialect, self._short[column]
        tests = [translated(sql, self._types, dialect) for sql in self._guards(column)]
        passes = " and ".join(f"({test})" for test in tests)
        return f"case when {passes} then {short} end" if tests else short


def _is_null_test(predicate: Predicate) -> bool:
    tree = bare(parse_expression(predicate.sql))
    test = bare(tree.this) if isinstance(tree, exp.Not) else tree
    return isinstance(test, exp.Is) and isinstance(test.this, exp.Column)


def exclude_quarantined(snap: Snapshot, node: Derived, feeds: dict[str, Feed]) -> None:
    """Replace read-only feeds by ones without the rows in quarantine."""
    aside = companions.companions(snap, node.name, companions.QUARANTINE)
    for name, feed in feeds.items():
        if table := aside.get(feed.table.id):
            key = feed.table.layout_at(feed.at).key
            feeds[name] = FilteredFeed(feed, Feed(table), key, node.contract.by_input[name])
