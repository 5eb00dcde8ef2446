"""Runs a derived table's query once, on its inputs as a read sees them. It stores nothing."""

import dataclasses
from collections.abc import Mapping
from datetime import datetime

from tablewright.contracts.expressions import bind
from tablewright.declarations.conditions import ArrivesWithin, Overall, References
from tablewright.declarations.derived import Derived
from tablewright.declarations.names import fold
from tablewright.errors import DefinitionError, QueryError, SchemaError
from tablewright.refresh import plan_cache
from tablewright.refresh.as_of.ancestry import Derivation
from tablewright.refresh.enforcement.filtered_feed import FilteredFeed
from tablewright.refresh.enforcement.quarantine_query import ReferencedTable, quarantine_query
from tablewright.refresh.feeds import Feed
from tablewright.refresh.operators.evaluation import Evaluation
from tablewright.refresh.remaking import StagedFeed
from tablewright.storage.checks import shape_of
from tablewright.storage.reads import Viewpoint
from tablewright.storage.tables import Column, Layout, StoredTable, physical_names


class Rerun:
    def __init__(
        self, table: StoredTable, made: Derivation, view: Viewpoint, now: datetime
    ) -> None:
        self._table, self._node, self._now = table, made.node, now
        self._snap, self._version = table.snapshot, view.version
        self._require_repeatable(made)
        self._feeds = {
            name: _feed(source, source.layout_at(self._version), view.rows(source))
            for name, source in made.inputs.items()
        }
        self._aside: dict[str, Feed | None] = {}

    def rows(self) -> str:
        """Return a query for the result, which has at least the table's columns."""
        feeds = dict(self._feeds)
        for name, conditions in self._node.contract.by_input.items():
            if aside := self._quarantine(name):
                feeds[name] = FilteredFeed(feeds[name], aside, feeds[name].table.key, conditions)
        types, rows = self._run(self._node, feeds)
        if not self._table.layout_at(self._version).types.items() <= types.items():
            raise SchemaError(
                f"The inputs of {self._table.name} have changed their columns since it was "
                "refreshed. Refresh it, and read it as of the date again."
            )
        return rows

    def _require_repeatable(self, made: Derivation) -> None:
        name, contract = self._table.name, self._node.contract
        if self._node.query is None:
            raise DefinitionError(
                f"{name} is made by a Python function, so it cannot be read as of a date. Read "
                "its inputs as of that date, and call the function on them."
            )
        required = (condition for own in contract.requires.values() for condition in own)
        judges_arrival = any(isinstance(condition, ArrivesWithin) for condition in required)
        if (judges_arrival and contract.on_violation == "quarantine") or any(
            source.hidden for source in made.inputs.values()
        ):
            raise DefinitionError(
                f"{name} cannot be read as of a date, since arrives_within sets rows aside by "
                "when they were loaded. Compare with known_from in a query on the vintages."
            )

    def _quarantine(self, name: str) -> Feed | None:
        """The rows of an input that the contract sets aside. The stored ones are today's."""
        contract = self._node.contract
        on_rows = [c for c in contract.by_input.get(name, ()) if not isinstance(c, Overall)]
        if name in self._aside or not on_rows or contract.on_violation != "quarantine":
            return self._aside.get(name)
        self._aside[name] = None  # for a table that refers to itself
        shapes = {own: shape_of(feed.table) for own, feed in self._feeds.items()}
        bound = [bind(c, shapes[name], lambda other: shapes.get(fold(other))) for c in on_rows]
        feeds, parents = dict(self._feeds), {}
        for parent in {fold(c.table) for c in bound if isinstance(c, References)}:
            theirs = self._quarantine(parent)
            parents[parent] = ReferencedTable(shapes[parent], theirs.table.name if theirs else None)
            feeds |= {fold(theirs.table.name): theirs} if theirs else {}
        source = self._feeds[name].table
        node = Derived(
            f"_tw_aside_{source.id}", quarantine_query(shapes[name], bound, parents, None)
        )
        types, rows = self._run(node, feeds)
        columns = tuple(Column(n, *column) for n, column in enumerate(types.items()))
        aside = _feed(dataclasses.replace(source, name=node.name), Layout(0, columns, ()), rows)
        self._aside[name] = aside
        return aside

    def _run(self, node: Derived, feeds: Mapping[str, Feed]) -> tuple[dict[str, str], str]:
        """Return a query's column types, and its rows in a temporary table."""
        session, dialect = self._snap.session, self._snap.dialect
        schemas = {name: (feed.table.name, feed.table.types) for name, feed in feeds.items()}
        inputs = tuple(name for name, _ in schemas.values())
        plan = plan_cache.get_plan(self._snap, node, inputs, schemas).plan
        try:
            # A translated query may be much slower than its operators.
            if plan.operators and dialect.needs_translation:
                rows = plan.recomputed(Evaluation(session, feeds, {}, has_state=False))
            else:
                rows = plan.over(plan.direct or "", feeds, dialect, self._now)
            return plan.columns, f"select * from {session.temp(plan.typed(rows, dialect)).sql}"
        except QueryError as error:
            raise QueryError(
                f"{self._table.name} fails on the rows of that date. {error}"
            ) from None


def _feed(table: StoredTable, layout: Layout, rows: str) -> Feed:
    relation = f"({rows}) t({physical_names(layout.columns)})"
    return StagedFeed(dataclasses.replace(table, layouts=(layout,)), relation)
