"""Runs a recipe's query again, on inputs as they were at some version."""

import dataclasses
import datetime as dt
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TypeVar

from tablewright.declarations.names import fold
from tablewright.engines.base import Relation
from tablewright.errors import DefinitionError, LimitError, QueryError
from tablewright.refresh import plan_cache
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.operators.operator import listed
from tablewright.refresh.plan import QueryPlan
from tablewright.refresh.recipes import Recipe
from tablewright.sql.recursion import deep_recursion
from tablewright.storage.database import Database
from tablewright.storage.diff import net_rows
from tablewright.storage.reads import rows_sql
from tablewright.storage.tables import StoredTable, physical_names
from tablewright.storage.transaction import Transaction

T = TypeVar("T")


class StagedFeed(Feed):
    """A table's rows in a temporary relation that has its physical column names."""

    def __init__(self, table: StoredTable, relation: str) -> None:
        super().__init__(table)
        self._relation = relation

    def rows(self, columns: Mapping[str, str], *, old: bool = False) -> str:
        return f"select {listed(self._named(columns))} from {self._relation}"


def stored_feed(table: StoredTable, version: int) -> Feed:
    """A table's stored rows at a version, under the columns that it had then."""
    return Feed(dataclasses.replace(table, layout_version=version), at=version)


class _QueryFailed(Exception):
    pass


class Remaker:
    """Runs recipes in one transaction. `failures` counts how often each has failed before."""

    def __init__(self, tx: Transaction, failures: Counter[str]) -> None:
        self.tx, self._failures = tx, failures

    def plan(self, recipe: Recipe, feeds: Mapping[str, Feed]) -> QueryPlan | None:
        """Plan the query for the feeds' columns. None for a function, or if they do not fit."""
        if recipe.node.query is None:
            return None
        columns = {fold(name): (name, feeds[fold(name)].table.types) for name in recipe.inputs}
        try:
            return plan_cache.get_plan(self.tx, recipe.node, tuple(recipe.inputs), columns).plan
        except (DefinitionError, LimitError):
            return None

    @deep_recursion()
    def rows(
        self,
        purpose: str,
        recipe: Recipe,
        plan: QueryPlan,
        table: StoredTable,
        feeds: Mapping[str, Feed],
        aside: Mapping[str, Feed],
    ) -> str | None:
        """Stage the query's rows under the table's physical columns. None if the query fails."""
        tx, attempt = self.tx, f"{purpose} {table.id} {recipe}"
        # The operators round as a refresh does, but can fail where the plain query does not.
        ways = [way for way in ("operators", "direct") if getattr(plan, way)]
        if self._failures[attempt] >= len(ways) or len(plan.columns) != len(table.columns):
            return None
        feeds = {**feeds, **{name: _without(recipe, name, feeds, q) for name, q in aside.items()}}
        now = dt.datetime.fromisoformat(recipe.now) if recipe.now else dt.datetime.now(dt.UTC)
        try:
            tx.session.set_zone(recipe.tz)
            if ways[self._failures[attempt]] == "operators":
                rows = plan.recomputed(Evaluation(tx.session, dict(feeds), {}, has_state=False))
            else:
                rows = plan.over(plan.direct or "", feeds, tx.dialect, now)
            # An earlier release may have given the columns other types.
            typed = ", ".join(
                f"{tx.dialect.cast(c.physical, c.type)} as {c.physical}" for c in table.columns
            )
            names = physical_names(table.columns)
            staged = tx.session.temp(f"select {typed} from ({rows}) q({names})")
        except QueryError:
            raise _QueryFailed(attempt) from None
        tx.session.set_zone(tx.tz)
        return staged.sql


def in_transaction(db: Database, work: Callable[[Remaker], T], message: str | None = None) -> T:
    """Do the work in one transaction. A query that fails aborts it, so it then starts again."""
    failures: Counter[str] = Counter()

    def attempt() -> T:
        with db.write(message=message) as tx:
            return work(Remaker(tx, failures))

    while True:
        try:
            return db.retrying(attempt)
        except _QueryFailed as failed:
            failures[failed.args[0]] += 1


def difference(table: StoredTable, version: int, rows: str) -> Relation:
    """The rows in which a staged relation differs from the table as stored at a version."""
    snap, names = table.snapshot, [column.physical for column in table.columns]
    signed = (
        f"select *, 1 as weight from {rows} union all "
        f"select *, -1 from ({rows_sql(table, snap.dialect, version)}) q({listed(names)})"
    )
    return snap.session.temp(net_rows(signed, names, "weight"))


def _without(recipe: Recipe, name: str, feeds: Mapping[str, Feed], aside: Feed) -> Feed:
    from tablewright.refresh.enforcement.filtered_feed import FilteredFeed

    return FilteredFeed(
        feeds[name], aside, feeds[name].table.key, recipe.node.contract.by_input[name]
    )
