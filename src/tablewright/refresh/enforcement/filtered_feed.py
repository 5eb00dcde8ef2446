"""A feed of a source without its quarantined rows."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlglot import exp

from tablewright.contracts.expressions import aliases, columns_in, parse_expression, translated
from tablewright.declarations.conditions import Condition, Predicate, Unique
from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.refresh.enforcement import companions
from tablewright.refresh.enforcement.quarantine_query import COPY
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import listed, union_all
from tablewright.sql.analysis import bare
from tablewright.storage.snapshot import Snapshot


class FilteredFeed(Feed):
    """`source` less the rows of `aside`, the quarantine's feed over the same versions."""

    def __init__(
        self, source: Feed, aside: Feed, key: Iterable[str], conditions: Iterable[Condition]
    ) -> None:
        since = None if aside.since is None else source.since
        super().__init__(
            source.table, since, source.changed + aside.changed, source.pool, source.at
        )
        self._source, self._aside, self._key = source, aside, tuple(key)
        *columns, self._verdict = aside.table.types
        self._types = {name: aside.table.types[name] for name in columns}
        self._short = aliases(self._types)
        conditions = list(conditions)
        self._has_copies = not self._key and any(isinstance(c, Unique) for c in conditions)
        self._predicates = [
            c for c in conditions if isinstance(c, Predicate) and not _is_null_test(c)
        ]
        self._run = Evaluation(source.table.snapshot.session, {}, {})
        self._netted: dict[tuple[Any, ...], str] = {}

    @property
    def size(self) -> int:
        return self._source.size - self._aside.size

    def rows(self, columns: Mapping[str, str], *, old: bool = False) -> str:
        run, short = self._run, self._short
        columns = {alias: self._spelled(name) for alias, name in columns.items()}
        identity = self._key or tuple(self._types)
        guards = {name: self._guards(name) for name in columns.values()}
        tested = [n for ps in guards.values() for p in ps for n in columns_in(p.sql, self._types)]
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
        items = [
            f"{self._guarded(name, guards[name])} as {alias}" for alias, name in columns.items()
        ]
        return f"select {listed(items)} from ({union_all(parts)}) i"

    def changes(self, columns: Mapping[str, str]) -> str:
        """The changes are netted first, so that the query never evaluates a quarantined row."""
        read = self._aliased(map(self._spelled, columns.values()))
        if (wanted := tuple(read)) not in self._netted:
            sides = [self._source.changes(read)] if self._source.changed else []
            if self._aside.changed or not sides:
                sides.append(
                    f"select {listed(read, ['-w as w'])} from ({self._aside.changes(read)}) q"
                )
            self._netted[wanted] = self._run.temp(self._run.net(read, union_all(sides))).sql
        items = (
            f"{self._short[self._spelled(name)]} as {alias}" for alias, name in columns.items()
        )
        return f"select {listed(items, ['w'])} from {self._netted[wanted]} c"

    def _aliased(self, names: Iterable[str]) -> dict[str, str]:
        wanted = set(names)
        return {alias: name for name, alias in self._short.items() if name in wanted}

    def _spelled(self, name: str) -> str:
        return self._aside.table.column(name).name

    def _guards(self, column: str) -> list[Predicate]:
        return [p for p in self._predicates if column in columns_in(p.sql, self._types)]

    def _guarded(self, column: str, guards: list[Predicate]) -> str:
        """The column, or NULL where its value breaks a predicate.

        An engine may evaluate the query's filters before it drops the quarantined rows, and such a
        value could make a cast fail.
        """
        tests = [
            translated(parse_expression(p.sql), self._types, self._run.dialect) for p in guards
        ]
        passes = " and ".join(f"({test})" for test in tests)
        return (
            f"case when {passes} then {self._short[column]} end" if tests else self._short[column]
        )


def _is_null_test(predicate: Predicate) -> bool:
    tree = bare(parse_expression(predicate.sql))
    test = bare(tree.this) if isinstance(tree, exp.Not) else tree
    return isinstance(test, exp.Is) and isinstance(test.this, exp.Column)


def exclude_quarantined(
    snap: Snapshot, node: Derived, feeds: dict[str, Feed], version: int | None = None
) -> None:
    """Replace read-only feeds by ones without the rows in quarantine, now or at `version`."""
    aside = companions.companions(snap, node.name, companions.QUARANTINE)
    required = {fold(name): conditions for name, conditions in node.contract.requires.items()}
    for name, feed in feeds.items():
        if table := aside.get(feed.table.id):
            key = feed.table.layout_at(feed.at).key
            feeds[name] = FilteredFeed(feed, Feed(table, at=version), key, required[name])
